"""The three learning rules (thesis, 2.4), as functions of one step from an after-state."""

import math
from typing import NamedTuple, get_args

from headend.policies.learning.settings import Rule

RULES = get_args(Rule)
GOSAVI, R_LEARNING, Q_LEARNING = range(3)


class Gain(NamedTuple):
    """The estimate of average reward, as a ratio."""

    reward: float
    time: float


def target(rule: int, reward: float, time: float, best: float, gain: Gain, horizon: float) -> float:
    """What the step says that its after-state was worth, if the next state is worth `best`."""
    if rule == GOSAVI:
        return reward - gain.reward / gain.time * time + best
    if rule == R_LEARNING:
        return reward - gain.reward + best
    return reward + math.exp(-time / horizon) * best


def next_gain(rule: int, gain: Gain, reward: float, time: float, error: float, size: float) -> Gain:
    """The estimate after a greedy step. `error` is its target less its after-state's value."""
    if rule == GOSAVI:
        return Gain(
            gain.reward + size * (reward - gain.reward), gain.time + size * (time - gain.time)
        )
    if rule == R_LEARNING:
        return Gain(gain.reward + size * error, gain.time)
    return gain
