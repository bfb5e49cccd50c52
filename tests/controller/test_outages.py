"""The broker goes away, forgets, drops or swallows."""

import json
import signal
import time
from pathlib import Path

import pytest

from tests.controller.harness import event, snapshot
from tests.rig import Daemon, Mosquitto, Wire, example_link, program, until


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


@pytest.mark.slow
@pytest.mark.parametrize("denied", ["headend/links/+/events", "headend/links/+/channels", "#"])
def test_an_acl_that_swallows_traffic_fails_readiness(tmp_path, denied):
    acl = tmp_path / "acl"
    acl.write_text(f"topic deny {denied}\ntopic readwrite #\n")
    with (
        Mosquitto(tmp_path, f"acl_file {acl}") as broker,
        Daemon(tmp_path, broker.start().url, dict.fromkeys("ab", example_link())) as daemon,
    ):
        daemon.spawn()
        until(lambda: '"not ready"' in daemon.log.read_text())
        status, text = daemon.get("/readyz")
        assert (status, daemon.metric("broker_connected")) == (503, 1)
        assert "ACL" in text
        acl.write_text("topic readwrite #\n")
        broker.signal(signal.SIGHUP)
        until(daemon.ready)
        with Wire(broker.port) as wire:
            until(lambda: wire.channels("a") and wire.channels("b") and wire.on("status"))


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


def test_a_broker_that_returns_with_older_data_starts_a_warm_up(tmp_path):
    saving = "persistence true", f"persistence_location {tmp_path}/"
    with (
        Mosquitto(tmp_path, *saving) as broker,
        Daemon(tmp_path, broker.start().url, {"a": example_link()}) as daemon,
    ):
        daemon.start()
        with Wire(broker.port) as wire:
            broker.signal(signal.SIGUSR1)  # which makes it save
            until((tmp_path / "mosquitto.db").exists)
            for size in range(4):
                wire.send("a", snapshot(range(size)))
                time.sleep(0.1)
            until(lambda: wire.channels("a") == 4)
        broker.kill()
        broker.start()
        until(lambda: daemon.metric("warming_up"))
        until(lambda: '"session_resumed":true' in daemon.log.read_text())


def test_a_burst_that_overflows_default_mosquitto_is_noticed_however_short(tmp_path):
    with (
        Mosquitto(tmp_path, stock=True) as broker,
        Wire(broker.start().port, "headend/links/+/channels") as wire,
        Daemon(tmp_path, broker.url, {"*": example_link("hfc")}) as daemon,
    ):
        daemon.start()
        wire.send("a", snapshot([]))
        until(lambda: wire.channels("a") == 10)
        daemon.signal(signal.SIGSTOP)
        wire.flood([("links/a/events", snapshot([1]))] * 1030)
        wire.send("a", snapshot(range(50)))
        daemon.signal(signal.SIGCONT)
        until(lambda: wire.channels("a") == 100)
        until(daemon.ready)
        assert (daemon.metric("warming_up"), daemon.metric("users")) == (1, 1)


def test_a_window_of_one_message_is_slow_but_sound(tmp_path):
    with (
        Mosquitto(tmp_path, "max_inflight_messages 1") as broker,
        Wire(broker.start().port, "headend/links/+/channels") as wire,
        Daemon(tmp_path, broker.url, {"*": example_link("hfc")}) as daemon,
    ):
        daemon.start()
        wire.flood(("links/a/events", event("arrival", user)) for user in range(60))
        until(lambda: daemon.metric("users") == 60)
        assert daemon.metric("broker_losses_total") == 0


def test_a_refused_subscription_fails_readiness(tmp_path):
    everything = {"topic": "#", "allow": True}
    acls = [everything | {"acltype": kind} for kind in ("publishClientSend", "subscribePattern")]
    acls += [{"acltype": "subscribeLiteral", "topic": "headend/links/+/control", "priority": 1}]
    roles, groups = (
        [{"rolename": "r", "acls": acls}],
        [{"groupname": "g", "roles": [{"rolename": "r"}]}],
    )
    rules = tmp_path / "rules.json"
    access = {"publishClientReceive": True}
    settings = {"roles": roles, "groups": groups, "anonymousGroup": "g", "defaultACLAccess": access}
    rules.write_text(json.dumps(settings | {"clients": []}))
    plugin = next(Path("/usr/lib").glob("*/mosquitto_dynamic_security.so"), None)
    if plugin is None:
        program("mosquitto_dynamic_security.so")  # which skips, or fails in CI
    with (
        Mosquitto(tmp_path, f"plugin {plugin}", f"plugin_opt_config_file {rules}") as broker,
        Daemon(tmp_path, broker.start().url, {"a": example_link()}) as daemon,
    ):
        daemon.spawn()
        until(lambda: "subscription to headend/links/+/control" in daemon.get("/readyz")[1])


@pytest.mark.slow
def test_it_restarts_with_more_links_than_a_default_broker_sends_at_once(tmp_path):
    with (
        Mosquitto(tmp_path, stock=True) as broker,
        Wire(broker.start().port, "headend/links/0/channels") as wire,
        Daemon(tmp_path, broker.url, {"*": example_link()}) as daemon,
    ):
        daemon.start()
        for last in range(500, 40_001, 500):
            wire.flood((f"links/{n}/events", snapshot([])) for n in range(last - 500, last))
            until(lambda: daemon.get(f"/api/link?name={last - 1}")[0] == 200)  # noqa: B023
        daemon.kill()
        daemon.spawn()
        until(daemon.ready, 60)
        assert "no broker" not in daemon.log.read_text()
