"""A router forwards real TCP between a server and its users, each in a namespace."""

import json
import re
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.controller.gateways.shaper.router import LINK, ShaperProcess, classes, namespace, plug
from tests.deploy.parts import run
from tests.rig import Daemon, Process, program, until

pytestmark = pytest.mark.slow

SERVER = {4: "198.51.100.2", 6: "2001:db8:f::2"}
ADDRESSES = {"gold": "10.0.0.3", "silver": "2001:db8:1::2", "plain": "10.0.0.4", "none": "10.0.0.9"}
PORTS = {name: 5201 + number for number, name in enumerate(ADDRESSES)}
LINKS = {"x": LINK}


class Network:
    def __init__(self, users, server, folder, mtu):
        self.users, self.server, self.folder = users, server, folder
        plug("wan", server)
        for setting in "ipv4/ip_forward", "ipv6/conf/all/forwarding":
            Path("/proc/sys/net", setting).write_text("1")
        for device, far, ends, gateways in (
            ("lan", users, ADDRESSES.values(), ("10.0.0.1", "2001:db8:1::1")),
            ("wan", server, SERVER.values(), ("198.51.100.1", "2001:db8:f::1")),
        ):
            for where, name, addresses in ([], device, gateways), (["-n", far], "cable", ends):
                run("ip", *where, "link", "set", name, "mtu", mtu)
                for address in addresses:
                    words = [f"{address}/64", "nodad"] if ":" in address else [f"{address}/24"]
                    run("ip", *where, "address", "add", *words, "dev", name)
            for gateway in gateways:
                run("ip", "-n", far, "route", "add", "default", "via", gateway)

    @contextmanager
    def flows(self, *names, upload=False):
        """Yields a function that gives each flow's Mbps of payload, at its receiver."""
        with ExitStack() as stack:

            def iperf(where, *words):
                command = [program("ip"), "netns", "exec", where, program("iperf3"), *words]
                log = self.folder / f"iperf-{time.monotonic_ns()}.log"
                stack.enter_context(Process([*command, "--forceflush", "-f", "m"], log)).spawn()
                return log

            receivers = []
            for name in names:
                server, port = SERVER[6 if ":" in ADDRESSES[name] else 4], PORTS[name]
                log = iperf(self.server, "-s", "-1", "-B", server, "-p", port)
                until(lambda log=log: "listening" in log.read_text())
                # BBR, the default on some machines, takes seconds to notice that it may go faster.
                options = "-t", 100, "-C", "reno", *["--reverse"] * (not upload)
                user = iperf(self.users, "-c", server, "-p", port, "-B", ADDRESSES[name], *options)
                receivers.append(log if upload else user)
            yield lambda: next_two_seconds(receivers)


def next_two_seconds(logs):
    def reports():
        return [re.findall(r"([\d.]+) Mbits/sec", log.read_text()) for log in logs]

    skipped = [len(each) for each in reports()]
    until(lambda: all(len(each) >= n + 2 for each, n in zip(reports(), skipped, strict=True)))
    return [sum(map(float, each[-2:])) / 2 for each in reports()]


def settles(measure, expected, title):
    """TCP takes a moment to find its rate, and the machine may be busy, so allow a few spans."""
    for _ in range(6):
        measured = measure()
        print(
            title,
            *(f"{a:.2f} of {b:.2f}" for a, b in zip(measured, expected, strict=True)),
            sep="; ",
        )
        if measured == pytest.approx(expected, rel=0.1):
            return
    pytest.fail(f"{title}: more than 10% off")


@pytest.fixture
def site(router, tmp_path, mosquitto, wire):
    """A function that lets three users and some idle ones arrive in turn, and starts the shaper."""
    with ExitStack() as stack:

        def start(idle, mtu=1500, **shape):
            network = Network(router, stack.enter_context(namespace("server")), tmp_path, mtu)
            shaper = stack.enter_context(ShaperProcess(tmp_path, mosquitto.url, LINKS, **shape))
            shaper.spawn()
            stack.enter_context(Daemon(tmp_path, mosquitto.url, LINKS)).start()
            wire.send("x", {"event": "snapshot", "users": []})
            users = {name: ADDRESSES[name] for name in ("plain", "gold", "silver")}
            for name, address in (users | {f"idle{n}": f"10.0.1.{n}" for n in range(idle)}).items():
                event = {"event": "arrival", "user": name, "class": name, "address": address}
                wire.send("x", event)
                until(lambda name=name: wire.on(f"links/x/rates/{name}"))
            until(lambda: shaper.ready() and len(classes()) == 1 + len(users) + idle)
            return network, shaper

        yield start


def published_mbps(wire, name):
    return json.loads(wire.on(f"links/x/rates/{name}")[-1])["rate_bps"] / 1e6


@pytest.mark.parametrize("mtu", [1500, 9000])
def test_busy_users_get_their_weighted_shares_and_a_lone_one_its_ceiling(site, mtu, wire):
    network, shaper = site(idle=17, mtu=mtu, direction="both")
    payload = (mtu - 60) / (mtu + 14)
    shares = [40 * payload * weight / 6 for weight in (3, 2, 1)]
    with network.flows("gold", "silver", "plain") as measure:
        settles(measure, shares, "three busy")
        shaper.kill()
        shaper.start()
        settles(measure, shares, "shaper restarted")
        assert shaper.metric("shape_steps_total") == 0
    with network.flows("gold", "silver", "plain", upload=True) as measure:
        settles(measure, shares, "three uploading")
    with network.flows("silver") as measure:
        settles(measure, [30 * payload], "one busy")
        wire.send("x", {"event": "capacity", "bps": 20e6})
        settles(measure, [20 * payload], "one busy, in a fade")
    with network.flows("none") as measure:
        until(lambda: measure()[0] > 80)


def test_with_nobody_idle_each_gets_its_published_rate(site, wire):
    network, _ = site(idle=0)
    names = "gold", "silver", "plain"
    with network.flows(*names) as measure:
        settles(measure, [published_mbps(wire, name) * 1440 / 1514 for name in names], "all busy")


def test_a_hard_cap_holds_a_lone_user_to_its_rate(site, wire):
    network, _ = site(idle=3, hard_cap=True)
    rate = published_mbps(wire, "gold")
    assert rate < 20
    with network.flows("gold") as measure:
        settles(measure, [rate * 1448 / 1514], "hard cap")
