"""Makes a policy: spaces the load levels, and solves a table for each, on every core."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np
from threadpoolctl import threadpool_limits

from policies.geometry import Terms
from policies.model import Model
from policies.policy import Estimator, Header, Level, Policy
from policies.progress import Progress, silent
from policies.solver import count_states, solve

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
    fitting = int(_MEMORY / _BYTES_PER_STATE / count_states(models[0]))
    workers = max(1, min(os.cpu_count() or 1, fitting))
    # Each table has a core of its own, so BLAS threads would only fight over them.
    with threadpool_limits(1), ThreadPoolExecutor(workers) as pool:
        jobs = [pool.submit(solve, model) for model in models]
        for done, _ in enumerate(as_completed(jobs), 1):
            progress(done / len(jobs))
    solutions = [job.result() for job in jobs]
    levels = tuple(
        Level(float(load), (solution.low, solution.high))
        for load, solution in zip(loads, solutions, strict=True)
    )
    header = Header(terms, holding, levels, estimator, "exact", objective, assumed_stay)
    return Policy(header, np.stack([solution.table for solution in solutions]))
