"""A gateway's connection to the broker, which keeps its `RateTable` current.

It subscribes at QoS 0. With no stored session QoS 1 would add nothing, and Mosquitto would send
only the first thousand retained rates. `retained_rates` says how it reads more than a queue holds.
"""

import asyncio
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import unquote

import structlog

from headend.controller import limits, logs
from headend.controller.core.outputs import RateCleared, RateUpdate
from headend.controller.gateways.liveness import STATUS_TIMEOUT
from headend.controller.gateways.rates import Key, RateTable, read_rate
from headend.controller.gateways.settings import Gateway
from headend.controller.mqtt import client
from headend.controller.mqtt.broker_traits import USUAL_QUEUE_LIMIT
from headend.controller.mqtt.payloads import Message
from headend.controller.mqtt.retained_rates import filters_by_link, link_size
from headend.errors import InputError

TICK = 0.25
"""The longest wait. asyncio's timers stand still during a suspend, so none is set for longer."""
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_REREAD_DELAY = 1.0
"""Seconds between a burst, or one reading of the retained rates, and the next reading."""
_ASKED_AT_ONCE = 200
_STORED = ("/status", "/channels")
"""Topics that always have a retained value."""
_UNHEARD = "nothing heard; check the names, the broker's ACL, and that it keeps retained messages"

log = structlog.get_logger()


def now() -> float:
    """A clock that runs during a suspend. Linux's monotonic one does not."""
    return time.clock_gettime(_CLOCK)


class Listener:
    """What a gateway does on the connection besides following rates. Override any of it."""

    filters: Sequence[str] = ()
    """Further subscriptions."""

    def will(self) -> client.Will | None:
        """Called before each connection."""
        return None

    async def tick(self, session: client.Session, now: float) -> None:
        """Called after each batch of messages, and at least every `TICK`."""

    def hear(self, message: Message, now: float) -> None:
        """Any message that is not a rate, the daemon's status included."""

    def disconnected(self, now: float) -> None:
        pass


class RateFeed:
    """Run `run` as a task, and apply what `changes` gives."""

    def __init__(
        self, gateway: Gateway, listener: Listener | None = None, only: Sequence[Key] | None = None
    ) -> None:
        """It follows every user's rate and every link's `channels`, or `only` these users."""
        self.table, self._listener = RateTable(gateway.grace), listener or Listener()
        self.rates = self.table.rates
        self.session: client.Session | None = None
        """Other tasks may publish on it, and `flush` it to know that the broker has that."""
        self.readings = 0
        self._broker, self._topics = gateway.broker, gateway.topics
        self._reconnector, self._shadow = client.Reconnector(gateway.broker), gateway.shadow
        self._only = None if only is None else {self._topics.rates(*key): key for key in only}
        self._filters = [self._topics.all_rates] if self._only is None else list(self._only)
        self._wildcards_work: bool | None = None if only is None else True
        self._subscribed, self._status_stored, self._heard_at = False, False, 0.0
        self._received_at, self._read_at = 0.0, math.inf
        self._unheard: dict[str, str] = {}
        self._link_sizes: dict[str, int] = {}
        self._activity, self._warn = asyncio.Event(), logs.ThrottledLog()

    @property
    def complete(self) -> bool:
        """Whether a user who is not in `rates`, once `changes` has given all, has no rate."""
        return self.trouble() is None

    @property
    def in_shadow(self) -> bool:
        """It is connected, and has no live daemon to hear since the configuration runs none."""
        return self._shadow and bool(self.session) and not self.table.liveness.confirmed

    def trouble(self) -> str | None:
        if not self.session:
            return self._reconnector.trouble
        if not self.table.up_to_date(now()) or now() - self._heard_at > STATUS_TIMEOUT:
            return "waiting to hear from the daemon"
        if not self._wildcards_work:
            return (
                "the broker gives a wildcard subscription no retained messages, so rates from "
                "before this start are unknown"
            )
        return None

    async def changes(self) -> list[RateUpdate | RateCleared]:
        """Wait up to a `TICK`, and bring `rates` up to date. See `RateTable.take_changes`."""
        self._activity.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(0 if self.table.has_changes(now()) else TICK):
                await self._activity.wait()
        return self.table.take_changes(now())

    async def run(self) -> None:
        await self._reconnector.run(self._connect)

    async def _connect(self) -> None:
        try:
            async with client.connect(self._broker, will=self._listener.will()) as session:
                await self._listen(session)
        except client.Disconnected:
            self.table.disconnected(now())
            self._listener.disconnected(now())
            raise
        finally:
            self.session = None

    async def _listen(self, session: client.Session) -> None:
        self._received_at, self._read_at = now(), math.inf
        plain = [self._topics.status, *self._listener.filters]
        if self._only is None:
            plain.append(self._topics.channels("+"))
        self._unheard = {_last_level(topic): topic for topic in plain if topic.endswith(_STORED)}
        await session.subscribe(*plain, qos=0)
        await self._read_retained(session)
        self._check_subscriptions(session, [*plain, *self._filters])
        log.info("connected", broker=self._broker.url)
        self.session, warn_at = session, now() + STATUS_TIMEOUT
        while True:
            await self._listener.tick(session, now())
            self._hear(await session.receive(TICK))
            if self.table.missed:
                self._read_at = min(self._read_at, now() + _REREAD_DELAY)
            if now() >= self._read_at:
                await self._read_retained(session)
            if self._wildcards_work is None and self.table.liveness.confirmed:
                await self._try_wildcard(session)
            if now() >= warn_at:
                warn_at = math.inf
                for topic in () if self._shadow else self._unheard.values():
                    log.warning(_UNHEARD, topic=topic)

    def _check_subscriptions(self, session: client.Session, filters: list[str]) -> None:
        if refused := session.refused.intersection(filters):
            # Once a rate is applied, an exit would leave it in force for ever.
            error = client.Disconnected if self._subscribed else InputError
            raise error(
                f"The broker at {self._broker.url} refused a subscription to "
                f"{' and '.join(sorted(refused))}. Allow it in the broker's ACL. "
                "NATS also refuses a name with a dot or a space."
            )
        self._subscribed = True

    async def _read_retained(self, session: client.Session) -> None:
        self.readings, self._read_at = self.readings + 1, math.inf
        self.table.begin_reading()
        subscribed = self.session is not None
        if self._filters and not (subscribed and self._many_rates):
            await session.fetch(self._filters, self._topics.marker, self._hear)
        if self._many_rates:
            for filters in filters_by_link(self._topics, dict(self._link_sizes)):
                await self._fetch_once(session, filters)
        # The answer may still have been cut short, so ask for each missing user by name.
        missing = [] if self._only else [self._topics.rates(*key) for key in self.table.unseen()]
        for start in range(0, len(missing), _ASKED_AT_ONCE):
            await self._fetch_once(session, missing[start : start + _ASKED_AT_ONCE])
        self.table.end_reading(now())
        self._activity.set()

    @property
    def _many_rates(self) -> bool:
        """So many that a broker may not send them all to one subscription."""
        return len(self.table) >= USUAL_QUEUE_LIMIT // 2

    async def _try_wildcard(self, session: client.Session) -> None:
        self._status_stored = False
        await session.fetch([wildcard := f"{self._topics.out}/+"], self._topics.marker, self._hear)
        self._wildcards_work = self._status_stored or wildcard in session.refused
        session.unsubscribe(wildcard)
        if not self._wildcards_work:
            log.error("not ready", cause=self.trouble())

    async def _fetch_once(self, session: client.Session, filters: list[str]) -> None:
        await session.fetch(filters, self._topics.marker, self._hear)
        session.unsubscribe(*filters)

    def _hear(self, batch: list[Message]) -> None:
        at, live = now(), 0
        if at - self._received_at > STATUS_TIMEOUT:
            # What waited in the socket or the network would pass for fresh.
            raise client.Disconnected("this process was suspended")
        self._received_at = at
        for message in batch:
            live += not message.retained
            if key := self._rated_user(message.topic):
                self._hear_rate(key, message)
                continue
            self._link_sizes |= link_size(self._topics, message)
            self._unheard.pop(_last_level(message.topic), None)
            if _same_topic(message.topic, self._topics.status):
                self.table.hear_status(message.payload == b"online", message.retained, at)
                self._status_stored |= message.retained
                self._heard_at = self._heard_at if message.retained else at
            self._listener.hear(message, at)
        if self._only is None and live >= limits.QUEUED_MESSAGES / 2:
            # A broker drops messages for a reader that falls behind.
            self._read_at = at + _REREAD_DELAY
        if batch:
            self._activity.set()

    def _rated_user(self, topic: str) -> Key | None:
        if self._only is not None:
            return next((key for own, key in self._only.items() if _same_topic(topic, own)), None)
        link, rest = self._topics.split(topic)
        return (link, unquote(rest[6:], errors="replace")) if rest.startswith("rates/") else None

    def _hear_rate(self, key: Key, message: Message) -> None:
        if not message.payload:
            self.table.clear(key)
        elif (rate := read_rate(message.payload)) and (rate.link, rate.user) == key:
            self.table.hear(rate, message.retained)
        else:
            self._warn("invalid", message.topic, "not a rate of this user")


def _same_topic(heard: str, topic: str) -> bool:
    """RabbitMQ turns a dot into a slash."""
    return heard == topic or heard == topic.replace(".", "/")


def _last_level(topic: str) -> str:
    return topic.rpartition("/")[2]
