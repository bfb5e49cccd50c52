"""One per-user link, in plain Python, with no clock and no I/O.

Tell it what happened, in any order, and then call `decide`:

    link = PerUserLink(PerUserRules.of(terms, rates), rates.class_numbers(), now)
    if len(link) < link.limit:
        link.count_arrival(now)
        link.add("ann", now, "gold")
    changes, wake = link.decide(now)

Save `link.saved()`, and `link.user(name)` for each name in `changes`. Then publish the clears of
those who left, and then `changes`, in order: each user is there once, and cuts come first. Call
`decide` again at `wake`, if nothing happens sooner. Times never go back.

`add` admits nobody and refuses nobody, so it also serves for users who just appear, even past
`k_max`. `PerUserLink(rules, numbers, now, saved, users)` rebuilds a link, under the same rules or
others. A reload is that too: `link.reloaded(...)`. After either, save every user if the budget
changed, since their tokens were carried over.

Rates that new rules don't allow are retuned by the next `decide`. A new minimum rate waits until
everyone can pay for it, which takes about a token's time. Until then `minimum` is the old one, and
newcomers get that.
"""

import math
from array import array
from collections.abc import Iterable, Iterator, Mapping
from operator import mul
from typing import NamedTuple

from headend.policies.bucket import refilled
from headend.policies.per_user import decision, estimates, ledger
from headend.policies.per_user.ledger import AT, CAPACITY, LEVEL, POOL, SAVED, Ledger
from headend.policies.per_user.shares import fair_share, round_down, users_that_fit
from headend.policies.per_user.terms import PerUserRules, class_number


class Change(NamedTuple):
    user: str
    rate: float
    reason: str
    """`arrival` for a first rate, `growth` or `last-token` for a cut, and `slack` for a raise."""


class SavedUser(NamedTuple):
    rate: float
    tokens: float
    tokens_at: float
    user_class: str | None


class SavedLink(NamedTuple):
    configured: float
    """The configured capacity. This and the next three are the terms that were in force."""
    minimum: float
    refill: float
    bucket: int
    level: int
    at: float
    pool: float
    capacity: float
    trough: float
    arrival_rate: float
    stay: float
    exposure: float
    departures: float


class PerUserLink:
    __slots__ = (
        "_changed", "_class_numbers", "_classes", "_configured", "_due", "_floor", "_ledger",
        "_names", "_newcomers", "_nonconforming", "_retry_at", "_rules", "_slots", "_unused",
    )  # fmt: skip

    def __init__(
        self,
        rules: PerUserRules,
        class_numbers: Mapping[str, int],
        now: float,
        saved: SavedLink | None = None,
        users: Iterable[tuple[str, SavedUser]] = (),
    ) -> None:
        self._rules = self._configured = rules
        """The rules in force are not the configured ones while a new minimum waits."""
        self._retry_at = now
        self._class_numbers, self._ledger = class_numbers, Ledger.new(rules, now)
        self._due, self._floor = -math.inf, 0
        """When the next decision is due, and the floor that the last one had."""
        self._slots: dict[str, int] = {}
        self._newcomers: dict[str, str | None] = {}
        self._names: list[str] = []
        self._classes: list[str | None] = []
        self._nonconforming: list[str] = []
        self._unused, self._changed = array("i"), array("i")
        if saved:
            self._restore(saved, users, now)

    def reloaded(
        self, rules: PerUserRules, class_numbers: Mapping[str, int], now: float
    ) -> "PerUserLink":
        estimates.advance(self._rules, self._ledger, now)
        link = PerUserLink(rules, class_numbers, now, self.saved(), self.users())
        link._newcomers = self._newcomers
        for integral in (ledger.LOG_RATIO_TIME, ledger.WEIGHT_TIME):
            link._ledger.numbers[integral] = self._ledger.numbers[integral]
        return link

    def __len__(self) -> int:
        return len(self._slots) + len(self._newcomers)

    def __contains__(self, user: str) -> bool:
        return user in self._slots or user in self._newcomers

    def count_arrival(self, now: float) -> None:
        """Inform the estimate. Leave it out for old news, refusals and users who were there."""
        estimates.advance(self._rules, self._ledger, now)
        estimates.count_arrival(self._ledger)

    def add(self, user: str, now: float, user_class: str | None = None) -> None:
        """Add a user, or set the class of one who is there."""
        slot, rules, state = self._slots.get(user), self._rules, self._ledger
        if slot is None:
            self._newcomers[user], self._due = user_class, -math.inf
        elif self._classes[slot] != user_class:
            estimates.advance(rules, state, now)
            ledger.leave(rules, state, slot)
            self._classes[slot], self._due = user_class, -math.inf
            state.group[slot] = class_number(self._class_numbers, user_class)
            self._enter(slot)

    def remove(self, user: str, now: float, departed: bool = True) -> None:
        """Only one who `departed` just now informs the estimate. An unknown user is ignored."""
        slot = self._slots.pop(user, None)
        if slot is None:
            self._newcomers.pop(user, None)
            return
        estimates.advance(self._rules, self._ledger, now)
        if departed:
            estimates.count_departure(self._ledger)
        ledger.leave(self._rules, self._ledger, slot)
        self._names[slot], self._classes[slot], self._due = "", None, -math.inf
        self._unused.append(slot)

    def set_capacity(self, bps: float, now: float) -> None:
        estimates.advance(self._rules, self._ledger, now)
        estimates.report_capacity(self._rules, self._ledger, bps)
        self._due = -math.inf

    def reset(self, now: float) -> None:
        """The state can't be trusted: put everyone at the minimum, with every bucket empty.

        No `Change` tells of this, so save and publish every one of `users()`.
        """
        lost = self._configured.minimum, 0.0, now
        users = [(name, SavedUser(*lost, user.user_class)) for name, user in self.users()]
        users += [(name, SavedUser(*lost, each)) for name, each in self._newcomers.items()]
        saved = self.saved()._replace(minimum=self._configured.minimum, at=now, pool=0.0)
        PerUserLink.__init__(self, self._configured, self._class_numbers, now, saved, users)

    def decide(
        self, now: float, floor: int = 0, needed_only: bool = False, first_tokens: float = math.inf
    ) -> tuple[list[Change], float]:
        """The rates that change, and when to decide again if nothing happens.

        Room is kept as for `floor` users in all, and at `k_max` everyone is at the minimum.
        `needed_only` makes only first rates and the cuts that Room needs, and asks for no waking.
        A newcomer has a full bucket, or `first_tokens` if that is fewer.
        A call with no news, before the time that was asked for, changes nothing.
        """
        state = self._ledger
        estimates.advance(self._rules, state, now)
        if now < self._due and floor == self._floor and not needed_only:
            return [], self._due
        self._due, self._floor = -math.inf, floor
        if self._rules is not self._configured and now >= self._retry_at:
            self._adopt_minimum(now)
        rules, waiting = self._rules, self._rules is not self._configured
        if self._nonconforming and not waiting:
            self._conform()
        newcomers, self._newcomers = self._newcomers, {}
        for user, user_class in newcomers.items():
            slot = self._take_slot(user, user_class)
            ledger.join(rules, state, slot, class_number(self._class_numbers, user_class))
            state.tokens[slot] = min(state.tokens[slot], first_tokens)
        decision.decide(rules, state, floor, needed_only or waiting)
        changes = []
        for entry in self._changed[: ledger.commit(rules, state, self._changed)]:
            slot = entry if entry >= 0 else ~entry
            user = self._names[slot]
            if entry >= 0:
                reason = "arrival" if user in newcomers else "slack"
            else:
                reason = "growth" if state.tokens[slot] >= 1 else "last-token"
            changes.append(Change(user, state.rate[slot], reason))
        if waiting:
            return changes, self._retry_at
        if needed_only:
            return changes, math.inf
        self._due = decision.next_decision(rules, state)
        return changes, self._due

    @property
    def limit(self) -> int:
        """How many users may be admitted, at the present capacity."""
        capacity = self._ledger.numbers[CAPACITY]
        return min(
            users_that_fit(self._rules, capacity), users_that_fit(self._configured, capacity)
        )

    @property
    def capacity(self) -> float:
        return self._ledger.numbers[CAPACITY]

    @property
    def minimum(self) -> float:
        return self._rules.minimum

    @property
    def allocated(self) -> float:
        """The sum of the rates in force."""
        return ledger.allocated(self._rules, self._ledger)

    @property
    def usable(self) -> float:
        """What the rates could add up to, within the users' ceilings and the capacity."""
        return min(float(sum(map(mul, self._ledger.members, self._rules.ceiling))), self.capacity)

    @property
    def spare_tokens(self) -> float:
        """Those of the pool, at the last call that gave the time, beyond the last tokens."""
        return ledger.spare(self._ledger)

    def rate(self, user: str) -> float:
        """This and the next three know a newcomer only after `decide`."""
        return self._ledger.rate[self._slots[user]]

    def ceiling(self, user: str) -> float:
        return self._configured.ceiling[self._ledger.group[self._slots[user]]]

    def weight(self, user: str) -> float:
        return self._configured.weight[self._ledger.group[self._slots[user]]]

    def fair_share(self, user: str) -> float:
        state = self._ledger
        return fair_share(self._rules, state.group[self._slots[user]], state.numbers[ledger.WATER])

    def user(self, user: str) -> SavedUser:
        slot, state = self._slots[user], self._ledger
        return SavedUser(
            state.rate[slot], state.tokens[slot], state.tokens_at[slot], self._classes[slot]
        )

    def users(self) -> Iterator[tuple[str, SavedUser]]:
        return ((user, self.user(user)) for user in self._slots)

    def saved(self) -> SavedLink:
        rules, state = self._rules, self._ledger
        terms = rules.capacity, rules.minimum, rules.refill, rules.bucket
        return SavedLink(*terms, state.counts[LEVEL], *state.numbers[:SAVED])

    def fairness(self, now: float) -> tuple[float, float]:
        """The integrals of w log(rate / share) and of w, since the link was built.

        Fair efficiency over any span is `exp` of the first one's rise over the second's.
        """
        numbers = self._ledger.numbers
        seconds = max(now - numbers[AT], 0.0)
        log_ratio = numbers[ledger.LOG_RATES] - numbers[ledger.LOG_SHARES]
        return (
            numbers[ledger.LOG_RATIO_TIME] + seconds * log_ratio,
            numbers[ledger.WEIGHT_TIME] + seconds * numbers[ledger.WEIGHT],
        )

    def _take_slot(self, user: str, user_class: str | None) -> int:
        if not self._unused:
            size = len(self._names)
            more = size // 4 + 4
            self._ledger.grow(more)
            self._changed.extend([0] * more)
            self._names += [""] * more
            self._classes += [None] * more
            self._unused.extend(range(size + more - 1, size - 1, -1))
        slot = self._slots[user] = self._unused.pop()
        self._names[slot], self._classes[slot] = user, user_class
        return slot

    def _enter(self, slot: int) -> None:
        """Count and rank a user who has a rate already."""
        rules, state = self._rules, self._ledger
        ledger.count_user(rules, state, slot, 1)
        ledger.count_rate(rules, state, slot, 1)
        ledger.rank(rules, state, slot)
        if state.rate[slot] != round_down(rules, state.group[slot], state.rate[slot]):
            self._nonconforming.append(self._names[slot])

    def _restore(
        self, saved: SavedLink, users: Iterable[tuple[str, SavedUser]], now: float
    ) -> None:
        rules, state = self._rules, self._ledger
        if saved.minimum != rules.minimum:
            only = array("d", [saved.minimum]) * len(rules.ceiling)
            rules = self._rules = rules._replace(minimum=saved.minimum, ceiling=only, step_count=0)
        state.numbers[:SAVED], state.counts[LEVEL] = array("d", saved[-SAVED:]), saved.level
        state.numbers[AT] = min(saved.at, now)
        if saved.capacity >= saved.configured:  # no fade was reported
            state.numbers[CAPACITY] = state.numbers[ledger.TROUGH] = rules.capacity
        estimates.report_capacity(rules, state, state.numbers[CAPACITY])
        rebased = (saved.refill, saved.bucket) != (rules.refill, rules.bucket)
        for user, (rate, tokens, tokens_at, user_class) in users:
            if rebased:
                tokens = refilled(tokens, max(now - tokens_at, 0.0), saved.refill, saved.bucket)
                tokens, tokens_at = min(tokens, rules.bucket), now
            slot = self._take_slot(user, user_class)
            state.rate[slot] = state.before[slot] = rate
            state.tokens[slot], state.tokens_at[slot] = tokens, min(tokens_at, now)
            state.group[slot] = class_number(self._class_numbers, user_class)
            self._enter(slot)
        ledger.commit(rules, state, self._changed)
        estimates.advance(rules._replace(refill=saved.refill), state, now)
        faster = rules.refill / saved.refill  # the estimates are in token times
        state.numbers[ledger.ARRIVAL_RATE] /= faster
        state.numbers[ledger.STAY] *= faster
        state.numbers[ledger.EXPOSURE] *= faster

    def _adopt_minimum(self, now: float) -> None:
        """Take on the new minimum if everyone at another rate has a token, in both buckets."""
        rules, configured, state = self._rules, self._configured, self._ledger
        others = [slot for slot in self._slots.values() if state.rate[slot] != configured.minimum]
        poorest = min((ledger.tokens_now(rules, state, slot) for slot in others), default=1.0)
        short = max(1 - poorest, (len(others) - state.numbers[POOL]) / max(len(self._slots), 1))
        # A higher minimum also waits until those present would fit at it.
        crowded = configured.minimum > rules.minimum and len(self._slots) > configured.k_max
        if short > 0 or crowded:
            self._retry_at = now + (1.0 if crowded else max(short, 0.05)) / rules.refill + 1e-6
            return
        for slot in self._slots.values():
            ledger.leave(rules, state, slot)
        self._rules = configured
        for slot in self._slots.values():
            self._enter(slot)

    def _conform(self) -> None:
        """Draft an allowed rate for each user who has none. Those under the minimum go first."""
        rules, state = self._rules, self._ledger
        slots = {self._slots[user] for user in self._nonconforming if user in self._slots}
        for slot in sorted(slots, key=state.rate.__getitem__):
            rate = round_down(rules, state.group[slot], state.rate[slot])
            if rate != state.rate[slot]:
                affordable = ledger.may_exceed_minimum(rules, state, slot)
                ledger.draft(rules, state, slot, rate if affordable else rules.minimum)
        self._nonconforming.clear()
