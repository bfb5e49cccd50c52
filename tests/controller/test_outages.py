"""The broker goes away, forgets, drops or swallows."""

import json
import signal

import pytest

from tests.controller.harness import event, snapshot
from tests.rig import Daemon, Mosquitto, Wire, example_link, until


def test_a_restarted_broker_gets_every_value_again(tmp_path):
    saving = "persistence true", f"persistence_location {tmp_path}/"
    with (
        Mosquitto(tmp_path, *saving) as broker,
        Daemon(tmp_path, broker.start().url, {"*": example_link()}) as daemon,
    ):
        daemon.start()
        with Wire(broker.port) as wire:
            wire.send("low", snapshot([1]))
            wire.send("full", snapshot(range(10)))
            until(lambda: wire.channels("full"))
            low, full = wire.updates("low")[-1], wire.updates("full")[-1]
            wire.publish("headend/links/low/channels", b"", retain=True)
        broker.stop()
        until(lambda: daemon.metric("broker_connected") == 0)
        assert (daemon.get("/readyz")[0], daemon.get("/healthz")[0]) == (503, 200)

        broker.start()  # with its sessions, so nothing was missed
        until(daemon.ready)
        with Wire(broker.port) as wire:
            assert until(lambda: wire.updates("low")) == [low]

        broker.kill()
        (tmp_path / "mosquitto.db").unlink()
        broker.start()  # without, so the daemon can't know who is present
        with Wire(broker.port) as wire:
            assert until(lambda: wire.updates("full")) == [full]
            until(lambda: wire.channels("low") == 10)
            assert wire.updates("low")[-1]["reason"] == "warmup"
            until(daemon.ready)
            wire.send("low", snapshot([1]))
            until(lambda: wire.channels("low") == 4)


@pytest.mark.parametrize("denied", ["headend/links/+/events", "headend/links/+/channels"])
def test_an_acl_that_swallows_traffic_fails_readiness(tmp_path, denied):
    acl = tmp_path / "acl"
    acl.write_text(f"topic deny {denied}\ntopic readwrite #\n")
    with (
        Mosquitto(tmp_path, f"acl_file {acl}") as broker,
        Daemon(tmp_path, broker.start().url, {"a": example_link()}) as daemon,
    ):
        daemon.spawn()
        until(lambda: '"not ready"' in daemon.log.read_text())
        status, text = daemon.get("/readyz")
        assert (status, daemon.metric("broker_connected")) == (503, 1)
        assert "ACL" in text
        acl.write_text("topic readwrite #\n")
        broker.signal(signal.SIGHUP)
        until(daemon.ready)


def test_a_queue_that_overflowed_starts_a_warm_up(tmp_path):
    limits = "max_inflight_messages 5", "max_queued_messages 20"
    with (
        Mosquitto(tmp_path, *limits) as broker,
        Wire(broker.start().port, "headend/links/+/channels") as wire,
        Daemon(tmp_path, broker.url, {"*": example_link()}) as daemon,
    ):
        daemon.start()
        wire.send("a", snapshot([]))
        until(lambda: wire.channels("a") == 4)
        daemon.stop()
        for _ in range(60):
            wire.send("a", event("heartbeat", "same"))
        wire.send("a", snapshot(range(8)))  # dropped, though the broker confirms it
        daemon.start()
        until(lambda: wire.channels("a") == 10)


def test_a_silent_broker_is_given_up_and_no_event_is_lost(daemon, wire, mosquitto):
    daemon.start()
    wire.send("a", snapshot([1]))
    until(lambda: wire.channels("a") == 4)
    mosquitto.signal(signal.SIGSTOP)
    until(lambda: daemon.metric("broker_connected") == 0)
    mosquitto.signal(signal.SIGCONT)
    wire.send("a", event("arrival", 2))
    until(lambda: daemon.ready() and daemon.metric("users") == 2)
    assert {json.loads(payload)["seq"] for payload in wire.on("links/a/channels")} == {1}
    until(lambda: wire.on("status")[-1] == b"online")


def test_an_overload_waits_at_the_broker_and_loses_nothing(tmp_path):
    with (
        Mosquitto(tmp_path, "max_inflight_messages 0") as broker,
        Wire(broker.start().port, "headend/links/a/replies/last") as wire,
        Daemon(tmp_path, broker.url, {"*": example_link()}) as daemon,
    ):
        daemon.start()
        daemon.signal(signal.SIGSTOP)
        for batch in range(70):  # more answers than MQTT has message ids
            wire.send("a", [event("arrival", f"{batch}-{user}") for user in range(1000)])
        wire.send("a", event("arrival", "last", reply_to="last"))
        daemon.signal(signal.SIGCONT)
        until(lambda: wire.heard, 60)
        assert (daemon.metric("events_total"), daemon.metric("denied_total")) == (70_001, 69_991)
