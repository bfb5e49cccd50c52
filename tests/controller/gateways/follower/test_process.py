"""`headend follow` on a real broker, with the test in the controller's place."""

import os
import signal

import pytest

from tests.deploy.parts import started
from tests.rig import until

# Notes each run. Then it waits while the file `hold` exists, and fails while `fail` does.
SCRIPT = """
echo "$HEADEND_SEQ $HEADEND_CHANNELS $HEADEND_RATE_BPS $HEADEND_REASON$PASSWORD$1" >> runs
for i in $(seq 2000); do [ -e hold ] || break; sleep 0.01; done
[ ! -e fail ] && echo $HEADEND_SEQ >> finished
"""


class User:
    def __init__(self, folder, broker, wire):
        self.folder, self.url, self.wire = folder, broker.url, wire
        self.status("online")
        self.publish(1, 4)

    def follow(self, *options, argument=""):
        words = "x", "--broker", self.url, *options, "--", "sh", "-c", SCRIPT, "sh", argument
        return started(self.folder, "follow", *words, cwd=self.folder, env=os.environ | PASSWORD)

    def status(self, text):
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
    return User(tmp_path, mosquitto, wire)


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
    assert "still running after 0.3 s" in follower.log.read_text()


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


def test_it_falls_back_however_the_controller_is_lost(user, mosquitto):
    def settles_at(line):
        until(lambda: user.lines(1)[-1] == line)

    with user.follow(*LOGIN, "--grace", "0.3s"):
        for leave, come_back in (
            (lambda: user.status("offline"), lambda: user.status("online")),
            (lambda: mosquitto.signal(signal.SIGSTOP), lambda: mosquitto.signal(signal.SIGCONT)),
            (mosquitto.kill, lambda: None),
        ):
            settles_at("1 4 500000 slack")
            leave()
            settles_at("1 10 200000 fallback")
            come_back()


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["a/b", "--", "true"], "not a link's name"),
        (["x", "--", "echo $HEADEND_RATE_BPS"], "no shell in between"),
    ],
)
def test_mistakes_are_named_at_once(headend, mosquitto, words, complaint):
    assert complaint in headend("follow", "--broker", mosquitto.url, *words, status=2).stderr
