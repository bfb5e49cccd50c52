"""The auditor of the three promises. No I/O and no clock: it is fed messages and times.

It judges by the order of messages, which a slow machine doesn't disturb. The broker gives it a
link's events in the order in which the daemon gets them, and an answer to an arrival proves that
the daemon has read that far and has published what it decided.
"""

import math
from collections import Counter, OrderedDict, deque
from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec import Struct

from headend.controller import limits
from headend.controller.core.inputs import Arrival, Departure, Heartbeat, Snapshot
from headend.controller.core.outputs import Update
from headend.controller.core.profile import Profile
from headend.controller.mqtt.payloads import Denial, Message, Reply, read, read_events
from headend.controller.mqtt.topics import Topics
from headend.simulator.live.membership import GRACE, Moment, ObservedMembership

Promise = Literal["budget", "room", "admission"]
PROMISES: tuple[Promise, ...] = ("budget", "room", "admission")

_TIMESTAMP_ERROR = 0.01
"""How far an update's `ts` may be from the moment at which its token was spent."""
_LONGEST_POLL = 1.0
"""A longer gap between polls means that the auditor itself was stalled."""
_PENDING_SECONDS = 6 * GRACE
_MAX_BREACHES = 10


class Breach(Struct):
    promise: Promise
    link: str
    detail: str


class PendingArrival(Struct, gc=False):
    """An arrival that may yet be answered, merged with any repeats that share its answer."""

    arrival: Arrival
    position: int
    online_seconds: float
    lapsed: int
    may_admit: bool
    may_refuse: bool


class BudgetCheck:
    """A token bucket that goes negative exactly when some span has more changes than allowed."""

    def __init__(self, bucket: int, refill: float, leeway: float) -> None:
        self._size, self._refill = bucket + leeway * refill, refill
        self.tokens, self._at = self._size, -math.inf

    def spend(self, changes: int, at: float) -> bool:
        """The last of the changes came at `at`, and the others at any time since the one before."""
        elapsed = at - self._at if at >= self._at else math.inf  # a clock that was set back
        left = min(self.tokens + elapsed * self._refill - (changes - 1), self._size) - 1
        self.tokens, self._at = max(left, 0.0), at
        return left > -1e-9


class LinkAudit:
    def __init__(self, name: str, profile: Profile) -> None:
        self.name, self._rules = name, profile.rules
        self.membership = ObservedMembership(self._rules.k_max, profile)
        self.update: Update | None = None
        self._retained = False
        self.broken: Counter[Promise] = Counter()
        self.breaches: list[Breach] = []
        """The first few."""
        self.counts: Counter[str] = Counter()
        self.longest_shortfall = 0.0
        """The longest time with fewer channels than users, outages included."""
        self.awaited: set[tuple[str, str | None]] = set()
        # The daemon's timestamps give a tight check. Our own clock gives one that it can't falsify.
        self._budget_by_stamp = BudgetCheck(
            self._rules.bucket, self._rules.refill, _TIMESTAMP_ERROR
        )
        self._budget_by_receipt = BudgetCheck(self._rules.bucket, self._rules.refill, GRACE)
        self._pending: OrderedDict[tuple[str, str | None], PendingArrival] = OrderedDict()
        # The daemon is somewhere between the last event that it answered and the last that we
        # heard. This monotonic queue has the least count of certain users since then at its front.
        self._minima = deque([(0, 0)])
        self._position = self._offset = 0
        self._moment = Moment(0.0, 0.0, 0.0)
        self._short_since: Moment | None = None
        self._answered = 0.0

    def advance(self, moment: Moment) -> None:
        self._moment, before = moment, len(self.membership.certain)
        self.membership.advance(moment)
        self._offset += len(self.membership.certain) - before
        while (
            self._pending
            and next(iter(self._pending.values())).online_seconds
            < moment.online_seconds - _PENDING_SECONDS
        ):
            self._pending.popitem(last=False)

    def hear_events(self, payload: bytes, delivered: bool) -> None:
        membership = self.membership
        for event in read_events(payload)[0]:
            self._position += 1
            self.counts["events"] += 1
            if isinstance(event, Arrival):
                self._hear_arrival(event, delivered)
            elif isinstance(event, Departure):
                membership.depart(event)
            elif isinstance(event, Heartbeat):
                membership.heartbeat(event)
            elif isinstance(event, Snapshot):
                membership.snapshot(event, delivered)
            count = len(membership.certain) - self._offset
            while self._minima and self._minima[-1][1] >= count:
                self._minima.pop()
            self._minima.append((self._position, count))

    def hear_update(self, update: Update, retained: bool) -> None:
        last, rules = self.update, self._rules
        if last:
            changes = int((update.channels, update.rate_bps) != (last.channels, last.rate_bps))
            if update.epoch == last.epoch:
                if update.seq < last.seq and (retained or self._retained):
                    return  # a broker may send its retained value out of turn
                if update.seq < last.seq + changes:
                    self._breach("budget", f"a change came as seq {update.seq}, after {last.seq}")
                changes = max(changes, update.seq - last.seq)
            if changes:
                self.counts["updates"] += changes
                by_stamp = self._budget_by_stamp.spend(changes, update.ts)
                if not (self._budget_by_receipt.spend(changes, self._moment.now) and by_stamp):
                    self._breach("budget", f"update {update.seq} came with the bucket empty")
        self.update, self._retained = update, retained
        if not rules.k_min <= update.channels <= rules.k_max:
            self._breach("room", f"{update.channels} is outside {rules.k_min} to {rules.k_max}")
        elif not retained:
            self._check_room()

    def hear_answer(self, user: str, reply_to: str | None, admitted: bool) -> None:
        """A reply, or with no `reply_to`, a denial."""
        self.awaited.discard((user, reply_to))
        if not (pending := self._pending.get((user, reply_to))):
            return
        self._answered = self._moment.online_seconds
        while self._minima[0][0] < pending.position:
            self._minima.popleft()
        before = len(self.membership.certain)
        self.membership.apply_answer(pending.arrival, admitted)
        self._offset += len(self.membership.certain) - before
        if reply_to is None:
            self.counts["refusals"] += 1
            self.counts["exact_refusals"] += not pending.may_admit
        if not admitted and not pending.may_refuse:
            self._breach("admission", f"{user} was refused though the link was not full")
        elif admitted and not pending.may_admit and pending.lapsed == self.membership.lapsed:
            self._breach("admission", f"{user} was admitted though the link was full")
        self._check_room()

    def check_shortfall(self) -> None:
        """Detects a daemon that has stopped publishing. One that only lags still answers."""
        moment, users = self._moment, min(len(self.membership.certain), self._rules.k_max)
        if since := self._short_since:
            self.longest_shortfall = max(self.longest_shortfall, moment.now - since.now)
        if not self.update or self.update.channels >= users:
            self._short_since = None
        elif not since:
            self._short_since = moment
        elif moment.online_seconds - max(since.online_seconds, self._answered) > GRACE:
            self._answered = moment.online_seconds
            self._breach("room", f"{users} users had {self.update.channels} for {GRACE:g} s")

    def _hear_arrival(self, event: Arrival, delivered: bool) -> None:
        may_admit, may_refuse = self.membership.arrive(event)
        for reply_to in {None, event.reply_to or None}:
            if pending := self._pending.get((event.user, reply_to)):
                pending.may_admit |= may_admit
                pending.may_refuse |= may_refuse
            else:
                when = self._position, self._moment.online_seconds, self.membership.lapsed
                self._pending[event.user, reply_to] = PendingArrival(
                    event, *when, may_admit, may_refuse
                )
        if event.reply_to and delivered:
            self.awaited.add((event.user, event.reply_to))

    def _check_room(self) -> None:
        if update := self.update:
            users = min(self._minima[0][1] + self._offset, self._rules.k_max)
            self.counts["room_checks"] += 1
            self.counts["tight_room_checks"] += update.channels == users < self._rules.k_max
            if update.channels < users:
                self._breach("room", f"seq {update.seq} left {users} users with {update.channels}")

    def _breach(self, promise: Promise, detail: str) -> None:
        self.broken[promise] += 1
        if len(self.breaches) < _MAX_BREACHES:
            self.breaches.append(Breach(promise, self.name, detail))


class Auditor:
    """Judges the named links. Any other, such as the daemon's probe, is ignored."""

    def __init__(self, topics: Topics, profiles: Mapping[str, Profile]) -> None:
        self.links = {name: LinkAudit(name, profile) for name, profile in profiles.items()}
        self.online = False
        self.lost_with_broker = 0
        """Arrivals that were still unanswered when the broker went."""
        self._topics, self._subscribed = topics, False
        self._moment: Moment | None = None

    @property
    def filters(self) -> list[str]:
        """What to subscribe to, on one connection."""
        topics, link = self._topics, next(iter(self.links)) if len(self.links) == 1 else "+"
        kinds = topics.channels(link), topics.denied(link), topics.replies(link, "#")
        return [topics.status, topics.events(link), *kinds]

    def hear(self, messages: Iterable[Message], now: float) -> None:
        """Call this several times a second, with all that has come, if anything."""
        last = self._moment or Moment(now, now, 0.0)
        online_seconds = last.online_seconds + self.online * min(now - last.now, _LONGEST_POLL)
        self._moment = Moment(now, last.now, online_seconds)
        for link in self.links.values():
            link.advance(self._moment)
        for message in messages:
            self._hear(message)
        for link in self.links.values():
            link.check_shortfall()

    def lose_broker(self) -> None:
        """The broker died, and with it the daemon's session and whatever was on its way."""
        self.online = self._subscribed = False
        for link in self.links.values():
            link.membership.mark_incomplete()
            self.lost_with_broker += len(link.awaited)
            link.awaited.clear()

    @property
    def broken(self) -> dict[Promise, int]:
        return {name: sum(link.broken[name] for link in self.links.values()) for name in PROMISES}

    @property
    def breaches(self) -> list[Breach]:
        return [breach for link in self.links.values() for breach in link.breaches][:_MAX_BREACHES]

    @property
    def longest_shortfall(self) -> float:
        return max(link.longest_shortfall for link in self.links.values())

    @property
    def unanswered(self) -> int:
        return sum(len(link.awaited) for link in self.links.values())

    def _hear(self, message: Message) -> None:
        topics, topic, payload = self._topics, message.topic, message.payload
        if topic == topics.status:
            self.online = payload == b"online"
            self._subscribed |= self.online
            return
        name, kind = topics.split(topic.replace(topics.out, topics.prefix, 1))
        if not (link := self.links.get(name)):
            return
        if kind == "channels":
            if update := read(payload, Update):
                link.hear_update(update, message.retained)
        elif message.retained or len(payload) > limits.PAYLOAD_BYTES:
            pass
        elif kind == "events":
            link.hear_events(payload, self._subscribed)
        elif kind == "denied" and (denial := read(payload, Denial)):
            link.hear_answer(denial.user, None, admitted=False)
        elif kind.startswith("replies/") and (reply := read(payload, Reply)):
            link.hear_answer(reply.user, kind.removeprefix("replies/"), reply.admitted)
