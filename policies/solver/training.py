"""Makes a policy: spaces the load levels, and solves a table for each, on every core."""

from collections.abc import Sequence

import numpy as np

from headend.parallel import in_parallel
from headend.policies.policy import Estimator, Header, Level, Policy
from headend.policies.solver.iteration import count_states, solve
from headend.policies.solver.model import Model
from headend.policies.terms import Terms
from headend.progress import Progress, silent

DEFAULT_LEVELS = 12
_MEMORY = 800e6
_BYTES_PER_STATE = 30


def spaced_loads(low: float, high: float, levels: int | None = None) -> list[float]:
    """Loads evenly spaced in their root, since the users' spread grows as the root of the load."""
    if low == high or levels == 1:
        return [high]
    roots = np.linspace(low**0.5, high**0.5, levels or DEFAULT_LEVELS)
    return sorted({float(f"{root**2:.6g}") for root in roots})


def train_exact(
    terms: Terms,
    holding: float,
    loads: Sequence[float],
    estimator: Estimator,
    objective: str = "bandwidth",
    progress: Progress = silent,
    assumed_stay: float = 1.0,
) -> Policy:
    """`assumed_stay` solves for stays of that many times `holding`, at the same arrival rates."""
    models = [
        Model.of(terms, load * assumed_stay, holding * assumed_stay, objective) for load in loads
    ]
    at_once = max(int(_MEMORY / _BYTES_PER_STATE / count_states(models[0])), 1)
    solutions = in_parallel(lambda model, _: solve(model), models, progress, at_once)
    levels = tuple(
        Level(float(load), (solution.low, solution.high))
        for load, solution in zip(loads, solutions, strict=True)
    )
    header = Header(terms, holding, levels, estimator, "exact", objective, assumed_stay)
    return Policy(header, np.stack([solution.table for solution in solutions]))
