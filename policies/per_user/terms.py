"""What a per-user link offers, and the same as the decision reads it."""

import math
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from headend.policies.per_user.table import shipped_table
from headend.policies.terms import Terms

MAX_CLASSES = 32
MAX_STEPS = 32
MAX_WEIGHT = 1000.0
"""And the least is its inverse."""

_TURN_TOKENS, _SHORTEST_TURN = 2.0, 60.0
"""A turn on the lower of two steps lasts this many token times, or this many seconds if more."""


class UserClass(NamedTuple):
    weight: float = 1.0
    max_rate: float = math.inf


@dataclass(frozen=True)
class Rates:
    """The rates that users may have, in bits a second. Steps rise from the least to the most."""

    min_rate: float
    max_rate: float
    steps: tuple[float, ...] = ()
    classes: Mapping[str, UserClass] = field(default_factory=dict, hash=False)

    @staticmethod
    def of(terms: Terms) -> "Rates":
        """Those of the link's narrowest and widest channels."""
        return Rates(terms.capacity / terms.k_max, terms.capacity / terms.k_min)

    def class_numbers(self) -> dict[str, int]:
        """Number 0 is for users with no class, or an unknown one."""
        exact = {name: number for number, name in enumerate(self.classes, 1)}
        return {name.casefold(): number for name, number in exact.items()} | exact


def class_number(numbers: Mapping[str, int], name: str | None) -> int:
    """A class may be named in any letter case."""
    return numbers.get(name) or numbers.get(name.casefold(), 0) if name else 0


class PerUserRules(NamedTuple):
    """Times are in seconds. Every rate above the minimum is whole, so their sums are exact."""

    capacity: float
    minimum: float
    k_max: int
    bucket: int
    refill: float
    turn: float
    step_count: int
    class_count: int
    """With class 0. Compiled code pads the arrays, so it can't take their lengths."""
    steps: Sequence[float]
    weight: Sequence[float]
    """For each class, like `ceiling`."""
    ceiling: Sequence[float]
    breakpoints: Sequence[float]
    """The water levels at which a class leaves the minimum or meets its ceiling, in order."""
    breakpoint_kinds: Sequence[int]
    """For each breakpoint: twice the class, plus one at its ceiling."""
    table: Sequence[float]

    @staticmethod
    def of(terms: Terms, rates: Rates, time_scale: float = 1.0) -> "PerUserRules":
        minimum = round(rates.min_rate, 6)  # 1.1 Mbps is parsed as a hair over 1,100,000
        steps = [minimum, *map(_whole, rates.steps[1:])] if rates.steps else []
        classes = [UserClass(), *rates.classes.values()]
        ceilings = [max(_whole(min(each.max_rate, rates.max_rate)), minimum) for each in classes]
        if steps:
            ceilings = [max(step for step in steps if step <= most) for most in ceilings]
        breakpoints = sorted(
            (rate / each.weight, 2 * number + at_ceiling)
            for number, each in enumerate(classes)
            for at_ceiling, rate in enumerate((minimum, ceilings[number]))
        )
        return PerUserRules(
            float(terms.capacity),
            float(minimum),
            terms.k_max,
            terms.bucket,
            terms.refill * time_scale,
            max(_TURN_TOKENS / terms.refill, _SHORTEST_TURN) / time_scale,
            len(steps),
            len(classes),
            array("d", steps),
            array("d", [each.weight for each in classes]),
            array("d", ceilings),
            array("d", [level for level, _ in breakpoints]),
            array("i", [kind for _, kind in breakpoints]),
            shipped_table(bool(steps)),
        )


def _whole(rate: float) -> float:
    return float(math.floor(round(rate, 6)))
