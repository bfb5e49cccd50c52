"""The daemon's own per-user decision, compiled into a loop over stays and changes of capacity."""

import math
from array import array
from collections.abc import Iterator, MutableSequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from headend.compiled import kernel
from headend.policies import bucket
from headend.policies.per_user import (
    decision,
    estimates,
    gains,
    heaps,
    ledger,
    shares,
    table,
    turns,
)
from headend.policies.per_user.heaps import NONE, Heaps, put, top
from headend.policies.per_user.ledger import AT, CAPACITY, USERS, Ledger
from headend.policies.per_user.terms import PerUserRules
from headend.simulator.per_user import rivals
from headend.simulator.per_user.chunks import Chunk
from headend.simulator.per_user.records import as_record
from headend.simulator.per_user.rivals import Strategy
from headend.simulator.traffic import Floats

DECISION = np.dtype([("time", "f8"), ("stay", "i8"), ("rate", "f8")])
Decisions = NDArray[np.void]
"""A row of `DECISION` for each first rate and retune. Stays are numbered in order, from 0."""

ADMITTED, DENIED, RETUNES, USER_TIME, RATE_TIME, SHARE_TIME, UNDER_HALF_TIME, WAKE = range(8)
"""Places in `PerUserReplay.totals`. Those named for time are integrals."""

_ROWS_AT_ONCE = 1 << 15


class _Users(NamedTuple):
    leaving: Heaps
    """Those present, by the ends of their stays."""
    free_slots: MutableSequence[int]
    """A stack: the slots from the count of users on are free."""
    stay: MutableSequence[int]
    """For each slot, the number of its stay."""
    changed: MutableSequence[int]


class PerUserReplay:
    """One link, which starts empty with full buckets."""

    def __init__(self, rules: PerUserRules, now: float, strategy: Strategy | None = None) -> None:
        state, leaving = Ledger.new(rules, now), Heaps.empty(1)
        state.grow(rules.k_max)
        leaving.grow(rules.k_max, rules.k_max)
        slots = array("i", range(rules.k_max))
        self._rules, self._ledger = as_record(rules), as_record(state)
        self._users = as_record(_Users(leaving, slots, slots, slots))
        self._strategy = strategy or Strategy.of(rivals.PRODUCT)
        self._began = now
        self.totals = np.zeros(WAKE + 1)
        self.totals[WAKE] = math.inf

    def run(self, chunk: Chunk) -> Iterator[Decisions]:
        """Each array is overwritten by the next."""
        link = self._rules, self._ledger, self._users, self._strategy, self.totals
        rows, cursor = np.empty(_ROWS_AT_ONCE + self._rules.k_max, DECISION), np.zeros(2, np.int64)
        done = False
        while not done:
            count, done = _replay(*link, chunk, cursor, rows)
            yield rows[:count]

    @property
    def seconds(self) -> float:
        """How long it has run."""
        return float(self._ledger.numbers[AT]) - self._began

    @property
    def fair_efficiency(self) -> float:
        numbers = self._ledger.numbers
        return math.exp(numbers[ledger.LOG_RATIO_TIME] / numbers[ledger.WEIGHT_TIME])


_SHARED = decision, gains, turns, ledger, estimates, shares, heaps, table, bucket


# Nothing here allocates, so it needs no reference counts.
@kernel(*_SHARED, rivals, _nrt=False)
def _replay(
    rules: PerUserRules,
    state: Ledger,
    users: _Users,
    strategy: Strategy,
    totals: Floats,
    chunk: Chunk,
    cursor: NDArray[np.int64],
    rows: Decisions,
) -> tuple[int, bool]:
    """Fill `rows`, and return how many there are and whether the chunk is finished.

    `cursor` holds the chunk's next arrival and next change of capacity. At one instant, capacity
    goes first, then departures, then arrivals, and then one decision. A refusal, or a capacity that
    is as it was, is no cause for one.
    """
    arrival, step, count = cursor[0], cursor[1], 0
    numbers, counts, leaving = state.numbers, state.counts, users.leaving
    while count < _ROWS_AT_ONCE:
        due = totals[WAKE]
        if arrival < len(chunk.start):
            due = min(due, chunk.start[arrival])
        if step < len(chunk.capacity_at):
            due = min(due, chunk.capacity_at[step])
        if counts[USERS]:
            due = min(due, leaving.key[top(leaving, 0)])
        now = min(due, chunk.until)
        _integrate(rules, state, strategy, totals, now - numbers[AT])
        estimates.advance(rules, state, now)
        if due > now:
            return count, True

        capacity = numbers[CAPACITY]
        while step < len(chunk.capacity_at) and chunk.capacity_at[step] <= now:
            estimates.report_capacity(rules, state, chunk.capacity[step])
            step += 1
        must_decide = totals[WAKE] <= now or numbers[CAPACITY] != capacity
        while counts[USERS] and leaving.key[top(leaving, 0)] <= now:
            slot = top(leaving, 0)
            put(leaving, slot, NONE, 0.0, 0.0)
            estimates.count_departure(state)
            ledger.leave(rules, state, slot)
            users.free_slots[counts[USERS]] = slot
            must_decide = True
        while arrival < len(chunk.start) and chunk.start[arrival] <= now:
            if counts[USERS] < shares.users_that_fit(rules, numbers[CAPACITY]):
                slot = users.free_slots[counts[USERS]]
                users.stay[slot] = totals[ADMITTED] + totals[DENIED]
                put(leaving, slot, 0, chunk.end[arrival], float(users.stay[slot]))
                estimates.count_arrival(state)
                ledger.join(rules, state, slot, chunk.group[arrival])
                totals[ADMITTED] += 1
                must_decide = True
            else:
                totals[DENIED] += 1
            arrival += 1
        if not must_decide:
            continue

        if strategy.kind == rivals.PRODUCT:
            decision.decide(rules, state, 0, False)
        elif strategy.kind == rivals.SCHEDULE:
            totals[WAKE] = rivals.follow_schedule(rules, state, strategy)
        else:
            totals[WAKE] = rivals.hold_and_raise(rules, state, leaving, strategy)
        totals[RETUNES] += counts[ledger.OWED]
        for index in range(ledger.commit(rules, state, users.changed)):
            entry = users.changed[index]
            slot = entry if entry >= 0 else ~entry
            row = rows[count]
            row.time, row.stay, row.rate = now, users.stay[slot], state.rate[slot]
            count += 1
        if strategy.kind == rivals.PRODUCT:
            totals[WAKE] = decision.next_decision(rules, state)
    cursor[0], cursor[1] = arrival, step
    return count, False


@kernel(ledger, shares, heaps, rivals, _nrt=False)
def _integrate(
    rules: PerUserRules, state: Ledger, strategy: Strategy, totals: Floats, seconds: float
) -> None:
    """Add a time in which nothing changed to `totals`."""
    water, under_half = state.numbers[ledger.WATER], 0
    totals[USER_TIME] += seconds * state.counts[USERS]
    totals[RATE_TIME] += seconds * ledger.allocated(rules, state)
    for group in range(rules.class_count):
        share = shares.fair_share(rules, group, water)
        totals[SHARE_TIME] += seconds * share * state.members[group]
        half = share / 2 - 1  # exactly half is common, and rounding may take 1 bps off a rate
        if strategy.kind != rivals.SCHEDULE:
            under_half += heaps.count_below(state.heaps, ledger.POOREST + 2 * group, half)
        elif rivals.scheduled_rate(rules, strategy, group) < half:
            under_half += state.members[group]
    # Users with fewer than two tokens are in no class's heap.
    for place in range(state.heaps.sizes[ledger.WAITING]):
        slot = state.heaps.nodes[place * state.heaps.heap_count + ledger.WAITING] >> 1
        under_half += state.rate[slot] < shares.fair_share(rules, state.group[slot], water) / 2 - 1
    totals[UNDER_HALF_TIME] += seconds * under_half
