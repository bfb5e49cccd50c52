"""The daemon's own per-user rule, compiled into a loop over stays and changes of capacity."""

import math
from array import array
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from headend.compiled import kernel
from headend.policies import bucket
from headend.policies.per_user import estimates, gains, heaps, ledger, rule, shares, table, turns
from headend.policies.per_user.heaps import NONE, Heaps, put, top
from headend.policies.per_user.ledger import AT, CAPACITY, USERS, Ledger
from headend.policies.per_user.terms import PerUserRules
from headend.simulator.per_user import rivals
from headend.simulator.per_user.chunks import Chunk
from headend.simulator.per_user.rivals import Strategy
from headend.simulator.traffic import Floats

T = TypeVar("T", bound=tuple[Any, ...])

DECISION = np.dtype([("time", "f8"), ("stay", "i8"), ("rate", "f8")])
Decisions = NDArray[np.void]
"""A row of `DECISION` for each first rate and retune. Stays are numbered in order, from 0."""

ADMITTED, DENIED, RETUNES, USER_TIME, RATE_TIME, SHARE_TIME, UNDER_HALF_TIME, WAKE = range(8)
"""Places in `PerUserReplay.totals`. Those named for time are integrals."""

_ROWS_AT_ONCE = 1 << 15


class _Users(NamedTuple):
    leaving: Heaps
    unused: NDArray[np.int32]
    """A stack of slots: those from the count of users on are free."""
    stay: NDArray[np.int64]
    changed: Any


class PerUserReplay:
    """One link, which starts empty with full buckets."""

    def __init__(self, rules: PerUserRules, now: float, strategy: Strategy | None = None) -> None:
        self._strategy = strategy or rivals.product()
        book, leaving, slots = Ledger.new(rules, now), Heaps.empty(1), rules.k_max
        book.grow(slots)
        leaving.grow(slots, slots)
        self.rules, self.ledger = _compilable(rules), _compilable(book)
        unused = np.arange(slots, dtype=np.int32)
        self._users = _Users(_compilable(leaving), unused, np.zeros(slots, np.int64), unused.copy())
        self.totals = np.zeros(WAKE + 1)
        self.totals[WAKE] = math.inf

    def run(self, chunk: Chunk) -> Iterator[Decisions]:
        """Each array is overwritten by the next."""
        rows, done = np.empty(_ROWS_AT_ONCE + self.rules.k_max, DECISION), False
        cursor = np.zeros(2, np.int64)
        while not done:
            state = self.rules, self.ledger, self._users, self._strategy, self.totals
            count, done = _replay(*state, chunk, cursor, rows)
            yield rows[:count]

    @property
    def now(self) -> float:
        return self.ledger.numbers[AT]

    @property
    def fair_efficiency(self) -> float:
        numbers = self.ledger.numbers
        return math.exp(numbers[ledger.LOG_RATIO_TIME] / numbers[ledger.WEIGHT_TIME])


def _compilable(parts: T) -> T:
    """The same named tuple, with numpy's views of its arrays."""

    def view(part: Any) -> Any:
        if isinstance(part, tuple):
            return _compilable(part)
        return np.asarray(part) if isinstance(part, array) else part

    return type(parts)(*map(view, parts))


# Nothing here allocates, and counting references to so many arrays would take most of the time.
@kernel(rule, gains, turns, ledger, estimates, shares, heaps, table, bucket, rivals, _nrt=False)
def _replay(
    rules: PerUserRules,
    book: Ledger,
    users: _Users,
    strategy: Strategy,
    totals: Floats,
    chunk: Chunk,
    cursor: NDArray[np.int64],
    rows: Decisions,
) -> tuple[int, bool]:
    """Fill `rows`, and return how many there are and whether the chunk is finished.

    At one instant, capacity goes first, then departures, then arrivals, and then one decision.
    A refusal, or a capacity that is as it was, is no cause for one.
    """
    came, step, count, leaving = cursor[0], cursor[1], 0, users.leaving
    while count < _ROWS_AT_ONCE:
        due = totals[WAKE]
        if came < len(chunk.start):
            due = min(due, chunk.start[came])
        if step < len(chunk.capacity_at):
            due = min(due, chunk.capacity_at[step])
        if book.counts[USERS]:
            due = min(due, leaving.key[top(leaving, 0)])
        now = min(due, chunk.until)
        seconds = now - book.numbers[AT]
        totals[USER_TIME] += seconds * book.counts[USERS]
        totals[RATE_TIME] += seconds * (book.numbers[ledger.LIMIT] - ledger.free(rules, book))
        for group in range(len(rules.weight)):
            share = shares.fair_share(rules, group, book.numbers[ledger.WATER])
            totals[SHARE_TIME] += seconds * share * book.members[group]
        totals[UNDER_HALF_TIME] += seconds * _under_half(rules, book)
        estimates.advance(rules, book, now)
        if due > now:
            return count, True
        capacity, news = book.numbers[CAPACITY], totals[WAKE] <= now
        while step < len(chunk.capacity_at) and chunk.capacity_at[step] <= now:
            estimates.report_capacity(rules, book, chunk.capacity[step])
            step += 1
        while book.counts[USERS] and leaving.key[top(leaving, 0)] <= now:
            slot = top(leaving, 0)
            put(leaving, slot, NONE, 0.0, 0.0)
            estimates.count_departure(book)
            ledger.leave(rules, book, slot)
            users.unused[book.counts[USERS]], news = slot, True
        while came < len(chunk.start) and chunk.start[came] <= now:
            if book.counts[USERS] < shares.users_that_fit(rules, book.numbers[CAPACITY]):
                slot = users.unused[book.counts[USERS]]
                users.stay[slot] = totals[ADMITTED] + totals[DENIED]
                put(leaving, slot, 0, chunk.end[came], float(users.stay[slot]))
                estimates.count_arrival(book)
                ledger.join(rules, book, slot, chunk.group[came])
                totals[ADMITTED] += 1
            else:
                totals[DENIED] += 1
            came += 1
        if not (news or book.counts[ledger.DRAFTS] or book.numbers[CAPACITY] != capacity):
            continue
        if strategy.kind == rivals.PRODUCT:
            rule.decide(rules, book, 0, False)
        elif strategy.kind == rivals.SCHEDULE:
            totals[WAKE] = rivals.follow_schedule(rules, book, leaving, strategy)
        else:
            totals[WAKE] = rivals.hold_and_raise(rules, book, leaving, strategy)
        totals[RETUNES] += book.counts[ledger.OWED]
        for index in range(ledger.commit(rules, book, users.changed)):
            slot = max(users.changed[index], ~users.changed[index])
            row, count = rows[count], count + 1
            row.time, row.stay, row.rate = now, users.stay[slot], book.rate[slot]
        if strategy.kind == rivals.PRODUCT:
            totals[WAKE] = rule.next_decision(rules, book)
    cursor[0], cursor[1] = came, step
    return count, False


@kernel(ledger, shares, _nrt=False)
def _under_half(rules: PerUserRules, book: Ledger) -> int:
    """How many are under half of their fair share. Of the poorest, only those are visited.

    Exactly half is common, so a rate may be short of it by the 1 bps that rounding takes.
    """
    nodes, sizes, level = book.heaps.nodes, book.heaps.sizes, book.numbers[ledger.WATER]
    count = 0
    for place in range(sizes[ledger.WAITING]):
        slot = nodes[place * len(sizes) + ledger.WAITING] >> 1
        count += book.rate[slot] < shares.fair_share(rules, book.group[slot], level) / 2 - 1
    for group in range(len(rules.weight)):
        heap, half = ledger.POOREST + 2 * group, shares.fair_share(rules, group, level) / 2 - 1
        place = 1  # counted from 1, so that the children of p are 2p and 2p + 1
        while place:
            if (
                place <= sizes[heap]
                and book.rate[nodes[(place - 1) * len(sizes) + heap] >> 1] < half
            ):
                count, place = count + 1, 2 * place
            else:
                while place & 1:
                    place >>= 1
                place += place > 0
    return count
