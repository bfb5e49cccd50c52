"""`headend follow` on a real broker, with the test in the daemon's place."""

import os
import signal
import sys
import threading
import time

import pytest

from tests.deploy.parts import started
from tests.rig import Process, free_port, until

# Notes each run. Then it waits while the file `hold` exists, and fails while `fail` does.
SCRIPT = """
echo "$HEADEND_SEQ $HEADEND_CHANNELS $HEADEND_RATE_BPS $HEADEND_REASON$PASSWORD$1" >> runs
for i in $(seq 2000); do [ -e hold ] || break; sleep 0.01; done
[ ! -e fail ] && echo $HEADEND_SEQ >> finished
"""


class User:
    def __init__(self, folder, broker, wire):
        self.folder, self.url, self.wire = folder, broker.url, wire
        self.alive, self.done = True, threading.Event()
        self.status("online")
        self.publish(1, 4)

    def follow(self, *options, argument=""):
        words = "x", "--broker", self.url, *options, "--", "sh", "-c", SCRIPT, "sh", argument
        return started(self.folder, "follow", *words, cwd=self.folder, env=os.environ | PASSWORD)

    def send_heartbeats(self):
        while not self.done.wait(0.1):
            if self.alive:
                self.wire.client.publish("headend/status", "online")

    def settles_at(self, line):
        until(lambda: self.lines(1)[-1] == line)

    def status(self, text):
        self.alive = text == "online"
        self.wire.publish("headend/status", text, retain=True)

    def publish(self, seq, channels, epoch="a"):
        update = {"link": "x", "epoch": epoch, "seq": seq, "channels": channels, "users": 1}
        update |= {"rate_bps": 2e6 / channels, "min_rate_bps": 2e5, "reason": "slack", "ts": 0}
        self.wire.publish("headend/links/x/channels", update, retain=True)

    def lines(self, count, name="runs"):
        """All the lines of a file, once it has this many."""
        path = self.folder / name
        until(lambda: path.exists() and path.read_text().count("\n") >= count)
        return path.read_text().splitlines()


PASSWORD = {"PASSWORD": "hunter2"}
LOGIN = "--username", "cm-42", "--password-env", "PASSWORD"


@pytest.fixture
def user(tmp_path, mosquitto, wire):
    user = User(tmp_path, mosquitto, wire)
    thread = threading.Thread(target=user.send_heartbeats)
    thread.start()
    yield user
    user.done.set()
    thread.join()


def test_stale_slow_and_failed_runs(user, tmp_path):
    with user.follow(*LOGIN, argument="; $(date)") as follower:
        assert user.lines(1) == ["1 4 500000 slack; $(date)"]
        user.lines(1, "finished")

        (tmp_path / "hold").touch()
        user.publish(2, 5)
        user.lines(2)
        for seq in (3, 5, 4, 5):
            user.publish(seq, 4 + seq)
        user.wire.publish("headend/links/x/channels", "{")
        until(lambda: "not an update" in follower.log.read_text())
        (tmp_path / "hold").unlink()
        assert user.lines(3, "finished") == ["1", "2", "5"]

        (tmp_path / "fail").touch()
        user.publish(0, 10, epoch="b")
        assert user.lines(5)[3:5] == ["0 10 200000 slack; $(date)"] * 2
        (tmp_path / "fail").unlink()
        assert user.lines(4, "finished") == ["1", "2", "5", "0"]
        assert follower.stop() == 0
    assert "Traceback" not in follower.log.read_text()


def test_a_hung_command_is_killed_and_run_again(user, tmp_path):
    (tmp_path / "hold").touch()
    with user.follow("--timeout", "0.3s") as follower:
        user.lines(2)
        (tmp_path / "hold").unlink()
        until(lambda: '"applied"' in follower.log.read_text())
    until(lambda: "still running after 0.3 s" in follower.log.read_text())


def test_a_restart_of_either_retunes_nobody(user, mosquitto):
    with user.follow(*LOGIN) as follower:
        user.lines(1)
        user.status("offline")
        mosquitto.stop()
        mosquitto.start()
        until(lambda: follower.log.read_text().count('"connected"') == 2)
        until(user.wire.client.is_connected)
        user.publish(1, 4)
        user.status("online")
        user.publish(2, 5)
        assert user.lines(2) == ["1 4 500000 slack", "2 5 400000 slack"]


@pytest.mark.slow
def test_it_falls_back_however_the_daemon_is_lost(user, mosquitto):
    with user.follow(*LOGIN, "--grace", "0.3s"):
        for leave, come_back in (
            (lambda: user.status("offline"), lambda: user.status("online")),
            (lambda: mosquitto.signal(signal.SIGSTOP), lambda: mosquitto.signal(signal.SIGCONT)),
            (mosquitto.kill, lambda: None),
        ):
            user.settles_at("1 4 500000 slack")
            leave()
            user.settles_at("1 10 200000 fallback")
            come_back()


def test_a_broker_that_returns_without_the_daemon_raises_no_rate(user, mosquitto):
    with mosquitto.config.open("a") as config:
        config.write(f"persistence true\npersistence_location {user.folder}/\n")
    mosquitto.stop()
    mosquitto.start()
    until(lambda: user.wire.client.publish("ready", qos=1).rc == 0)
    user.status("online")
    user.publish(1, 4)
    with user.follow(*LOGIN, "--grace", "0.3s") as follower:
        user.lines(1)
        user.alive = False
        mosquitto.stop()
        user.settles_at("1 10 200000 fallback")
        mosquitto.start()
        until(lambda: follower.log.read_text().count('"connected"') == 2)
        time.sleep(1)
        assert user.lines(2) == ["1 4 500000 slack", "1 10 200000 fallback"]
        user.alive = True
        user.settles_at("1 4 500000 slack")


# An hour passes, on all but the monotonic clock, once the file `resumed` exists.
SUSPENDED = """
import os, time
read = time.clock_gettime
time.clock_gettime = lambda clock: read(clock) + 3600 * (
    clock != time.CLOCK_MONOTONIC and os.path.exists("resumed")
)
from headend.cli.main import main
main()
"""


def test_what_waited_in_the_socket_during_a_suspend_proves_nothing(user, tmp_path):
    command = [sys.executable, "-c", SUSPENDED, "follow", "x", "--broker", user.url]
    with Process([*command, "--", "sh", "-c", SCRIPT], tmp_path / "follow.log") as follower:
        follower.spawn(cwd=tmp_path)
        user.lines(1)
        follower.signal(signal.SIGSTOP)
        user.alive = False
        user.publish(2, 2)
        user.wire.publish("headend/status", "online")
        time.sleep(0.2)
        (tmp_path / "resumed").touch()
        follower.signal(signal.SIGCONT)
        user.lines(2)
        time.sleep(1)
        assert user.lines(2) == ["1 4 500000 slack", "1 10 200000 fallback"]
        user.alive = True
        user.settles_at("2 2 1000000 slack")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["a/b", "--", "true"], "not a link's name"),
        (["x-*", "--", "true"], "is a pattern"),
        (["x", "--join", "--", "true"], "Give --user"),
        (["x", "--", "echo $HEADEND_RATE_BPS"], "no shell in between"),
    ],
)
def test_mistakes_are_named_at_once(headend, words, complaint):
    url = f"mqtt://127.0.0.1:{free_port()}"
    assert complaint in headend("follow", "--broker", url, *words, status=2).stderr
