"""Kills, lost state and full disks, on real processes."""

import json
import random
import resource
import shutil
import sqlite3
import threading
import time
from contextlib import closing

import pytest

from tests.controller.harness import arrivals, event, snapshot
from tests.rig import Daemon, Mosquitto, Wire, example_link, until


def steer_down(daemon, wire):
    daemon.start()
    wire.send("a", snapshot([1, 2]))
    until(lambda: wire.channels("a") == 4)
    return wire.updates("a")[-1]


@pytest.mark.slow
def test_kills_under_load_lose_no_event_and_mint_no_token(daemon, wire):
    """Were events acknowledged before their commit, some would be missing at the end."""
    daemon.configure(links={"*": example_link(warmup=0)})
    daemon.start()
    began, sent, done = time.monotonic(), [], threading.Event()

    def feed():
        while not done.is_set() and len(sent) < 15_000:
            for _ in range(25):
                sent.append(json.dumps(event("heartbeat", len(sent))))
                wire.client.publish("headend/links/crowd/events", sent[-1], 1)
            wire.send("a", snapshot(range(len(sent) // 25 % 2 * 8)))
            time.sleep(0.01)

    feeder, chance = threading.Thread(target=feed), random.Random(0)
    feeder.start()
    try:
        for _ in range(10):
            time.sleep(chance.uniform(0, 0.1))
            daemon.kill()
            daemon.start()
    finally:
        done.set()
        feeder.join()
    until(lambda: daemon.metric("users", link="crowd") == len(sent))

    published = [json.loads(payload) for payload in wire.on("links/a/channels")]
    assert len({update["epoch"] for update in published}) == 1
    assert [update["seq"] for update in published] == sorted(update["seq"] for update in published)
    assert len({(update["seq"], update["channels"]) for update in published}) == len(
        wire.updates("a")
    )
    assert 8 <= published[-1]["seq"] <= 10 + (time.monotonic() - began) / 72
    assert b"offline" in wire.on("status")  # the will


def test_no_tokens_accrue_while_stopped_and_the_backlog_is_one_decision(daemon, wire):
    daemon.configure(time_scale=72, links={"*": example_link(expire_after="never")})
    before = steer_down(daemon, wire)
    for size in [8, 1] * 4:
        wire.send("a", snapshot(range(size)))
        until(lambda: daemon.metric("users") == size)  # noqa: B023
    daemon.stop()
    spent = wire.updates("a")[-1]["seq"]
    for size in [4, 0, 3, 1] * 50:
        wire.send("a", snapshot(range(size)))
    time.sleep(5)
    restarted = time.monotonic()
    daemon.start()
    tokens = daemon.metric("tokens")
    running = wire.updates("a")[spent - before["seq"]]["ts"] - before["ts"] + 0.5
    assert tokens <= 10 - spent + running + time.monotonic() - restarted
    assert wire.updates("a")[-1]["seq"] <= spent + 1
    assert daemon.metric("users") == 1


def scribble(state):
    content = bytearray(state.read_bytes())
    content[-40] ^= 1
    state.write_bytes(content)


@pytest.mark.parametrize(
    "harm",
    [
        scribble,
        lambda state: state.write_bytes(b"x" * 5000),
        lambda state: shutil.rmtree(state.parent),
    ],
    ids=["one bit", "overwritten", "deleted"],
)
def test_lost_state_means_k_max_and_an_empty_bucket_in_a_new_epoch(daemon, wire, harm):
    before = steer_down(daemon, wire)
    daemon.stop()
    harm(daemon.state)
    damaged = [daemon.state.read_bytes()] if daemon.state.exists() else []
    daemon.start()
    until(lambda: wire.channels("a") == 10)
    assert wire.updates("a")[-1]["epoch"] != before["epoch"]
    assert daemon.metric("tokens", link="a") < 0.5
    kept = [file for file in daemon.state.parent.glob("*.damaged-*") if file.name[-1].isdigit()]
    assert [file.read_bytes() for file in kept] == damaged


def test_an_old_backup_reuses_no_seq(daemon, wire):
    before = steer_down(daemon, wire)
    with closing(sqlite3.connect(daemon.state)) as live:
        live.execute("VACUUM INTO ?", [str(daemon.config.with_name("backup"))])
    wire.send("a", snapshot(range(6)))
    until(lambda: wire.channels("a") >= 6)
    daemon.stop()
    daemon.config.with_name("backup").replace(daemon.state)
    daemon.start()
    until(lambda: wire.updates("a")[-1]["epoch"] != before["epoch"])
    assert (wire.channels("a"), daemon.metric("users")) == (10, 0)


def test_a_full_disk_means_k_max_and_no_lost_event(daemon, wire):
    steer_down(daemon, wire)
    # The state's files have passed this size already, and the log hasn't.
    resource.prlimit(daemon.popen.pid, resource.RLIMIT_FSIZE, (12_000, resource.RLIM_INFINITY))
    wire.send("a", arrivals([3]))
    until(lambda: wire.channels("a") == 10)
    assert (daemon.metric("state_ok"), daemon.get("/readyz")[0]) == (0, 503)
    until(lambda: "cannot save state" in daemon.log.read_text())
    daemon.kill()
    daemon.start()
    assert (daemon.metric("users"), wire.channels("a")) == (3, 10)

    # This time the log can't grow either.
    resource.prlimit(daemon.popen.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    wire.send("a", arrivals([4]))
    until(lambda: daemon.metric("state_ok") == 0)
    resource.prlimit(daemon.popen.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    until(daemon.ready)
    epoch = wire.updates("a")[-1]["epoch"]
    daemon.kill()
    daemon.start()
    assert (daemon.metric("users"), wire.updates("a")[-1]["epoch"]) == (4, epoch)


def test_on_a_full_disk_answers_go_on_past_the_brokers_window(tmp_path):
    with (
        Mosquitto(tmp_path, stock=True) as broker,
        Wire(broker.start().port, "headend/links/a/#") as wire,
        Daemon(tmp_path, broker.url, {"*": example_link()}) as daemon,
    ):
        steer_down(daemon, wire)
        resource.prlimit(daemon.popen.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        wire.flood(("links/a/events", event("arrival", n, reply_to="r")) for n in range(200))
        until(lambda: len(wire.on("links/a/replies/r")) == 200)
        daemon.kill()
        daemon.start()
        assert (daemon.metric("warming_up"), wire.channels("a")) == (1, 10)


def test_starting_on_a_full_disk_keeps_the_users(daemon, wire):
    steer_down(daemon, wire)
    daemon.stop()
    full = 1, resource.RLIM_INFINITY
    daemon.spawn(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, full))
    until(lambda: wire.channels("a") == 10)
    assert (daemon.metric("state_ok"), daemon.metric("users")) == (0, 2)


def test_a_second_daemon_is_turned_away(daemon, wire, headend, mosquitto, tmp_path):
    steer_down(daemon, wire)
    assert "using the state" in headend("run", daemon.config, status=2).stderr
    other = Daemon(tmp_path / "other", mosquitto.url, {"a": example_link()})
    assert "running on the prefix" in headend("run", other.config, status=2).stderr
    assert (len(wire.updates("a")), set(wire.on("status"))) == (1, {b"online"})
    assert daemon.ready()


SKEWED = """
import sys, time
from pathlib import Path
from headend.cli.main import main
real, offset = time.time, Path(sys.argv.pop(1))
time.time = lambda: real() + (2 * 86400 if offset.exists() else -2 * 86400)
main()
"""


def test_the_wall_clock_stepping_leaves_the_bucket_alone(daemon, wire, tmp_path):
    ahead, began = tmp_path / "ahead", time.monotonic()
    daemon.command[1:3] = ["-c", SKEWED, str(ahead)]
    first = steer_down(daemon, wire)
    ahead.touch()
    wire.send("a", snapshot(range(7)))
    until(lambda: wire.channels("a") >= 7)
    assert wire.updates("a")[-1]["ts"] - first["ts"] == pytest.approx(4 * 86400, abs=60)
    daemon.kill()
    ahead.unlink()
    daemon.start()
    assert 8 <= daemon.metric("tokens") <= 8 + (time.monotonic() - began) / 72
    assert daemon.metric("users") == 7


def test_of_two_daemons_that_meet_the_older_stays_and_counts_the_budget_spent(daemon, wire):
    before = steer_down(daemon, wire)
    probe = {"event": "probe", "daemon": "other", "number": 1}
    wire.send("_probe", probe | {"started": time.time()})
    until(lambda: wire.channels("a") == 10)
    assert wire.updates("a")[-1]["epoch"] != before["epoch"]
    assert daemon.metric("tokens") < 0.5
    wire.send("_probe", probe | {"started": 0})
    assert daemon.popen.wait(20) == 2
