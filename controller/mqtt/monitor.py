"""Keeps one connection honest: sends probes, and acts on what does and doesn't come back."""

import math
import time

import structlog

from headend.controller.clock import Clock
from headend.controller.core.engine import Hub
from headend.controller.mqtt.client import Disconnected, Session
from headend.controller.mqtt.payloads import Message, Update, encode, read
from headend.controller.mqtt.probe import PATIENCE, PERIOD, News, Probe, Prober
from headend.controller.mqtt.survey import rival_error
from headend.controller.mqtt.topics import STATUS_PERIOD

_STALL = 3 * PERIOD

log = structlog.get_logger()


class Watch:
    """The probe tests the way in. One link's retained value, the canary, tests the way out."""

    def __init__(self, session: Session, prober: Prober, hub: Hub, clock: Clock) -> None:
        self.session, self._prober, self._hub, self._clock = session, prober, hub, clock
        self._topics = hub.profiles.config.topics
        self._probe_topic, self._status_topic = self._topics.probe, self._topics.status
        self._started = self._looked_at = self._news_at = time.monotonic()
        self._canary: Update | None = None
        self._canary_topic, self._canary_at = "", -math.inf
        self._remind_all = self._say_online = True
        self._status_due = -math.inf
        self._deaf = self._swallowed = False
        prober.connected(session.resumed)

    def subscribe(self) -> None:
        """Retained presence messages follow, so what comes next is taken as a backlog."""
        presence = {topic.filter for topic in self._hub.profiles.presence}
        filters = {self._topics.events("+"), self._topics.control("+"), *presence}
        if self._topics.shadow:
            filters.add(self._probe_topic)
        self.session.subscribe_nowait(*sorted(filters))
        self._prober.drain()

    def trouble(self) -> str | None:
        now = time.monotonic()
        if not self._prober.hears_itself(now):
            return (
                f"no probe has come back on {self._probe_topic}: there is a backlog, or the "
                "broker's ACL must let the daemon write that topic and read all events"
            )
        if now - self._canary_at >= PATIENCE:
            return (
                "published values don't come back: the broker's ACL must let the daemon write and "
                f"read {self._topics.channels('+')}"
            )
        return "draining a backlog" if self._prober.draining else None

    def patience(self) -> float:
        """How long the loop may wait for messages."""
        return 0.0 if self._remind_all else self._prober.due - time.monotonic()

    def sift(self, batch: list[Message]) -> tuple[list[Message], bool]:
        """The messages that are not our own, and whether they are live rather than a backlog."""
        now, hub = time.monotonic(), self._hub
        if now - self._looked_at > _STALL:  # the process was suspended, or starved
            self._clock.run_from(hub.header.clock)
            self._prober.drain()
            self.session.heard_at = self._news_at = now
        self._looked_at, live, news, heard = now, not self._prober.draining, [], set()
        for message in batch:
            topic = message.topic
            if topic == self._probe_topic:
                if not message.retained and (probe := read(message.payload, Probe)):
                    heard.add(self._prober.hear(probe, now))
                    self._news_at = now
            elif topic == self._canary_topic:
                self._hear_canary(read(message.payload, Update), now)
            elif topic == self._status_topic:
                self._say_online |= message.payload != b"online" and not message.retained
            else:
                news.append(message)
                self._news_at = now
        if News.OLDER_RIVAL in heard:
            raise rival_error(hub.profiles.config)
        if News.YOUNGER_RIVAL in heard:
            log.error("a second daemon has used this prefix; starting a new epoch at k_max")
            hub.recover(self._clock.now(), time.time())
        deaf = now - self._news_at > PATIENCE
        if deaf and now - self.session.heard_at > PATIENCE - 2 * PERIOD:
            raise Disconnected("the broker has gone silent")
        if News.LOSS in heard or (deaf and not self._deaf):
            log.warning("the broker has dropped messages; holding k_max for a warm-up")
            hub.lose_track(self._clock.now())
            if deaf:
                self._prober.drain()
        self._deaf = deaf
        return news, live

    def with_reminders(self, updates: list[Update]) -> list[Update]:
        """Add the values that the broker may have lost. Sending one again costs no token."""
        if self._remind_all:
            self._remind_all = False
            return self._hub.all_updates()
        overdue = time.monotonic() - max(self._canary_at, self._started) > 2 * PERIOD
        if overdue and time.monotonic() >= self._prober.due:
            return updates or self._hub.all_updates(1)
        return updates

    async def tick(self) -> None:
        now = time.monotonic()
        if self._say_online and not self._prober.draining:  # followers now trust the values
            self._say_online = False
            await self.session.publish(self._status_topic, b"online", retain=True)
            self.session.ask_retained(self._status_topic)
        if now < self._prober.due:
            return
        if now >= self._status_due and not self.trouble():
            self._status_due = now + STATUS_PERIOD
            await self.session.publish(self._status_topic, b"online", qos=0)
        self._canary = next(iter(self._hub.all_updates(1)), None)
        if self._canary:
            self._canary_topic = self._topics.channels(self._canary.link)
            self.session.ask_retained(self._canary_topic)
        else:
            self._canary_at = now
        await self.session.publish(self._probe_topic, encode(self._prober.send(now)))
        if now - self._started > PATIENCE:
            self._report(now)

    def _report(self, now: float) -> None:
        swallowed = not self._prober.hears_itself(now) or now - self._canary_at >= PATIENCE
        if swallowed and not self._swallowed:
            log.error("not ready", cause=self.trouble())
        elif self._swallowed and not swallowed:
            log.info("ready again")
            self._remind_all = self._say_online = True
        self._swallowed = swallowed

    def _hear_canary(self, update: Update | None, now: float) -> None:
        asked = self._canary
        if update and asked and update.epoch == asked.epoch and update.seq >= asked.seq:
            self._canary_at = now
