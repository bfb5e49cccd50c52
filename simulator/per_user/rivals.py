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
    ABOVE_SUM,
    AT,
    CAPACITY,
    DRAFTS,
    LAST_TOKEN,
    LIMIT,
    LOG_RATES,
    OWED,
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
    progress: Floats
    """The place in the schedule, when the hold ends, and the lowest water level during it."""

    @staticmethod
    def of(kind: int) -> "Strategy":
        return Strategy(kind, np.empty(0), np.empty(0), 0.0, 0.0, np.array([0.0, -np.inf, 0.0]))


def scheduled(first: float, times: Floats, rates: Floats) -> Strategy:
    """Everyone has `first`, and then each rate from its time on."""
    times, rates = np.concatenate(([-np.inf], times, [np.inf])), np.append(first, rates)
    return Strategy.of(SCHEDULE)._replace(times=times, rates=rates)


def holding(hold: float, headroom: float) -> Strategy:
    return Strategy.of(HOLD)._replace(hold=hold, headroom=headroom)


def scheduled_rate(rules: PerUserRules, rival: Strategy, group: int) -> float:
    return round_down(rules, group, rival.rates[int(rival.progress[_PLACE])])


def follow_schedule(rules: PerUserRules, ledger: Ledger, rival: Strategy) -> float:
    """Count the retunes, and return when to decide again.

    So that an update need not visit every user, each stays at the minimum in the ledger, and only
    the ledger's sums are set to the scheduled rates.
    """
    place = int(rival.progress[_PLACE])
    previous = rival.rates[place]
    while rival.times[place + 1] <= ledger.numbers[AT]:
        place += 1
    rival.progress[_PLACE] = place
    for index in range(ledger.counts[DRAFTS]):
        slot = ledger.drafts[index]
        draft(rules, ledger, slot, rules.minimum)
        group = ledger.group[slot]
        if scheduled_rate(rules, rival, group) != round_down(rules, group, previous):
            ledger.counts[OWED] -= 1  # it is counted with its class below, but is a first rate
    ledger.numbers[ABOVE_SUM] = ledger.numbers[LOG_RATES] = 0.0
    for group in range(rules.class_count):
        members, rate = ledger.members[group], scheduled_rate(rules, rival, group)
        ledger.numbers[ABOVE_SUM] += members * (rate - rules.minimum)
        ledger.numbers[LOG_RATES] += members * rules.weight[group] * math.log(rate)
        if rate != round_down(rules, group, previous):
            ledger.counts[OWED] += members
    return float(rival.times[place + 1])


def hold_and_raise(rules: PerUserRules, ledger: Ledger, present: Heaps, rival: Strategy) -> float:
    """Draft the rates, and return when to decide again. `present` holds every user's slot."""
    numbers, users, progress = ledger.numbers, ledger.counts[USERS], rival.progress
    if not users:
        return math.inf
    numbers[LIMIT] = numbers[CAPACITY]
    release_waiting(rules, ledger)
    water = water_level(rules, ledger.members, users, numbers[CAPACITY] * (1 - rival.headroom))
    newcomers = ledger.counts[DRAFTS]
    for index in range(newcomers):
        slot = ledger.drafts[index]
        draft(rules, ledger, slot, rules.minimum)
        _cut(rules, ledger, water, _share(rules, ledger, slot, water) - rules.minimum)
        _raise(rules, ledger, slot, water)
    _cut(rules, ledger, water, 0.0)
    progress[_LOWEST] = min(progress[_LOWEST], water)
    if numbers[AT] >= progress[_HELD_UNTIL]:
        for index in range(users):
            _raise(rules, ledger, present.nodes[index], progress[_LOWEST])
        progress[_HELD_UNTIL], progress[_LOWEST] = numbers[AT] + rival.hold, water
    return float(progress[_HELD_UNTIL])


def _share(rules: PerUserRules, ledger: Ledger, slot: int, water: float) -> float:
    return round_down(rules, ledger.group[slot], water * rules.weight[ledger.group[slot]])


def _raise(rules: PerUserRules, ledger: Ledger, slot: int, water: float) -> None:
    most = round_down(rules, ledger.group[slot], ledger.rate[slot] + free(rules, ledger))
    rate = min(_share(rules, ledger, slot, water), most)
    if rate > _WORTH_A_RAISE * ledger.rate[slot] and may_exceed_minimum(rules, ledger, slot):
        draft(rules, ledger, slot, rate)


def _cut(rules: PerUserRules, ledger: Ledger, water: float, wanted: float) -> None:
    """Free `wanted` if spare tokens allow, and in any case as much as Room needs."""
    while ledger.counts[ABOVE] and free(rules, ledger) < wanted:
        richest, most = NONE, 0.0
        for group in range(rules.class_count):
            node = top(ledger.heaps, RICHEST + 2 * group)
            if node != NONE:
                slot = node >> 1
                share = _share(rules, ledger, slot, water)
                if ledger.rate[slot] > most * share:
                    richest, most = slot, ledger.rate[slot] / share
        if most > 1 and may_exceed_minimum(rules, ledger, richest):
            draft(rules, ledger, richest, _share(rules, ledger, richest, water))
        elif free(rules, ledger) >= 0:
            return
        elif most <= 1 and ledger.heaps.sizes[LAST_TOKEN]:
            draft(rules, ledger, top(ledger.heaps, LAST_TOKEN) >> 1, rules.minimum)
        else:
            draft(rules, ledger, richest, rules.minimum)
