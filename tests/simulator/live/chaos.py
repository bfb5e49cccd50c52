"""The chaos run: a daemon and a Mosquitto that are killed and cut off, under a lying feed."""

import asyncio
import random
import signal
import time
from collections import Counter
from contextlib import suppress

from msgspec.structs import replace

from headend.controller.config.broker import Broker
from headend.controller.config.profiles import Profiles
from headend.controller.core.inputs import Arrival, Departure
from headend.controller.mqtt import client as mqtt
from headend.controller.mqtt.payloads import encode
from headend.policies import policy_file
from headend.simulator.live.audit import Auditor
from tests.rig import EXAMPLES, Daemon, Mosquitto, example_link
from tests.simulator.live.feed import Feed

SPEED = 72
"""A mean stay takes 2.5 s. The large link earns ten tokens a second, and the small one, one."""
LOADS = {"node": (84, 125), "sector": (4.4, 14, 8), "starved": (30,)}
"""Peak loads, which links take in turn: the one trained for, and ones that fill the link."""
FAULTS = ("kill_daemon", "cut", "kill_broker", "black_hole", "freeze", "kill_daemon")
TICK, PATIENCE = 0.02, 60


def starved_link(path, budget=5):
    """A link whose tables expect a hundred times its budget, and so spend any token minted."""
    policy = policy_file.load(EXAMPLES / "hfc.npz")
    terms = replace(policy.header.terms, updates_per_hour=budget)
    policy_file.save(policy.amended(terms=terms), path)
    return example_link("hfc", updates_per_hour=budget, policy=str(path))


class Relay:
    """Stands between the daemon and the broker, so that their connection can be broken."""

    def __init__(self, port):
        self._port, self._writers, self._deaf = port, set(), set()

    async def serve(self, reader, writer):
        with suppress(OSError, asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
            self._writers |= {writer, far_writer}
            await asyncio.gather(self._pump(reader, far_writer), self._pump(far_reader, writer))
        writer.close()

    def swallow(self, side):
        """From now on, lose all that goes one way. `side` is 0 or 1."""
        to_broker = {w for w in self._writers if w.get_extra_info("peername")[1] == self._port}
        self._deaf = to_broker if side else self._writers - to_broker

    def cut(self):
        for writer in self._writers:
            writer.transport.abort()

    async def _pump(self, reader, writer):
        with suppress(OSError):
            while (data := await reader.read(1 << 16)) and not writer.is_closing():
                if writer not in self._deaf:
                    writer.write(data)
        self._writers.discard(writer)
        writer.close()


class Chaos:
    def __init__(self, folder, nodes, sectors, seed):
        self.folder, self.random = folder, random.Random(seed)
        self.feeds = {
            f"{kind}-{n}": Feed(
                LOADS[kind][n % len(LOADS[kind])], 180 / SPEED, n % 4 == 3, 1000 * seed + 3 * n + k
            )
            for k, (kind, count) in enumerate(
                (("node", nodes), ("sector", sectors), ("starved", 2))
            )
            for n in range(count)
        }
        self.faults, self.recoveries = Counter(), []
        self._played, self._feeding, self._broker_killed, self._call = 0.0, True, False, None

    def total(self, name):
        return sum(link.counts[name] for link in self.auditor.links.values())

    def run(self, events, faults, show=lambda chaos: None):
        """Goes on until the auditor has heard `events`, and `faults` have been made."""
        with Mosquitto(self.folder) as self.broker:
            self.broker.start()
            asyncio.run(self._run(events, faults, show))
        return self

    async def _run(self, events, faults, show):
        self.relay = Relay(self.broker.port)
        server = await asyncio.start_server(self.relay.serve, "127.0.0.1", 0)
        url = f"mqtt://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        links = {"node-*": example_link("hfc"), "sector-*": example_link("wireless")}
        links["starved-*"] = starved_link(self.folder / "starved.npz")
        # The warm-up never runs out, so only a snapshot may bring a link down from k_max.
        settings = {"time_scale": SPEED, "expire_after": "15 min", "warmup": "100 days"}
        with Daemon(self.folder, url, links, **settings) as self.daemon:
            profiles = Profiles.load(self.daemon.config)
            self.topics = profiles.config.topics
            self.auditor = Auditor(self.topics, {name: profiles.get(name) for name in self.feeds})
            self.daemon.spawn()
            async with server, asyncio.TaskGroup() as tasks:
                feeding = tasks.create_task(self._feed())
                await self._wreak(events, faults, show)
                feeding.cancel()

    async def _wreak(self, events, faults, show):
        kinds = [FAULTS[n % len(FAULTS)] for n in range(faults)]
        self.random.shuffle(kinds)
        await self._recovery()
        for number, kind in enumerate(kinds, 1):
            await self._heard(events * (number - self.random.random() / 2) / (faults + 1))
            await getattr(self, kind)(self.random.random())
            self.faults[kind] += 1
            show(self)
            if self.random.random() < 0.2 and number < faults:  # the next one strikes mid-recovery
                await asyncio.sleep(self.random.random() * 2)
            else:
                self.recoveries.append(await self._recovery())
        await self._heard(events)
        self._feeding = False
        await self._recovery()  # which answers behind all that came before

    async def _heard(self, events):
        while (heard := self.total("events")) < events:
            await self._until(lambda heard=heard: self.total("events") > heard)

    async def _recovery(self):
        """The seconds until the daemon answers a fresh arrival, and so has drained its backlog."""
        began = time.monotonic()
        self._call = f"call-{began}"
        await self._until(lambda: not self._call)
        return time.monotonic() - began

    async def _until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self.daemon.popen.poll() is None, self.daemon.log.read_text()[-2000:]
            assert time.monotonic() < deadline, self.daemon.log.read_text()[-2000:]
            await asyncio.sleep(TICK)

    async def _feed(self):
        """The feed and the auditor share a connection, so nothing is sent that can't be heard."""
        while True:
            with suppress(mqtt.Disconnected):
                async with mqtt.connect(Broker(port=self.broker.port)) as session:
                    await session.subscribe(*self.auditor.filters)
                    await self._converse(session)
            self.auditor.lose_broker()
            self._broker_killed = False
            await asyncio.sleep(TICK)

    async def _converse(self, session):
        last, called, first = time.monotonic(), None, next(iter(self.feeds))
        recount, jitter = set(self.feeds), random.Random(0)
        while True:
            await asyncio.sleep(TICK)
            while batch := await session.receive(0):
                self.auditor.hear(batch, time.monotonic())
                if self._call and any(message.topic.endswith(self._call) for message in batch):
                    self._call = None
            self.auditor.hear((), now := time.monotonic())
            # On a busy machine the traffic slows down, and does not pile up.
            self._played, last = self._played + min(now - last, 5 * TICK) * self._feeding, now
            for name, feed in self.feeds.items():
                payloads = feed.payloads(self._played)
                # As an access server should, it recounts soon after the daemon comes online.
                if name in recount and self.auditor.online and jitter.random() < 0.1:
                    recount.remove(name)
                    payloads.append(encode(feed.snapshot()))
                for payload in payloads:
                    await session.publish(self.topics.events(name), payload)
            if self._call and self._call != called and self.auditor.online:
                called = self._call
                visit = [Arrival(called, reply_to=called), Departure(called)]
                await session.publish(self.topics.events(first), encode(visit))

    # The faults. `length` is from 0 to 1.

    async def kill_daemon(self, length):
        self.daemon.kill()
        await asyncio.sleep(length / 2)
        self.daemon.spawn()

    async def kill_broker(self, length):
        self._broker_killed = True
        self.broker.kill()
        await self._until(lambda: not self._broker_killed)
        await asyncio.sleep(length / 2)
        self.broker.start()

    async def cut(self, _):
        self.relay.cut()

    async def black_hole(self, length):
        """One way goes dead first, so that events, or answers and acknowledgements, are lost."""
        self.relay.swallow(length < 0.7)
        await asyncio.sleep(0.2 + length)
        self.relay.cut()

    async def freeze(self, length):
        self.daemon.signal(signal.SIGSTOP)
        await asyncio.sleep(length**2 * 4)
        self.daemon.signal(signal.SIGCONT)
