"""The daemon's speed, memory and latency on Mosquitto at QoS 1, beside its baselines.

python -m benchmarks.daemon [throughput] [scale] [latency] [per-user] [limits]
"""

import json
import random
import resource
import socket
import sqlite3
import struct
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import psutil
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily

import headend
from headend.controller.limits import LINKS, USERS
from tests.rig import Daemon, Mosquitto, Process, Wire, example_link, until

LOAD = 84
EVENTS_A_LINK = 2 * LOAD / 180  # each second, in real time


def traffic(links, messages, size, seed=0):
    """Snapshots that fill the links, then messages of arrivals and departures at LOAD erlangs."""
    chance = random.Random(seed)
    present = [[f"cm-{link}-{user}" for user in range(LOAD)] for link in range(links)]
    first = [
        (link, {"event": "snapshot", "users": list(users)}) for link, users in enumerate(present)
    ]
    stream = []
    for _ in range(messages):
        link, events = chance.randrange(links), []
        users = present[link]
        for _ in range(size):
            if len(users) < 100 and chance.random() * (LOAD + len(users)) < LOAD:
                users.append(f"cm-{chance.getrandbits(48):012x}")
                events.append({"event": "arrival", "user": users[-1]})
            else:
                leaving = users.pop(chance.randrange(len(users)))
                events.append({"event": "departure", "user": leaving})
        stream.append((link, events if size > 1 else events[0]))
    return first, stream


def packets(messages):
    """MQTT packets made beforehand, so that sending them takes no core from what is measured."""
    for number, (link, payload) in enumerate(messages):
        topic = f"headend/links/{link}/events".encode()
        body = struct.pack(f">H{len(topic)}sH", len(topic), topic, number % 65535 + 1)
        body += json.dumps(payload).encode()
        length, rest = bytearray(), len(body)
        while rest > 127:
            length.append(rest & 127 | 128)
            rest >>= 7
        yield b"\x32" + length + bytes([rest]) + body


def feed(broker, consumer, messages):
    """Send as fast as the broker takes it. Returns wall and CPU seconds until all is answered."""
    last = 0, {"event": "arrival", "user": "last", "reply_to": "done"}
    data, process = b"".join(packets([*messages, last])), psutil.Process(consumer.popen.pid)
    with (
        Wire(broker.port, "headend/links/0/replies/done") as wire,
        socket.create_connection(("127.0.0.1", broker.port)) as sender,
    ):
        sender.sendall(b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00")
        reader = threading.Thread(target=lambda: all(iter(lambda: sender.recv(1 << 16), b"")))
        reader.start()
        began, used = time.perf_counter(), sum(process.cpu_times()[:2])
        sender.sendall(data)
        until(lambda: wire.heard, 90)
        result = time.perf_counter() - began, sum(process.cpu_times()[:2]) - used
        sender.shutdown(socket.SHUT_RDWR)
        reader.join()
    return result


@contextmanager
def running(role, time_scale=1, share=0, **link):
    with tempfile.TemporaryDirectory() as name, Mosquitto(Path(name)) as broker:
        broker.start()
        if role == "headend":
            links = {
                "*": {key: value for key, value in example_link("hfc", **link).items() if value}
            }
            with Daemon(Path(name), broker.url, links, time_scale=time_scale) as daemon:
                yield broker, daemon.start()
        else:
            command = [sys.executable, "-m", "benchmarks.textbook", role, broker.port, share]
            with Process(command, Path(name) / "baseline.log") as baseline:
                baseline.spawn()
                until(lambda: "subscribed" in baseline.log.read_text())
                yield broker, baseline


def peak_megabytes(daemon):
    status = Path(f"/proc/{daemon.popen.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def published(daemon):
    """On per-user links, each event here is a first rate or a clear."""
    if daemon.settings["links"]["*"].get("sharing"):
        return daemon.metric("retunes_total") + daemon.metric("events_total")
    return daemon.metric("updates_total")


def headend_rate(links, messages, size, expected, **link):
    """The budget is sped up about as much as the traffic is, so that updates take their share.

    As many messages again go first, untimed, to spend the full buckets that new links have.
    """
    first, stream = traffic(links, 2 * messages, size)
    first, stream = first + stream[:messages], stream[messages:]
    with running("headend", expected / links / EVENTS_A_LINK, **link) as (broker, daemon):
        feed(broker, daemon, first)
        before = published(daemon)
        wall, cpu = feed(broker, daemon, stream)
        share = (published(daemon) - before) / messages
        assert daemon.metric("events_total") == links + 2 * messages * size + 2
        peak = peak_megabytes(daemon)
    rate = messages * size / wall
    print(
        f"headend, {links:,} links, {size} a message: {rate:,.0f} events/s, "
        f"{cpu / messages / size * 1e6:.1f} us of CPU each, {share:.2f} published a message, "
        f"{peak:.0f} MB"
    )
    return rate, share


def textbook_rate(share, events=40_000):
    with running("daemon", share=share) as (broker, baseline):
        wall, cpu = feed(broker, baseline, traffic(100, events, 1)[1])
    print(f"textbook: {events / wall:,.0f} events/s, {cpu / events * 1e6:.1f} us of CPU each")
    return events / wall


def throughput():
    for tables, link in ("trained", {}), ("built-in", {"policy": None}):
        rate, share = headend_rate(100, 150_000, 1, 40_000, **link)
        print(f"  {rate / textbook_rate(share):.1f} times the textbook, with {tables} tables")
    headend_rate(100, 15_000, 100, 300_000)


def scale():
    few, many = (headend_rate(links, 300_000, 1, 40_000)[0] for links in (100, 10_000))
    print(f"  an event costs {few / many:.2f} times as much with 10,000 links")
    headend_rate(10_000, 20_000, 100, 300_000)


def per_user():
    link = {"policy": None, "sharing": "per-user", "updates_per_hour": 20}
    rate, share = headend_rate(100, 40_000, 1, 10_000, **link)
    print(f"  {rate / textbook_rate(share, 15_000):.1f} times the textbook, with per-user rates")
    for links, users in (2_000, 100), (40, 5_000):
        with running("headend", **link | {"capacity": users * 20e3}) as (broker, daemon):
            names = ([f"cm-{n}-{user:08}" for user in range(users - 1)] for n in range(links))
            snapshots = ({"event": "snapshot", "users": each} for each in names)
            feed(broker, daemon, enumerate(snapshots))
            peak = peak_megabytes(daemon)
            daemon.kill()
            began = time.perf_counter()
            daemon.start()
            print(
                f"{daemon.metric('users'):,.0f} users on {links:,} links: {peak:.0f} MB; ready "
                f"{time.perf_counter() - began:.1f} s after a kill, {peak_megabytes(daemon):.0f} MB"
            )
    few, many = (engine_cost(users, link) for users in (50, 5_000))
    print(f"  an event costs the engine {many / few:.2f} times as much with 5,000 users as with 50")


def limits():
    """The most links and users that a daemon takes, under a cap on its memory."""
    for sharing, cap in ("equal", 2 << 30), ("per-user", 6 << 30):
        with running("headend", policy=None, sharing=sharing) as (broker, daemon):
            resource.prlimit(daemon.popen.pid, resource.RLIMIT_AS, (cap, cap))
            began, count = time.perf_counter(), USERS // LINKS
            for first in range(0, LINKS, 5_000):
                names = {
                    link: [f"cm-{link}-{user:08}" for user in range(count - (link == 0))]
                    for link in range(first, first + 5_000)
                }
                snapshots = ((n, {"event": "snapshot", "users": each}) for n, each in names.items())
                feed(broker, daemon, snapshots)
            filling, peak = time.perf_counter() - began, peak_megabytes(daemon)
            daemon.kill()
            began = time.perf_counter()
            daemon.spawn()
            resource.prlimit(daemon.popen.pid, resource.RLIMIT_AS, (cap, cap))
            until(daemon.ready, 600)
            print(f"{sharing}: filled in {filling:.0f} s and {peak:.0f} MB")
            restart = time.perf_counter() - began
            print(f"  ready {restart:.0f} s after a kill, in {peak_megabytes(daemon):.0f} MB")
            totals = json.loads(daemon.get("/api/links?limit=1")[1])
            print(f"  {totals['users']:,} users on {totals['total']:,} links")


def engine_cost(users, link, events=40_000):
    """CPU seconds for an event, with the retunes that it causes."""
    entry = example_link("hfc", capacity=users * 20e3, **link)
    controller, chance = headend.Controller({"links": {"a": entry}}), random.Random(0)
    present, load, now = [str(-n) for n in range(int(0.8 * users))], 0.8 * users, 0.0
    controller.step([headend.LinkEvents("a", [headend.Snapshot(present)])], now)
    began = time.process_time()
    for number in range(1, events):
        now += chance.expovariate((load + len(present)) / 180)
        if chance.random() * (load + len(present)) < load:
            present.append(str(number))
            event = headend.Arrival(present[-1])
        else:
            present.append(present.pop(chance.randrange(len(present))))
            event = headend.Departure(present.pop())
        controller.step([headend.LinkEvents("a", [event])], now)
    cost, retunes = (time.process_time() - began) / events, controller.links["a"].statistics.retunes
    print(f"{users:,} users: {cost * 1e6:.1f} us an event, with {retunes / events:.2f} retunes")
    return cost


def round_trips(broker, going, pause=0.003):
    """Seconds from each event to the update that it causes."""
    times, answered = [], threading.Event()
    with Wire(broker.port, "headend/links/0/channels") as wire:
        wire.client.on_message = lambda *_: answered.set()
        time.sleep(0.1)
        while going(len(times)):
            users = list(range(20 + 40 * (len(times) % 2)))
            payload = json.dumps({"event": "snapshot", "users": users})
            answered.clear()
            began = time.perf_counter()
            wire.client.publish("headend/links/0/events", payload, 1)
            assert answered.wait(10)
            times.append(time.perf_counter() - began)
            time.sleep(pause)
    return np.array(times[1:])


def commits(folder):
    with closing(sqlite3.connect(folder / "bare.sqlite")) as db:
        db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE t (x)")
        for _ in range(1000):
            began = time.perf_counter()
            with db:
                db.execute("INSERT INTO t VALUES (zeroblob(200))")
            yield time.perf_counter() - began
            time.sleep(0.003)


def bare_rendering(links, families):
    class Collector:
        def collect(self):
            for number in range(families):
                family = GaugeMetricFamily(f"headend_metric_{number}", "", labels=["link"])
                for link in range(links):
                    family.add_metric([str(link)], link / 7)
                yield family

    registry = CollectorRegistry(auto_describe=False)
    registry.register(Collector())
    began = time.perf_counter()
    generate_latest(registry)
    return time.perf_counter() - began


def latency():
    with running("echo") as (broker, baseline):
        echo = np.percentile(round_trips(broker, lambda done: done < 2000), 99)
        commit = np.percentile(list(commits(baseline.log.parent)), 99)
    with running("headend", 10_000) as (broker, daemon):
        ours = np.percentile(round_trips(broker, lambda done: done < 2000), 99)
        print(
            f"99th percentile: headend {ours * 1e3:.2f} ms, echo {echo * 1e3:.2f} ms, commit "
            f"{commit * 1e3:.2f} ms; {ours / (echo + commit):.1f} times their sum"
        )
        feed(broker, daemon, traffic(10_000, 0, 1)[0])
        time.sleep(3)
        scrapes, pages = [], []

        def scrape():
            for _ in range(5):
                began = time.perf_counter()
                pages.append(daemon.get("/metrics")[1])
                scrapes.append(time.perf_counter() - began)

        scrape()
        alone, scraper = min(scrapes), threading.Thread(target=scrape)
        scraper.start()
        held = round_trips(broker, lambda _: scraper.is_alive(), pause=0.01).max()
    series = pages[-1].count('{link="')
    bare = min(bare_rendering(10_000, series // 10_000) for _ in range(5))
    print(
        f"scrape of {series:,} series: {alone:.2f} s, {alone / bare:.2f} times the bare rendering; "
        f"the slowest event meanwhile took {held * 1e3:.0f} ms, {held / bare:.3f} of it"
    )


if __name__ == "__main__":
    parts = {"throughput": throughput, "scale": scale, "latency": latency, "per-user": per_user}
    parts["limits"] = limits
    for part in sys.argv[1:] or parts:
        parts[part]()
