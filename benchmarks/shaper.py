"""How fast `headend shape` applies changes among 5,000 users, beside a `tc` process for each.

python -m benchmarks.shaper [USERS]      (as root; it works in network namespaces of its own)

The shaper's time runs from the first rate sent to Mosquitto until the kernel has the last. The
baseline changes the same classes, and is spared MQTT.
"""

import os
import random
import socket
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil
from msgspec.structs import replace
from pyroute2.netlink.rtnl import RTMGRP_TC

from benchmarks.markdown import print_markdown
from headend.controller.mqtt.payloads import encode
from tests.controller.gateways.shaper.router import (
    LINK,
    ShaperProcess,
    classes,
    inside_router,
    rate,
)
from tests.rig import Mosquitto, Wire, program, until

ROUNDS, SINGLES, TC_CHANGES = 5, 200, 500


class Rates:
    """Stands in for the daemon, whose budget would never allow so many changes."""

    def __init__(self, port, users):
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.sendall(b"\x10\x0c\0\x04MQTT\x04\x02\0\0\0\0")
        self.users = [rate(str(n), f"100.64.{n >> 8}.{n & 255}") for n in range(users)]
        self.seq, self.random = 0, random.Random(0)

    def packets(self, users):
        """Made beforehand, so that the sender's own work is not timed."""
        packets = []
        for user in users:
            self.seq += 1
            new = replace(user, seq=self.seq, rate_bps=1e6 + 8 * self.seq)
            topic = f"headend/links/x/rates/{user.user}".encode()
            size = len(body := len(topic).to_bytes(2) + topic + encode(new))
            packets.append(bytes([0x31, size & 127 | 128, size >> 7]) + body)
        return b"".join(packets)

    def apply(self, count):
        """Seconds until the kernel has announced this many changes."""
        packets = self.packets(self.random.sample(self.users, count))
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
            kernel.setsockopt(socket.SOL_SOCKET, 33, 1 << 28)  # SO_RCVBUFFORCE
            kernel.bind((0, RTMGRP_TC))
            kernel.settimeout(60)
            began = time.perf_counter()
            self.socket.sendall(packets)
            for _ in range(count):
                kernel.recv(16)
            return time.perf_counter() - began


def tc_seconds():
    """For one change, by the cheapest way that Python has to run a program."""
    tc, found = program("tc"), [item for item in classes().items() if item[1][0]]
    commands = [
        f"tc class change dev lan classid {id} htb rate {bps} ceil {ceil} quantum 1600"
        for id, (_, bps, ceil) in random.choices(found, k=TC_CHANGES)
    ]
    began = time.perf_counter()
    for command in commands:
        assert os.waitpid(os.posix_spawn(tc, command.split(), {}), 0)[1] == 0
    return (time.perf_counter() - began) / TC_CHANGES


def measure(folder, users, broker):
    rates = Rates(broker.port, users)
    rates.socket.sendall(rates.packets(rates.users))
    links = {"x": LINK | {"capacity": "5 Gbps"}}
    with ShaperProcess(folder, broker.url, links) as shaper:

        def start(done):
            began = time.perf_counter()
            shaper.spawn()
            until(lambda: time.sleep(0.1) or shaper.popen.poll() or done(), 600)
            assert shaper.popen.poll() is None, shaper.log.read_text()
            return time.perf_counter() - began

        first = start(lambda: (shaper.metric("shape_steps_total") or 0) > 3 * users)
        rows = []
        for _ in range(ROUNDS):
            time.sleep(3)  # after a burst, the shaper reads the retained rates again
            single = statistics.median(rates.apply(1) for _ in range(SINGLES))
            rows.append((tc_seconds(), single, rates.apply(users) / users))
        megabytes = psutil.Process(shaper.popen.pid).memory_info().rss / 1e6
        assert shaper.metric("shape_failed_steps_total") == 0
        shaper.kill()
        again = start(lambda: shaper.metric("shape_users") == users and shaper.ready())
    names = "a `tc` process for each", "the shaper, one at a time", "the shaper, all users at once"
    print_markdown(
        f"Changes among {users:,} users, the median of {ROUNDS} rounds",
        ["", "changes a second", "times `tc`"],
        [
            (
                name,
                f"{statistics.median(1 / row[at] for row in rows):,.0f}",
                f"{statistics.median(row[0] / row[at] for row in rows):.1f}",
            )
            for at, name in enumerate(names)
        ],
    )
    print(f"First start {first:.1f} s, restart {again:.1f} s, {megabytes:.0f} MB.")


def main(users):
    with (
        inside_router(),
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(Path(folder)) as broker,
        Wire(broker.start().port, "nothing") as wire,
    ):
        stop = threading.Event()

        def repeat_status():
            while not stop.wait(0.5):
                wire.publish("headend/status", "online")

        wire.publish("headend/status", "online", retain=True)
        (thread := threading.Thread(target=repeat_status)).start()
        try:
            measure(Path(folder), users, broker)
        finally:
            stop.set()
            thread.join()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5000)
