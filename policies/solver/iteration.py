"""The optimal table for one load level, by policy iteration, with a proof that it is optimal.

With g the average reward, and `before` a state's relative value before deciding, the optimum solves

    g = reward(n, k) + sum over events of rate * (before(next state) - kept(n, k, b))
    before(n, k, b) = max(kept(n, k, b) if k >= n, max over k' of kept(n, k', b - 1))

For any values at all, the least and greatest right-hand side of the first equation bound g.
"""

import math
from typing import NamedTuple

import numpy as np

from headend.errors import InputError
from headend.policies.solver import sweeps
from headend.policies.solver.evaluation import evaluate
from headend.policies.solver.model import Model
from headend.policies.solver.sweeps import Iterate
from headend.policies.table import FIELDS, Table

MAX_STATES = 60_000_000
MIN_REFILL = 2.5e-4
CERTIFICATE_WIDTH = 1e-5
_CONVERGED = 1e-7
_MAX_ROUNDS = 200
_SWEEPS_PER_ROUND = 3


class Solution(NamedTuple):
    table: Table
    low: float
    """The table's average reward is at least this."""
    high: float
    """No way of deciding has an average reward above this."""


def count_states(model: Model) -> int:
    return (model.k_max + 1) * (model.k_max + 2) // 2 * (model.bucket + 1)


def solve(model: Model) -> Solution:
    if model.refill < MIN_REFILL:
        raise InputError(
            f"That budget is {model.refill:.2g} updates in a mean stay, and the least that can be "
            f"solved is {MIN_REFILL:g}. Check the units of the stay, or raise updates_per_hour."
        )
    iterate = _iterate(model, _first_guess(model))
    width = math.inf
    for _ in range(_MAX_ROUNDS):
        average = evaluate(model, iterate)
        sweeps.retarget(model, iterate, improve=True)
        low, high = sweeps.average_reward_bounds(model, iterate, best=True)
        # Where values are huge, rounding sets a floor under the width.
        if high - low < _CONVERGED or width <= high - low < CERTIFICATE_WIDTH / 2:
            break
        width = high - low
        for _ in range(_SWEEPS_PER_ROUND):
            sweeps.relax(model, iterate, average, improve=True)
            sweeps.retarget(model, iterate, improve=True)
    # Nothing proves that the optimum is a band, so the lower bound is taken from the stored table.
    table = np.zeros((model.k_max + 1, model.bucket + 1, FIELDS), np.int32)
    sweeps.to_bands(model, iterate, table)
    if sweeps.from_bands(model, table, iterate):
        evaluate(model, iterate)
    sweeps.retarget(model, iterate, improve=False)
    low, _ = sweeps.average_reward_bounds(model, iterate, best=False)
    if not high - low <= CERTIFICATE_WIDTH:
        raise InputError(
            f"No table could be proved optimal for a load of {model.load:g} with "
            f"{model.refill:g} updates a stay. Check the units of the load, stay and budget."
        )
    return Solution(table, low, high)


def table_average_reward(model: Model, table: Table) -> float:
    """The exact average reward of any table, such as a learner's or one made for another load."""
    return evaluate(model, _iterate(model, table))


def _iterate(model: Model, table: Table) -> Iterate:
    if count_states(model) > MAX_STATES:
        raise InputError(
            f"{model.k_max:,} channels with a bucket of {model.bucket} make more than "
            f"{MAX_STATES:,} states to solve. Use a smaller bucket, or a higher min_rate."
        )
    states = (model.bucket + 1, count_states(model) // (model.bucket + 1))
    moves = table.shape[:2]
    targets = np.full(moves, model.k_max, np.int32)
    iterate = Iterate(np.ones(states, np.bool_), targets, np.zeros(states), np.zeros(moves))
    sweeps.from_bands(model, table, iterate)
    return iterate


def _first_guess(model: Model) -> Table:
    """Leave as much room as users drift in the time that a token takes."""
    users = np.arange(model.k_max + 1)[:, None] + np.zeros(model.bucket + 1)
    wait = min(1 / model.refill, 1)
    spread, drift = np.sqrt((model.load + users) * wait), (model.load - users) * wait
    target = users + np.maximum(spread, drift)
    high = users + np.maximum(2 * spread, np.abs(drift) + spread)
    bands = np.clip((users, high, target), model.k_min, model.k_max)
    return np.stack((*bands, np.zeros_like(users)), axis=-1).astype(np.int32)
