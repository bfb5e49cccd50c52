"""A router in a network namespace of its own, and what the shaper's tests share."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from itertools import count

import pytest
from pyroute2 import netns

from headend.controller.config.settings import read
from headend.controller.core.outputs import RateUpdate
from headend.controller.gateways.shaper.settings import read_shaper
from tests.deploy.parts import run
from tests.rig import Daemon, program

LINK = {
    "capacity": "40 Mbps",
    "min_rate": "1 Mbps",
    "max_rate": "30 Mbps",
    "updates_per_hour": 6,
    "sharing": "per-user",
    "classes": {"gold": {"weight": 3}, "silver": {"weight": 2}},
}
_numbers = count(1)


def settings(**shape):
    return read_shaper(read({"broker": "embedded", "links": {"*": LINK}, "shape": shape}))


def rate(user, address, mbps=2, link="x", most=30, weight=1):
    seq = next(_numbers)
    fields = {"reason": "arrival", "ts": float(seq), "address": address, "weight": weight}
    rates = {"rate_bps": mbps * 1e6, "min_rate_bps": 1e6, "max_rate_bps": most * 1e6}
    return RateUpdate(link, user, "epoch", seq, **rates, **fields)


def follow(plan, shares, changes):
    users = shares.hear(changes)
    for tree in plan.trees:
        for key in users:
            tree.update(key)
        tree.delete_leftovers()
    return plan.take_steps()


@contextmanager
def namespace(role):
    name = f"headend-{role}-{os.getpid()}"
    if subprocess.run([program("ip"), "netns", "add", name]).returncode:
        pytest.skip("making a network namespace needs root")
    try:
        yield name
    finally:
        run("ip", "netns", "delete", name)


@contextmanager
def inside_router():
    """Moves this thread, and so all that it starts, into a new namespace with a device `lan`.

    Yields the namespace at the other end of the cable.
    """
    with ExitStack() as stack:
        router, users = (stack.enter_context(namespace(role)) for role in ("router", "users"))
        netns.pushns(router)
        stack.callback(netns.popns)
        run("ip", "link", "set", "lo", "up")
        plug("lan", users)
        yield users


def plug(device, other_end):
    run("ip", "link", "add", device, "up", "type", "veth", "peer", "cable", "netns", other_end)
    run("ip", "-n", other_end, "link", "set", "cable", "up")


def tc(words):
    return run("tc", *words.split())


def listing(device="lan"):
    """All that `tc` shows of a device, less what traffic or rounding moves."""
    text = "".join(tc(f"{kind} show dev {device}") for kind in ("qdisc", "class", "filter"))
    text += tc(f"filter show dev {device} ingress")
    return sorted(re.sub(r"(c?burst|direct_packets_stat|index) \S+", "", text).splitlines())


def classes(device="lan"):
    """By id, the parent, the rate and the ceiling, in bits a second."""
    found = {}
    pattern = r"class htb (\S+) (?:root|parent (\S+)).* rate (\d+)(\w?)bit ceil (\d+)(\w?)bit"
    for id, parent, *rates in re.findall(pattern, tc(f"class show dev {device}")):
        scales = (1000 ** " KMG".index(prefix or " ") for prefix in rates[1::2])
        found[id] = parent, *(int(n) * scale for n, scale in zip(rates[::2], scales, strict=True))
    return found


def limits(device="lan"):
    """For each IPv4 address, its rate, its ceiling and its link's rate, in Mbps."""
    filters, found = tc(f"filter show dev {device}"), classes(device)
    matches = re.findall(r"flowid (\S+).*\n  match (\w{8})/ffffffff at 1[26]\n(?!  match)", filters)
    return {
        ".".join(map(str, bytes.fromhex(address))): tuple(
            bps / 1e6 for bps in (*found[id][1:], found[found[id][0]][1])
        )
        for id, address in matches
        if id in found
    }


class ShaperProcess(Daemon):
    def __init__(self, folder, url, links, *devices, **shape):
        super().__init__(folder / "shaper", url, links)
        self.configure(shape={"http": self.settings["http"], **shape})
        options = [word for device in devices or ["lan"] for word in ("--device", device)]
        self.command = [sys.executable, "-m", "headend", "shape", str(self.config), *options]
