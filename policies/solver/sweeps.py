"""The solver's compiled passes over all states.

A *column* is the set of states with one channel count k. Arrays over states are indexed
`[b, start(k) + n]`, for n from 0 to k.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from headend.compiled import kernel
from headend.policies import table as bands
from headend.policies.solver import model as problem
from headend.policies.solver.model import Model, reward_rate
from headend.policies.table import HIGH, KEEP_MAX, LOW, TARGET, Table, look_up

LEAK = 1e-13
"""A discount rate too small to matter, which keeps columns that are almost never left solvable."""

TIE = 1e-11
"""An action gives way only to one that is better by this much, so that iteration ends."""


class Plan(NamedTuple):
    """What to do in every state, and what that is worth."""

    keep: NDArray[np.bool_]
    """Over states: whether to leave k as it is."""
    targets: NDArray[np.int32]
    """At [n, b]: where to move otherwise."""
    kept: NDArray[np.float64]
    """Over states: the relative value of leaving k as it is."""
    moved: NDArray[np.float64]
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
    """With a full bucket, a line may take all but for ever to leave, which ruins its rounding.

    So it is held at its likeliest number of users, whose value comes from outside. Else -1.
    """
    return int(min(model.load, k)) if b == model.bucket else -1


@kernel(problem)
def relax(model: Model, plan: Plan, gain: float, improve: bool) -> None:
    """Solve each column for `kept`, given `moved`; if `improve`, also choose where to keep it.

    For fixed k and b the equations along n are tridiagonal, and a refill leads only to b + 1. So
    one elimination down n and one substitution back up solve a line, fullest bucket first.
    """
    size = model.k_max + 2
    slope, offset, fuller = np.zeros(size), np.zeros(size), np.zeros(size)
    for k in range(model.k_min, model.k_max + 1):
        for b in range(model.bucket, -1 if k == model.k_max else 0, -1):
            kept, keep, moved = plan.kept[b, start(k) :], plan.keep[b, start(k) :], plan.moved[:, b]
            held = anchor(model, k, b)
            slope[k + 1], offset[k + 1] = 0.0, moved[min(k + 1, model.k_max)]
            for n in range(k, -1, -1):
                up, down, refill = rates(model, n, b)
                rest = reward_rate(model, n, k) - gain + up * offset[n + 1] + refill * fuller[n]
                total = up * (1 - slope[n + 1]) + down + refill + LEAK
                if improve and b >= 2:
                    below = max(kept[n - 1], moved[n - 1]) if n else 0.0
                    worth = kept[n] * total if n == held else rest + down * below
                    keep[n] = worth > (moved[n] + (-TIE if keep[n] else TIE)) * total
                if not keep[n]:
                    slope[n], offset[n] = 0.0, moved[n]
                elif n == held:
                    slope[n], offset[n] = 0.0, kept[n]
                else:
                    slope[n], offset[n] = down / total, rest / total
            below, here = 0.0, offset[0]
            for n in range(k + 1):
                above = slope[n + 1] * here + offset[n + 1]
                up, down, refill = rates(model, n, b)
                flow = up * above + down * below + refill * fuller[n]
                kept[n] = (reward_rate(model, n, k) - gain + flow) / (up + down + refill + LEAK)
                fuller[n], below, here = here, here, above


@kernel()
def retarget(model: Model, plan: Plan, improve: bool) -> None:
    """Value each move by its target; if `improve`, first point it at the best one."""
    for b in range(1, model.bucket + 1):
        kept, targets, moved = plan.kept[b - 1], plan.targets[:, b], plan.moved[:, b]
        for n in range(model.k_max + 1):
            moved[n] = kept[start(targets[n]) + n]
        if improve and b >= 2:
            for k in range(model.k_min, model.k_max + 1):
                for n in range(k + 1):
                    if kept[start(k) + n] > moved[n] + TIE:
                        moved[n], targets[n] = kept[start(k) + n], k


@kernel(problem)
def gain_bounds(model: Model, plan: Plan, best: bool) -> tuple[float, float]:
    """The least and greatest of reward rate plus drift in value, over all states.

    They enclose the plan's gain, whatever its values are. With `best`, each state takes its better
    action instead, and they enclose the optimal gain, given the best targets.
    """
    least, greatest = np.inf, -np.inf
    value, fuller = np.zeros(model.k_max + 2), np.zeros(model.k_max + 2)
    for k in range(model.k_min, model.k_max + 1):
        for b in range(model.bucket, -1 if k == model.k_max else 0, -1):
            kept, keep, moved = plan.kept[b, start(k) :], plan.keep[b, start(k) :], plan.moved[:, b]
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
def to_bands(model: Model, plan: Plan, table: Table) -> None:
    """Write the plan as a table: each band is the run of kept counts around the best one."""
    for n in range(model.k_max + 1):
        floor = max(n, model.k_min)
        for b in range(2, model.bucket + 1):
            low = high = plan.targets[n, b]
            while low > floor and plan.keep[b, start(low - 1) + n]:
                low -= 1
            while high < model.k_max and plan.keep[b, start(high + 1) + n]:
                high += 1
            table[n, b, LOW], table[n, b, HIGH] = low, high
            table[n, b, TARGET] = plan.targets[n, b]
            table[n, b, KEEP_MAX] = plan.keep[b, start(model.k_max) + n]


@kernel(bands)
def from_bands(model: Model, table: Table, plan: Plan) -> bool:
    """Make the plan follow the table. Returns whether that changed what it keeps."""
    changed, bank = False, table[np.newaxis]
    for b in range(2, model.bucket + 1):
        for k in range(model.k_min, model.k_max + 1):
            for n in range(k + 1):
                keep = k == look_up(bank, 0, n, b, k, model.k_max)
                changed |= keep != plan.keep[b, start(k) + n]
                plan.keep[b, start(k) + n] = keep
        for n in range(model.k_max + 1):
            plan.targets[n, b] = min(max(table[n, b, TARGET], n, model.k_min), model.k_max)
    return changed
