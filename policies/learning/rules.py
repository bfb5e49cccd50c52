"""The three learning rules (thesis, 2.4), as functions of one step from an after-state."""

import math
from typing import NamedTuple, get_args

from headend.policies.learning.settings import Rule

RULES = get_args(Rule)
GOSAVI, R_LEARNING, Q_LEARNING = range(3)


class AverageReward(NamedTuple):
    """The estimate of average reward, as a ratio."""

    reward: float
    time: float


def target(
    rule: int, reward: float, time: float, best: float, average: AverageReward, horizon: float
) -> float:
    """What the step says that its after-state was worth, if the next state is worth `best`."""
    if rule == GOSAVI:
        return reward - average.reward / average.time * time + best
    if rule == R_LEARNING:
        return reward - average.reward + best
    return reward + math.exp(-time / horizon) * best


def next_average(
    rule: int, average: AverageReward, reward: float, time: float, error: float, size: float
) -> AverageReward:
    """The estimate after a greedy step. `error` is its target less its after-state's value."""
    if rule == GOSAVI:
        return AverageReward(
            average.reward + size * (reward - average.reward),
            average.time + size * (time - average.time),
        )
    if rule == R_LEARNING:
        return AverageReward(average.reward + size * error, average.time)
    return average
