"""Real traffic obeys the daemon: events in, `headend follow`, deploy/tc/shape, and one TCP flow."""

import os
import time
from pathlib import Path

import pytest

from tests.deploy.parts import DEPLOY, HUB_ADDRESS, run, snapshot, started
from tests.rig import Daemon, Process, example_link, program, until


def received_rate(process):
    """Bits a second that reach a process's end of the cable, frames' headers included."""

    def reading():
        counters = Path(f"/proc/{process.popen.pid}/net/dev").read_text()
        return int(counters.split("cable:")[1].split()[0]), time.monotonic()

    before, began = reading()
    time.sleep(0.7)
    after, ended = reading()
    return 8 * (after - before) / (ended - began)


@pytest.mark.slow
def test_the_measured_rate_follows_the_published_one(namespaces, tmp_path, mosquitto, wire):
    at_user, at_hub = namespaces
    link = example_link(capacity="20 Mbps", min_rate="2 Mbps", max_rate="5 Mbps")
    shape = [*at_user, DEPLOY / "tc" / "shape", "cable"]
    iperf = [program("iperf3"), "--forceflush"]
    # BBR, the default on some machines, takes seconds to notice that it may send faster.
    send = ["-c", HUB_ADDRESS, "-t", 60, "--congestion", "reno"]
    with (
        started(tmp_path, "follow", "x", "--broker", mosquitto.url, "--", *shape) as follower,
        Daemon(tmp_path, mosquitto.url, {"x": link}).start(),
        Process([*at_hub, *iperf, "-s", "-1", "-B", HUB_ADDRESS], tmp_path / "sink.log") as sink,
        Process([*at_user, *iperf, *send], tmp_path / "flow.log") as flow,
    ):
        sink.spawn()
        until(lambda: "listening" in sink.log.read_text() and "applied" in follower.log.read_text())
        flow.spawn()
        until(lambda: "connected" in sink.log.read_text())

        def obeys(users):
            seq = len(until(lambda: wire.updates("x")))
            wire.send("x", snapshot(users))
            published = until(lambda: wire.updates("x")[seq:])[0]["rate_bps"]
            until(lambda: f'"seq":{seq},' in follower.log.read_text())
            # TCP may take a moment to find a new rate, so a few spans are allowed.
            for _ in range(6):
                measured = received_rate(sink)
                print(f"{users} users: published {published:.0f}, measured {measured:.0f}")
                if abs(measured / published - 1) < 0.1:
                    return published
            pytest.fail("the measured rate is more than 10% from the published one")

        assert obeys(1) > obeys(10) < obeys(6)


@pytest.mark.slow
@pytest.mark.parametrize("mtu", [1500, 9000, 65535])
def test_tcp_flows_at_any_mtu(mtu, namespaces, tmp_path):
    at_user, at_hub = namespaces
    for side in namespaces:
        run(*side, "ip", "link", "set", "cable", "mtu", mtu)
    run(
        *at_user, DEPLOY / "tc" / "shape", "cable", env=os.environ | {"HEADEND_RATE_BPS": "5000000"}
    )
    iperf = [program("iperf3"), "--forceflush"]
    send = ["-c", HUB_ADDRESS, "-t", 30, "--congestion", "reno"]
    with (
        Process([*at_hub, *iperf, "-s", "-1", "-B", HUB_ADDRESS], tmp_path / "sink.log") as sink,
        Process([*at_user, *iperf, *send], tmp_path / "flow.log") as flow,
    ):
        sink.spawn()
        until(lambda: "listening" in sink.log.read_text())
        flow.spawn()
        until(lambda: abs(received_rate(sink) / 5e6 - 1) < 0.1, timeout=8)
