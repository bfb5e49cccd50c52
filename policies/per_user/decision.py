"""Whom to retune, and to what. The daemon calls these functions, and the simulator compiles them.

Only the richest and the poorest of each class are looked at, and `gains` says what each retune is
worth. `row` is a place in the table, `water` the water level that is planned for, and `highest` one
that no new rate may pass. Whatever the table says, every new rate goes through `round_down`,
`may_exceed_minimum` and `free`, which keep the promises.
"""

import math

from headend.policies.bucket import WAKE_DELAY
from headend.policies.per_user import table as t
from headend.policies.per_user.estimates import growth, time_to_rise, tokens_per_arrival
from headend.policies.per_user.gains import net_gain, scarcity, wanted, worth
from headend.policies.per_user.heaps import NONE, top
from headend.policies.per_user.ledger import (
    ABOVE,
    AT,
    CAPACITY,
    DRAFTS,
    LAST_TOKEN,
    LEVEL,
    LIMIT,
    LOG_RATES,
    LOG_SHARES,
    POOREST,
    RICHEST,
    TROUGH,
    USERS,
    WEIGHT,
    Ledger,
    draft,
    free,
    may_exceed_minimum,
    most_spare,
    release_waiting,
    spare,
)
from headend.policies.per_user.shares import fair_share, round_down, step_above, water_level
from headend.policies.per_user.terms import PerUserRules
from headend.policies.per_user.turns import next_turn, take_turns

_SMALLEST_CUT = 0.005
"""The least that a cut takes, so that a run of cuts ends soon."""
_SETTLED = 1e-5
"""With less waste than this, a link is not woken."""


def decide(rules: PerUserRules, ledger: Ledger, floor: int, needed_only: bool) -> None:
    """Draft first rates and retunes, keeping room as for `floor` users if that is more."""
    numbers, counts = ledger.numbers, ledger.counts
    users = counts[USERS]
    if not users:
        return
    numbers[LIMIT] = _limit(rules, numbers[CAPACITY], users, floor)
    release_waiting(rules, ledger)
    counts[LEVEL] = t.switch_level(counts[LEVEL], tokens_per_arrival(ledger))
    row = _row(rules, ledger)
    water = _planned_water(rules, ledger, row)
    # The table lets a user take more than its share of what is free. When all rise from the minimum
    # together, as after a warm-up, that would starve the last. So each first gets only its share.
    highest = math.inf
    if not counts[ABOVE] and users > 1:
        highest = water_level(rules, ledger.members, users, numbers[LIMIT])
    # What is over the limit goes first, and then each newcomer in turn.
    drafts = counts[DRAFTS]
    if free(rules, ledger) < 0:
        _make_room(rules, ledger, row, water, highest, NONE, needed_only)
    for index in range(drafts):
        slot = ledger.drafts[index]
        if not ledger.rate[slot]:
            _make_room(rules, ledger, row, water, highest, slot, needed_only)
    if not needed_only:
        for _ in range(2 * users):
            if spare(ledger) < 1:
                break
            if not _raise_one(rules, ledger, row, water, highest):
                if highest == math.inf:
                    break
                highest = math.inf  # hand out what is left, such as between steps
            row = _row(rules, ledger)
        if rules.step_count:
            take_turns(rules, ledger)


def next_decision(rules: PerUserRules, ledger: Ledger) -> float:
    """After `commit`: when a refill or an estimate could change the decision, with no event."""
    numbers, users = ledger.numbers, ledger.counts[USERS]
    if not users or numbers[LIMIT] < (users + 1e-6) * rules.minimum:
        return math.inf
    if numbers[LOG_SHARES] - numbers[LOG_RATES] < _SETTLED * numbers[WEIGHT]:
        return math.inf
    tokens, most = spare(ledger), most_spare(rules, ledger)
    state = t.token_state(tokens, most)
    enough = max(t.next_token_state(state, most), 1.0)
    if tokens < 3 and int(tokens) + 1 <= most:  # a raise from the minimum, with a cut, takes three
        enough = min(enough, int(tokens) + 1.0)
    wait = min((enough - tokens) / users, time_to_rise(ledger, t.next_level(ledger.counts[LEVEL])))
    if numbers[TROUGH] < 0.99 * numbers[CAPACITY]:
        wait = min(wait, 1.0)
    due = min(numbers[AT] + max(wait, 0.0) / rules.refill, release_waiting(rules, ledger))
    if rules.step_count:
        due = min(due, next_turn(rules, ledger))
    return max(due, numbers[AT]) + WAKE_DELAY + 1e-15 * abs(numbers[AT])


def _limit(rules: PerUserRules, capacity: float, users: int, floor: int) -> float:
    """Each user who is allowed for, but not there, keeps an equal part of the capacity."""
    if floor >= rules.k_max:
        return 0.0
    if floor <= users:
        return capacity
    return capacity - (floor - users) * min(max(capacity / floor, rules.minimum), rules.ceiling[0])


def _row(rules: PerUserRules, ledger: Ledger) -> int:
    state = t.token_state(spare(ledger), most_spare(rules, ledger))
    return t.row_at(ledger.counts[LEVEL], state, ledger.counts[USERS])


def _planned_water(rules: PerUserRules, ledger: Ledger, row: int) -> float:
    """The water level, with a margin for users to come and for the next fade."""
    table, numbers, users = rules.table, ledger.numbers, ledger.counts[USERS]
    margin = table[row + t.USERS_MARGIN] / math.sqrt(users)
    margin += table[row + t.GROWTH_MARGIN] * growth(ledger)
    fall = max(numbers[CAPACITY] - numbers[TROUGH], 0.0)
    planned = numbers[LIMIT] - table[row + t.FADE_MARGIN] * fall
    planned *= math.exp(-min(max(margin, -3.0), 3.0))
    return water_level(rules, ledger.members, users, planned)


def _make_room(
    rules: PerUserRules,
    ledger: Ledger,
    row: int,
    water: float,
    highest: float,
    slot: int,
    needed_only: bool,
) -> None:
    """Cut until the rates fit. For a newcomer, cut on while that pays, and give it a rate."""
    if slot != NONE:
        draft(rules, ledger, slot, rules.minimum)
    aim = rules.table[row + t.FIRST_AIM]
    optional = 0 if needed_only else ledger.counts[USERS]  # how many cuts may yet be made by choice
    while ledger.counts[ABOVE]:
        short = -free(rules, ledger)
        if short <= 0 and (slot == NONE or not optional or spare(ledger) < 2):
            break
        donor, rate, gain = _best_cut(rules, ledger, row, water, slot, aim)
        if short > 0:
            donor, rate = _needed_cut(rules, ledger, water, donor, rate, short)
        elif gain > 0 and may_exceed_minimum(rules, ledger, donor):
            optional -= 1
        else:
            break
        draft(rules, ledger, donor, rate)
    if slot != NONE and may_exceed_minimum(rules, ledger, slot):
        rate = wanted(rules, ledger, row, water, slot, aim, free(rules, ledger))
        rate = min(rate, rules.weight[ledger.group[slot]] * highest)
        draft(rules, ledger, slot, round_down(rules, ledger.group[slot], rate))


def _needed_cut(
    rules: PerUserRules, ledger: Ledger, water: float, donor: int, rate: float, short: float
) -> tuple[int, float]:
    """Deepen a cut so that the spare tokens are enough, or else spend someone's last token."""
    last = top(ledger.heaps, LAST_TOKEN)
    if last != NONE and (
        donor == NONE or ledger.rate[donor] < 0.5 * water * rules.weight[ledger.group[donor]]
    ):
        return last >> 1, rules.minimum
    if not may_exceed_minimum(rules, ledger, donor):
        return donor, rules.minimum
    enough = ledger.rate[donor] - short / max(spare(ledger), 1.0)
    return donor, round_down(rules, ledger.group[donor], min(rate, enough))


def _raise_one(rules: PerUserRules, ledger: Ledger, row: int, water: float, highest: float) -> bool:
    """Raise the user who gains most from what is free, or else the neediest, by cutting others."""
    aim, room = rules.table[row + t.RAISE_AIM], free(rules, ledger)
    best, best_rate, best_gain = NONE, 0.0, 0.0
    neediest, need = NONE, 0.0
    for group in range(rules.class_count):
        node = top(ledger.heaps, POOREST + 2 * group)
        if node == NONE:
            continue
        slot = node >> 1
        rate = wanted(rules, ledger, row, water, slot, aim, room)
        rate = round_down(rules, group, min(rate, rules.weight[group] * highest))
        gain = net_gain(rules, ledger, row, water, slot, rate, room)
        if (
            gain > best_gain
            and rate > ledger.rate[slot]
            and may_exceed_minimum(rules, ledger, slot)
        ):
            best, best_rate, best_gain = slot, rate, gain
        desired = max(room, rules.weight[group] * water - ledger.rate[slot])
        if rules.step_count:
            desired = max(
                desired, rules.steps[step_above(rules, ledger.rate[slot])] - ledger.rate[slot]
            )
        if desired > room:
            rate = wanted(rules, ledger, row, water, slot, aim, desired)
            gain = net_gain(rules, ledger, row, water, slot, rate, desired)
            if gain > need:
                neediest, need = slot, gain
    if best != NONE:
        draft(rules, ledger, best, best_rate)
        return True
    return neediest != NONE and _raise_by_cuts(rules, ledger, row, water, neediest)


def _raise_by_cuts(rules: PerUserRules, ledger: Ledger, row: int, water: float, slot: int) -> bool:
    """The cuts are taken back unless they and the raise, together, are worth their tokens."""
    aim, first, total = rules.table[row + t.RAISE_AIM], ledger.counts[DRAFTS], 0.0
    while spare(ledger) >= 2:
        donor, rate, gain = _best_cut(rules, ledger, row, water, slot, aim)
        if not gain > 0 or ledger.drafted[donor]:
            break
        total += net_gain(rules, ledger, row, water, donor, rate, free(rules, ledger))
        draft(rules, ledger, donor, rate)
    if first == ledger.counts[DRAFTS]:
        return False
    rate = wanted(rules, ledger, row, water, slot, aim, free(rules, ledger))
    rate = round_down(rules, ledger.group[slot], rate)
    total += net_gain(rules, ledger, row, water, slot, rate, free(rules, ledger))
    if total > 0 and rate > ledger.rate[slot] and may_exceed_minimum(rules, ledger, slot):
        draft(rules, ledger, slot, rate)
        return True
    for index in range(first, ledger.counts[DRAFTS]):
        draft(rules, ledger, ledger.drafts[index], ledger.before[ledger.drafts[index]])
    return False


def _best_cut(
    rules: PerUserRules, ledger: Ledger, row: int, water: float, slot: int, aim: float
) -> tuple[int, float, float]:
    """The donor, its new rate and the net gain, with that of the user in `slot`, if any."""
    table, room = rules.table, free(rules, ledger)
    best, best_rate, best_gain = NONE, 0.0, -math.inf
    without = worth(rules, ledger, row, water, slot, aim, room) if slot != NONE else 0.0
    for group in range(rules.class_count):
        node = top(ledger.heaps, RICHEST + 2 * group)
        if node == NONE or node >> 1 == slot:
            continue
        donor, target = node >> 1, rules.weight[group] * water
        old, multiple = ledger.rate[donor], table[row + t.FADE_AIM]
        if slot != NONE:
            # A heavier user is served by several cuts, and not by a deeper one.
            share = fair_share(rules, ledger.group[slot], water)
            part = min(target / share, 1.0)
            even = (old + part * (ledger.rate[slot] + room)) / (target + part * share)
            multiple = table[row + t.CUT_AIM] + table[row + t.EVEN_SPLIT] * (even - 1)
        depth = table[row + t.LEAST_CUT]
        depth += math.sqrt(abs(table[row + t.SCARCITY])) * scarcity(rules, ledger, donor)
        rate = min(old * (1 - _SMALLEST_CUT), old * (1 - depth), target * multiple)
        rate = round_down(rules, group, rate)
        gain = net_gain(rules, ledger, row, water, donor, rate, room)
        if slot != NONE:
            gain += worth(rules, ledger, row, water, slot, aim, room + old - rate) - without
        if best == NONE or gain > best_gain:
            best, best_rate, best_gain = donor, rate, gain
    return best, best_rate, best_gain
