"""What a retune is worth, by a row of the table.

Moving a user of weight w from rate r to rate s gains w log(s / r). Against that stand the price of
the capacity that it takes, and the worth of a token. `room` is the capacity that is free before it.
"""

import math

from headend.policies.per_user import table as t
from headend.policies.per_user.ledger import USERS, WEIGHT, Ledger, is_paid, tokens_now
from headend.policies.per_user.shares import step_above
from headend.policies.per_user.terms import PerUserRules

_PAID = 0.1
"""The share of a token's worth that it takes to redraft a rate that is already paid for."""


def wanted(
    rules: PerUserRules, ledger: Ledger, row: int, water: float, slot: int, aim: float, room: float
) -> float:
    """The rate, before rounding, to raise a user to. It is never lower."""
    old, group = ledger.rate[slot], ledger.group[slot]
    target, most = rules.weight[group] * water, old + room
    rate = max(old, aim * target + rules.table[row + t.SURPLUS] * max(most - target, 0.0))
    if rules.step_count:
        rate = max(rate, rules.steps[step_above(rules, old)])
    return max(old, min(most, rules.ceiling[group], rate))


def net_gain(
    rules: PerUserRules, ledger: Ledger, row: int, water: float, slot: int, rate: float, room: float
) -> float:
    """What a retune gains, less its price and the worth of its token."""
    old, weight, table = ledger.rate[slot], rules.weight[ledger.group[slot]], rules.table
    token = table[row + (t.RAISE_GAIN if rate >= old else t.CUT_GAIN)]
    token *= ledger.numbers[WEIGHT] / ledger.counts[USERS]
    token += table[row + t.SCARCITY] * weight * scarcity(rules, ledger, slot) ** 2
    if is_paid(ledger, slot):
        token *= _PAID
    price = _price(rules, ledger, row, room / water, (room + old - rate) / water)
    return weight * math.log(rate / old) - price - token


def worth(
    rules: PerUserRules, ledger: Ledger, row: int, water: float, slot: int, aim: float, room: float
) -> float:
    """What `room` is worth to a user. Part of the way to a step has that part of its gain."""
    rate = wanted(rules, ledger, row, water, slot, aim, room)
    if rules.step_count > 1:
        above = step_above(rules, rate)
        low, high = rules.steps[above - 1], rules.steps[above]
        log = math.log(low) + math.log(high / low) * (rate - low) / (high - low)
    else:
        log = math.log(rate)
    price = _price(rules, ledger, row, room / water, (room + ledger.rate[slot] - rate) / water)
    return rules.weight[ledger.group[slot]] * log - price


def scarcity(rules: PerUserRules, ledger: Ledger, slot: int) -> float:
    """From 0 when a user's bucket is full, to nearly 1 when it holds two tokens."""
    tokens = tokens_now(rules, ledger, slot)
    return (1 - tokens / rules.bucket) / math.sqrt(tokens - 1)


def _price(rules: PerUserRules, ledger: Ledger, row: int, before: float, after: float) -> float:
    """Of a fall in the free capacity, in water levels. The last is dearest: it saves a cut."""
    table = rules.table
    span = max(table[row + t.RESERVE_SPAN], 1e-9) * ledger.numbers[WEIGHT] / ledger.counts[USERS]
    reserve = before / (1 + max(before, 0.0) / span) - after / (1 + max(after, 0.0) / span)
    return table[row + t.PRICE] * (before - after) + table[row + t.RESERVE_PRICE] * reserve
