"""A link's model written out in full, for the thesis's general dynamic programming."""

from typing import Any

import numpy as np
from scipy import sparse

from headend.errors import InputError
from headend.policies.learning.bands import bands
from headend.policies.learning.dynamic_programming import Process, solve_process
from headend.policies.learning.settings import Planner
from headend.policies.solver.model import Model, reward_rate
from headend.policies.table import Table

MAX_STATES = 120_000


def planned_table(model: Model, method: Planner) -> Table:
    _, after = solve_process(link_process(model), method)
    after = after.reshape(model.bucket + 1, model.k_max + 1, -1)
    rows = range(model.k_max + 1)
    return bands(model, rows, lambda users: after[:, users, max(users - model.k_min, 0) :])


def link_process(model: Model) -> Process:
    """A row for each (tokens, users). Steps are of equal length, and in some nothing happens."""
    shape = (model.bucket + 1, model.k_max + 1, model.k_max - model.k_min + 1)
    if np.prod(shape) > MAX_STATES:
        raise InputError(f"This link has more than {MAX_STATES:,} states. Use `method='exact'`.")
    grid: Any = np.indices(shape).reshape(3, -1)
    tokens, users, channels = grid
    channels += model.k_min
    allowed = (channels >= users) & ((tokens > 0) | (channels == model.k_max))
    rewards = np.where(allowed, reward_rate(model, users, channels), -np.inf)
    # Each event leads a fixed number of states further on: an arrival, a departure and a refill.
    rates = {
        shape[2]: model.load * (users < model.k_max),
        -shape[2]: users,
        shape[1] * shape[2]: model.refill * (tokens < model.bucket),
    }
    fastest = model.load + model.k_max + model.refill
    rates[0] = fastest - sum(rates.values())
    transitions = sum(
        sparse.diags_array(rate * allowed / fastest) @ sparse.eye_array(len(users), k=offset)
        for offset, rate in rates.items()
    )
    rows = np.arange(shape[0] * shape[1])
    moves = np.where(rows < shape[1], rows, rows - shape[1])
    return Process(rewards.reshape(-1, shape[2]), sparse.csr_array(transitions), moves, 0.0)
