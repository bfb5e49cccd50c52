"""The command, with a real broker, daemon and kernel, all inside the router's namespace."""

import json
import signal
import subprocess
import sys

import pytest

from headend.controller.gateways.shaper.plan import ifb_name
from tests.controller.gateways.shaper.router import LINK, ShaperProcess, limits, listing, plug, tc
from tests.deploy.parts import run
from tests.rig import EXAMPLES, Daemon, program, until

LINKS = {"*": LINK}
ROUTER = EXAMPLES / "router.yaml"


def arrive(wire, link, **addresses):
    events = [{"event": "arrival", "user": u, "address": a} for u, a in addresses.items()]
    wire.send(link, [*events, {"event": "snapshot", "users": list(addresses)}])


def published(wire, **capacities):
    """What `limits` should be."""
    last = {topic: payload for topic, payload in list(wire.heard) if "/rates/" in topic}
    return {
        rate["address"]: (rate["rate_bps"] // 8 * 8 / 1e6, 30, capacities.get(rate["link"], 40))
        for rate in map(json.loads, filter(None, last.values()))
        if rate["address"]
    }


def agrees(wire, users, device="lan", **capacities):
    """`tc` rounds down to a kilobit."""
    found, expected = limits(device), published(wire, **capacities)
    return (
        len(found) == users
        and found.keys() == expected.keys()
        and all(found[address] == pytest.approx(expected[address], abs=0.001) for address in found)
    )


def test_a_foreign_qdisc_is_refused_and_no_device_is_changed(router, headend):
    run("ip", "link", "add", "other", "type", "veth")
    tc("qdisc add dev other root handle 1: tbf rate 1mbit burst 2k limit 9k")
    before = tc("qdisc show")
    done = headend("shape", ROUTER, "--device", "lan", "--device", "other", status=2)
    assert "other has a root qdisc (tbf) that headend didn't make" in done.stderr
    assert tc("qdisc show") == before


@pytest.mark.slow
def test_errors_name_the_cure(router, headend):
    assert "no device 'eth9'" in headend("shape", ROUTER, "--device", "eth9", status=2).stderr
    assert "not a device's" in headend("shape", ROUTER, "--device", "x" * 16, status=2).stderr
    unprivileged = [program("setpriv"), "--bounding-set=-all", sys.executable, "-m", "headend"]
    done = subprocess.run([*unprivileged, "shape", ROUTER, "--device", "lan"], capture_output=True)
    assert (done.returncode, b"or with CAP_NET_ADMIN" in done.stderr) == (2, True)


@pytest.mark.slow
def test_it_follows_rates_and_outlasts_each_failure(router, tmp_path, mosquitto, wire, headend):
    bare = listing()
    with (
        Daemon(tmp_path, mosquitto.url, LINKS).start() as daemon,
        ShaperProcess(tmp_path, mosquitto.url, LINKS, direction="both", grace="1s") as shaper,
    ):
        arrive(wire, "x", a="10.0.0.1", b="10.0.0.2", nowhere=None)
        arrive(wire, "y", c="10.0.0.3")
        until(lambda: len(published(wire)) == 3)
        words = shaper.command[3:]
        script = headend(*words, "--dry-run").stdout
        assert listing() == bare

        # As the unit runs it, with one capability.
        shaper.command[:0] = program("setpriv"), "--bounding-set=-all,+net_admin"
        shaper.start()
        until(lambda: agrees(wire, 3) and agrees(wire, 3, ifb_name("lan")))
        assert shaper.metric("shape_steps_total") == len(script.splitlines())
        assert shaper.metric("shape_unshaped_users", reason="no_address") == 1
        assert headend(*words, "--dry-run").stdout == "# Nothing to change.\n"
        assert "Another `headend shape` has lan" in headend(*words, "--remove", status=2).stderr

        wire.send("x", {"event": "capacity", "bps": 12e6})
        until(lambda: agrees(wire, 3, x=12))

        # While it is dead, one user leaves and another moves to the other link.
        shaper.kill()
        wire.send("x", [{"event": "departure", "user": user} for user in "ab"])
        wire.send("y", {"event": "arrival", "user": "b", "address": "10.0.0.2"})
        shaper.start()
        until(lambda: agrees(wire, 2) and tc("class show dev lan").count("htb") == 3)

        run("ip", "link", "delete", "lan")
        until(lambda: shaper.get("/readyz")[0] == 503 and "lan" in shaper.get("/readyz")[1])
        plug("lan", router)
        until(lambda: shaper.ready() and agrees(wire, 2) and agrees(wire, 2, ifb_name("lan")))
        assert f"Redirect to device {ifb_name('lan')}" in tc("filter show dev lan ingress")

        minimum = dict.fromkeys(["10.0.0.2", "10.0.0.3"], (1, 30, 40))
        assert limits() != minimum
        daemon.kill()
        until(lambda: limits() == minimum and shaper.metric("shape_fallback"))
        daemon.start()
        until(lambda: agrees(wire, 2) and limits() != minimum)

        before = listing()
        assert shaper.stop(signal.SIGTERM) == 0
        assert listing() == before
        shaper.start()
        assert (shaper.metric("shape_steps_total"), shaper.stop()) == (0, 0)

        # The broker is left with high rates and a status of `online`, both stale.
        daemon.kill()
        until(lambda: wire.on("status")[-1] == b"offline")
        wire.publish("headend/status", "online", retain=True)
        headend(*words, "--remove")
        assert (listing(), "ifb" in run("ip", "-d", "link")) == (bare, False)
        shaper.spawn()
        assert until(lambda: len(found := limits()) == 2 and found) == minimum


@pytest.mark.slow
def test_with_no_broker_it_keeps_the_classes_and_then_lowers_them(
    router, tmp_path, mosquitto, wire
):
    with (
        Daemon(tmp_path, mosquitto.url, LINKS).start(),
        ShaperProcess(tmp_path, mosquitto.url, LINKS, grace="1s").start() as shaper,
    ):
        arrive(wire, "x", a="10.0.0.1")
        until(lambda: agrees(wire, 1) and limits()["10.0.0.1"][0] > 1)
        shaper.kill()
        mosquitto.kill()
        shaper.spawn()
        until(lambda: limits() == {"10.0.0.1": (1, 30, 40)})
