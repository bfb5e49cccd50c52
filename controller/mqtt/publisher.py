"""Publishes updates, answers and the status on one connection, and checks that they arrive.

A broker may discard a publication that its ACL denies, and still confirm it. So the daemon reads
back one link's retained value, the canary.
"""

import math
import time
from collections.abc import Iterator

from headend.controller.core.engine import Engine
from headend.controller.core.outputs import KnownRates, Output, RateCleared, Update
from headend.controller.mqtt.broker_traits import BrokerTraits
from headend.controller.mqtt.client import Session
from headend.controller.mqtt.payloads import Denial, Message, Reply, encode, read
from headend.controller.mqtt.probe import PROBE_INTERVAL, PROBE_TIMEOUT
from headend.controller.topics import PROBE_LINK, STATUS_PERIOD, Topics

_FAILED_CHECKS = 3
"""After this many in a row, publications are taken to have been discarded."""


def publications(topics: Topics, output: Output) -> Iterator[tuple[str, bytes, bool]]:
    """Each topic, its payload and whether to retain it, in the order in which to send them."""
    for update in output.updates:
        yield topics.channels(update.link), encode(update), True
    for rate in output.rates:
        payload = b"" if isinstance(rate, RateCleared) else encode(rate)
        yield topics.rates(rate.link, rate.user), payload, True
    for answer in output.answers:
        user, reply_to = answer.arrival.user, answer.arrival.reply_to
        if not answer.admitted:
            yield topics.denied(answer.link), encode(Denial(user)), False
        if reply_to:
            reply = Reply(user, answer.admitted, answer.rate_bps)
            yield topics.replies(answer.link, reply_to), encode(reply), False


class Publisher:
    def __init__(
        self,
        session: Session,
        topics: Topics,
        engine: Engine,
        traits: BrokerTraits,
        known_rates: KnownRates,
    ) -> None:
        self._session, self._topics, self._engine = session, topics, engine
        self._traits, self._status_topic = traits, topics.status
        self._canary: Update | None = None
        self._last_echo: Update | None = None
        self._canary_topic, self._started = "", time.monotonic()
        self._canary_at = self._checked_at = self._status_at = -math.inf
        self._failed_checks = 0
        self._known_rates = known_rates
        self._rates_topic, self._rates_at = topics.rates(PROBE_LINK, PROBE_LINK), -math.inf
        self.check_rates = self._subscribed_to_rates = False
        """The first says that some link is per-user, so its topics must work too."""
        self._all_due = self._online_due = True
        """Whether to send all that the broker should retain. That costs no token."""

    def trouble(self) -> str | None:
        now = time.monotonic()
        if now - self._canary_at >= PROBE_TIMEOUT:
            topic = self._topics.channels("+")
        elif self.check_rates and now - self._rates_at >= PROBE_TIMEOUT:
            topic = self._topics.all_rates
        else:
            return None
        return (
            "published values don't come back: the broker must retain messages, and its ACL must "
            f"let the daemon write and read {topic}"
        )

    def take_echoes(self, batch: list[Message]) -> list[Message]:
        """Hear our own values read back. Returns the rest, with any that need acknowledging."""
        own = self._canary_topic, self._status_topic, self._rates_topic
        echoes = [message for message in batch if message.topic in own]
        for message in echoes:
            if message.topic == self._status_topic:  # the will of an older connection
                self._online_due |= message.payload != b"online" and not message.retained
            elif message.topic == self._rates_topic:
                self._rates_at = time.monotonic()
            elif message.topic == self._canary_topic:
                self._hear_canary(read(message.payload, Update))
        return [each for each in batch if each.id or each.topic not in own] if echoes else batch

    async def publish(self, output: Output) -> None:
        if self._all_due:
            # The engine's present values stand for all that it has ever put out.
            rates = self._engine.rates_to_restore(self._known_rates)
            self._all_due, self._known_rates = False, {}
            cleared = (rate for rate in output.rates if isinstance(rate, RateCleared))
            rates = [rate for rate in cleared if rate.link not in self._engine.links] + rates
            output = Output([], self._engine.current_updates(), rates, output.answers)
        traits = self._traits
        for topic, payload, retain in publications(self._topics, output):
            # Such a topic would end the connection, and its cause would come again on the next.
            if traits.forbidden and not traits.allows(topic):
                traits.note_unusable(topic)
            else:
                await self._session.publish(topic, payload, retain)

    async def tick(self, in_control: bool) -> None:
        """`in_control` says that the daemon hears the feed, and has caught up with it."""
        now, session = time.monotonic(), self._session
        in_control &= not self._all_due  # `online` tells gateways that the rates are complete
        if in_control and self._online_due:
            self._online_due, self._status_at = False, now + STATUS_PERIOD
            await session.publish(self._status_topic, b"online", retain=True)
            session.ask_retained(self._status_topic)
        elif in_control and now >= self._status_at and not self.trouble():
            self._status_at = now + STATUS_PERIOD
            await session.publish(self._status_topic, b"online", qos=0)
        if now >= self._checked_at + 0.9 * PROBE_INTERVAL:  # to share the periodic probe's wake-up
            self._conclude_check()
            self._checked_at = now
            await self._ask_for_canary(now)
            if self.check_rates:
                if not self._subscribed_to_rates:
                    self._subscribed_to_rates = True
                    session.subscribe_nowait(self._rates_topic, qos=0)
                await session.publish(self._rates_topic, b"", qos=0)  # which others take as a clear

    @property
    def due(self) -> float:
        return self._status_at if self._status_at > time.monotonic() else math.inf

    async def publish_offline(self, timeout: float) -> None:
        await self._session.publish(self._status_topic, b"offline", retain=True)
        await self._session.flush(timeout)

    def _conclude_check(self) -> None:
        """Send everything again once publishing works, if the broker was discarding it.

        Lateness alone must not count. Sending everything makes a large daemon late again.
        """
        echoed_at = min(self._canary_at, self._rates_at if self.check_rates else math.inf)
        if echoed_at >= self._checked_at:
            if self._failed_checks >= _FAILED_CHECKS:
                self._all_due = self._online_due = True
            self._failed_checks = 0
        elif not self._session.subscribing:  # so the broker has got as far as the last check
            self._failed_checks += 1

    async def _ask_for_canary(self, now: float) -> None:
        self._canary = next(iter(self._engine.current_updates(1)), None)
        if self._canary is None:
            self._canary_at = now
            return
        if now - max(self._canary_at, self._started) > 2 * PROBE_INTERVAL:
            await self.publish(Output(updates=[self._canary]))  # someone may have cleared it
        self._canary_topic = self._topics.channels(self._canary.link)
        self._session.ask_retained(self._canary_topic)

    def _hear_canary(self, update: Update | None) -> None:
        """On a slow broker the echoes trail a busy link, but they keep rising."""
        asked, last = self._canary, self._last_echo
        if update and asked and update.epoch == asked.epoch:
            same = last and (last.epoch, last.link) == (update.epoch, update.link)
            if update.seq >= asked.seq or (last and same and update.seq > last.seq):
                self._canary_at = time.monotonic()
            self._last_echo = update
