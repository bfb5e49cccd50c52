"""Turns incoming messages into changes of links, and into the answers that they are owed."""

from collections import Counter, deque
from collections.abc import Callable
from zlib import crc32

import msgspec

from headend.controller import limits
from headend.controller.core.engine import Hub
from headend.controller.core.link import Link
from headend.controller.core.records import Receipt
from headend.controller.mqtt.payloads import (
    UNREADABLE,
    Arrival,
    Denial,
    Departure,
    Message,
    Pin,
    Reply,
    Snapshot,
    encode,
    read_events,
)
from headend.controller.mqtt.topics import PROBE_LINK, is_level

REASONS = (
    *("malformed", "invalid", "retained", "unknown_link", "payload_too_large"),
    *("too_many_links", "too_many_users"),
)
_PRESENCE = {b"online": True, b"offline": False, b"": False}


class Feed:
    def __init__(
        self, hub: Hub, receipts: deque[Receipt], complain: Callable[[str, str, str], None]
    ) -> None:
        """`complain` is told the reason, the topic and the detail of each refusal."""
        self.hub, self.receipts, self._complain = hub, receipts, complain
        self.events = self.repeats = 0
        self.invalid = Counter(dict.fromkeys(REASONS, 0))
        self.answers: list[tuple[str, bytes]] = []
        """Topics and payloads to publish, after the batch's updates."""
        self._now = self._ts = 0.0
        self._live = True

    def apply(self, batch: list[Message], now: float, ts: float, live: bool) -> list[Receipt]:
        """Returns the batch's receipts. Only `live` arrivals inform the load estimate."""
        self._now, self._ts, self._live = now, ts, live
        topics = self.hub.profiles.config.topics
        known = self.receipts if any(message.resent for message in batch) else ()
        applied = dict((one, b"") if isinstance(one, int) else one for one in known)
        receipts: list[Receipt] = []
        for message in batch:
            receipt = message.id << 32 | crc32(message.payload, crc32(message.topic.encode()))
            repeat = message.resent and receipt in applied
            if repeat:
                self.repeats += 1
            elif message.id:
                receipts.append(receipt)
            name, kind = topics.split(message.topic)
            if len(message.payload) > limits.PAYLOAD_BYTES:
                self.refuse("payload_too_large", message.topic, "split it into smaller arrays")
            elif kind != "events" and kind != "control":
                if not repeat:
                    self._presence(message)
            elif name == PROBE_LINK:
                pass
            elif message.retained:
                self.refuse("retained", message.topic, "publish without the retain flag")
            elif kind == "control":
                if not repeat:
                    self._control(name, message)
            elif repeat:
                self._answer_again(name, message, int.from_bytes(applied[receipt]))
            elif (refused := self._events(name, message)) and message.id:
                receipts[-1] = receipt, refused.to_bytes(refused.bit_length() // 8 + 1)
        self.receipts.extend(receipts)
        return receipts

    def refuse(self, reason: str, topic: str, detail: str, count: int = 1) -> None:
        self.invalid[reason] += count
        self._complain(reason, topic, detail)

    def _events(self, name: str, message: Message) -> int:
        """Returns a number with a bit set for each event that was refused."""
        events, errors = read_events(message.payload)
        for error in errors:
            self._unreadable(message, error)
        if not events or not (link := self._link(name, message, len(events))):
            return 0
        now, present = self._now, link.roster.present
        before, room, refused = len(present), self._room(link), 0
        self.events += len(events)
        for index, event in enumerate(events):
            if isinstance(event, Departure):
                link.roster.leave(event.user, event.conn, now)
            elif isinstance(event, Snapshot):
                if len(event.users) > room:
                    self._overflow(link, message)
                else:
                    link.snapshot(event.users, now)
            elif len(present) >= room and event.user not in present:
                self._overflow(link, message)
                refused |= 1 << index
            elif isinstance(event, Arrival):
                admitted = link.arrive(event.user, event.conn, now, self._live)
                if event.reply_to or not admitted:
                    refused |= (not admitted) << index
                    self._answer(name, event, admitted)
            else:
                link.heartbeat(event.user, event.conn, now)
        self.hub.users += len(present) - before
        return refused

    def _answer_again(self, name: str, message: Message, refused: int) -> None:
        """The message was applied before a crash or a cut, but its answers may not have left."""
        if name in self.hub.links:
            for index, event in enumerate(read_events(message.payload)[0]):
                if isinstance(event, Arrival):
                    self._answer(name, event, not refused >> index & 1)

    def _control(self, name: str, message: Message) -> None:
        try:
            pin = msgspec.json.decode(message.payload, type=Pin)
        except UNREADABLE as error:
            self._unreadable(message, error)
            return
        if link := self._link(name, message):
            link.pin(pin.pin or 0, self._now + (pin.seconds or 0) if pin.pin else 0.0)

    def _presence(self, message: Message) -> None:
        profiles = self.hub.profiles
        for topic, entries in profiles.presence.items():
            if found := topic.match(message.topic):
                for name in [found[0]] if found[0] is not None else entries:
                    profile = profiles.get(name)
                    if profile is None or profile.entry.presence == topic:
                        self._show(name, found[1], message)

    def _show(self, name: str, user: str, message: Message) -> None:
        online = _PRESENCE.get(message.payload.strip().strip(b'"').lower())
        if online is None or not 0 < len(user) <= limits.ID_LENGTH:
            self.refuse("invalid", message.topic, "expected a device's id, and online or offline")
        elif link := self._link(name, message):
            present = link.roster.present
            before = len(present)
            self.events += 1
            if not online:
                link.roster.leave(user, None, self._now)
            elif before >= self._room(link) and user not in present:
                self._overflow(link, message)
            else:
                link.appear(user, self._now, self._live and not message.retained)
            self.hub.users += len(present) - before

    def _link(self, name: str, message: Message, count: int = 1) -> Link | None:
        hub = self.hub
        if (name in hub.links or is_level(name)) and (link := hub.touch(name, self._now, self._ts)):
            return link
        if is_level(name) and hub.profiles.get(name):
            self.refuse("too_many_links", message.topic, "split the links among prefixes", count)
        else:
            self.refuse("unknown_link", message.topic, "no entry under links matches it", count)
        return None

    def _room(self, link: Link) -> int:
        """How many users the limits let this link hold."""
        others = self.hub.users - len(link.roster.present)
        return min(limits.USERS_PER_LINK, limits.USERS - others)

    def _overflow(self, link: Link, message: Message) -> None:
        # There are users whom we can't count, and only k_max is safe for them.
        link.warm_up(self._now)
        self.events -= 1
        self.refuse("too_many_users", message.topic, "split the links among prefixes")

    def _unreadable(self, message: Message, error: Exception) -> None:
        reason = "invalid" if isinstance(error, msgspec.ValidationError) else "malformed"
        self.refuse(reason, message.topic, str(error))

    def _answer(self, name: str, arrival: Arrival, admitted: bool) -> None:
        topics = self.hub.profiles.config.topics
        if not admitted:
            self.answers.append((topics.denied(name), encode(Denial(arrival.user))))
        if arrival.reply_to:
            reply = encode(Reply(arrival.user, admitted))
            self.answers.append((topics.replies(name, arrival.reply_to), reply))
