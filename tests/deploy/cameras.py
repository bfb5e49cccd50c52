"""Real encoders come and go behind a bottleneck, each sending H.264 over RTP."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tests.deploy.parts import HUB_ADDRESS, run, snapshot, started
from tests.rig import Daemon, Mosquitto, Process, Wire, program

FRAMES_PER_SECOND, PORT = 10, 5004
BOTTLENECK = "2300kbit"
"""The links below leave 15% of it for headers, and for encoders' overshoot."""
_TERMS = {"capacity": "2 Mbps", "updates_per_hour": 120}
LINKS = {
    "no control": None,
    "equal": _TERMS | {"min_rate": "250 kbps", "max_rate": "2 Mbps"},
    "per-user": _TERMS | {"steps": ["250k", "500k", "1M", "2M"], "sharing": "per-user"},
}


@dataclass
class Outcome:
    whole_share: float
    kbps: float
    """Of the frames that came whole, for each second that a camera was on the link."""
    restarts: int


def encoder(kbps):
    """Noise, so that any rate is used in full."""
    source = f"testsrc2=size=192x144:rate={FRAMES_PER_SECOND},noise=alls=60:allf=t"
    return [
        *(program("ffmpeg"), "-v", "error", "-re", "-f", "lavfi", "-i", source, "-threads", "1"),
        *("-c:v", "libx264", "-preset", "ultrafast", "-tune", "zerolatency"),
        *("-b:v", f"{kbps}k", "-maxrate", f"{kbps}k", "-bufsize", f"{kbps}*200"),
        *("-f", "rtp", "-rtpflags", "skip_rtcp", f"rtp://{HUB_ADDRESS}:{PORT}"),
    ]


def play(folder, namespaces, link, cameras=6, gap=2.0, stay=18.0):
    """One camera comes every `gap` seconds, and stays for `stay`."""
    at_camera, at_hub = namespaces
    queue = "tbf", "rate", BOTTLENECK, "burst", "16k", "latency", "200ms"
    run(*at_camera, "tc", "qdisc", "replace", "dev", "cable", "root", *queue)
    script = Path(__file__).with_name("rtp_sink.py")
    with ExitStack() as stack:
        command = [*at_hub, sys.executable, script, HUB_ADDRESS, str(PORT), str(FRAMES_PER_SECOND)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        sink = stack.enter_context(subprocess.Popen(command, **pipes))
        sink.stdout.readline()
        if link:
            broker = stack.enter_context(Mosquitto(folder).start())
            stack.enter_context(Daemon(folder, broker.url, {"yard": link}).start())
            stack.enter_context(Wire(broker.port)).send("yard", snapshot(0))

        def switch_on(number):
            (own := folder / f"camera-{number}").mkdir()
            if not link:
                process = Process([*at_camera, *encoder(2000)], own / "follow.log")
                process.spawn()
                return process
            options = "--broker", broker.url, "--user", own.name, "--join", "--restart"
            return started(
                own, "follow", "yard", *options, "--", *at_camera, *encoder("{rate_kbps}")
            )

        began, running = time.monotonic(), {}
        schedule = [(n * gap + later, n) for n in range(cameras) for later in (0, stay)]
        for due, number in sorted(schedule):
            time.sleep(max(began + due - time.monotonic(), 0))
            if number in running:
                running[number].stop()
            else:
                running[number] = stack.enter_context(switch_on(number))
        received = json.loads(sink.communicate(timeout=20)[0])
    starts = [camera.log.read_text().count('"event":"started"') for camera in running.values()]
    return Outcome(
        received["whole"] / received["frames"],
        received["bytes"] * 8e-3 / (cameras * stay),
        sum(max(count - 1, 0) for count in starts),
    )
