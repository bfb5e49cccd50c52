"""The gateway's core, joined in memory to the real engine, with a clock that tests turn."""

from pathlib import Path

import headend
from headend.controller.config.settings import read
from headend.controller.core.inputs import CapacityReport, LinkEvents
from headend.controller.core.outputs import RateCleared
from headend.controller.gateways.radius.core import RadiusCore
from headend.controller.gateways.radius.settings import read_radius
from headend.controller.gateways.rates import RateTable
from headend.controller.mqtt import payloads
from tests.controller.gateways.radius.packets import SECRET, answer, decode, request

NAS, OTHER_NAS = "192.0.2.1", "192.0.2.2"
SECTOR = {
    **{"capacity": "40 Mbps", "min_rate": "1 Mbps", "max_rate": "40 Mbps"},
    **{"updates_per_hour": 600, "sharing": "per-user", "warmup": 0, "expire_after": "never"},
    "classes": {"gold": {"weight": 5}, "silver": {"weight": 2}, "basic": {"max_rate": "5 Mbps"}},
}
CELL = {
    **{"capacity": "10 Mbps", "min_rate": "1 Mbps", "max_rate": "5 Mbps"},
    **{"updates_per_hour": 600, "warmup": 0},
}
LINKS = {"sector-*": SECTOR, "cell-*": CELL}


def configuration(links=LINKS, top=None, **radius):
    clients = [{"address": address, "secret_file": "secret"} for address in (NAS, OTHER_NAS)]
    radius = {"clients": clients, "coa": "wispr"} | radius
    return {"broker": "embedded", "links": links, "radius": radius, **(top or {})}


class Hotspot:
    def __init__(self, links=LINKS, top=None, **radius):
        self.source = configuration(links, top, **radius)
        self.settings, self.engine = read_radius(read(self.source)), headend.Controller(self.source)
        self.now, self.retained, self.warnings = 1000.0, {}, []
        self.daemon_runs, self.backlog = True, []
        self.events = []
        """Each as its link and its JSON."""
        self.coa = []
        """Packets that the test has yet to take, each with its destination."""
        self.restart()

    def restart(self):
        self.table = table = RateTable(grace=10)
        self.core = RadiusCore(
            self.settings,
            {Path("secret"): SECRET, Path("other"): b"other"},
            table.rates,
            lambda *warning: self.warnings.append(warning),
        )
        table.begin_reading()
        for rate in self.retained.values():
            table.hear(rate, retained=True)
        table.end_reading(self.now)
        for link in self.engine.links:
            self.core.sessions.add_link(link)

    def hear(self, data, sender=NAS):
        reply = self.core.hear_request(data, (sender, 1234), self.now)
        self.run()
        return reply

    def account(self, *details, sender=NAS, **more):
        self.now += 0.01
        assert self.hear(request(*details, **more), sender)

    def fade(self, link, bps):
        self.backlog.append(LinkEvents(link, [CapacityReport(bps)]))
        self.run()

    def run(self, seconds=0, step=0.05):
        for _ in range(max(round(seconds / step), 1)):
            self.now += step if seconds else 0
            for link, events in self.core.take_events().items():
                sent, errors = payloads.read_events(payload := payloads.encode(events))
                assert not errors
                self.events += [(link, each) for each in payloads.read(payload, list)]
                self.backlog.append(LinkEvents(link, sent))
            refusals = self._step() if self.daemon_runs else []
            self.core.hear_rates(self.table.take_changes(self.now), self.now)
            for refusal in refusals:
                self.core.hear_denial(refusal.link, refusal.arrival.user, self.now)
            self.coa += self.core.poll(self.now, 1.8e9 + self.now, self.daemon_runs)[0]

    def _step(self):
        output, self.backlog = self.engine.step(self.backlog, self.now, self.now), []
        self.table.hear_status(online=True, retained=False, now=self.now)
        for rate in output.rates:
            if isinstance(rate, RateCleared):
                self.retained.pop((rate.link, rate.user), None)
                self.table.clear((rate.link, rate.user))
            else:
                self.retained[rate.link, rate.user] = rate
                self.table.hear(rate, retained=False)
        return [each for each in output.answers if not each.admitted]

    def take(self):
        packets, self.coa = self.coa, []
        return packets

    def reply(self, packet, cause=None):
        self.core.hear_coa_answer(answer(packet[0], cause), packet[1][0])
        self.run()

    def settle(self):
        """Acknowledge everything. Returns each CoA's attributes."""
        heard, began = [], self.now
        self.run()
        while self.coa or self.core.coa.unsettled:
            for packet in self.take():
                heard.append(decode(packet[0]) | {"to": packet[1]})
                self.reply(packet)
            self.run(0.05)
            assert self.now < began + 300
        return heard

    def users(self):
        links = self.engine.links.items()
        return {name: set(link.roster.present) for name, link in links if link.roster.present}

    def kinds(self):
        """The events since the last call, each as its link and its kind."""
        events, self.events = self.events, []
        return [(link, each["event"]) for link, each in events]


def limit(attributes):
    """The user and the rate of a CoA, or of its attributes."""
    found = attributes if isinstance(attributes, dict) else decode(attributes[0])
    return found["calling"].decode(), int.from_bytes(found["wispr_down"])
