"""The daemon's faults on three brokers at their default settings.

On each, it must keep the promises, or be not ready and say what the broker lacks.
"""

import itertools
import resource
import shutil
import signal
import time

import pytest

from tests.brokers import NATS, RabbitMQ
from tests.controller.harness import arrivals, departures, event, snapshot
from tests.rig import Daemon, Mosquitto, Wire, example_link, until

pytestmark = pytest.mark.slow

KINDS = {
    "mosquitto": lambda folder: Mosquitto(folder, stock=True),
    "rabbitmq": RabbitMQ,
    "rabbitmq-1000": lambda folder: RabbitMQ(folder, max_length=1000),
    "nats": NATS,
}
PREFIXES = (f"hub{number}" for number in itertools.count())


@pytest.fixture(scope="module", params=KINDS)
def broker(request, tmp_path_factory):
    with KINDS[request.param](tmp_path_factory.mktemp("broker")) as process:
        process.kind = request.param
        yield process.start()


@pytest.fixture
def wire(broker):
    prefix = next(PREFIXES)
    with Wire(broker.port, f"{prefix}/links/+/channels", prefix) as client:
        yield client


@pytest.fixture
def daemon(tmp_path, broker, wire):
    with Daemon(tmp_path, broker.url, {"*": example_link("hfc")}, prefix=wire.prefix) as process:
        yield process


def three_users(daemon, wire, qos=1):
    daemon.start()
    wire.flood([("links/a/events", snapshot(range(3)))], qos=qos)
    until(lambda: wire.channels("a") == 10)


def assert_room(daemon, wire, users):
    """Either it has counted them all, or it knows that it may not have."""
    until(lambda: wire.channels("a") >= min(users, 100))
    until(daemon.ready)
    time.sleep(1.5)
    assert wire.channels("a") >= min(users, 100)
    assert daemon.metric("users", link="a") == users or daemon.metric("warming_up", link="a")


def test_a_restart_loses_nothing_or_warms_up(daemon, wire, broker):
    three_users(daemon, wire)
    for stop, first in (daemon.stop, 3), (daemon.kill, 8):
        stop()
        wire.flood(("links/a/events", item) for item in arrivals(range(first, first + 5)))
        daemon.start()
        assert daemon.metric("users") == first + 5
        # NATS holds back what it had sent, so there the daemon can prove nothing.
        assert daemon.metric("warming_up") == (broker.kind == "nats")
    assert len({update["epoch"] for update in wire.updates("a")}) == 1


@pytest.mark.parametrize("away", ["stopped", "frozen"])
@pytest.mark.parametrize("newest_matter", [True, False])
def test_an_overflowing_queue(daemon, wire, away, newest_matter):
    three_users(daemon, wire)
    daemon.stop() if away == "stopped" else daemon.signal(signal.SIGSTOP)
    newcomers = [("links/a/events", item) for item in arrivals(range(3, 53))]
    filler = [("links/a/events" if newest_matter else "links/b/events", snapshot(range(3)))]
    wire.flood(
        filler * 1100 + newcomers if newest_matter else filler * 50 + newcomers + filler * 1500
    )
    daemon.start() if away == "stopped" else daemon.signal(signal.SIGCONT)
    assert_room(daemon, wire, 53)


def test_a_feed_at_qos_0_during_a_restart(daemon, wire):
    three_users(daemon, wire, qos=0)
    daemon.stop()
    wire.flood((("links/a/events", item) for item in arrivals(range(3, 18))), qos=0)
    daemon.start()
    assert_room(daemon, wire, 18)


def test_a_returning_user_in_flight_at_a_kill(daemon, wire):
    three_users(daemon, wire)
    for item, users in [(event("arrival", "u"), 4), (event("departure", "u"), 3)] * 2:
        wire.send("a", item)
        until(lambda: daemon.metric("users") == users)  # noqa: B023
    daemon.signal(signal.SIGSTOP)
    wire.send("a", event("arrival", "u"))
    time.sleep(0.2)
    daemon.kill()
    daemon.start()
    until(lambda: daemon.metric("users") == 4, 45)


def test_arrivals_in_flight_at_a_kill_leave_no_ghosts(daemon, wire, broker):
    three_users(daemon, wire)
    daemon.signal(signal.SIGSTOP)
    wire.flood(("links/a/events", item) for item in arrivals(range(3, 34)))
    time.sleep(0.2)
    daemon.kill()
    wire.flood(("links/a/events", item) for item in departures(range(3, 33)))
    daemon.start()
    until(lambda: daemon.metric("users") == 4, 45)  # NATS sends them again after 30 s
    time.sleep(1)
    assert (daemon.metric("users"), daemon.ready()) == (4, True)


def test_state_that_went_back_is_noticed(daemon, wire):
    three_users(daemon, wire)
    daemon.stop()
    backup = shutil.copytree(daemon.state.parent, daemon.config.with_name("backup"))
    daemon.start()
    wire.send("a", snapshot(range(40)))
    until(lambda: 40 <= wire.channels("a") < 100)
    before = wire.updates("a")[-1]
    daemon.stop()
    shutil.rmtree(daemon.state.parent)
    backup.rename(daemon.state.parent)
    daemon.start()
    until(lambda: wire.updates("a")[-1]["epoch"] != before["epoch"])
    assert wire.channels("a") == 100


def report_online(daemon, wire, devices):
    daemon.configure(links={"a": example_link("hfc", presence=True, warmup=0, expire_after=2)})
    wire.flood(((f"links/a/presence/{user}", "online") for user in range(devices)), retain=True)
    daemon.spawn()


@pytest.mark.parametrize("devices", [30, 2000])
def test_retained_presence_is_counted_or_the_daemon_says_why_not(daemon, wire, broker, devices):
    report_online(daemon, wire, devices)
    if broker.kind.startswith("rabbitmq"):
        lack = "no retained messages to a wildcard"
    else:
        lack = devices > 1000 and "queue"
    if lack:
        until(lambda: lack in daemon.get("/readyz")[1])
        for _ in range(30):
            time.sleep(0.1)
            assert not daemon.ready()
        assert {update["channels"] for update in wire.updates("a")} == {100}
    else:
        until(lambda: daemon.ready() and daemon.metric("users") == devices)
        until(lambda: devices <= wire.channels("a") < 100)


@pytest.mark.parametrize("fault", ["disk", "queue"])
def test_presence_is_read_again_after_a_fault(daemon, wire, broker, fault):
    if broker.kind.startswith("rabbitmq"):
        pytest.skip("presence can't be read there at all")
    report_online(daemon, wire, 50)
    until(daemon.ready)
    if fault == "disk":
        resource.prlimit(daemon.popen.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        wire.send("a", event("departure", "nobody"))
        until(lambda: daemon.metric("state_ok") == 0)
        resource.prlimit(daemon.popen.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    else:
        daemon.signal(signal.SIGSTOP)
        wire.flood([("links/a/events", event("departure", "nobody"))] * 1500)
        daemon.signal(signal.SIGCONT)
        until(lambda: daemon.metric("broker_losses_total") or broker.kind == "nats")
    until(daemon.ready)
    time.sleep(3)  # unconfirmed devices would have expired by now
    assert (daemon.metric("users"), daemon.metric("expired_total")) == (50, 0)


def test_a_dot_in_a_links_name(daemon, wire, broker):
    name = "node-10.0.0.1"
    daemon.configure(links={name: example_link()})
    daemon.spawn()
    until(lambda: daemon.metric("broker_connected"))
    if broker.kind != "nats":  # which would drop the sender's connection
        until(lambda: "probe" not in daemon.get("/readyz")[1])
        wire.send(name, event("arrival", 1))
    if broker.kind == "mosquitto":
        until(lambda: daemon.ready() and daemon.metric("users") == 1)
    else:
        until(lambda: "a dot or a space" in daemon.get("/readyz")[1])


def test_a_reply_that_the_broker_cannot_carry_does_not_stop_the_daemon(daemon, wire):
    three_users(daemon, wire)
    wire.send("a", event("arrival", "u", reply_to="desk 1.2"))
    wire.send("a", snapshot(range(40)))
    until(lambda: wire.channels("a") >= 40)
    assert daemon.log.read_text().count('"connected"') == 1
