"""A learner: a rule, step sizes, a way to explore and values, put together.

A problem owns the loop. At each step of traffic it calls `learn` for the after-state that it is in,
and `back_up` for each rehearsal: another after-state, updated off-policy from the same step. If
`explores`, it describes its actions with `offer`, and `choose` picks one.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from headend.policies.learning import exploration, rules, schedules
from headend.policies.learning import values as approximation
from headend.policies.learning.exploration import AGE, EXPLORATIONS, VALUE, VISITS, Actions
from headend.policies.learning.rules import RULES, AverageReward
from headend.policies.learning.schedules import DCM, SCHEDULES, Schedule, size_at
from headend.policies.learning.settings import LearnerSettings
from headend.policies.learning.values import Place, Values, apply_delta_rule, nearest, value_at

PARTS = (exploration, rules, schedules, approximation)
"""The modules that a compiled loop uses through this one, and so must name to `kernel`."""

STEPS, SCALE, EPSILON = range(3)
REWARD, TIME, COUNT = range(3)

_STEP_SPAN = 1_000.0
_EPSILON_SPAN, _UNREHEARSED_SPAN = 1_000.0, 300_000.0
"""Exploring spoils the average reward's estimate, so it ends early unless nothing is rehearsed."""
_AVERAGE_STEP_SIZES = Schedule(DCM, 0.01, 3_000.0)


class Learner(NamedTuple):
    rule: int
    horizon: float
    """Q-learning discounts by 1/e over this much time."""
    step_sizes: Schedule
    exploration: int
    epsilons: Schedule
    rehearsals: int
    values: Values
    counters: NDArray[np.float64]
    """The steps so far, a usual error's size, and epsilon."""
    averages: NDArray[np.float64]
    """For each level of traffic: an `AverageReward`, and the count of steps behind it."""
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


class Transition(NamedTuple):
    """What followed an after-state at this `level`. The state reached is worth `best`."""

    level: int
    reward: float
    time: float
    best: float


def back_up(learner: Learner, place: Place, step: Transition) -> float:
    """Move an after-state's value towards what one step from it showed. Returns the error."""
    values, average = learner.values, _average(learner, step.level)
    target = rules.target(learner.rule, step.reward, step.time, step.best, average, learner.horizon)
    error = target - value_at(values, place)
    counter = nearest(values, place)
    apply_delta_rule(values, place, size_at(learner.step_sizes, values.visits[counter]) * error)
    values.visits[counter] += 1
    return error


def learn(learner: Learner, place: Place, step: Transition, price: float, greedy: bool) -> None:
    """Back up the after-state that the learner chose, at `price`, and track the average reward."""
    counters, averages, level = learner.counters, learner.averages, step.level
    error = back_up(learner, place, step)
    size = size_at(_AVERAGE_STEP_SIZES, averages[level, COUNT])
    if greedy:
        averages[level, REWARD], averages[level, TIME] = rules.next_average(
            learner.rule, _average(learner, level), step.reward - price, step.time, error, size
        )
        averages[level, COUNT] += 1
    counters[SCALE] += size * (abs(error) - counters[SCALE])
    counters[EPSILON] = size_at(learner.epsilons, counters[STEPS])
    counters[STEPS] += 1
    learner.values.last_visit[nearest(learner.values, place)] = counters[STEPS]


def _average(learner: Learner, level: int) -> AverageReward:
    return AverageReward(learner.averages[level, REWARD], learner.averages[level, TIME])


def explores(learner: Learner, draw: float) -> bool:
    """Whether this step may take an action other than the best. `draw` is uniform from 0 to 1."""
    return not exploration.is_greedy(learner.exploration, learner.counters[EPSILON], draw)


def offer(learner: Learner, action: int, place: Place, price: float) -> None:
    """Describe an action to `choose`, by the after-state that it leads to."""
    values, counter = learner.values, nearest(learner.values, place)
    learner.actions[VALUE, action] = value_at(values, place) - price
    learner.actions[VISITS, action] = values.visits[counter]
    learner.actions[AGE, action] = learner.counters[STEPS] - values.last_visit[counter]


def choose(learner: Learner, count: int, draw: float, rng: Generator) -> int:
    """One of the `count` actions on offer, given the same `draw` as `explores`."""
    epsilon, scale = learner.counters[EPSILON], learner.counters[SCALE]
    return exploration.explore(
        learner.exploration, epsilon, scale, learner.actions, count, draw, rng
    )
