"""The chaos run: a daemon and a Mosquitto are killed and cut off, under an unreliable feed."""

import asyncio
import math
import random
import resource
import shutil
import signal
import time
from collections import Counter, deque
from contextlib import suppress

from headend.controller.config.broker import Broker
from headend.controller.config.profiles import Profiles
from headend.controller.core.inputs import Arrival, Departure, Heartbeat
from headend.controller.mqtt import client as mqtt
from headend.controller.mqtt.payloads import Message, encode
from headend.simulator.live.audit.auditor import Auditor
from headend.simulator.live.audit.progress import GRACE
from tests.rig import Daemon, Mosquitto, example_link, until
from tests.simulator.live.audit.script import assume_empty
from tests.simulator.live.links import SPEED, feeds, link_kinds
from tests.simulator.live.relay import Relay

FAULTS = (
    *("kill_daemon", "reload", "kill_broker", "outage", "full_disk", "black_hole"),
    *("burst", "cut", "freeze", "kill_on_full_disk", "reconfigure_while_down", "lose_state"),
)
TICK, TIMEOUT = 0.02, 60
STOCK_QUEUE = 1_000
CANARY = "canary"
"""A link for the arrivals that show that the daemon has caught up, and for bursts."""


class Chaos:
    def __init__(self, folder, each, seed, stock=False):
        """`each` links of each kind. With `stock`, Mosquitto has its default limits."""
        self.folder, self.random, self.stock = folder, random.Random(seed), stock
        self.kinds = link_kinds(folder)
        self.feeds = feeds(self.kinds, each, seed)
        self.faults, self.recoveries = Counter(), []
        self._played, self._burst, self._in_flight = 0.0, 0, deque()
        self._feeding = True
        self._send_canaries = self._closing = self._broker_killed = self._reloading = False

    def total(self, name):
        links = (self.auditor.links[link] for link in self.feeds)
        return sum(link.counts[name] + link.room.counts[name] for link in links)

    @property
    def overflows(self):
        return self.broker.log.read_text().count("messages are being dropped")

    def run(self, events, faults, show=lambda chaos: None):
        """Goes on until the auditor has heard `events`, and `faults` have been made."""
        with (
            Mosquitto(self.folder, stock=self.stock) as self.broker,
            (self.folder / "wire.log").open("w") as self._wire,
        ):
            self.broker.start()
            asyncio.run(self._run(events, faults, show))
        return self

    async def _run(self, events, faults, show):
        self.relay = Relay(self.broker.port)
        server = await asyncio.start_server(self.relay.serve, "127.0.0.1", 0)
        url = f"mqtt://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        links = self._links(lambda entries: entries[0])
        with Daemon(self.folder, url, links, time_scale=SPEED) as self.daemon:
            profiles = Profiles.load(self.daemon.config)
            self.topics = profiles.config.topics
            heartbeats = {name: feed.options.heartbeat for name, feed in self.feeds.items()}
            limit = STOCK_QUEUE if self.stock else math.inf
            self.auditor = Auditor(profiles, heartbeats | {CANARY: 0.0}, limit)
            assume_empty(self.auditor)
            self.progress = self.auditor.progress
            self.daemon.spawn()
            async with server, asyncio.TaskGroup() as tasks:
                feeding = tasks.create_task(self._feed())
                await self._inject_faults(events, faults, show)
                feeding.cancel()

    def _links(self, choose):
        links = {f"{name}-*": choose(kind.entries) for name, kind in self.kinds.items()}
        links[CANARY] = example_link()
        return {
            name: {key: value for key, value in entry.items() if value is not None}
            for name, entry in links.items()
        }

    async def _inject_faults(self, events, faults, show):
        kinds = [FAULTS[n % len(FAULTS)] for n in range(faults)]
        self.random.shuffle(kinds)
        await self._recovery()
        for number, kind in enumerate(kinds, 1):
            await self._heard(events * (number - self.random.random() / 2) / (faults + 1))
            print(f"# fault {kind}", file=self._wire)
            await getattr(self, kind)(self.random.random())
            self.faults[kind] += 1
            show(self)
            if self.random.random() < 0.2 and number < faults:  # the next one strikes mid-recovery
                await asyncio.sleep(self.random.random() * 2)
            else:
                self.recoveries.append(await self._recovery())
        await self._heard(events)
        self._feeding = False
        await self._recovery()
        self._closing = True
        await self._until(lambda: not self._closing)
        await self._recovery()  # which answers behind all that came before
        deadline = time.monotonic() + GRACE  # a later canary may still be on its way
        await self._until(lambda: not self.auditor.unanswered or time.monotonic() > deadline)
        self.leftover_rates = await self._retained_rates()

    async def _retained_rates(self):
        async with mqtt.connect(Broker(port=self.broker.port)) as session:
            for topic in self.topics.all_rates, "end":  # the second is answered after the messages
                await session.subscribe(topic, qos=0)
            return [message.topic for message in await session.receive(0) if message.retained]

    async def _heard(self, events):
        while (heard := self.total("events")) < events:
            await self._until(lambda heard=heard: self.total("events") > heard)

    async def _recovery(self):
        """The seconds until the daemon answers a fresh arrival, and so has drained its backlog."""
        began = time.monotonic()
        # A reload may subscribe to presence topics, whose retained messages follow a canary.
        for _ in range(1 + 2 * self._reloading):
            heard, self._send_canaries = self.progress.heard + len(self._in_flight), True
            await self._until(lambda heard=heard: self.progress.read > heard)
        if self._reloading:
            self.auditor.end_reload()
        self._send_canaries = self._reloading = False
        return time.monotonic() - began

    async def _until(self, condition, daemon_runs=True):
        deadline = time.monotonic() + TIMEOUT
        while not condition():
            exited = daemon_runs and self.daemon.popen.poll() is not None
            assert not exited, self.daemon.log.read_text()[-2000:]
            assert time.monotonic() < deadline, self.daemon.log.read_text()[-2000:]
            await asyncio.sleep(TICK)

    # The feed

    async def _feed(self):
        """The feed and the auditor share a connection, so nothing is sent that can't be heard."""
        while True:
            with suppress(mqtt.Disconnected):
                async with mqtt.connect(Broker(port=self.broker.port)) as session:
                    # At QoS 0, the broker's limits on a queue don't apply to the auditor.
                    await session.subscribe(*self.auditor.filters, qos=0)
                    self.relay.open.set()  # so that the daemon says nothing that we can't hear
                    await self._play(session)
            self.relay.open.clear()
            # The daemon may have got what never came back to us.
            self.auditor.hear(self._in_flight, time.monotonic())
            self.auditor.lose_broker()
            self._in_flight, self._broker_killed = deque(), False
            await asyncio.sleep(TICK)

    async def _play(self, session):
        last = canary_at = time.monotonic()
        not_restated, jitter = set(self.feeds), random.Random(0)
        for name, feed in self.feeds.items():
            await self._publish(session, name, feed.announce_devices())
        while True:
            await asyncio.sleep(TICK)
            await self._listen(session)
            now = time.monotonic()
            # On a busy machine the traffic slows down, and does not pile up.
            self._played, last = self._played + min(now - last, 5 * TICK) * self._feeding, now
            burst, self._burst = self._burst, 0
            await self._publish(session, CANARY, [("events", encode(Heartbeat("x")))] * burst)
            for name, feed in self.feeds.items():
                messages = feed.messages(self._played)
                # As an access server should, it recounts soon after the daemon comes online.
                if name in not_restated and self.progress.online and jitter.random() < 0.1:
                    not_restated.remove(name)
                    messages.append(("events", encode(feed.restate())))
                await self._publish(session, name, messages)
            if self._closing:
                for name, feed in self.feeds.items():
                    await self._publish(session, name, feed.close())
                self._closing = False
            if self._send_canaries and self.progress.online and now > canary_at + 5 * TICK:
                canary_at, user = now, f"canary-{now}"
                visit = [Arrival(user, reply_to=user), Departure(user)]
                await self._publish(session, CANARY, [("events", encode(visit))])

    async def _listen(self, session):
        while batch := await session.receive(0):
            for message in batch:
                if self._in_flight and message == self._in_flight[0]:
                    self._in_flight.popleft()
            self.auditor.hear(batch, time.monotonic())
            self._record(batch)
        self.auditor.hear((), time.monotonic())

    def _record(self, batch):
        """For finding the cause of a breach."""
        progress, broken = self.progress, sum(self.auditor.broken.values())
        lines = [f"{message.topic} {message.payload[:2000]!r}" for message in batch]
        state = f"heard {progress.heard} read {progress.read} lost {progress.lost} broken {broken}"
        print(*lines, f"# {time.time():.3f} {state}", sep="\n", file=self._wire)

    async def _publish(self, session, link, messages):
        root = f"{self.topics.prefix}/links/{link}"
        self._in_flight += (Message(f"{root}/{kind}", payload) for kind, payload in messages)
        for kind, payload in messages:
            await session.publish(f"{root}/{kind}", payload, kind.startswith("presence/"))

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
        self.relay.blackhole(length < 0.7)
        await asyncio.sleep(0.2 + length)
        self.relay.cut()

    async def freeze(self, length):
        self.daemon.signal(signal.SIGSTOP)
        await asyncio.sleep(length**2 * 4)
        self.daemon.signal(signal.SIGCONT)

    async def burst(self, length):
        """More messages at once than a default Mosquitto queues."""
        self._burst = int((2 + 2 * length) * STOCK_QUEUE)
        await self._until(lambda: not self._burst)

    async def outage(self, length):
        """The daemon is away for long enough that a default Mosquitto drops events."""
        self.daemon.kill()
        self._burst = STOCK_QUEUE
        await asyncio.sleep(0.2 + length)
        self.daemon.spawn()

    async def full_disk(self, length):
        await self._recovery()
        self._limit_files(1)
        await asyncio.sleep(0.3 + 2 * length)
        self._limit_files(resource.RLIM_INFINITY)
        await asyncio.to_thread(until, lambda: self.daemon.metric("state_ok"), TIMEOUT)

    async def kill_on_full_disk(self, length):
        """What the daemon took in meanwhile is lost."""
        await self._recovery()
        self.progress.state_at_risk = True
        self._limit_files(1)
        await asyncio.sleep(0.3 + length)
        await self.kill_daemon(length)
        self.progress.state_at_risk = False

    async def lose_state(self, _):
        await self._recovery()
        self.daemon.kill()
        await self._until(lambda: not self.progress.online, daemon_runs=False)
        shutil.rmtree(self.daemon.state.parent)
        self.auditor.lose_state()
        self.daemon.spawn()

    async def reload(self, _):
        await self._recovery()  # a daemon that is starting has no handler for the signal
        reloads = self.daemon.log.read_text().count('"reloaded"')
        self._reconfigure()
        self.daemon.signal(signal.SIGHUP)
        await self._until(lambda: self.daemon.log.read_text().count('"reloaded"') > reloads)

    async def reconfigure_while_down(self, _):
        self.daemon.kill()
        self._reconfigure()
        self.daemon.spawn()

    def _reconfigure(self):
        self.daemon.configure(links=self._links(self.random.choice))
        self.auditor.begin_reload(Profiles.load(self.daemon.config))
        self._reloading = True

    def _limit_files(self, size):
        limits = size, resource.RLIM_INFINITY
        resource.prlimit(self.daemon.popen.pid, resource.RLIMIT_FSIZE, limits)
