import json
import math
import shutil
from dataclasses import replace
from functools import cache
from typing import get_args

import numpy as np
import pytest

from headend.errors import InputError
from headend.policies import policy_file
from headend.policies.learning.link_process import planned_table
from headend.policies.learning.settings import Exploration, LearnerSettings, Planner
from headend.policies.policy import Estimator, Header, Level, Policy
from headend.policies.solver.iteration import solve, table_average_reward
from headend.policies.solver.model import Model, ideal_average_reward
from headend.policies.solver.training import spaced_loads, train_exact
from headend.policies.table import HIGH, LOW, TARGET
from headend.policies.terms import Terms
from headend.simulator.learning import draw_curve, retrain
from headend.simulator.scoring.score import simulate
from headend.simulator.traffic import DAY, Generated, Trace
from tests.rig import EXAMPLES

HOLDING = 1 / 0.00555
SMALL, LARGE = Terms(2e6, 4, 10, 50, 10), Terms(2e6, 10, 100, 500, 10)


@pytest.fixture(autouse=True)
def short_scoring(monkeypatch):
    monkeypatch.setattr("headend.simulator.learning._SCORED_ARRIVALS", 30_000)


@cache
def exact(terms, load, objective="bandwidth"):
    return train_exact(terms, HOLDING, [load], Estimator(), objective)


def learn(terms, load, objective="bandwidth", experience=300_000, **settings):
    traffic = Generated(load, load, HOLDING, math.inf)
    settings = LearnerSettings(experience=experience, **settings)
    return retrain(exact(terms, load, objective), traffic, settings)


def efficiency(training):
    """On the model, so with no sampling error."""
    header = training.policy.header
    model = Model.of(header.terms, header.levels[0].load, HOLDING)
    return table_average_reward(model, training.policy.bank[0]) / ideal_average_reward(
        header.terms, model.load
    )


@pytest.mark.parametrize("method", get_args(Planner))
def test_dynamic_programming_agrees_with_the_solver(method):
    model = Model(2, 7, 4, 3.0, 1.5, channel_time=method == "value-iteration")
    assert table_average_reward(model, planned_table(model, method)) == pytest.approx(
        solve(model).low
    )


@pytest.mark.parametrize(
    "settings",
    [
        *({"rule": "r-learning"}, {"rule": "q-learning"}, {"values": "approximation"}),
        *({"schedule": "constant"}, {"schedule": "reciprocal"}),
        *({"exploration": name} for name in get_args(Exploration)),
    ],
    ids=str,
)
def test_each_part_passes_the_thesis_on_the_small_link(settings):
    assert efficiency(learn(SMALL, 4.4, **settings)) > 0.3509 / 0.3988 + 0.01


def test_gosavi_comes_within_a_point_on_the_smallest_budget():
    terms = Terms(2e6, 4, 10, 10, 10)
    best = exact(terms, 4.4).header.levels[0].certificate[0] / ideal_average_reward(terms, 4.4)
    assert efficiency(learn(terms, 4.4, experience=1_500_000)) > best - 0.01


def test_approximation_halves_the_waste_on_the_large_link():
    training = learn(LARGE, 84.01, experience=1_500_000)
    assert 1 - training.score.efficiency < (1 - 0.0231 / 0.0242) / 2
    # Even numbers of users that traffic never brought have a band that they fit in.
    bands, users = training.policy.bank[0, :, 2:], np.arange(101)[:, None]
    assert (np.maximum(users, 10) <= bands[..., LOW]).all()
    assert (bands[..., LOW] <= bands[..., TARGET]).all()
    assert (bands[..., TARGET] <= np.minimum(bands[..., HIGH], users + 30)).all()


def test_coded_tokens_look_alike():
    bank = learn(SMALL, 4.4, token_states=3).policy.bank
    assert (bank[:, :, 4:] == bank[:, :, 4:5]).all()
    assert (bank[:, :, 2] != bank[:, :, 4]).any()


def test_each_objective_is_best_by_its_own_measure():
    terms, objectives = Terms(1e6, 1, 12, 5, 4), ("channel-time", "bandwidth")
    tables = [learn(terms, 1.5, objective).policy.bank[0] for objective in objectives]
    for objective, own, other in zip(objectives, tables, tables[::-1], strict=True):
        model = Model.of(terms, 1.5, HOLDING, objective)
        assert table_average_reward(model, own) > table_average_reward(model, other) + 0.002


def test_the_tables_depend_on_the_seed_and_on_nothing_in_the_exact_ones():
    policy, traffic = exact(SMALL, 4.4), Generated(4.4, 4.4, HOLDING, math.inf)
    blank, settings = Policy(policy.header, 0 * policy.bank), LearnerSettings(experience=100_000)
    bank = retrain(policy, traffic, settings).policy.bank
    assert (bank == retrain(blank, traffic, settings, curve=True).policy.bank).all()
    assert (bank != retrain(policy, traffic, replace(settings, seed=1)).policy.bank).any()


def test_the_learning_curve_rises(tmp_path):
    traffic, settings = Generated(84, 84, HOLDING, math.inf), LearnerSettings(experience=512_000)
    training = retrain(exact(LARGE, 84.01), traffic, settings, curve=True)
    assert training.curve[2000].efficiency + 0.01 < training.curve[512_000].efficiency
    draw_curve(training, tmp_path / "curve.svg")
    assert "gosavi" in (tmp_path / "curve.svg").read_text()


def test_a_log_with_silent_nights_teaches_every_level():
    def log(seed):
        start, end = next(Generated(0.01, 8, HOLDING, 12 * DAY, 1, seed=seed).stays())
        awake = abs(start % DAY - DAY / 2) < DAY / 3
        return Trace(start[awake], end[awake])

    policy = train_exact(Terms(1e6, 2, 16, 30, 5), HOLDING, spaced_loads(0.5, 9, 4), Estimator())
    learned = retrain(policy, log(1), LearnerSettings(experience=600_000)).policy
    assert simulate(learned, log(2)).efficiency > simulate(policy, log(2)).efficiency - 0.01
    assert (learned.bank[0] != learned.bank[-1]).any()


def test_a_link_too_large_to_solve_can_be_learned():
    header = Header(Terms(1e9, 100, 4000, 2000, 10), HOLDING, (Level(3000.0),))
    traffic = Generated(3000, 3000, HOLDING, math.inf)
    training = retrain(header, traffic, LearnerSettings(experience=500_000))
    assert training.exact is None
    assert training.score.efficiency > 0.95  # k_max alone gives 0.75


def test_sizes_past_the_limits_are_refused():
    with pytest.raises(InputError, match="method='exact'"):
        planned_table(Model(10, 200, 10, 50, 5), "value-iteration")


def test_train_writes_a_policy_that_the_daemon_loads(headend, tmp_path):
    shutil.copy(EXAMPLES / "wireless.yaml", tmp_path)
    words = "train wireless.yaml --load 2:4.4 --levels 2 --holding 180s"
    done = headend(*f"{words} --method gosavi --arrivals 4e5 --json".split())
    report, header = json.loads(done.stdout), policy_file.load(tmp_path / "wireless.npz").header
    assert (header.method, [level.certificate for level in header.levels]) == ("gosavi", [None] * 2)
    assert report["arrivals"] == 400_000
    assert 0 < report["distance_from_exact"] < 0.01
    headend("check", "wireless.yaml")
    assert (
        "--epsilon is for learners" in headend(*f"{words} --epsilon 0.2".split(), status=2).stderr
    )
