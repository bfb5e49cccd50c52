"""Fair shares by weighted water-filling, and the rates that a class may have.

At water level L, a user's share is its weight times L, held between the minimum and its ceiling.
"""

import math
from collections.abc import Sequence

from headend.policies.per_user.terms import PerUserRules


def users_that_fit(rules: PerUserRules, capacity: float) -> int:
    return min(int(capacity / rules.minimum + 1e-9), rules.k_max)


def water_level(rules: PerUserRules, members: Sequence[int], users: int, capacity: float) -> float:
    """The level at which the shares add up to `capacity`. `members` counts each class's users.

    Once all are at their ceilings, the level goes on rising in proportion to the capacity.
    """
    fixed, slope, water = users * rules.minimum, 0.0, 0.0
    for index in range(2 * rules.class_count):
        kind = rules.breakpoint_kinds[index]
        group = kind >> 1
        count = members[group]
        if count:
            water = rules.breakpoints[index]
            if fixed + slope * water >= capacity:
                return (capacity - fixed) / slope if slope > 1e-6 else water
            if kind & 1:  # the class meets its ceiling
                fixed += count * rules.ceiling[group]
                slope -= count * rules.weight[group]
            else:
                fixed -= count * rules.minimum
                slope += count * rules.weight[group]
    return water * capacity / fixed if users else rules.minimum


def fair_share(rules: PerUserRules, group: int, water: float) -> float:
    return min(max(rules.weight[group] * water, rules.minimum), rules.ceiling[group])


def round_down(rules: PerUserRules, group: int, rate: float) -> float:
    """The highest rate up to `rate` that the class may have, or else the minimum."""
    if rate >= rules.ceiling[group]:
        return rules.ceiling[group]
    if not rate > rules.minimum:
        return rules.minimum
    if rules.step_count:
        return rules.steps[step_above(rules, rate) - 1]
    return max(float(math.floor(rate)), rules.minimum)


def step_above(rules: PerUserRules, rate: float) -> int:
    """The index of the first step above `rate`, or of the last step if none is."""
    index = 0
    while index < rules.step_count - 1 and rules.steps[index] <= rate:
        index += 1
    return index
