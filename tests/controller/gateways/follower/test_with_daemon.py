"""`headend follow` with the real daemon, on each kind of broker."""

import signal
import time

import pytest

from headend.controller.gateways.liveness import STATUS_TIMEOUT
from tests.brokers import NATS, RabbitMQ
from tests.deploy.parts import snapshot, started
from tests.rig import Daemon, Mosquitto, Wire, example_link, until

pytestmark = pytest.mark.slow
RECORD = "--", "sh", "-c", "echo $HEADEND_CHANNELS $HEADEND_REASON >> runs"


@pytest.mark.parametrize("kind", [Mosquitto, NATS, RabbitMQ])
def test_it_follows_a_live_daemon_and_not_a_dead_one(kind, tmp_path):
    def runs():
        return [line.split() for line in (tmp_path / "runs").read_text().splitlines()]

    def follow():
        words = "follow", "x", "--broker", broker.url, "--grace", "0.5s", *RECORD
        return started(tmp_path, *words, cwd=tmp_path)

    (tmp_path / "runs").touch()
    with kind(tmp_path) as broker, Daemon(tmp_path, broker.url, {"x": example_link()}) as daemon:
        if kind is Mosquitto:
            with broker.config.open("a") as config:
                config.write(f"persistence true\npersistence_location {tmp_path}/\n")
        broker.start()
        daemon.start()
        with Wire(broker.port, "headend/links/x/channels") as wire:
            wire.send("x", snapshot(1))
            until(lambda: (wire.channels("x") or 10) < 10)
            steered = [str(wire.channels("x")), wire.updates("x")[-1]["reason"]]
        with follow() as follower:
            until(runs)
            time.sleep(STATUS_TIMEOUT + 2)
            assert runs() == [steered]

            # Stopped in this order, they leave `online` and the last update retained.
            daemon.signal(signal.SIGSTOP)
            broker.stop()
            daemon.kill()
            until(lambda: len(runs()) == 2)
            broker.start()
            until(lambda: follower.log.read_text().count('"connected"') > 1)
            time.sleep(2)
            assert runs() == [steered, ["10", "fallback"]]

        with follow():
            assert until(lambda: runs()[2:]) == [["10", "fallback"]]
            daemon.start()
            with Wire(broker.port, "other") as wire:
                wire.send("x", snapshot(1))
            until(lambda: runs()[-1][0] != "10")


def test_a_refused_subscription_is_named(headend, tmp_path):
    with NATS(tmp_path) as broker:
        done = headend("follow", "node-10.0.0.1", "--broker", broker.start().url, *RECORD, status=2)
    assert "refused a subscription to headend/links/node-10.0.0.1/channels" in done.stderr


def test_a_name_with_dots_works_on_rabbitmq(tmp_path):
    update = {"link": "10.0.0.1", "epoch": "a", "seq": 1, "channels": 4, "users": 1}
    update |= {"rate_bps": 5e5, "min_rate_bps": 2e5, "reason": "slack", "ts": 0}
    with RabbitMQ(tmp_path) as broker, Wire(broker.start().port, "other") as wire:
        words = "follow", "10.0.0.1", "--broker", broker.url, *RECORD
        with started(tmp_path, *words, cwd=tmp_path) as follower:
            until(lambda: "connected" in follower.log.read_text())
            wire.publish("headend/links/10.0.0.1/channels", update, retain=True)
            until(lambda: "applied" in follower.log.read_text())
    assert (tmp_path / "runs").read_text() == "4 slack\n"
