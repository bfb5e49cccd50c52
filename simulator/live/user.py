"""One end user, on an MQTT connection of its own."""

import asyncio
import secrets
import time
from collections.abc import Sequence

from headend.controller.config.settings import Config
from headend.controller.core.inputs import Arrival, Departure, Event, Heartbeat
from headend.controller.core.outputs import RateUpdate, Update
from headend.controller.mqtt import client as mqtt
from headend.controller.mqtt.payloads import Reply, encode, read
from headend.simulator.live.audit.progress import GRACE
from headend.simulator.live.meter import UsageMeter
from headend.simulator.live.workload import Workload


class User:
    def __init__(self, config: Config, workload: Workload, meter: UsageMeter, group: int) -> None:
        """`group` is the number of its class."""
        self._broker, self._topics, self._link = config.broker, config.topics, workload.link
        self._meter, self._heartbeat_interval = meter, workload.heartbeat
        self._name = f"sim-{secrets.token_hex(6)}"
        self._session: mqtt.Session | None = None
        self._group, self._class = group, [None, *workload.profile.class_numbers][group]
        self._own_rate = bool(workload.profile.per_user)
        own, shared = self._topics.rates(self._link, self._name), self._topics.channels(self._link)
        self._topic = own if self._own_rate else shared
        self._update: Update | RateUpdate | None = None
        self._admitted: bool | None = None
        """None until the daemon has answered."""
        self._rate, self._leaving = 0.0, False

    async def stay(self, connections: Sequence[tuple[float, float]], departs: bool) -> None:
        """Be connected for each of `connections`: a start and an end on the monotonic clock.

        The signal drops out between them, and after the last one unless the user `departs`.
        """
        self._meter.arrivals += 1
        for number, (begin, end) in enumerate(connections, 1):
            while not self._leaving and (wait := begin - time.monotonic()) > 0:
                await asyncio.sleep(min(wait, 0.1))
            self._meter.returns += number > 1
            try:
                async with mqtt.connect(self._broker) as self._session:
                    await self._stay_connected(self._session, str(number), end)
                    if self._admitted is False:
                        return
                    ends = departs and number == len(connections)
                    if ends or self._leaving or not self._admitted:
                        await self._send(self._session, Departure(self._name, str(number)))
                        await self._session.flush()
                        return
                    raise _Dropout  # which closes the socket with no DISCONNECT
            except _Dropout:
                self._meter.dropouts += 1

    def leave(self) -> None:
        """End the stay early, with a departure."""
        self._leaving = True
        if self._session:
            self._session.interrupt()

    async def _stay_connected(self, session: mqtt.Session, conn: str, end: float) -> None:
        self._admitted, reply_to = None, f"{self._name}/{conn}"
        replies = self._topics.replies(self._link, reply_to)
        # On a clean session, QoS 1 would add an acknowledgement to each update and save none.
        await session.subscribe(self._topic, replies, qos=0)
        await self._send(session, Arrival(self._name, conn, reply_to, user_class=self._class))
        asked = time.monotonic()
        while self._admitted is None and time.monotonic() < asked + GRACE:
            await self._listen(session, replies, asked + GRACE)
        self._meter.unanswered += self._admitted is None
        self._meter.denied += self._admitted is False
        next_heartbeat = asked + self._heartbeat_interval
        try:
            while self._admitted and not self._leaving and (now := time.monotonic()) < end:
                self._tune(self._update.rate_bps if self._update else 0.0)
                if now >= next_heartbeat:
                    next_heartbeat = now + self._heartbeat_interval
                    await self._send(session, Heartbeat(self._name, conn))
                await self._listen(session, replies, min(next_heartbeat, end))
        finally:
            self._tune(0.0)

    async def _listen(self, session: mqtt.Session, replies: str, until: float) -> None:
        for message in await session.receive(until - time.monotonic()):
            if message.topic == replies and (reply := read(message.payload, Reply)):
                self._admitted = reply.admitted
            elif message.topic == self._topic:
                payload, old = message.payload, self._update
                new = read(payload, RateUpdate) if self._own_rate else read(payload, Update)
                if new and not (old and old.epoch == new.epoch and old.seq >= new.seq):
                    self._update = new
                    if self._rate:
                        self._tune(new.rate_bps)

    def _tune(self, rate: float) -> None:
        if rate != self._rate:
            self._meter.retune(self._group, self._rate, rate)
            self._rate = rate

    async def _send(self, session: mqtt.Session, event: Event) -> None:
        await session.publish(self._topics.events(self._link), encode(event))


class _Dropout(Exception):
    pass
