"""One link: its membership, joined to its way of sharing."""

import math

from headend.controller.core.equal import EqualSharing
from headend.controller.core.inputs import (
    Arrival,
    CapacityReport,
    Departure,
    Event,
    Heartbeat,
    LinkEvents,
    Pin,
    Presence,
    Reset,
    Snapshot,
)
from headend.controller.core.membership import Membership
from headend.controller.core.outputs import Answer, Output, RateCleared, RateUpdate, Rejection
from headend.controller.core.per_user import PerUserSharing
from headend.controller.core.profile import Profile
from headend.controller.core.records import LinkState, Record
from headend.controller.core.roster import Roster
from headend.controller.core.statistics import Statistics
from headend.controller.core.tally import Tally
from headend.policies import estimate
from headend.policies.terms import MAX_CHANNELS

_LOSS_REPEATS = 5.0
_UNRELIABLE_FOR = 7 * 86400.0
"""How long after an unreliable event an outage is still taken to have lost some."""


class Link:
    __slots__ = (
        *("_capacity_at", "_heard_since_loss", "_snapshot_at", "members", "outage_at"),
        *("profile", "roster", "sharing", "state", "statistics", "timer"),
    )

    def __init__(self, state: LinkState, roster: Roster, profile: Profile, now: float) -> None:
        self.state, self.roster, self.profile = state, roster, profile
        self.statistics = Statistics(((now, 0), (now, 0)), Tally(now, now))
        self.members = Membership(state, roster, self.statistics, profile, now)
        self.members.adopt(profile, now)
        self.sharing = self._make_sharing(now)
        self.timer = math.inf
        """When the engine will next wake it."""
        self.outage_at = self._snapshot_at = self._capacity_at = -math.inf
        self._heard_since_loss = True

    @staticmethod
    def new(name: str, profile: Profile, now: float, ts: float) -> "Link":
        rules = profile.rules
        terms = profile.terms.capacity, rules.k_min, rules.k_max, rules.refill, rules.bucket
        first = estimate.initial(rules, now)
        state = LinkState(
            name,
            *terms,
            channels=rules.k_max,
            tokens=rules.bucket,
            tokens_at=now,
            load=first[0],
            load_at=first[1],
            traffic=first[2:],
            ts=ts,
            loss_at=now,
        )
        link = Link(state, Roster(), profile, now)
        link.members.start_warmup(now)
        return link

    def adopt(self, profile: Profile, now: float) -> None:
        same_kind, self.profile = bool(profile.per_user) == bool(self.profile.per_user), profile
        self.members.adopt(profile, now)
        if same_kind:
            self.sharing.adopt(profile, now)
        else:
            self.sharing = self._make_sharing(now)

    def apply(self, batch: LinkEvents, most: int, now: float, live: bool, output: Output) -> int:
        """Returns how many of the events were applied, pins aside.

        `most` is how many users the limits let it hold. Only `live` events inform the estimates.
        """
        members, present, events = self.members, self.roster.present, batch.events
        self._heard_since_loss, applied_at = True, now
        if not batch.reliable:
            self._note_unreliable(batch, now)
        if batch.late:
            events, live = self._not_overtaken(batch), False
            now = max(self.outage_at, 0.0)  # so that one late event doesn't overtake the next
        name, applied, sharing = self.state.name, len(batch.events), self.sharing
        tally = self.statistics.tally
        for event in events:
            if (users := len(present)) > tally.peak_users:  # which may not last until `decide`
                tally.peak_users = users
            if isinstance(event, Departure):
                members.depart(event.user, event.conn, now)
                if live and len(present) < users:
                    sharing.count_departure(users, now)
            elif (users >= most or isinstance(event, Snapshot)) and self._exceeds(event, most):
                # There may be users whom it can't count, and only k_max is safe for them.
                members.start_warmup(now)
                applied -= 1
                output.invalid_events.append(Rejection(name, "too_many_users"))
                if isinstance(event, Arrival):
                    output.answers.append(Answer(name, event, False))
            elif isinstance(event, Arrival):
                if event.user not in present:
                    self._count_arrival(now, live)
                admitted = members.admit(event, sharing.limit, now)
                if event.reply_to or not admitted:
                    output.answers.append(Answer(name, event, admitted))
            elif isinstance(event, Heartbeat):
                members.heartbeat(event, now, live)
                if live and len(present) > users and now >= self.state.warm_at:
                    sharing.count_correction(users, 1, 0, now)
            elif isinstance(event, Snapshot):
                self._snapshot(event.users, now, live)
            elif isinstance(event, Presence):
                self._presence(event, now, live and not event.stored)
            elif isinstance(event, CapacityReport):
                sharing.report_capacity(event.bps, applied_at)
                self._capacity_at = now
            elif isinstance(event, Reset):
                members.reset(event.via, now if batch.late else math.inf)
            else:
                self._pin(event, now)
                applied -= 1
        return applied

    def note_loss(self, now: float) -> bool:
        """Returns whether that changed anything.

        Under overload every batch shows a loss, and saving every link for each would prolong it.
        """
        state = self.state
        just_lost = now - state.loss_at < min((state.warm_at - state.loss_at) / 100, _LOSS_REPEATS)
        if just_lost and not self._heard_since_loss:
            return False
        self.members.mark_unconfirmed(now)
        self._heard_since_loss = False
        return True

    def note_outage(self, now: float) -> None:
        self.outage_at, unreliable_at = now, self.state.unreliable_at
        if unreliable_at is not None and now - unreliable_at < _UNRELIABLE_FOR:
            self.members.mark_unconfirmed(now)

    def recover(self, now: float, ts: float) -> None:
        self.statistics.users = len(self.roster.present)
        self.sharing.recover(now, ts)
        self.members.mark_unconfirmed(now)

    def decide(self, now: float, ts: float, rises_only: bool, presence_complete: bool) -> float:
        """Update the link if that is wise, and return when to decide again if nothing happens."""
        state, members, roster = self.state, self.members, self.roster
        if now >= members.review_at and not rises_only:
            before = len(roster.present)
            members.review(now)
            self.sharing.count_correction(before, 0, before - len(roster.present), now)
        self.statistics.users = len(roster.present)
        users = len(roster.present) + len(roster.displaced) + members.reserve
        floor, cause, wake = 0, None, members.review_at
        if now < state.warm_at:
            floor, cause, wake = MAX_CHANNELS, "warmup", min(wake, state.warm_at)
        elif self.profile.presence and not presence_complete:
            floor, cause = MAX_CHANNELS, "warmup"
        elif now < state.pin_ends and not rises_only:
            wake = min(wake, state.pin_ends)
            floor, cause = state.pin, "pin" if state.pin > users else None
        due = self.sharing.decide(users, floor, cause, now, ts, rises_only)
        self.sharing.measure(now)
        self.statistics.tally.warming_up = cause == "warmup"
        return due if due < wake else wake

    def take_record(self) -> Record | None:
        """What has changed since the last one."""
        roster, with_state = self.roster, self.sharing.unsaved or self.members.unsaved
        if not (with_state or roster.changed):
            return None
        self.sharing.unsaved = self.members.unsaved = False
        return Record.of(
            self.state, roster.take_changes(), roster.newly_cleared or None, with_state
        )

    def take_rates(self, epoch: str) -> list[RateUpdate | RateCleared]:
        """Clears and cuts come before the first rates and raises that they make room for."""
        roster, name = self.roster, self.state.name
        rates: list[RateUpdate | RateCleared] = [RateCleared(name, u) for u in roster.newly_cleared]
        rates += (self.rate_update(user, epoch) for user in roster.newly_granted)
        roster.newly_cleared, roster.newly_granted = {}, []
        return rates

    def rate_update(self, user: str, epoch: str) -> RateUpdate:
        member = self.roster.find(user)
        grant = member and member.grant
        assert grant
        name, reason = self.state.name, grant.reason
        return RateUpdate(name, user, epoch, grant.seq, grant.rate, reason, grant.ts, *grant.labels)

    def _make_sharing(self, now: float) -> EqualSharing:
        if self.profile.per_user:
            return PerUserSharing(self.state, self.roster, self.statistics, self.profile, now)
        if self.state.per_user:
            self.roster.clear_all_rates(now)
            self.state.end_per_user(now)
        return EqualSharing(self.state, self.statistics, self.profile, now)

    def _exceeds(self, event: Event, most: int) -> bool:
        if isinstance(event, Snapshot):
            return len(event.users) > most
        if isinstance(event, Pin | CapacityReport | Reset) or (
            isinstance(event, Presence) and not event.online
        ):
            return False
        return event.user not in self.roster.present

    def _count_arrival(self, now: float, live: bool) -> None:
        self.statistics.arrivals += 1
        if live:
            self.sharing.count_arrival(len(self.roster.present), now)

    def _presence(self, report: Presence, now: float, live: bool) -> None:
        present = self.roster.present
        if report.online and report.user not in present:
            self._count_arrival(now, live)
        elif live and not report.online and report.user in present:
            self.sharing.count_departure(len(present), now)
        self.members.report_presence(report.user, report.online, now)

    def _snapshot(self, users: list[str], now: float, live: bool) -> None:
        before, warming_up = len(self.roster.present), now < self.state.warm_at
        came, left = self.members.snapshot(users, now)
        if warming_up:
            self.sharing.assume_load(len(self.roster.present), now)
        elif live:
            self.sharing.count_correction(before, came, left, now)
        self._snapshot_at = now

    def _pin(self, pin: Pin, now: float) -> None:
        state, self.sharing.unsaved = self.state, True
        state.pin = pin.pin or 0
        state.pin_ends = now + (pin.seconds or 0) if pin.pin else 0.0

    def _note_unreliable(self, batch: LinkEvents, now: float) -> None:
        # A lost heartbeat misleads nobody, and presence is read again after an outage.
        if all(isinstance(event, Heartbeat | Presence | Pin) for event in batch.events):
            return
        state = self.state
        age = math.inf if state.unreliable_at is None else now - state.unreliable_at
        if age >= _UNRELIABLE_FOR and self.outage_at > self._snapshot_at:
            self.members.mark_unconfirmed(now)  # the last outage was wrongly taken as harmless
        if age > _UNRELIABLE_FOR / 10:
            state.unreliable_at, self.members.unsaved = now, True

    def _not_overtaken(self, batch: LinkEvents) -> list[Event]:
        """Old news stands only for users of whom nothing has been heard since."""

        def current(user: str) -> bool:
            member, absence = self.roster.find(user), self.roster.absence(user)
            heard = member.heard if member else absence.at if absence else -math.inf
            return max(heard, self._snapshot_at) <= self.outage_at

        events: list[Event] = []
        for event in batch.events:
            if isinstance(event, Snapshot):
                events += map(Heartbeat, filter(current, event.users))
            elif isinstance(event, CapacityReport):
                if self._capacity_at <= self.outage_at:
                    events.append(event)
            elif isinstance(event, Reset) or (not isinstance(event, Pin) and current(event.user)):
                events.append(event)
        return events
