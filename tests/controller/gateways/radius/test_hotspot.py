"""A hotspot of real programs, through a fade, a reboot and a kill of each process.

radclient plays two access servers: one reports straight to the gateway, and takes MikroTik limits;
the other reports through FreeRADIUS as a proxy, and takes WISPr's. A second one takes the CoA.
"""

import json
import random
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count

import pytest

from tests.controller.gateways.radius.rig import Proxy, RadiusGateway, Router, radclient
from tests.rig import Daemon, Wire, until

DIRECT, PROXIED = "127.0.0.2", "127.0.0.3"
SECTORS = [f"sector-{number}" for number in range(20)]
CAPACITY, MINIMUM = 60e6, 1e6
CEILINGS = {"gold": 40e6, "silver": 20e6, "basic": 4e6}
SECTOR = {
    **{"capacity": CAPACITY, "min_rate": MINIMUM, "max_rate": 40e6, "updates_per_hour": 6},
    **{"sharing": "per-user", "warmup": 0, "expire_after": "1h"},
    "classes": {
        "gold": {"weight": 5},
        "silver": {"weight": 2, "max_rate": 20e6},
        "basic": {"weight": 1, "max_rate": 4e6},
    },
}


@dataclass(frozen=True)
class Login:
    user: str
    sector: str
    server: str
    plan: str
    id: str

    @property
    def station(self):
        return self.user.replace("-", ":").lower() if self.server == DIRECT else self.user

    def request(self, status):
        return {
            "Acct-Status-Type": status,
            "Acct-Session-Id": self.id,
            "Calling-Station-Id": self.station,
            "Called-Station-Id": f"00-11-22-33-44-55:{self.sector}",
            "Class": self.plan,
        }


class Site:
    """What is true at the access servers. It goes into the router's journal, among the limits."""

    def __init__(self, folder, gateway, proxy, router, wire):
        self.folder, self.router, self.wire, self.gateway = folder, router, wire, gateway
        self.addresses = {DIRECT: gateway.address, PROXIED: proxy.address}
        self.draw, self.numbers = random.Random(1), count()
        self.open, self.all, self.senders = {}, {}, []
        self.capacity = dict.fromkeys(SECTORS, CAPACITY)

    def note(self, *words):
        with self.router.journal.open("a") as journal:
            journal.write(" ".join(map(str, words)) + "\n")

    def send(self, server, requests):
        own = {"NAS-IP-Address": server, "Message-Authenticator": "0x00"}
        own |= {"Packet-Src-IP-Address": server}
        if requests:
            requests = [each | own for each in requests]
            self.senders.append(radclient(self.folder, self.addresses[server], requests))

    def report(self, status, logins):
        for server in self.addresses:
            self.send(server, [each.request(status) for each in logins if each.server == server])

    def answered(self):
        while self.senders:
            assert self.senders[-1].wait(70) == 0
            self.senders.pop()

    def start(self, newcomers, movers=()):
        fresh = [next(self.numbers).to_bytes(6).hex("-").upper() for _ in range(newcomers)]
        choices = SECTORS, [DIRECT, PROXIED], list(CEILINGS)
        logins = [
            Login(user, *map(self.draw.choice, choices), f"{next(self.numbers):08x}")
            for user in [*fresh, *(each.user for each in movers)]
        ]
        for login in logins:
            self.open[login.id] = self.all[login.id] = login
        self.report("Start", logins)

    def end(self, logins):
        """The access servers drop these sessions, and tell nobody yet."""
        for login in logins:
            self.note("end", self.open.pop(login.id).id)
        requests = [login.request("Stop") for login in logins]
        assert radclient(self.folder, self.router.address, requests).wait(70) == 0
        return logins

    def churn(self):
        """Ten leave, ten come, and ten roam, of whom five never get their old session's Stop."""
        ended = self.end(self.draw.sample(list(self.open.values()), 20))
        self.start(10, movers=ended[:10])
        self.report("Stop", ended[5:])

    def published(self):
        rates = map(json.loads, self.wire.latest().values())
        return {(rate["link"], rate["user"]): rate["rate_bps"] for rate in rates}

    def audit(self):
        """Replay the journal, and return the acknowledged limit of each open session.

        A sector may be over its capacity only if that has fallen and the limits have yet to fit.
        """
        limits, ended, used = {}, set(), Counter()
        capacity = dict.fromkeys(SECTORS, CAPACITY)
        for kind, *words in map(str.split, self.router.journal.read_text().split("\n")[:-1]):
            if kind == "capacity":
                capacity[words[0]] = float(words[1])
            elif kind == "end":
                used[self.all[words[0]].sector] -= limits.pop(words[0], 0)
                ended.add(words[0])
            elif words[1] not in ended:
                login = self.all[words[1]]
                assert (kind, words[0], words[2]) == ("CoA-Request", login.server, login.station)
                up, down = words[3].replace("k", "000").split("/") if "k" in words[3] else words[3:]
                assert up == down and ("k" in words[3]) == (login.server == DIRECT)
                assert MINIMUM <= int(up) <= CEILINGS[login.plan]
                used[login.sector] += int(up) - limits.get(login.id, 0)
                limits[login.id] = int(up)
                assert used[login.sector] <= capacity[login.sector], login
        return limits

    def settle(self, expected=lambda rate: rate):
        """Wait until exactly the users who are present have rates, and each has its own."""

        def settled():
            rates, limits = self.published(), self.audit()
            if rates.keys() != {(each.sector, each.user) for each in self.open.values()}:
                return False
            used = Counter()
            for login in self.open.values():
                rate = expected(rates[login.sector, login.user])
                if limits.get(login.id) != rate - rate % (1000 if login.server == DIRECT else 1):
                    return False
                used[login.sector] += rate
            return all(used[sector] <= self.capacity[sector] for sector in SECTORS) and limits

        self.answered()
        return until(lambda: self.gateway.metric("radius_coa_pending") == 0 and settled(), 60)

    def fade(self, sectors, bps):
        for sector in sectors:
            self.capacity[sector] = bps
            self.wire.send(sector, {"event": "capacity", "bps": bps})


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_a_hotspot(tmp_path, mosquitto):
    with ExitStack() as stack:
        daemon = stack.enter_context(Daemon(tmp_path, mosquitto.url, {"sector-*": SECTOR}))
        router = stack.enter_context(Router(tmp_path / "router", [DIRECT, PROXIED]))
        clients = [
            {"address": DIRECT, "coa": "mikrotik"},
            {"address": PROXIED, "coa": "wispr"},
            {"address": "127.0.0.1"},
        ]
        gateway = RadiusGateway(daemon, clients, coa_port=router.port, grace="2s")
        proxy = Proxy(tmp_path / "proxy", gateway)
        for process in daemon, router, stack.enter_context(gateway), stack.enter_context(proxy):
            process.start()
        wire = stack.enter_context(Wire(mosquitto.port, "headend/links/+/rates/+"))
        site = Site(tmp_path, gateway, proxy, router, wire)
        stack.callback(lambda: [(each.kill(), each.wait()) for each in site.senders])

        site.start(200)
        limits = site.settle()
        totals = {plan: [] for plan in CEILINGS}
        for session, bps in limits.items():
            totals[site.open[session].plan].append(bps)
        gold, silver, basic = (sum(each) / len(each) for each in totals.values())
        assert gold > 1.5 * silver > 2 * basic and sum(limits.values()) > 0.6 * 20 * CAPACITY
        site.churn()
        site.settle()

        # A fade, which also finds users whose Stops were lost: their cuts get NAKs.
        faded = SECTORS[:5]
        gold_users = [x for x in site.open.values() if x.sector in faded and x.plan == "gold"]
        site.end(gold_users[:3])
        site.fade(faded, 20e6)
        site.settle()
        assert gateway.metric("radius_coa_total", result="gone") >= 3
        for sector in faded:
            site.note("capacity", sector, 20e6)
        site.churn()
        site.settle()
        for sector in faded:
            site.note("capacity", sector, CAPACITY)
        site.fade(faded, CAPACITY)

        # The gateway, and then a reboot of each access server, whose users it knows only by rates.
        gateway.kill()
        site.churn()
        gateway.start()
        site.settle()
        for server in DIRECT, PROXIED:
            lost = site.end([each for each in site.open.values() if each.server == server])
            site.send(server, [{"Acct-Status-Type": "Accounting-On"}])
            site.settle()
            site.start(0, movers=lost)
            site.settle()

        daemon.kill()
        site.settle(lambda _: MINIMUM)
        site.churn()
        site.answered()
        daemon.start()
        site.settle()

        for process in proxy, mosquitto:
            process.kill()
            site.churn()
            process.start()
            site.settle()
        site.report("Interim-Update", list(site.open.values()))
        site.settle()

        router.kill()
        site.start(20)
        site.answered()
        until(lambda: gateway.metric("radius_coa_pending") >= 20)
        router.start()
        site.settle()
        assert "Traceback" not in gateway.log.read_text()
