"""Turns messages into the engine's inputs, and keeps a receipt for each. No I/O."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence

import msgspec

from headend.controller import limits
from headend.controller.config.profiles import Profiles
from headend.controller.core.inputs import (
    Arrival,
    CapacityReport,
    Event,
    Input,
    LinkEvents,
    Pin,
    Presence,
)
from headend.controller.core.outputs import Answer, Output
from headend.controller.mqtt.payloads import UNREADABLE, Message, read_events, read_presence
from headend.controller.mqtt.redelivery import checksum
from headend.controller.store.format import Receipt
from headend.controller.topics import PROBE_LINK

REASONS = (
    *("malformed", "invalid", "retained", "unknown_link", "payload_too_large"),
    *("too_many_links", "too_many_users"),
)
_CURES = {
    "unknown_link": "no entry under links matches it",
    "too_many_links": "split the links among prefixes",
    "too_many_users": "split the links among prefixes",
}
_UNREAD_PRESENCE = "counted as online; send online, offline, true, false, 1, 0 or a JSON `state`"


class Translator:
    def __init__(self, profiles: Profiles, warn: Callable[[str, str, str], None]) -> None:
        """`warn` is told the reason, the topic and the detail of each rejection."""
        self.profiles, self._warn = profiles, warn
        self.repeats = 0
        self.invalid = Counter(dict.fromkeys(REASONS, 0))
        self.applied = 0
        """Messages at QoS 1, probes and repeats aside."""
        self._receipts: list[Receipt] = []
        self.split_topic: str | None = None
        """An events topic that came with its link's name split into levels."""
        self._applied_before: deque[Receipt] = deque()
        self._in_order = True
        self._translated: list[tuple[int, Sequence[Event]]] = []
        self._answers_again: list[Answer] = []
        self._online_topics: dict[tuple[str, str], set[str]] = {}

    def connected(self, applied_before: Iterable[Receipt]) -> None:
        """Takes the receipts of the connection's first messages, if those have come before."""
        self._applied_before, self._in_order = deque(applied_before), True

    def translate(self, items: Iterable[Message | Input]) -> list[Input]:
        inputs: list[Input] = []
        topics, receipts = self.profiles.config.topics, self._receipts
        split, probe = topics.split, topics.probe
        for item in items:
            if not isinstance(item, Message):
                inputs.append(item)
                continue
            name, kind = split(item.topic)
            if item.id:
                self._in_order &= item.resent
                if self._applied_before:
                    self._repeat(name, kind, item, self._applied_before.popleft())
                    continue
                receipts.append(checksum(item))
                self.applied += item.topic != probe
            if len(item.payload) > limits.PAYLOAD_BYTES:
                self._reject("payload_too_large", item.topic, "split it into smaller arrays")
            elif kind != "events" and kind != "control":
                inputs += self._presence(item)
            elif name == PROBE_LINK:
                pass
            elif item.retained:
                self._reject("retained", item.topic, "publish without the retain flag")
            elif events := self._events(item) if kind == "events" else self._control(item):
                inputs.append(
                    LinkEvents(name, events, item.id > 0, item.resent and not self._in_order)
                )
                if item.id:
                    self._translated.append((len(receipts) - 1, events))
        return inputs

    def conclude(self, output: Output) -> list[Answer]:
        """Take the engine's output for the inputs so far. Returns all the answers that are owed."""
        topics = self.profiles.config.topics
        for rejection in output.invalid_events:
            topic, reason = topics.events(rejection.link), rejection.reason
            self._reject(reason, topic, _CURES[reason], rejection.count)
        if refused := {id(answer.arrival) for answer in output.answers if not answer.admitted}:
            self._note_refusals(refused)
        answers = self._answers_again + output.answers
        self._translated, self._answers_again = [], []
        return answers

    def take_receipts(self) -> list[Receipt]:
        receipts, self._receipts = self._receipts, []
        return receipts

    def _note_refusals(self, refused: set[int]) -> None:
        for place, events in self._translated:
            bits = sum(1 << index for index, event in enumerate(events) if id(event) in refused)
            if bits and isinstance(receipt := self._receipts[place], int):
                self._receipts[place] = receipt, bits.to_bytes(bits.bit_length() // 8 + 1)

    def _repeat(self, name: str, kind: str, message: Message, receipt: Receipt) -> None:
        """The message was applied before a crash or a cut, but its answers may not have left."""
        if message.topic == self.profiles.config.topics.probe:
            return
        self.repeats += 1
        if kind == "events" and not message.retained and self.profiles.get(name):
            refused = 0 if isinstance(receipt, int) else int.from_bytes(receipt[1])
            self._answers_again += (
                Answer(name, event, not refused >> index & 1)
                for index, event in enumerate(read_events(message.payload)[0])
                if isinstance(event, Arrival)
            )

    def _events(self, message: Message) -> Sequence[Event]:
        events, errors = read_events(message.payload)
        for error in errors:
            self._unreadable(message, error)
        return events

    def _control(self, message: Message) -> Sequence[Event]:
        try:
            if b'"bps"' in message.payload:
                return [msgspec.json.decode(message.payload, type=CapacityReport)]
            return [msgspec.json.decode(message.payload, type=Pin)]
        except UNREADABLE as error:
            self._unreadable(message, error)
            return []

    def _presence(self, message: Message) -> list[Input]:
        profiles, users = self.profiles, []
        for topic, entries in profiles.presence.items():
            if found := topic.match(message.topic):
                for name in [found[0]] if found[0] is not None else entries:
                    entry = profiles.config.entry_for(name)
                    if entry is None or entry.presence == topic:
                        users.append((name, found[1], "+" in topic.levels))
        if not users and profiles.config.topics.is_split_events(message.topic):
            self.split_topic = message.topic
            self._reject("unknown_link", message.topic, "a link's name must be one topic level")
        online = read_presence(message.payload)
        if users and online is None:
            self._reject("invalid", message.topic, _UNREAD_PRESENCE)
        inputs: list[Input] = []
        for name, user, many_topics in users:
            if not 0 < len(user) <= limits.ID_LENGTH:
                self._reject("invalid", message.topic, "a device's id is empty, or too long")
                continue
            present = online is not False
            if many_topics and profiles.get(name):
                present = self._online_anywhere(name, user, message.topic, present)
            report = Presence(user, present, message.retained)
            inputs.append(LinkEvents(name, [report], late=message.resent and not self._in_order))
        return inputs

    def _online_anywhere(self, link: str, user: str, topic: str, online: bool) -> bool:
        """Under a spare level, a device that has moved leaves `offline` on its old topic."""
        topics = self._online_topics.pop((link, user), set())
        (topics.add if online else topics.discard)(topic)
        if topics and len(self._online_topics) < limits.USERS:
            self._online_topics[link, user] = topics
        return bool(topics)

    def _unreadable(self, message: Message, error: Exception) -> None:
        reason = "invalid" if isinstance(error, msgspec.ValidationError) else "malformed"
        self._reject(reason, message.topic, str(error))

    def _reject(self, reason: str, topic: str, detail: str, count: int = 1) -> None:
        self.invalid[reason] += count
        self._warn(reason, topic, detail)
