"""A link's rates and tokens, and the last-token rule that keeps the promises whatever is asked.

The invariant: each user above the minimum holds a whole token, and the pool holds one for each of
them. So everyone can be cut to the minimum at once.

A decision drafts rates with `draft`, and then pays for them with `commit`. A user whose rate is
drafted twice pays once. Users are numbered slots in flat arrays, so that the daemon runs these
functions as they are and the simulator compiles them.
"""

import math
from array import array
from collections.abc import MutableSequence
from typing import Any, NamedTuple

from headend.policies.bucket import refilled
from headend.policies.per_user.heaps import NONE, Heaps, put, top
from headend.policies.per_user.shares import fair_share, water_level
from headend.policies.per_user.terms import PerUserRules

# Places in `Ledger.numbers`. The first few are saved, and the rest follow from the users.
AT, POOL, CAPACITY, TROUGH = range(4)
"""When the numbers were last advanced; the pool's tokens; the capacity, and its recent low."""
ARRIVAL_RATE, STAY, EXPOSURE, DEPARTURES = range(4, 8)
"""The estimates, in token times. See `estimates`."""
SAVED = 8
LIMIT, ABOVE_SUM, WEIGHT = range(8, 11)
"""What the rates may add up to; the sum of those above the minimum; the sum of the weights."""
LOG_RATES, LOG_SHARES, LOG_RATIO_TIME, WEIGHT_TIME, WATER = range(11, 16)
"""For fair efficiency: weighted sums of logs, the two integrals, and the fair water level."""

# Places in `Ledger.counts`.
USERS, RATED, ABOVE, OWED, DRAFTS, LEVEL = range(6)
"""Users; those with a rate; those above the minimum; drafts to pay for; all drafts; the level."""

# A user has two nodes. With two tokens, node `2 * slot` is in its class's heap of the richest, and
# the next node in that of the poorest. With fewer, they are in these two heaps.
LAST_TOKEN, WAITING = range(2)
RICHEST, POOREST = 2, 3
"""Plus twice the class."""


class Ledger(NamedTuple):
    numbers: MutableSequence[float]
    counts: MutableSequence[int]
    members: MutableSequence[int]
    """For each class, its users."""
    heaps: Heaps
    drafts: MutableSequence[int]
    """The slots that this decision has touched."""
    drafted: MutableSequence[int]
    """For each slot, like the rest: whether it is in `drafts`."""
    group: MutableSequence[int]
    """The number of the user's class."""
    rate: MutableSequence[float]
    before: MutableSequence[float]
    """The rate in force when this decision began, or 0 for a newcomer."""
    tokens: MutableSequence[float]
    tokens_at: MutableSequence[float]
    """When the rate last changed."""

    @staticmethod
    def new(rules: PerUserRules, now: float) -> "Ledger":
        numbers, classes = array("d", [0.0]) * (WATER + 1), rules.class_count
        numbers[AT], numbers[POOL], numbers[STAY] = now, rules.k_max + rules.bucket, 1.0
        numbers[CAPACITY] = numbers[TROUGH] = rules.capacity
        counts, members = array("i", [0]) * (LEVEL + 1), array("i", [0]) * classes
        heaps = Heaps.empty(2 + 2 * classes)
        columns: list[Any] = [array(kind) for kind in "iiidddd"]
        return Ledger(numbers, counts, members, heaps, *columns)

    def grow(self, slots: int) -> None:
        self.heaps.grow(2 * slots, slots)
        for column in self[4:]:
            column.extend([0] * slots)


def free(rules: PerUserRules, ledger: Ledger) -> float:
    """The capacity that no rate takes. Below zero, cuts are needed."""
    numbers, counts = ledger.numbers, ledger.counts
    return numbers[LIMIT] - numbers[ABOVE_SUM] - (counts[RATED] - counts[ABOVE]) * rules.minimum


def allocated(rules: PerUserRules, ledger: Ledger) -> float:
    """The sum of the rates."""
    return ledger.numbers[LIMIT] - free(rules, ledger)


def spare(ledger: Ledger) -> float:
    """The pool's tokens that are neither owed nor kept as someone's last."""
    return ledger.numbers[POOL] - ledger.counts[OWED] - ledger.counts[ABOVE]


def most_spare(rules: PerUserRules, ledger: Ledger) -> int:
    return rules.k_max + rules.bucket - ledger.counts[ABOVE]


def tokens_now(rules: PerUserRules, ledger: Ledger, slot: int) -> float:
    elapsed = max(ledger.numbers[AT] - ledger.tokens_at[slot], 0.0)
    return refilled(ledger.tokens[slot], elapsed, rules.refill, rules.bucket)


def is_paid(ledger: Ledger, slot: int) -> bool:
    """Whether another draft for this user costs no further token."""
    return ledger.rate[slot] != ledger.before[slot]


def may_exceed_minimum(rules: PerUserRules, ledger: Ledger, slot: int) -> bool:
    """The last-token rule: whether a new rate above the minimum leaves a token in both buckets."""
    needed = (not is_paid(ledger, slot)) + (ledger.rate[slot] <= rules.minimum)
    return spare(ledger) >= needed and tokens_now(rules, ledger, slot) >= 2


def join(rules: PerUserRules, ledger: Ledger, slot: int, group: int) -> None:
    """Count a newcomer, with a full bucket. The next decision gives it a rate."""
    ledger.group[slot], ledger.rate[slot], ledger.before[slot] = group, 0.0, 0.0
    ledger.tokens[slot], ledger.tokens_at[slot] = rules.bucket, ledger.numbers[AT]
    count_user(rules, ledger, slot, 1)
    _note_draft(ledger, slot)


def leave(rules: PerUserRules, ledger: Ledger, slot: int) -> None:
    count_rate(rules, ledger, slot, -1)
    count_user(rules, ledger, slot, -1)
    for node in range(2 * slot, 2 * slot + 2):
        put(ledger.heaps, node, NONE, 0.0, 0.0)
    if not ledger.counts[USERS]:  # rounding errors end here
        ledger.numbers[WEIGHT] = ledger.numbers[LOG_RATES] = ledger.numbers[ABOVE_SUM] = 0.0


def draft(rules: PerUserRules, ledger: Ledger, slot: int, rate: float) -> None:
    """Set a rate: the minimum, or another if `may_exceed_minimum`."""
    old, before = ledger.rate[slot], ledger.before[slot]
    if old:
        count_rate(rules, ledger, slot, -1)
    if before:
        ledger.counts[OWED] += int(rate != before) - int(old != before)
    ledger.rate[slot] = rate
    count_rate(rules, ledger, slot, 1)
    _note_draft(ledger, slot)
    rank(rules, ledger, slot)


def commit(rules: PerUserRules, ledger: Ledger, changed: MutableSequence[int]) -> int:
    """Pay for the drafts, and return how many rates changed.

    `changed` gets their slots, cuts first. A cut's is written as `~slot`.
    """
    numbers, counts, count = ledger.numbers, ledger.counts, 0
    for cuts in (True, False):
        for index in range(counts[DRAFTS]):
            slot = ledger.drafts[index]
            rate, before = ledger.rate[slot], ledger.before[slot]
            ledger.drafted[slot] = 0
            if rate == before or (rate < before) != cuts:
                continue
            changed[count] = ~slot if cuts else slot
            count += 1
            ledger.before[slot] = rate
            if before:  # a first rate is free
                ledger.tokens[slot] = max(tokens_now(rules, ledger, slot) - 1, 0.0)
                ledger.tokens_at[slot] = numbers[AT]
                rank(rules, ledger, slot)
    most = max(rules.k_max + rules.bucket, counts[ABOVE])
    numbers[POOL] = min(max(numbers[POOL] - counts[OWED], 0.0), most)
    counts[OWED] = counts[DRAFTS] = 0
    water = numbers[WATER] = water_level(rules, ledger.members, counts[USERS], numbers[CAPACITY])
    numbers[LOG_SHARES] = 0.0
    for group in range(rules.class_count):
        members = ledger.members[group]
        if members:
            share = fair_share(rules, group, water)
            numbers[LOG_SHARES] += members * rules.weight[group] * math.log(share)
    return count


def accrue(rules: PerUserRules, ledger: Ledger, seconds: float) -> None:
    """Refill the pool and add to the integrals, for a time in which nothing changed."""
    numbers, most = ledger.numbers, rules.k_max + rules.bucket
    if numbers[POOL] < most:
        numbers[POOL] = refilled(numbers[POOL], seconds, ledger.counts[USERS] * rules.refill, most)
    numbers[LOG_RATIO_TIME] += seconds * (numbers[LOG_RATES] - numbers[LOG_SHARES])
    numbers[WEIGHT_TIME] += seconds * numbers[WEIGHT]


def release_waiting(rules: PerUserRules, ledger: Ledger) -> float:
    """Rank again those who have regained a second token. Returns when the next one will."""
    while ledger.heaps.sizes[WAITING]:
        node = top(ledger.heaps, WAITING)
        if ledger.heaps.key[node] > ledger.numbers[AT] or tokens_now(rules, ledger, node >> 1) < 2:
            return ledger.heaps.key[node]
        rank(rules, ledger, node >> 1)
    return math.inf


def rank(rules: PerUserRules, ledger: Ledger, slot: int) -> None:
    """Put a user in its heaps. Of those at one rate, the one who has had it longest comes first."""
    rate, since, group = ledger.rate[slot], ledger.tokens_at[slot], ledger.group[slot]
    if tokens_now(rules, ledger, slot) >= 2:
        rich, key = RICHEST + 2 * group, rate
        poor = POOREST + 2 * group if rate < rules.ceiling[group] else NONE
    else:
        rich, poor, key = LAST_TOKEN, WAITING, since + (2 - ledger.tokens[slot]) / rules.refill
    put(ledger.heaps, 2 * slot, rich if rate > rules.minimum else NONE, -rate, since)
    put(ledger.heaps, 2 * slot + 1, poor, key, since)


def count_user(rules: PerUserRules, ledger: Ledger, slot: int, sign: int) -> None:
    ledger.counts[USERS] += sign
    ledger.members[ledger.group[slot]] += sign
    ledger.numbers[WEIGHT] += sign * rules.weight[ledger.group[slot]]


def count_rate(rules: PerUserRules, ledger: Ledger, slot: int, sign: int) -> None:
    rate = ledger.rate[slot]
    ledger.counts[RATED] += sign
    ledger.numbers[LOG_RATES] += sign * rules.weight[ledger.group[slot]] * math.log(rate)
    if rate > rules.minimum:
        ledger.counts[ABOVE] += sign
        ledger.numbers[ABOVE_SUM] += sign * rate


def _note_draft(ledger: Ledger, slot: int) -> None:
    if not ledger.drafted[slot]:
        ledger.drafted[slot], ledger.drafts[ledger.counts[DRAFTS]] = 1, slot
        ledger.counts[DRAFTS] += 1
