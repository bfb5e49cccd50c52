"""Learns a policy from packets alone.

The after-state is the level (layer), the queue (row) and the rate (column). The reward leaves out
the cost of sending every packet that arrives, which no decision affects.
"""

import numpy as np
from numpy.random import Generator

from headend.compiled import kernel
from headend.policies.learning import learner as learning
from headend.policies.learning.dynamic_programming import greedy
from headend.policies.learning.learner import (
    PARTS,
    Learner,
    Transition,
    back_up,
    choose,
    explores,
    learn,
    offer,
)
from headend.policies.learning.settings import LearnerSettings
from headend.policies.learning.values import Place, axis, row_of, value_at_knot, zeros
from headend.progress import Progress, silent
from headend.simulator.studies.video import problem as dynamics
from headend.simulator.studies.video.problem import (
    LEVEL,
    Problem,
    RatePolicy,
    Slots,
    advance,
    as_policy,
    running_cost,
)
from headend.simulator.studies.video.sources import Source

STEPS = 3_000_000
_SMALL_BUFFER = 30
_KNOTS = 13
_HORIZON_SLOTS = 300


def learned_policy(
    problem: Problem, source: Source, settings: LearnerSettings, progress: Progress = silent
) -> RatePolicy:
    queues = np.arange(problem.buffer + 1)
    knots = queues
    if settings.approximates(large=problem.buffer > _SMALL_BUFFER):
        # Values bend most where the buffer is nearly empty or nearly full.
        shares = np.sin(np.linspace(0, np.pi / 2, _KNOTS)) ** 2
        knots = (problem.buffer * shares).round().astype(int)
    values = zeros(source.levels, axis(list(knots)), axis(range(problem.rates + 1)))
    learner = Learner.of(settings, values, source.levels, _HORIZON_SLOTS)
    rng = np.random.Generator(np.random.SFC64(settings.seed))
    steps = settings.experience or STEPS
    place, left = Place(0, 0, 0), steps
    for slots in source.endless(rng):
        count = min((len(slots) - 1) // problem.rates, left)
        place = _learn_from(problem, learner, place, slots[: count * problem.rates + 1], rng)
        left -= count
        progress(1 - left / steps)
        if not left:
            break
    rows = [row_of(values, np.arange(source.levels), queued) for queued in queues.tolist()]
    after = np.stack(rows, axis=1).reshape(-1, problem.rates + 1)
    return as_policy(problem, greedy(after, np.arange(len(after)), problem.setup_cost))


@kernel(learning, dynamics, *PARTS, _nrt=False)
def _learn_from(
    problem: Problem, learner: Learner, place: Place, slots: Slots, rng: Generator
) -> Place:
    values, setup, time = learner.values, problem.setup_cost, float(problem.rates)
    width, price, greedy = problem.rates + 1, 0.0, False
    place = Place(slots[0, LEVEL], place.row, place.column)
    for first in range(0, len(slots) - 1, problem.rates):
        level = slots[first + problem.rates, LEVEL]
        for rehearsals_left in range(learner.rehearsals, -1, -1):
            start = place
            if rehearsals_left:
                draw = rng.random() * (problem.buffer + 1)
                start = Place(place.layer, int(draw), int((draw - int(draw)) * width))
            queued, unused, lost = advance(problem, start.row, start.column, slots, first)
            found, best = start.column, value_at_knot(values, level, queued, start.column)
            for rate in range(width):
                value = value_at_knot(values, level, queued, rate) - setup
                if value > best:
                    found, best = rate, value
            step = Transition(start.layer, -running_cost(problem, unused - lost, lost), time, best)
            if rehearsals_left:
                back_up(learner, start, step)
            else:
                learn(learner, start, step, price, greedy)
        chosen, draw = found, rng.random()
        if explores(learner, draw):
            for rate in range(width):
                offer(learner, rate, Place(level, queued, rate), setup * (rate != place.column))
            chosen = choose(learner, width, draw, rng)
        price, greedy = setup * (chosen != place.column), chosen == found
        place = Place(level, queued, chosen)
    return place
