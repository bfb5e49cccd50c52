"""Each part as a plain function, against the thesis's formulas."""

import math

import numpy as np
import pytest

from headend.policies.learning import exploration as ways
from headend.policies.learning import rules, schedules
from headend.policies.learning.rules import AverageReward
from headend.policies.learning.schedules import Schedule, size_at
from headend.policies.learning.values import Place, apply_delta_rule, axis, row_of, value_at, zeros


def test_step_sizes():
    assert size_at(Schedule(schedules.CONSTANT, 0.2, 50), 1e9) == 0.2
    assert size_at(Schedule(schedules.RECIPROCAL, 1, 1), 9) == pytest.approx(1 / 10)
    start, c, tau = 0.2, 0.2 * 50, 50**2
    for t in (0, 7, 50, 1e4):
        search = 1 + c / start * t / tau
        printed = start * search / (search + tau * t**2 / tau**2)
        assert size_at(Schedule(schedules.DCM, start, 50), t) == pytest.approx(printed)


def test_rules():
    average = AverageReward(reward=6.0, time=2.0)
    assert rules.target(rules.GOSAVI, 1, 4, 10, average, 8) == 1 - 3 * 4 + 10
    assert rules.target(rules.R_LEARNING, 1, 4, 10, average, 8) == 1 - 6 + 10
    assert rules.target(rules.Q_LEARNING, 1, 4, 10, average, 8) == 1 + math.exp(-0.5) * 10
    assert rules.next_average(rules.GOSAVI, average, 2, 4, 100, 0.25) == (5, 2.5)
    assert rules.next_average(rules.R_LEARNING, average, 2, 4, 100, 0.25).reward == 31


VALUE, VISITS, AGE = np.array([1.0, 0.0, 0.9]), np.array([6, 3, 1]), np.array([1, 100, 4])


@pytest.mark.parametrize(
    ("kind", "chances"),
    [
        (ways.EPSILON_GREEDY, [0.6 + 0.4 / 3, 0.4 / 3, 0.4 / 3]),
        (ways.BOLTZMANN, np.exp(VALUE / 0.4) / np.exp(VALUE / 0.4).sum()),
        (ways.RECENCY, [0, 1, 0]),
        (ways.UNCERTAINTY, [0.4 / 3, 0.4 / 3, 0.6 + 0.4 / 3]),
        (ways.EPSILON_DIRECTED, [0.6, 0, 0.4]),
        (ways.VISIT_PROBABILITY, [0.6, 0, 0] + 0.4 * (10 - VISITS) / (2 * 10)),
    ],
)
def test_exploration_picks_actions_as_often_as_the_formula_says(kind, chances):
    rng, actions = np.random.default_rng(1), np.array([VALUE, VISITS, AGE, [0, 0, 0]])
    picks = [
        0 if ways.is_greedy(kind, 0.4, draw) else ways.explore(kind, 0.4, 1, actions, 3, draw, rng)
        for draw in rng.random(3000)
    ]
    assert np.bincount(picks, minlength=3) / 3000 == pytest.approx(chances, abs=0.03)


def test_a_table_changes_one_value_at_a_time():
    values = zeros(2, axis(range(3)), axis(range(4)))
    apply_delta_rule(values, Place(1, 2, 3), 5.0)
    assert value_at(values, Place(1, 2, 3)) == 5 == np.abs(values.weights).sum()


def test_the_delta_rule_fits_a_plane_even_where_it_had_no_sample():
    values, rng = zeros(1, axis([0, 4, 10]), axis([0, 1, 6])), np.random.default_rng(0)
    for row, column in zip(rng.choice([0, 2, 4, 9], 3000), rng.integers(0, 7, 3000), strict=True):
        place = Place(0, row, column)
        apply_delta_rule(values, place, 0.5 * (2 * row - column - value_at(values, place)))
    assert row_of(values, np.array([0]), 7)[0] == pytest.approx(14 - np.arange(7), abs=1e-3)
