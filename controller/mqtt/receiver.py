"""Subscribes and acknowledges on one connection, and marks losses and backlogs."""

import math
import time
from collections.abc import Callable, Iterable

import structlog

from headend.controller.config.profiles import Profiles
from headend.controller.core.inputs import (
    BacklogEnds,
    BacklogStarts,
    Input,
    MessagesLost,
    Outage,
    StateLost,
)
from headend.controller.mqtt.broker_traits import BrokerTraits
from headend.controller.mqtt.client import Disconnected, Session
from headend.controller.mqtt.payloads import Message, encode, read
from headend.controller.mqtt.probe import (
    PROBE_INTERVAL,
    PROBE_TIMEOUT,
    Finding,
    LossDetector,
    Probe,
)
from headend.controller.mqtt.redelivery import Overlap
from headend.controller.mqtt.retained import second_daemon_error
from headend.controller.store.format import Receipt

DRAINING = "draining a backlog"
ACK_DELAY = 0.005
"""Each group of acknowledgements costs a probe, so a small one waits this long for more."""
_ACK_GROUP = 10
_RESEND_WAIT = 0.5
_LONGEST_RETRY = 300.0

log = structlog.get_logger()


class Receiver:
    def __init__(
        self,
        session: Session,
        detector: LossDetector,
        profiles: Profiles,
        traits: BrokerTraits,
        note_loss: Callable[[str], None],
    ) -> None:
        self._note_loss = note_loss
        self._session, self._detector, self._traits = session, detector, traits
        self._topics, self._config = profiles.config.topics, profiles.config
        self._filters: list[str] = []
        self._presence = {topic.filter for topic in profiles.presence}
        self._reading_presence = self._retained_arrive = self._timed_out = False
        self._failed_reads, self._subscribe_at = 0, -math.inf
        self._received = 0
        self._unacknowledged: list[int] = []
        self._ack_since = math.inf
        """When the oldest unacknowledged message came, probes aside."""
        self._probe_at = self._received_at = self._log_at = time.monotonic()
        detector.connected(session.resumed, traits.queue_limit)

    def reconfigure(self, profiles: Profiles) -> None:
        presence = {topic.filter for topic in profiles.presence}
        if unwanted := self._presence - presence:
            self._session.unsubscribe(*unwanted)
        self._presence, self._failed_reads, self._subscribe_at = presence, 0, -math.inf

    def read_presence_again(self) -> None:
        """Each failed try floods the broker's queue, so the next one waits longer."""
        if self._presence:
            wait = min(2.0 ** min(self._failed_reads, 20) - 2, _LONGEST_RETRY)
            self._subscribe_at = min(self._subscribe_at, time.monotonic() + wait)

    def trouble(self) -> str | None:
        if refused := self._session.refused.intersection(self._filters):
            return f"the broker must grant a subscription to {min(refused)} at QoS 1; check its ACL"
        if not self._detector.hears_itself(time.monotonic()):
            return (
                f"no probe has come back on {self._topics.probe}: there is a backlog, or the "
                "broker's ACL must let the daemon write that topic and read all events"
            )
        if self._presence and self._failed_reads > 1:
            return (
                "the broker's queue overflows when it sends the retained presence messages; make "
                "it longer than there are devices (max_queued_messages in Mosquitto)"
            )
        if self._detector.draining or self._subscribe_at <= time.monotonic():
            return DRAINING
        if self._presence and not self._retained_arrive:
            return (
                "the broker sends no retained messages to a wildcard subscription, so presence "
                "can't be read; feed these links by events, or use another broker"
            )
        return None

    def due(self, ack_delay: float) -> float:
        """When there will be work here even with no message, on the monotonic clock."""
        return min(self._probe_at, self._ack_since + ack_delay, self._subscribe_at)

    async def subscribe_if_due(self) -> list[Input]:
        """Retained messages follow, so what comes next is taken as a backlog."""
        if time.monotonic() < self._subscribe_at:
            return []
        session, topics = self._session, self._topics
        own = [f"{topics.probe}/#"] if topics.shadow else []
        self._filters = [*own, topics.events("+"), topics.control("+"), *sorted(self._presence)]
        # This shows whether wildcard subscriptions get retained messages.
        await session.publish(topics.probe, encode(self._detector.make(0)), retain=True)
        session.subscribe_nowait(*self._filters)
        if not self._traits.keeps_topics:
            session.subscribe_nowait(*topics.split_event_filters(), qos=0)
        self._subscribe_at, self._reading_presence = math.inf, True
        inputs = self._start_backlog()
        await self._send_probe(retain=False)
        self._probe_at = time.monotonic() + PROBE_INTERVAL
        return inputs

    async def receive_resent(
        self, receipts: Iterable[Receipt]
    ) -> tuple[list[Message], list[Receipt]]:
        """A resumed session's first messages, and the receipts of those already applied."""
        overlap, messages = Overlap(receipts), []
        deadline = time.monotonic() + _RESEND_WAIT
        while overlap.may_grow and (wait := deadline - time.monotonic()) > 0:
            batch = await self._session.receive(wait)
            overlap.extend(batch)
            messages += batch
            if any(message.id for message in batch):
                deadline = time.monotonic() + _RESEND_WAIT
        repeats = overlap.repeats()
        resent = [message.topic for message in messages if message.id][: len(repeats)]
        self._detector.count_resent(len(resent) - resent.count(self._topics.probe))
        return messages, repeats

    def resume_after_stall(self) -> list[Input]:
        """The process was suspended, or starved."""
        self._session.heard_at = self._received_at = time.monotonic()
        return [Outage(), *self._start_backlog()]

    def annotate(self, batch: list[Message]) -> list[Message | Input]:
        """The messages, with what the probes among them show, each in its place."""
        now, probe_topic = time.monotonic(), self._topics.probe
        items: list[Message | Input] = []
        ids = [message.id for message in batch if message.id]
        probes = 0
        for position, message in enumerate(batch, self._received):
            items.append(message)
            if message.topic == probe_topic:
                probes += bool(message.id)
                items += self._hear_probe(message, position, now)
        if len(ids) > probes:
            self._ack_since = min(self._ack_since, now)
        if ids:
            self._received_at = now
        self._received += len(batch)
        self._unacknowledged += ids
        return items + self._check_silence(now)

    async def acknowledge(self, delay: float, last: bool = False) -> None:
        """Send a probe and acknowledgements, if due. `probe` says why they go together."""
        now, ids = time.monotonic(), self._unacknowledged
        has_events = self._ack_since < math.inf
        due = last or (has_events and (len(ids) >= _ACK_GROUP or now >= self._ack_since + delay))
        if (periodic := last or now >= self._probe_at) or due:
            await self._send_probe(retain=periodic)
        if periodic:
            self._probe_at = now + PROBE_INTERVAL
        if due or (not has_events and self._detector.outstanding):
            self._session.acknowledge(ids)
            self._unacknowledged, self._ack_since = [], math.inf

    async def _send_probe(self, retain: bool) -> None:
        probe = self._detector.next_probe(self._received)
        await self._session.publish(self._topics.probe, encode(probe), retain)

    def _start_backlog(self) -> list[Input]:
        self._detector.start_backlog()
        self._probe_at = -math.inf
        return [BacklogStarts()]

    def _hear_probe(self, message: Message, position: int, now: float) -> list[Input]:
        self._retained_arrive |= message.retained
        self._received_at = now
        if message.retained or not (probe := read(message.payload, Probe)):
            return []
        found = self._detector.hear(probe, message.resent, position, now)
        inputs: list[Input] = []
        if Finding.OLDER_DAEMON in found:
            raise second_daemon_error(self._config)
        if Finding.NEWER_DAEMON in found:
            log.error("a second daemon has used this prefix; starting a new epoch at k_max")
            inputs.append(StateLost())
            self.read_presence_again()
        if Finding.LOSS in found:
            inputs.append(self._report_loss(self._detector.cause))
        if Finding.BACKLOG_ENDED in found:
            inputs.append(self._end_backlog())
        return inputs

    def _report_loss(self, cause: str) -> Input:
        self._note_loss(cause)
        # Under overload every probe shows a loss.
        if (now := time.monotonic()) >= self._log_at:
            self._log_at = now + PROBE_TIMEOUT
            log.warning("messages may have been lost; holding k_max for a warm-up", cause=cause)
        if self._reading_presence:
            self._reading_presence, self._failed_reads = False, self._failed_reads + 1
        self.read_presence_again()
        return MessagesLost()

    def _end_backlog(self) -> Input:
        self._probe_at = -math.inf  # to account for all that was acknowledged meanwhile
        if self._reading_presence:
            self._reading_presence, self._failed_reads = False, 0
        refused = self._session.refused & self._presence
        return BacklogEnds(self._retained_arrive and not (self._failed_reads or refused))

    def _check_silence(self, now: float) -> list[Input]:
        was_timed_out, self._timed_out = self._timed_out, now - self._received_at > PROBE_TIMEOUT
        if self._timed_out and now - self._session.heard_at > PROBE_TIMEOUT - 2 * PROBE_INTERVAL:
            raise Disconnected("the broker has gone silent")
        if self._timed_out and not was_timed_out:
            return [self._report_loss("not even probes come back"), *self._start_backlog()]
        return []
