"""Six ways to try actions that don't look best (thesis, 2.6)."""

import math
from typing import get_args

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from headend.policies.learning.settings import Exploration

EXPLORATIONS = get_args(Exploration)
EPSILON_GREEDY, BOLTZMANN, RECENCY, UNCERTAINTY, EPSILON_DIRECTED, VISIT_PROBABILITY = range(6)

VALUE, VISITS, AGE, SCORE = range(4)
Actions = NDArray[np.float64]
"""A column for each action: its value, its tries, the steps since the last, and room to work."""


def is_greedy(kind: int, epsilon: float, draw: float) -> bool:
    """Whether this step just takes the best action. `draw` is uniform from 0 to 1."""
    return draw >= epsilon and kind not in (BOLTZMANN, RECENCY, UNCERTAINTY)


def explore(
    kind: int,
    epsilon: float,
    scale: float,
    actions: Actions,
    count: int,
    draw: float,
    rng: Generator,
) -> int:
    """Pick one of the first `count` actions. `scale` is the size of a usual error in a value."""
    if kind == EPSILON_GREEDY or (kind == UNCERTAINTY and draw < epsilon) or count == 1:
        return int(rng.random() * count)
    best, tries = actions[VALUE, greatest(actions, VALUE, count)], 0.0
    for action in range(count):
        tries += actions[VISITS, action]
    for action in range(count):
        value, visits = actions[VALUE, action], actions[VISITS, action]
        if kind == BOLTZMANN:
            score = math.exp((value - best) / (epsilon * scale + 1e-300))
        elif kind == RECENCY:
            score = value + epsilon * scale * math.sqrt(actions[AGE, action])
        elif kind == UNCERTAINTY:
            score = value + scale / (visits + 1)
        elif kind == EPSILON_DIRECTED:
            score = -visits
        else:
            score = tries - visits if tries else 1.0
        actions[SCORE, action] = score
    if kind in (BOLTZMANN, VISIT_PROBABILITY):
        return _in_proportion(actions, count, rng.random())
    return greatest(actions, SCORE, count)


def greatest(actions: Actions, row: int, count: int) -> int:
    found, most = 0, actions[row, 0]
    for action in range(1, count):
        if actions[row, action] > most:
            found, most = action, actions[row, action]
    return found


def _in_proportion(actions: Actions, count: int, draw: float) -> int:
    total = 0.0
    for action in range(count):
        total += actions[SCORE, action]
    left = draw * total
    for action in range(count - 1):
        left -= actions[SCORE, action]
        if left < 0:
            return action
    return count - 1
