"""A learner: a rule, step sizes, a way to explore and values, put together.

A problem owns the loop. At each step of traffic it calls `learn` for the after-state that it is in
and `teach` for each one that it rehearses. If `explores`, it offers its actions to `choose`.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from headend.policies.learning import exploration, rules, schedules
from headend.policies.learning import values as approximation
from headend.policies.learning.exploration import AGE, EXPLORATIONS, VISITS, WORTH, Actions
from headend.policies.learning.rules import RULES, Gain
from headend.policies.learning.schedules import DCM, SCHEDULES, Schedule, size_at
from headend.policies.learning.settings import LearnerSettings
from headend.policies.learning.values import Place, Values, nearest, nudge, value_at

PARTS = (exploration, rules, schedules, approximation)
"""What a compiled loop uses through this module."""

STEPS, SCALE, EPSILON = range(3)
REWARD, TIME, COUNT = range(3)

_STEP_SPAN = 1_000.0
_EPSILON_SPAN, _UNREHEARSED_SPAN = 1_000.0, 300_000.0
"""Exploring spoils the estimate of the gain, so it ends early unless it is all that there is."""
_GAIN_SIZES = Schedule(DCM, 0.01, 3_000.0)


class Learner(NamedTuple):
    rule: int
    horizon: float
    """Q-learning discounts by 1/e over this much time."""
    step_sizes: Schedule
    exploration: int
    epsilons: Schedule
    rehearsals: int
    values: Values
    memory: NDArray[np.float64]
    """The steps so far, a usual error's size, and epsilon."""
    gains: NDArray[np.float64]
    """For each level of traffic: the gain's reward and time, and the steps that they are from."""
    actions: Actions

    @staticmethod
    def of(settings: LearnerSettings, values: Values, levels: int, horizon: float) -> "Learner":
        first = settings.step_size or (0.01 if settings.schedule == "constant" else 0.1)
        span = _UNREHEARSED_SPAN if settings.rehearsals == 0 else _EPSILON_SPAN
        return Learner(
            RULES.index(settings.rule),
            float(horizon),
            Schedule(SCHEDULES.index(settings.schedule), float(first), _STEP_SPAN),
            EXPLORATIONS.index(settings.exploration),
            Schedule(DCM, float(settings.epsilon), span),
            1 if settings.rehearsals is None else settings.rehearsals,
            values,
            np.zeros(3),
            np.tile([0.0, 1e-9, 0.0], (levels, 1)),
            np.zeros((4, len(values.columns.knots) + 1)),
        )


class Step(NamedTuple):
    """What followed an after-state at this `level`. The state reached is worth `best`."""

    level: int
    reward: float
    time: float
    best: float


def teach(learner: Learner, place: Place, step: Step) -> float:
    """Move an after-state's value towards what one step from it showed. Returns the error."""
    values, gain = learner.values, _gain(learner, step.level)
    target = rules.target(learner.rule, step.reward, step.time, step.best, gain, learner.horizon)
    error = target - value_at(values, place)
    counter = nearest(values, place)
    nudge(values, place, size_at(learner.step_sizes, values.visits[counter]) * error)
    values.visits[counter] += 1
    return error


def learn(learner: Learner, place: Place, step: Step, price: float, greedy: bool) -> None:
    """Teach the after-state that the learner chose, at `price`, and follow the average reward."""
    memory, gains, level = learner.memory, learner.gains, step.level
    error = teach(learner, place, step)
    size = size_at(_GAIN_SIZES, gains[level, COUNT])
    if greedy:
        gains[level, REWARD], gains[level, TIME] = rules.next_gain(
            learner.rule, _gain(learner, level), step.reward - price, step.time, error, size
        )
        gains[level, COUNT] += 1
    memory[SCALE] += size * (abs(error) - memory[SCALE])
    memory[EPSILON] = size_at(learner.epsilons, memory[STEPS])
    memory[STEPS] += 1
    learner.values.last_visit[nearest(learner.values, place)] = memory[STEPS]


def _gain(learner: Learner, level: int) -> Gain:
    return Gain(learner.gains[level, REWARD], learner.gains[level, TIME])


def explores(learner: Learner, draw: float) -> bool:
    """Whether this step may take an action other than the best. `draw` is uniform from 0 to 1."""
    return not exploration.is_greedy(learner.exploration, learner.memory[EPSILON], draw)


def offer(learner: Learner, action: int, place: Place, price: float) -> None:
    """Describe an action to `choose`, by the after-state that it leads to."""
    values, counter = learner.values, nearest(learner.values, place)
    learner.actions[WORTH, action] = value_at(values, place) - price
    learner.actions[VISITS, action] = values.visits[counter]
    learner.actions[AGE, action] = learner.memory[STEPS] - values.last_visit[counter]


def choose(learner: Learner, count: int, draw: float, rng: Generator) -> int:
    """One of the `count` actions on offer, given the same `draw` as `explores`."""
    epsilon, scale = learner.memory[EPSILON], learner.memory[SCALE]
    return exploration.explore(
        learner.exploration, epsilon, scale, learner.actions, count, draw, rng
    )
