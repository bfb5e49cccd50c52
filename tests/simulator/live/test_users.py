"""`headend users` and `headend demo`, run as a user runs them."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from itertools import islice

import pytest
import yaml

from headend.controller.config.profiles import Profiles
from headend.errors import InputError
from headend.simulator.live import runner
from headend.simulator.live.workload import ScheduledStay, Workload, choose_link, workload_for
from headend.simulator.traffic import Generated
from tests.rig import Daemon, Mosquitto, Wire, example_link, free_port, listening, until

BUILT_IN = {"capacity": 2e6, "min_rate": 2e5, "max_rate": 5e5, "updates_per_hour": 50}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    with Mosquitto(folder) as broker, Wire(broker.start().port) as wire:
        links = {"sector-*": example_link(expire_after="1h"), "plain-*": BUILT_IN}
        links["own-*"] = BUILT_IN | {"sharing": "per-user", "classes": {"low": {"max_rate": 3e5}}}
        with Daemon(folder, broker.url, links, time_scale=900) as daemon:
            yield daemon.start(), wire


def write_config(path, links, **settings):
    settings = {"broker": "mqtt://127.0.0.1:1", "links": links} | settings
    path.write_text(yaml.safe_dump(settings, sort_keys=False))
    return path


def test_a_trace_is_played_to_its_end_and_the_eleventh_user_is_refused(headend, rig, tmp_path):
    daemon, wire = rig
    (tmp_path / "log.csv").write_text("start,end\n" + "5000,6500\n" * 11)
    report = json.loads(
        headend("users", daemon.config, "--link", "sector-*", "--trace", "log.csv", "--json").stdout
    )
    (link,) = report["links"]
    assert report["ok"]
    assert report["seconds"] == pytest.approx(1500 / 900)
    assert (link["link"], link["arrivals"], link["denied"]) == ("sector-sim", 11, 1)
    assert 199e3 <= link["bandwidth_bps"] <= 500e3
    until(lambda: daemon.metric("users", link="sector-sim") == 0)
    assert daemon.metric("denied_total", link="sector-sim") == 1
    assert 0 < link["updates"] <= wire.updates("sector-sim")[-1]["seq"]


def test_wireless_users_drop_out_without_a_departure_and_return_on_a_new_connection(headend, rig):
    daemon, wire = rig
    options = "--link", "sector-w", "--kind", "wireless", "--load", 5, "--duration", "1.5s"
    (link,) = json.loads(headend("users", daemon.config, *options, "--json").stdout)["links"]
    stories = {}
    for event in map(json.loads, wire.on("links/sector-w/events")[1:]):
        if event["event"] in ("arrival", "departure"):
            stories.setdefault(event["user"], []).append((event["event"], event["conn"]))
    assert [("arrival", "1"), ("arrival", "2"), ("departure", "2")] in stories.values()
    assert [("arrival", "1"), ("departure", "1")] in stories.values()
    assert link["fades"] >= link["returns"] > 0


@pytest.mark.parametrize("snapshot", [True, False])
def test_a_wireless_link_has_fades_unless_it_may_have_real_users(tmp_path, snapshot):
    profiles = Profiles.load(write_config(tmp_path / "a.yaml", {"a": BUILT_IN}))
    workload = workload_for(
        profiles, lambda *span: Generated(1, 1, *span), kind="wireless", snapshot=snapshot
    )
    rates = {bps for _, bps in islice(workload.capacities(), 100)}
    assert rates == ({2e6, 1.5e6, 1e6, 0.5e6} if snapshot else set())


def test_users_are_measured_against_the_capacity_of_each_moment(headend, rig, tmp_path):
    """Five users fill half of the link at the minimum rate, and a sixth is refused."""
    daemon, wire = rig
    (tmp_path / "log.csv").write_text("start,end\n" + "5000,7000\n" * 5 + "6000,6500\n")
    (tmp_path / "half.csv").write_text("seconds,bps\n0,5e5\n10,1e6\n9000,0\n")
    options = "--link", "plain-*", "--trace", "log.csv", "--capacity", "half.csv", "--json"
    (link,) = json.loads(headend("users", daemon.config, *options).stdout)["links"]
    assert (link["denied"], link["capacity_changes"]) == (1, 1)
    assert link["efficiency"] == pytest.approx(1, abs=0.1)
    reports = [
        json.loads(payload)["bps"]
        for payload in wire.on("links/plain-sim/events")[1:]
        if b"bps" in payload
    ]
    assert reports == [1e6, 2e6]  # the link is left as it was found


def test_on_a_per_user_link_users_have_the_classes_of_the_log(headend, rig, tmp_path):
    daemon, wire = rig
    (tmp_path / "log.csv").write_text("start,end,plan\n5000,6500,low\n5000,6500,other\n")
    options = "--link", "own-*", "--trace", "log.csv", "--class-column", "plan", "--json"
    (link,) = json.loads(headend("users", daemon.config, *options).stdout)["links"]
    assert link["sharing"] == "per-user"
    assert link["bandwidth_bps"] == pytest.approx((3e5 + 5e5) / 2, rel=0.1)
    assert link["fair_efficiency"] == pytest.approx(1, abs=0.1)

    def last_rates():
        return {topic: body for topic, body in list(wire.heard) if "own-sim/rates/" in topic}

    until(lambda: list(last_rates().values()) == [b"", b""])


@pytest.mark.slow
def test_by_default_the_daemon_expires_a_user_whose_departure_is_lost(monkeypatch, rig):
    daemon, _ = rig
    profiles = Profiles.load(daemon.config)
    stays = [ScheduledStay(((0, 1.8),), departs=False), ScheduledStay(((0, 6),))]
    monkeypatch.setattr(Workload, "schedule", lambda _: iter(stays))
    workload = Workload("plain-x", profiles.get("plain-x"), Generated(1, 1, 180, 6 * 900), 900)
    assert runner.Runner(profiles, [workload]).run().ok
    until(lambda: daemon.metric("users", link="plain-x") == 0)


def test_a_daemon_that_spends_more_than_the_configuration_allows_fails(headend, rig, tmp_path):
    daemon, _ = rig
    strict = write_config(tmp_path / "strict.yaml", **daemon.settings | {"time_scale": 1})
    options = "--link", "sector-x", "--snapshot", "--load", 5, "--speed", 1800, "--duration", 2
    assert "Budget:    BROKEN" in headend("users", strict, *options, status=1).stdout


def test_a_missing_broker_or_daemon_is_named(monkeypatch, mosquitto, tmp_path):
    monkeypatch.setattr(runner, "GRACE", 0.2)
    for url, complaint in (
        (f"mqtt://127.0.0.1:{free_port()}", "Cannot use the broker"),
        (mosquitto.url, "No daemon is online"),
    ):
        path = write_config(tmp_path / "a.yaml", {"a": example_link()}, broker=url)
        profiles = Profiles.load(path)
        workload = Workload("a", profiles.get("a"), Generated(1, 1, 180, 60), 1)
        with pytest.raises(InputError, match=complaint):
            runner.Runner(profiles, [workload]).run()


def test_too_many_users_are_refused_before_any_connects(headend, tmp_path):
    config = write_config(tmp_path / "a.yaml", {"a": example_link()})
    done = headend("users", config, "--load", 5, "--speed", 1e6, status=2)
    assert "the limit is 300" in done.stderr


@pytest.mark.parametrize(
    ("entries", "wanted", "settings", "name", "unused"),
    [
        (["node-*"], None, {}, "node-sim", True),
        (["node-sim", "node-*"], "node-*", {}, "node-trial", True),
        (["n[!0-4]?-[x-z]"], None, {}, None, False),
        (["node-*"], "node-7", {}, "node-7", False),
        (["node-7"], None, {}, "node-7", False),
        (["node-7"], None, {"time_scale": 60}, "node-7", True),
    ],
)
def test_only_a_link_with_no_real_users_is_declared_empty(
    tmp_path, entries, wanted, settings, name, unused
):
    links = {entry: example_link() for entry in entries}
    profiles = Profiles.load(write_config(tmp_path / "a.yaml", links, **settings))
    chosen, profile, empty = choose_link(profiles, wanted)
    assert (chosen, empty) == (name or chosen, unused)
    assert profiles.get(chosen) is profile


@contextmanager
def demo(folder, *options):
    """Yields the process and its daemon's port, once users are playing."""
    port = free_port()
    command = [sys.executable, "-m", "headend", "demo", "--http", f"127.0.0.1:{port}", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    env = os.environ | {"TMPDIR": str(folder)}
    with subprocess.Popen(command, cwd=folder, env=env, **pipes) as process:
        try:
            assert any(f"http://127.0.0.1:{port}/" in line for line in process.stderr)
            yield process, port
        finally:
            process.kill()
    until(lambda: not listening(port) and not any(folder.iterdir()))


def test_the_demo_plays_its_links_and_leaves_nothing(tmp_path):
    with demo(tmp_path, "--duration", "2s", "--json") as (process, port):
        report = json.load(process.stdout)
        assert process.wait() == 0
    assert report["status_page"] == f"http://127.0.0.1:{port}/"
    assert report["broken"] == {"budget": 0, "room": 0, "admission": 0}
    node, sector, per_user = report["links"]
    assert (sector["sharing"], per_user["sharing"]) == ("equal", "per-user")
    assert 0 < per_user["updates"] <= per_user["updates_allowed"]
    assert (node["kind"], sector["kind"]) == ("hfc", "wireless")
    assert 0 < node["updates"] <= node["updates_allowed"]
    assert 0.5 < node["efficiency"] < 1.05


def test_ctrl_c_ends_the_demo_with_its_audit(tmp_path):
    with demo(tmp_path) as (process, _):
        assert "users" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        out, errors = process.communicate()
    assert process.returncode == 130
    assert "No promise was broken" in out
    assert "Traceback" not in errors


def test_the_daemon_does_not_outlive_a_killed_demo(tmp_path):
    with demo(tmp_path) as (_, port):
        assert listening(port)
        assert any(tmp_path.iterdir())
