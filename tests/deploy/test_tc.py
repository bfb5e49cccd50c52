"""Real traffic obeys the daemon: events in, `headend follow`, deploy/tc/shape, and one TCP flow."""

import os
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.deploy.parts import DEPLOY, run, snapshot, started
from tests.rig import Daemon, Process, example_link, program, until

HUB_ADDRESS = "192.0.2.1"


@pytest.fixture
def namespaces():
    """A user's and a hub's, joined to each other and to nothing else."""
    user, hub = (f"headend-{side}-{os.getpid()}" for side in ("user", "hub"))
    with ExitStack() as stack:
        for name in (user, hub):
            if subprocess.run([program("ip"), "netns", "add", name]).returncode:
                pytest.skip("making a network namespace needs root")
            stack.callback(run, "ip", "netns", "delete", name)
        run("ip", "-n", user, "link", "add", "cable", "type", "veth", "peer", "cable", "netns", hub)
        for name, address in ((user, "192.0.2.2"), (hub, HUB_ADDRESS)):
            run("ip", "-n", name, "address", "add", f"{address}/24", "dev", "cable")
            run("ip", "-n", name, "link", "set", "cable", "up")
        yield [[program("ip"), "netns", "exec", name] for name in (user, hub)]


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
