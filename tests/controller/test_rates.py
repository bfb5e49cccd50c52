"""Per-user links in a real daemon, as a subscriber sees them."""

import json
import random
import resource
import shutil
import signal
import time

import pytest

from tests.controller.harness import arrivals, event, snapshot
from tests.rig import Daemon, Mosquitto, Wire, until

LINK = {"capacity": "40 Mbps", "min_rate": "1 Mbps", "max_rate": "20 Mbps", "sharing": "per-user"}
LINK |= {"updates_per_hour": 36_000}


def replay(heard, root="headend/links/a/rates/"):
    """The rates in force at the end, once they are seen to have fitted at every message."""
    rates = {}
    for topic, payload in list(heard):
        if topic.startswith(root):
            rates.pop(user := topic.removeprefix(root), None)
            if payload:
                rates[user] = json.loads(payload)["rate_bps"]
            assert sum(rates.values()) <= 40e6
    return rates


def retained(port, root="headend/links/a/rates/"):
    with Wire(port, root + "+") as late:
        late.publish(root + "end", b"")
        until(lambda: (root + "end", b"") in late.heard)
        return replay(late.heard, root)


@pytest.fixture
def daemon(daemon):
    daemon.configure(links={"*": LINK})
    return daemon


def test_rates_replies_and_metrics(daemon, wire, mosquitto):
    daemon.start()
    wire.send("a", [snapshot([]), event("arrival", "aa:bb/é+#", reply_to="r"), *arrivals("xyz")])
    (reply,) = map(json.loads, until(lambda: wire.on("links/a/replies/r")))
    topics = [topic for topic, _ in wire.heard]
    own = "headend/links/a/rates/aa%3Abb%2F%C3%A9%2B%23"
    assert topics.index(own) < topics.index("headend/links/a/replies/r")
    assert reply["rate_bps"] == json.loads(wire.heard[topics.index(own)][1])["rate_bps"]
    wire.send("a", event("departure", "x"))
    until(lambda: sum(replay(wire.heard).values()) > 38e6 and "x" not in replay(wire.heard))
    assert (len(retained(mosquitto.port)), wire.channels("a")) == (3, 40)
    assert daemon.metric("retunes_total") >= 1
    assert 0 < daemon.metric("fair_loss_seconds_total") < daemon.metric("weight_seconds_total")
    assert "aa:bb" not in daemon.get("/metrics")[1] + daemon.get("/api/link?name=a")[1]
    assert json.loads(daemon.get("/api/link?name=a")[1])["per_user"]["allocated_bps"] > 30e6


def test_rates_fit_across_kills_and_none_outlives_its_user(daemon, wire, mosquitto):
    daemon.start()
    wire.send("a", snapshot([]))
    draw, present = random.Random(0), set()
    for _ in range(4):
        for user in draw.choices(range(30), k=150):
            present ^= {user}
            item = json.dumps(event("arrival" if user in present else "departure", user))
            wire.client.publish("headend/links/a/events", item, 1)
            time.sleep(0.001)
        daemon.kill()
        daemon.start()
    until(lambda: replay(wire.heard).keys() == set(map(str, present)))
    assert retained(mosquitto.port).keys() == set(map(str, present))


def test_rates_of_users_whom_lost_state_forgot_are_cleared(daemon, wire, mosquitto):
    daemon.start()
    wire.send("a", snapshot("xy"))
    until(lambda: len(replay(wire.heard)) == 2)
    daemon.stop()
    shutil.rmtree(daemon.state.parent)
    daemon.start()
    assert retained(mosquitto.port) == {}


def test_on_a_full_disk_only_the_minimum_is_given(daemon, wire):
    daemon.start()
    wire.send("a", snapshot("xy"))
    until(lambda: sum(replay(wire.heard).values()) > 20e6)
    resource.prlimit(daemon.popen.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    wire.send("a", [event("departure", "x"), event("arrival", "z", reply_to="r")])
    assert json.loads(until(lambda: wire.on("links/a/replies/r"))[0])["rate_bps"] == 1e6
    assert replay(wire.heard) == {"y": 1e6, "z": 1e6}


def test_shadow_rates_stay_under_the_shadow_prefix(daemon, wire):
    daemon.configure(shadow=True)
    daemon.start()
    wire.send("a", snapshot("xy"))
    until(lambda: len(replay(wire.heard, "headend/shadow/links/a/rates/")) == 2)
    assert not [topic for topic, _ in wire.heard if topic.startswith("headend/links/a/r")]


@pytest.mark.slow
def test_an_acl_that_denies_rates_fails_readiness_and_they_are_sent_once_it_is_mended(tmp_path):
    acl = tmp_path / "acl"
    acl.write_text("topic deny headend/links/+/rates/+\ntopic readwrite #\n")
    with (
        Mosquitto(tmp_path, f"acl_file {acl}") as broker,
        Daemon(tmp_path, broker.start().url, {"a": LINK}) as daemon,
    ):
        daemon.spawn()
        until(lambda: "links/+/rates/+" in daemon.get("/readyz")[1])
        with Wire(broker.port) as wire:
            wire.send("a", snapshot("xy"))
        time.sleep(3)
        assert "links/+/rates/+" in daemon.get("/readyz")[1]
        acl.write_text("topic readwrite #\n")
        broker.signal(signal.SIGHUP)
        until(daemon.ready)
        until(lambda: retained(broker.port).keys() == {"x", "y"})


@pytest.mark.slow
def test_a_daemon_that_was_only_slow_does_not_publish_everything_again(daemon, wire):
    """On a large hub, that would make it slow again, and so for ever."""
    daemon.start()
    wire.send("a", snapshot("xy"))
    until(lambda: len(replay(wire.heard)) == 2)
    daemon.signal(signal.SIGSTOP)
    time.sleep(6)
    daemon.signal(signal.SIGCONT)
    until(lambda: "ready again" in daemon.log.read_text())
    time.sleep(2)
    heard = wire.on("links/a/rates/x")
    assert len(heard) == len(set(heard))
