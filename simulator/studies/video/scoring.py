"""What a policy costs: exactly on the random source, and by playing a video through it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from headend.compiled import kernel
from headend.policies.learning.dynamic_programming import stationary_shares
from headend.simulator.studies.video import problem as dynamics
from headend.simulator.studies.video.model import video_process
from headend.simulator.studies.video.problem import (
    LEVEL,
    Problem,
    RatePolicy,
    Slots,
    advance,
    running_cost,
)
from headend.simulator.studies.video.sources import Source, Video

_CONSTANT_RATES = 50


@dataclass(frozen=True)
class VideoScore:
    average_cost: float
    """For each slot."""
    bandwidth_efficiency: float
    """The share of reserved slots that carried a packet."""
    loss_share: float
    renegotiations_per_slot: float
    reserved_share: float
    """The mean rate, as a share of the line's."""


def score(problem: Problem, source: Source, policy: RatePolicy) -> VideoScore:
    if isinstance(source, Video):
        rates, queues, total = replay(problem, policy, source.slots)
        count = len(source.slots)
        reserved, lost = rates.mean() / problem.rates, total / count
        changes, sent = np.count_nonzero(np.diff(rates)) / count, source.mean - queues[-1] / count
    else:
        process, losses = video_process(problem, source)
        choices = (np.arange(problem.buffer + 1)[:, None] * (problem.rates + 1) + policy).ravel()
        frequencies = stationary_shares(process, choices) / problem.rates
        reserved = float(frequencies @ policy.ravel())
        lost = float(frequencies @ losses.flat[choices])
        changed = policy != np.arange(problem.rates + 1)
        changes, sent = frequencies @ changed.ravel(), source.mean
    figures = (
        running_cost(problem, reserved, lost) + problem.setup_cost * changes,
        min((sent - lost) / reserved, 1) if reserved > 1e-6 else np.nan,
        lost / source.mean,
        changes,
        reserved,
    )
    # Rounding hides the trace that the first few steps leave in the long-run shares.
    return VideoScore(*(round(float(figure), 7) for figure in figures))


def best_constant(problem: Problem, source: Source) -> VideoScore:
    """The cheapest rate that never changes. For a video, it may lie between the problem's rates."""
    if isinstance(source, Video):
        problem = problem._replace(rates=_CONSTANT_RATES)
    shape = source.levels, problem.buffer + 1, problem.rates + 1
    scores = (score(problem, source, np.full(shape, rate)) for rate in range(problem.rates + 1))
    return min(scores, key=lambda found: found.average_cost)


@kernel(dynamics)
def replay(
    problem: Problem, policy: RatePolicy, slots: Slots
) -> tuple[NDArray[np.int64], NDArray[np.int64], int]:
    """Each interval's rate, the queue at its end, and all the packets lost."""
    intervals = (len(slots) + problem.rates - 1) // problem.rates
    rates, queues = np.empty(intervals, np.int64), np.empty(intervals, np.int64)
    queued, rate, total = 0, 0, 0
    for interval in range(intervals):
        first = interval * problem.rates
        rate = policy[slots[first, LEVEL], queued, rate]
        queued, _, lost = advance(problem, queued, rate, slots, first)
        rates[interval], queues[interval], total = rate, queued, total + lost
    return rates, queues, total
