"""The problem as a Markov decision process, if slots are independent once the level is known."""

from functools import lru_cache

import numpy as np
from scipy import sparse

from headend.policies.learning.dynamic_programming import Process
from headend.simulator.studies.video.problem import Problem, running_cost, sends
from headend.simulator.studies.video.sources import Floats, Source

_NEGLIGIBLE = 1e-14


def video_process(problem: Problem, source: Source) -> tuple[Process, Floats]:
    """A row for each (level, queue) and a column for each rate, and the mean loss from each."""
    transitions, lost = _dynamics(Problem(problem.rates, problem.buffer), source)
    costs = running_cost(problem, np.arange(problem.rates + 1), lost)  # type: ignore[arg-type]
    return Process(-np.asarray(costs), transitions, np.arange(len(lost)), problem.setup_cost), lost


@lru_cache(1)  # a sweep changes only the costs
def _dynamics(problem: Problem, source: Source) -> tuple[sparse.csr_array, Floats]:
    rows, losses = [], []
    statistics = source.statistics(problem.buffer + 1, problem.rates)
    for mean, tail, switches in zip(*statistics, strict=True):
        transitions, lost = _interval(problem, mean, tail)
        rows.append(sparse.kron(switches[None], transitions, "csr"))
        losses.append(lost)
    return sparse.csr_array(sparse.vstack(rows)), np.concatenate(losses)


def _interval(problem: Problem, mean: float, tail: Floats) -> tuple[sparse.csr_array, Floats]:
    """At one level: the transitions from one decision to the next, and the mean packets lost."""
    size, width = problem.buffer + 1, problem.rates + 1
    queues = np.arange(size)
    at_least, room = np.append(1.0, tail[:-1]), queues[::-1]
    # By the queue before one slot's arrivals: the chance of each queue after them, and the loss.
    filled = np.triu((at_least - tail)[queues - queues[:, None]])
    filled[:, -1] = at_least[room]
    spilled = (mean - np.append(0.0, tail.cumsum())[room]).clip(0)

    transitions, lost = sparse.csr_array((size * width, size * width)), np.zeros((size, width))
    for rate in range(width):
        probabilities = np.eye(size)
        for slot in range(problem.rates):
            left = (queues - sends(problem, rate, slot)).clip(0)
            lost[:, rate] += probabilities @ spilled[left]
            probabilities = probabilities @ filled[left]
        probabilities[probabilities < _NEGLIGIBLE] = 0
        same_rate = np.diag(np.arange(width) == rate).astype(float)
        transitions += sparse.kron(probabilities, same_rate, "csr")
    return transitions, lost
