"""`follow --user --join --restart`, with a real daemon and a command that keeps running."""

import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from headend.controller.core.outputs import Update
from headend.controller.gateways.follower.command import arguments
from tests.controller.harness import snapshot
from tests.deploy.parts import started
from tests.rig import Daemon, free_port, until

STEPS = {"capacity": "2 Mbps", "steps": ["1 Mbps", "2 Mbps"], "sharing": "per-user"}
STEPS |= {"updates_per_hour": 36_000}
# Like an encoder behind a wrapper script: the process that matters is a grandchild.
ENCODER = 'sleep 150 & echo "$1 $!" >> "$0.runs"; wait'


class Camera:
    def __init__(self, folder, url, name, *options):
        words = "--user", name, "--join", "--restart", *options, "--", "sh", "-c", ENCODER, name
        (folder := folder / name).mkdir()
        self.file = folder / f"{name}.runs"
        self.started = started(
            folder, "follow", "yard", "--broker", url, *words, "{rate_kbps}k", cwd=folder
        )

    def runs(self):
        lines = self.file.read_text().splitlines() if self.file.exists() else []
        return [(rate, int(pid)) for rate, pid in map(str.split, lines)]

    def sending(self):
        return [rate for rate, pid in self.runs() if is_running(pid)]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


@pytest.fixture
def yard(tmp_path, mosquitto, wire):
    """Starts the daemon on a link, and gives a function that starts a camera."""
    if sys.platform != "linux":
        pytest.skip("it looks for processes in /proc")
    with ExitStack() as stack:

        def camera(name, *options):
            made = Camera(tmp_path, mosquitto.url, name, *options)
            made.follower = stack.enter_context(made.started)
            return made

        def start(link):
            daemon = stack.enter_context(Daemon(tmp_path, mosquitto.url, {"yard": link}).start())
            wire.send("yard", snapshot([]))
            return daemon, camera

        yield start


def test_an_encoder_is_restarted_for_each_rate_and_never_left_behind(yard):
    daemon, camera = yard(STEPS)
    first = camera("a", "--http", port := free_port())
    until(lambda: first.sending() == ["2000k"])
    second = camera("b")
    until(lambda: first.sending() == second.sending() == ["1000k"])
    os.kill(second.runs()[-1][1], signal.SIGKILL)
    until(lambda: len(second.runs()) == 2 and second.sending() == ["1000k"])
    second.follower.kill()
    until(lambda: not second.sending() and first.sending() == ["2000k"])
    assert [rate for rate, _ in first.runs()] == ["2000k", "1000k", "2000k"]
    daemon.port, own_port = port, daemon.port
    assert (daemon.metric("follow_rate_bps"), daemon.metric("follow_runs_total")) == (2e6, 3)
    daemon.port = own_port
    assert first.follower.stop() == 0
    until(lambda: not first.sending() and daemon.metric("users") == 0)


@pytest.mark.slow
def test_a_refused_user_starts_nothing_until_there_is_room(yard):
    _, camera = yard(STEPS)
    first, second = camera("a"), camera("b")
    until(lambda: first.sending() == second.sending() == ["1000k"])
    third = camera("c")
    until(lambda: "the link is full" in third.follower.log.read_text())
    assert not third.runs()
    first.follower.stop()
    until(lambda: third.sending() == ["1000k"], 30)


@pytest.mark.slow
@pytest.mark.parametrize("how", [[], ["--presence"]])
def test_it_outlasts_the_broker_and_falls_back_without_the_daemon(yard, mosquitto, how):
    daemon, camera = yard(STEPS | {"presence": True, "warmup": 0})
    only = camera("a", *how)
    until(lambda: only.sending() == ["2000k"])
    mosquitto.kill()
    mosquitto.start()
    until(lambda: only.follower.log.read_text().count('"connected"') == 2 and daemon.ready())
    until(lambda: only.sending() == ["2000k"] and daemon.metric("users") == 1)
    daemon.kill()
    until(lambda: only.sending() == ["1000k"], 30)


@pytest.mark.slow
def test_it_joins_an_equal_link(yard):
    link = {"capacity": "2M", "min_rate": "500k", "max_rate": "2M", "updates_per_hour": 36_000}
    daemon, camera = yard(link)
    only = camera("a")
    until(lambda: only.sending() == ["2000k"] and daemon.metric("users") == 1)


def test_the_rate_goes_into_arguments_and_nothing_else_does():
    update = Update("x", "e", 1, 3, 666_666.7, 1, "slack", 0.0)
    words = ["-b:v", "{rate_kbps}k", "a={rate_bps},b={rate_bps}", "${rate_bps}", "{link} %{pts}"]
    assert arguments(words, update) == ["-b:v", "666k", "a=666666,b=666666", *words[3:]]
