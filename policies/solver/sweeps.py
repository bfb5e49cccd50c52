"""The solver's compiled passes over all states.

A *column* is the set of states with one channel count k, and a *line* is those of a column with
one number of tokens b. Arrays over states are indexed `[b, start(k) + n]`, for n from 0 to k.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from headend.compiled import kernel
from headend.policies import table as bands
from headend.policies.solver import model as problem
from headend.policies.solver.model import Model, reward_rate
from headend.policies.table import HIGH, KEEP_MAX, LOW, TARGET, Table, look_up

Floats = NDArray[np.float64]

DISCOUNT_RATE = 1e-13
"""A discount rate too small to matter, which keeps columns that are almost never left solvable."""

TIE = 1e-11
"""An action gives way only to one that is better by this much, so that iteration ends."""


class Iterate(NamedTuple):
    """The present step of policy iteration: an action and a value for every state."""

    keep: NDArray[np.bool_]
    """Over states: whether to leave k as it is."""
    targets: NDArray[np.int32]
    """At [n, b]: where to move otherwise."""
    kept: Floats
    """Over states: the relative value of leaving k as it is."""
    moved: Floats
    """At [n, b]: the relative value of moving to the target."""


@kernel(inline="always")
def start(k: int) -> int:
    return k * (k + 1) // 2


@kernel(inline="always")
def rates(model: Model, n: int, b: int) -> tuple[float, float, float]:
    """The rates of an arrival, a departure and a refill."""
    up = model.load if n < model.k_max else 0.0
    return up, float(n), model.refill if b < model.bucket else 0.0


@kernel(inline="always")
def anchor(model: Model, k: int, b: int) -> int:
    """The number of users at which a line's value is held fixed, or -1 if there is none.

    With a full bucket, a line's equations are nearly singular. So its likeliest state becomes a
    boundary condition, whose value `evaluation` finds.
    """
    return int(min(model.load, k)) if b == model.bucket else -1


@kernel(inline="always")
def _token_counts(model: Model, k: int) -> range:
    """Those of a column's lines, fullest first. Only k_max can be had with no token left."""
    return range(model.bucket, -1 if k == model.k_max else 0, -1)


@kernel(inline="always")
def _line(iterate: Iterate, k: int, b: int) -> tuple[Floats, NDArray[np.bool_], Floats]:
    """Views of `kept`, `keep` and `moved`, each indexed by n."""
    return iterate.kept[b, start(k) :], iterate.keep[b, start(k) :], iterate.moved[:, b]


@kernel(problem)
def relax(model: Model, iterate: Iterate, average: float, improve: bool) -> None:
    """Solve each column for `kept`, given `moved`; if `improve`, also choose where to keep it.

    For fixed k and b the equations along n are tridiagonal, and a refill leads only to b + 1. So
    one elimination down n and one substitution back up solve a line, fullest bucket first.
    `fuller` holds the values of the line for b + 1.
    """
    size = model.k_max + 2
    slope, offset, fuller = np.zeros(size), np.zeros(size), np.zeros(size)
    for k in range(model.k_min, model.k_max + 1):
        for b in _token_counts(model, k):
            kept, keep, moved = _line(iterate, k, b)
            anchored = anchor(model, k, b)
            slope[k + 1], offset[k + 1] = 0.0, moved[min(k + 1, model.k_max)]
            for n in range(k, -1, -1):
                up, down, refill = rates(model, n, b)
                rest = reward_rate(model, n, k) - average + up * offset[n + 1] + refill * fuller[n]
                total = up * (1 - slope[n + 1]) + down + refill + DISCOUNT_RATE
                if improve and b >= 2:
                    below = max(kept[n - 1], moved[n - 1]) if n else 0.0
                    worth = kept[n] * total if n == anchored else rest + down * below
                    keep[n] = worth > (moved[n] + (-TIE if keep[n] else TIE)) * total
                if not keep[n]:
                    slope[n], offset[n] = 0.0, moved[n]
                elif n == anchored:
                    slope[n], offset[n] = 0.0, kept[n]
                else:
                    slope[n], offset[n] = down / total, rest / total
            below, here = 0.0, offset[0]
            for n in range(k + 1):
                above = slope[n + 1] * here + offset[n + 1]
                up, down, refill = rates(model, n, b)
                flow = up * above + down * below + refill * fuller[n]
                total = up + down + refill + DISCOUNT_RATE
                kept[n] = (reward_rate(model, n, k) - average + flow) / total
                fuller[n], below, here = here, here, above


@kernel()
def retarget(model: Model, iterate: Iterate, improve: bool) -> None:
    """Value each move by its target; if `improve`, first point it at the best one."""
    for b in range(1, model.bucket + 1):
        kept, targets, moved = iterate.kept[b - 1], iterate.targets[:, b], iterate.moved[:, b]
        for n in range(model.k_max + 1):
            moved[n] = kept[start(targets[n]) + n]
        if improve and b >= 2:
            for k in range(model.k_min, model.k_max + 1):
                for n in range(k + 1):
                    if kept[start(k) + n] > moved[n] + TIE:
                        moved[n], targets[n] = kept[start(k) + n], k


@kernel(problem)
def average_reward_bounds(model: Model, iterate: Iterate, best: bool) -> tuple[float, float]:
    """The least and greatest of reward rate plus drift in value, over all states.

    They enclose the iterate's average reward, whatever its values are. With `best`, each state
    takes its better action instead, and they enclose the optimum, given the best targets.
    """
    least, greatest = np.inf, -np.inf
    value, fuller = np.zeros(model.k_max + 2), np.zeros(model.k_max + 2)
    for k in range(model.k_min, model.k_max + 1):
        for b in _token_counts(model, k):
            kept, keep, moved = _line(iterate, k, b)
            for n in range(k + 1):
                if best and b >= 2:
                    value[n] = max(kept[n], moved[n])
                else:
                    value[n] = kept[n] if keep[n] else moved[n]
            value[k + 1] = moved[min(k + 1, model.k_max)]
            for n in range(k + 1):
                up, down, refill = rates(model, n, b)
                drift = up * (value[n + 1] - kept[n]) + down * (value[n - 1] - kept[n])
                rate = reward_rate(model, n, k) + drift + refill * (fuller[n] - kept[n])
                least, greatest = min(least, rate), max(greatest, rate)
            value, fuller = fuller, value
    return least, greatest


@kernel()
def to_bands(model: Model, iterate: Iterate, table: Table) -> None:
    """Write the iterate as a table: each band is the run of kept counts around the best one."""
    for n in range(model.k_max + 1):
        floor = max(n, model.k_min)
        for b in range(2, model.bucket + 1):
            low = high = iterate.targets[n, b]
            while low > floor and iterate.keep[b, start(low - 1) + n]:
                low -= 1
            while high < model.k_max and iterate.keep[b, start(high + 1) + n]:
                high += 1
            table[n, b, LOW], table[n, b, HIGH] = low, high
            table[n, b, TARGET] = iterate.targets[n, b]
            table[n, b, KEEP_MAX] = iterate.keep[b, start(model.k_max) + n]


@kernel(bands)
def from_bands(model: Model, table: Table, iterate: Iterate) -> bool:
    """Make the iterate follow the table. Returns whether that changed what it keeps."""
    changed, bank = False, table[np.newaxis]
    for b in range(2, model.bucket + 1):
        for k in range(model.k_min, model.k_max + 1):
            for n in range(k + 1):
                keep = k == look_up(bank, 0, n, b, k, model.k_max)
                changed |= keep != iterate.keep[b, start(k) + n]
                iterate.keep[b, start(k) + n] = keep
        for n in range(model.k_max + 1):
            iterate.targets[n, b] = min(max(table[n, b, TARGET], n, model.k_min), model.k_max)
    return changed
