"""Judges the three promises on one link."""

import math
from collections import Counter, OrderedDict
from collections.abc import Iterable
from functools import partial
from typing import Literal

from msgspec import Struct

from headend.controller.core.inputs import (
    Arrival,
    CapacityReport,
    Departure,
    Event,
    Heartbeat,
    Presence,
    Reset,
    Snapshot,
)
from headend.controller.core.outputs import RateUpdate, Update
from headend.controller.mqtt.payloads import Reply
from headend.simulator.live.audit.budget import BudgetCheck
from headend.simulator.live.audit.membership import PROMPT, ObservedMembership
from headend.simulator.live.audit.progress import GRACE, DaemonProgress, Moment
from headend.simulator.live.audit.rates import ObservedRates
from headend.simulator.live.audit.room import RoomCheck
from headend.simulator.live.audit.terms import ROUNDING, Configuration, PossibleTerms
from headend.units import format_rate

Promise = Literal["budget", "room", "admission"]
PROMISES: tuple[Promise, ...] = ("budget", "room", "admission")

MAX_BREACHES = 10
_PENDING_SECONDS = 6 * GRACE
_REVIEW_SECONDS = 0.2
"""A review looks at every user, so there is at most one in this time."""


class Breach(Struct):
    promise: Promise
    link: str
    detail: str


class PendingArrival(Struct, gc=False):
    """An arrival that may yet be answered, merged with any repeats that share its answer."""

    arrival: Arrival
    position: int
    moment: Moment
    delivered: bool
    lapsed: int
    must_refuse: bool
    may_refuse: bool


class LinkAudit:
    def __init__(
        self, name: str, first: Configuration, heartbeat: float, progress: DaemonProgress
    ) -> None:
        self.name, self._progress = name, progress
        self.terms = PossibleTerms(first, progress)
        self.membership = ObservedMembership(first.profile, heartbeat, progress)
        self.rates = ObservedRates(self.terms, self.membership, progress)
        self.update: Update | None = None
        self.broken: Counter[Promise] = Counter()
        self.breaches: list[Breach] = []
        """The first few."""
        self.counts: Counter[str] = Counter()
        self.room = RoomCheck(
            self.terms, self.membership, self.rates, progress, partial(self._breach, "room")
        )
        self.awaited: set[tuple[str, str | None]] = set()
        """The user and `reply_to` of each arrival that must still be answered."""
        self._budget, self._retained = BudgetCheck(*self.terms.budget), False
        self._pending: OrderedDict[tuple[str, str | None], PendingArrival] = OrderedDict()
        self._reviewed_at, self._standing_faults = -math.inf, set[str]()
        self._rates_are_live = False

    def advance(self) -> None:
        self.rates.count_time()
        with self.room.revising_users():
            self.membership.advance()
        oldest = self._progress.moment.online_seconds - _PENDING_SECONDS
        while self._pending and next(iter(self._pending.values())).moment.online_seconds < oldest:
            self._pending.popitem(last=False)

    def reconfigure(self) -> None:
        """Call this when `terms` has begun or ended a reload."""
        self._budget.allow(*self.terms.budget)
        self.rates.reconfigure()
        self.room.forget_users()
        self.membership.configure(self.terms.profiles)
        for pending in self._pending.values():
            if pending.position > self._progress.read:  # it may meet the new terms
                pending.may_refuse, pending.must_refuse = True, False

    def lose_broker(self) -> None:
        self.membership.note_loss()
        self.terms.lose_broker()
        self.rates.lose_broker()
        self.awaited.clear()
        self._rates_are_live = False

    def lose_state(self) -> None:
        self.membership.note_loss()
        self.terms.lose_state()
        self.awaited.clear()

    def hear_events(self, events: Iterable[Event]) -> None:
        """The events of one message."""
        membership = self.membership
        self.room.note_users()
        if not self._progress.delivered:
            membership.note_loss()
        for event in events:
            self.counts["events"] += 1
            if isinstance(event, Arrival):
                self._hear_arrival(event)
            elif isinstance(event, Departure):
                membership.depart(event)
            elif isinstance(event, Heartbeat):
                membership.heartbeat(event)
            elif isinstance(event, Snapshot):
                membership.snapshot(event)
            elif isinstance(event, Reset):
                membership.reset(event)
            elif isinstance(event, Presence):
                membership.presence(event.user, event.online)
            elif isinstance(event, CapacityReport):
                self.terms.hear_capacity(event.bps)

    def hear_update(self, update: Update, retained: bool) -> None:
        if last := self.update:
            changes = int((update.channels, update.rate_bps) != (last.channels, last.rate_bps))
            if update.epoch != last.epoch:
                self._progress.disturbed_at = self._progress.moment.now
            elif update.seq < last.seq and (retained or self._retained):
                return  # a broker may send its retained value out of turn
            else:
                if update.seq < last.seq + changes:
                    self._breach("budget", f"a change came as seq {update.seq}, after {last.seq}")
                changes = max(changes, update.seq - last.seq)
            self.counts["updates"] += changes
            if changes and not self._budget.spend(changes, update.ts, self._progress.moment.now):
                self._breach("budget", f"update {update.seq} came with the bucket empty")
        self.update, self._retained = update, retained
        self.room.channel_rate = update.rate_bps
        terms, rate = self.terms, update.rate_bps
        if not min(terms.narrowest_channels) / ROUNDING <= rate <= terms.max_rate * ROUNDING:
            self._breach("room", f"{format_rate(rate)} is outside the link's range")
        elif not retained:
            terms.hear_update(update)
            self.room.check()

    def hear_rate(self, update: RateUpdate, retained: bool) -> None:
        if retained and self._rates_are_live:
            return  # a broker may send its retained value out of turn
        self._rates_are_live = not retained
        rates = self.rates
        before, retunes = rates.rate_of(update.user), rates.retunes
        if fault := rates.hear(update):
            self._breach("budget", fault)
        self.counts["retunes"] += rates.retunes - retunes
        if not self.terms.hear_rate(update):
            self._breach("room", f"{format_rate(update.min_rate_bps)} is not the link's minimum")
        elif fault := rates.disallowed(update):
            self._breach("room", fault)
        elif update.rate_bps > before and not retained:
            self.room.check()

    def hear_answer(self, reply: Reply, reply_to: str | None) -> None:
        """With no `reply_to`, it is a denial."""
        user, admitted = reply.user, reply.admitted
        self.awaited.discard((user, reply_to))
        if not (pending := self._pending.get((user, reply_to))):
            return
        progress = self._progress
        progress.hear_answer(pending.position, pending.delivered)
        with self.room.revising_users():
            self.membership.apply_answer(pending.arrival, admitted)
        if reply_to is None:
            self.counts["refusals"] += 1
            self.counts["exact_refusals"] += pending.must_refuse
        if not admitted and not pending.may_refuse:
            self._breach("admission", f"{user} was refused though the link was not full")
        elif admitted and pending.must_refuse and pending.lapsed == self.membership.lapsed:
            asked = pending.moment.now
            if asked > progress.disturbed_at and progress.moment.now - asked < PROMPT:
                self._breach("admission", f"{user} was admitted though the link was full")
        if reply.rate_bps and self.update:
            published = self.rates.rate_of(user) or max(self.update.rate_bps, *self.terms.min_rates)
            if reply.rate_bps > published * ROUNDING:
                self._breach("room", f"the reply to {user} gave more than its published rate")
        self.room.check()

    def conclude_poll(self) -> None:
        self.room.conclude_poll()
        progress = self._progress
        due = progress.moment.now >= self._reviewed_at + _REVIEW_SECONDS
        if due and not progress.loss_unnoticed:
            self._reviewed_at = progress.moment.now
            known, self._standing_faults = self._standing_faults, set(self.rates.review())
            for fault in sorted(self._standing_faults - known):
                self._breach("room", fault)

    def _hear_arrival(self, event: Arrival) -> None:
        membership, terms, progress = self.membership, self.terms, self._progress
        reported = terms.reported()
        full = membership.most_ahead_of(event.user) >= terms.fewest_fit(min(reported))
        must_refuse = membership.surely_fills(terms.most_fit(max(reported)), event.user)
        may_refuse = full or not progress.delivered
        membership.arrive(event, may_refuse=full)
        for reply_to in {None, event.reply_to or None}:
            if pending := self._pending.get((event.user, reply_to)):
                pending.must_refuse &= must_refuse
                pending.may_refuse |= may_refuse
            else:
                self._pending[event.user, reply_to] = PendingArrival(
                    arrival=event,
                    position=progress.heard,
                    moment=progress.moment,
                    delivered=progress.delivered,
                    lapsed=membership.lapsed,
                    must_refuse=must_refuse,
                    may_refuse=may_refuse,
                )
        if event.reply_to and progress.delivered:
            self.awaited.add((event.user, event.reply_to))

    def _breach(self, promise: Promise, detail: str) -> None:
        self.broken[promise] += 1
        if len(self.breaches) < MAX_BREACHES:
            self.breaches.append(Breach(promise, self.name, detail))
