"""With steps, users of one class take turns on the higher, while the pool is nearly full."""

import math

from headend.policies.per_user.heaps import NONE, top
from headend.policies.per_user.ledger import (
    AT,
    POOREST,
    RICHEST,
    Ledger,
    draft,
    is_paid,
    most_spare,
    spare,
)
from headend.policies.per_user.table import TOKEN_STATES, token_state
from headend.policies.per_user.terms import PerUserRules


def take_turns(rules: PerUserRules, ledger: Ledger) -> None:
    """In each class, the user who has been longest on the lowest step swaps with the highest."""
    for group in range(rules.class_count):
        if _turn_at(rules, ledger, group) <= ledger.numbers[AT] and _affordable(rules, ledger):
            poor = top(ledger.heaps, POOREST + 2 * group) >> 1
            rich = top(ledger.heaps, RICHEST + 2 * group) >> 1
            low, high = ledger.rate[poor], ledger.rate[rich]
            if not (is_paid(ledger, poor) or is_paid(ledger, rich)):
                draft(rules, ledger, rich, low)
                draft(rules, ledger, poor, high)


def next_turn(rules: PerUserRules, ledger: Ledger) -> float:
    due = math.inf
    if _affordable(rules, ledger):
        for group in range(rules.class_count):
            due = min(due, _turn_at(rules, ledger, group))
    return due


def _affordable(rules: PerUserRules, ledger: Ledger) -> bool:
    tokens = spare(ledger)
    return tokens >= 2 and token_state(tokens, most_spare(rules, ledger)) == TOKEN_STATES - 1


def _turn_at(rules: PerUserRules, ledger: Ledger, group: int) -> float:
    poor, rich = top(ledger.heaps, POOREST + 2 * group), top(ledger.heaps, RICHEST + 2 * group)
    if poor == NONE or rich == NONE or ledger.rate[poor >> 1] >= ledger.rate[rich >> 1]:
        return math.inf
    # The higher step is held for a while too, or one place there would go round everyone at once.
    held = ledger.tokens_at[rich >> 1] + rules.turn / ledger.members[group]
    return max(ledger.tokens_at[poor >> 1] + rules.turn, held)
