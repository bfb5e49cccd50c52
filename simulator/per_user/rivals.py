"""Simpler ways to set each user's rate, as plain functions that the replay compiles.

- Equal sharing: everyone has the rate of a schedule, rounded down to one that its class may have.
  A fixed rate is a schedule of one entry.
- Down at once, up after a hold: a newcomer gets its share, less some headroom, and the richest are
  cut to theirs until it fits. After each hold, everyone is raised to the lowest share that they
  had during it. It keeps the three promises by the same last-token rule as the product.
"""

import math
from typing import NamedTuple

import numpy as np

from headend.policies.per_user.heaps import NONE, Heaps, top
from headend.policies.per_user.ledger import (
    ABOVE,
    AT,
    CAPACITY,
    DRAFTS,
    LAST_TOKEN,
    LIMIT,
    RICHEST,
    USERS,
    Ledger,
    draft,
    free,
    may_exceed_minimum,
    release_waiting,
)
from headend.policies.per_user.shares import round_down, water_level
from headend.policies.per_user.terms import PerUserRules
from headend.simulator.traffic import Floats

PRODUCT, SCHEDULE, HOLD = range(3)
_PLACE, _HELD_UNTIL, _LOWEST = range(3)
_WORTH_A_RAISE = 1.05


class Strategy(NamedTuple):
    kind: int
    times: Floats
    rates: Floats
    hold: float
    headroom: float
    state: Floats


def product() -> Strategy:
    return Strategy(PRODUCT, np.empty(0), np.empty(0), 0.0, 0.0, np.zeros(3))


def scheduled(first: float, times: Floats, rates: Floats) -> Strategy:
    """Everyone has `first`, and then each rate from its time on."""
    times, rates = np.concatenate(([-np.inf], times, [np.inf])), np.append(first, rates)
    return product()._replace(kind=SCHEDULE, times=times, rates=rates)


def holding(hold: float, headroom: float) -> Strategy:
    state = np.array([0.0, -np.inf, 0.0])
    return product()._replace(kind=HOLD, hold=hold, headroom=headroom, state=state)


def follow_schedule(rules: PerUserRules, book: Ledger, present: Heaps, rival: Strategy) -> float:
    """Draft the rates, and return when to decide again. `present` holds every user's slot."""
    place = before = int(rival.state[_PLACE])
    while rival.times[place + 1] <= book.numbers[AT]:
        place += 1
    rival.state[_PLACE] = place
    for index in range(book.counts[DRAFTS if place == before else USERS]):
        slot = book.drafts[index] if place == before else present.nodes[index]
        draft(rules, book, slot, round_down(rules, book.group[slot], rival.rates[place]))
    return float(rival.times[place + 1])


def hold_and_raise(rules: PerUserRules, book: Ledger, present: Heaps, rival: Strategy) -> float:
    numbers, users, state = book.numbers, book.counts[USERS], rival.state
    if not users:
        return math.inf
    numbers[LIMIT] = numbers[CAPACITY]
    release_waiting(rules, book)
    level = water_level(rules, book.members, users, numbers[CAPACITY] * (1 - rival.headroom))
    newcomers = book.counts[DRAFTS]
    for index in range(newcomers):
        slot = book.drafts[index]
        draft(rules, book, slot, rules.minimum)
        _cut(rules, book, level, _share(rules, book, slot, level) - rules.minimum)
        _raise(rules, book, slot, level)
    _cut(rules, book, level, 0.0)
    state[_LOWEST] = min(state[_LOWEST], level)
    if numbers[AT] >= state[_HELD_UNTIL]:
        for index in range(users):
            _raise(rules, book, present.nodes[index], state[_LOWEST])
        state[_HELD_UNTIL], state[_LOWEST] = numbers[AT] + rival.hold, level
    return float(state[_HELD_UNTIL])


def _share(rules: PerUserRules, book: Ledger, slot: int, level: float) -> float:
    return round_down(rules, book.group[slot], level * rules.weight[book.group[slot]])


def _raise(rules: PerUserRules, book: Ledger, slot: int, level: float) -> None:
    most = round_down(rules, book.group[slot], book.rate[slot] + free(rules, book))
    rate = min(_share(rules, book, slot, level), most)
    if rate > _WORTH_A_RAISE * book.rate[slot] and may_exceed_minimum(rules, book, slot):
        draft(rules, book, slot, rate)


def _cut(rules: PerUserRules, book: Ledger, level: float, wanted: float) -> None:
    """Free `wanted` if spare tokens allow, and in any case as much as Room needs."""
    while book.counts[ABOVE] and free(rules, book) < wanted:
        richest, most = NONE, 0.0
        for group in range(len(rules.weight)):
            node = top(book.heaps, RICHEST + 2 * group)
            if node != NONE and book.rate[node >> 1] > most * _share(rules, book, node >> 1, level):
                richest = node >> 1
                most = book.rate[richest] / _share(rules, book, richest, level)
        if most > 1 and may_exceed_minimum(rules, book, richest):
            draft(rules, book, richest, _share(rules, book, richest, level))
        elif free(rules, book) >= 0:
            return
        elif most <= 1 and book.heaps.sizes[LAST_TOKEN]:
            draft(rules, book, top(book.heaps, LAST_TOKEN) >> 1, rules.minimum)
        else:
            draft(rules, book, richest, rules.minimum)
