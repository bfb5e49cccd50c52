"""Logging never blocks the process, whatever becomes of stderr."""

import fcntl
import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.rig import Daemon, example_link, until

PRELUDE = """
import logging, sys, warnings, structlog
from headend.controller import logs
logs.configure()
log = structlog.get_logger()
def flood(count):
    for number in range(count):
        log.info("line", number=number, padding="x" * 1000)
"""


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def script(text, stderr=subprocess.PIPE):
    command = [sys.executable, "-uc", PRELUDE + text]
    return running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr)


@pytest.fixture
def full_pipe():
    """The writing end of a pipe that nobody reads."""
    reader, writer = os.pipe()
    os.write(writer, b"\n" * fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ))
    yield writer
    os.close(reader)
    os.close(writer)


def test_a_normal_exit_loses_nothing():
    text = """
flood(3000)
logging.getLogger("library").error("from logging")
warnings.warn("from warnings")
sys.exit("error: the last line")
"""
    with script(text) as process:
        *lines, last = process.stderr.read().splitlines()
    *flood, logged, warned = map(json.loads, lines)
    assert [line["number"] for line in flood] == list(range(3000))
    assert logged["event"] == "from logging"
    assert "from warnings" in warned["event"]
    assert last == b"error: the last line"


@pytest.mark.parametrize("blocking", [True, False])
def test_dropped_lines_are_counted_and_reported_once_the_log_flows(blocking):
    text = f"""
import os
os.set_blocking(2, {blocking})
flood(6000)
print(logs.dropped_lines())
"""
    with script(text) as process:
        dropped = int(process.stdout.readline())
        lines = list(map(json.loads, process.stderr.read().splitlines()))
    assert dropped > 0
    assert sum(line["event"] == "line" for line in lines) == 6000 - dropped
    assert [line["count"] for line in lines if line["event"] == "log lines dropped"] == [dropped]


def test_nothing_that_writes_to_stderr_blocks(full_pipe):
    text = """
logging.getLogger("library").error("from logging")
warnings.warn("from warnings")
print("error: the last line", file=sys.stderr)
raise RuntimeError
"""
    with script(text, full_pipe) as process:
        assert process.wait(20) == 1


def test_lines_that_a_full_disk_refuses_are_counted():
    text = """
import time
flood(5)
while logs.dropped_lines() < 5:
    time.sleep(0.01)
print(logs.dropped_lines())
"""
    with open("/dev/full", "wb") as full, script(text, full) as process:  # noqa: PTH123
        assert process.communicate(timeout=20)[0] == b"5\n"


def test_the_daemon_and_the_follower_work_and_stop(full_pipe, tmp_path, mosquitto, wire):
    daemon, rates = Daemon(tmp_path, mosquitto.url, {"a": example_link()}), tmp_path / "rates"
    follow = [sys.executable, "-m", "headend", "follow", "a", "--broker", mosquitto.url, "--"]
    follow += ["sh", "-c", f"echo noise >&2; echo $HEADEND_CHANNELS >> {rates}"]
    with (
        running(daemon.command, stderr=full_pipe) as controller,
        running(follow, stderr=full_pipe) as follower,
    ):
        until(daemon.ready)
        wire.send("a", {"event": "snapshot", "users": ["u"]})
        until(lambda: (wire.channels("a") or 10) < 10)
        until(lambda: rates.exists() and str(wire.channels("a")) in rates.read_text().split())
        for process in (controller, follower):
            process.send_signal(signal.SIGTERM)
        assert (controller.wait(15), follower.wait(15)) == (0, 0)
