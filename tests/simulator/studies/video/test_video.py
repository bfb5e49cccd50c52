import json
from typing import get_args

import numpy as np
import pytest

from headend.errors import InputError
from headend.policies.learning.settings import Exploration, LearnerSettings, Planner, Rule
from headend.simulator.studies.video.charts import draw_result, draw_sweep
from headend.simulator.studies.video.problem import PACKETS, Problem, sends
from headend.simulator.studies.video.scoring import best_constant, score
from headend.simulator.studies.video.sources import Geometric, Video
from headend.simulator.studies.video.study import solve, sweep

COSTS = {0.0: 0.0755, 0.1: 0.0810, 0.2: 0.0846, 0.3: 0.0879, 0.4: 0.0909, 0.5: 0.0939}
PROBLEMS = [Problem(setup_cost=setup) for setup in COSTS]


def costs(method):
    return [result.score.average_cost for result in sweep(PROBLEMS, Geometric(), method)]


@pytest.mark.parametrize("method", get_args(Planner))
def test_dynamic_programming_finds_the_optimal_costs(method):
    assert costs(method) == pytest.approx(list(COSTS.values()), abs=5e-5)


@pytest.mark.parametrize(
    "settings",
    [
        *({"rule": name} for name in get_args(Rule)),
        *({"exploration": name} for name in get_args(Exploration)[:-1]),
        *({"schedule": "constant"}, {"schedule": "reciprocal"}, {"values": "approximation"}),
    ],
    ids=str,
)
def test_learners_come_within_two_percent(settings):
    found = costs(LearnerSettings(experience=300_000, **settings))
    assert found == pytest.approx(list(COSTS.values()), rel=0.02)


def test_the_thesis_s_policies():
    policy = solve(Problem(), Geometric(), "exact").policy[0]
    assert policy[:, 0].tolist() == [0] * 13 + [1] * 8
    assert policy[:, 1].tolist() == [0] + [1] * 20
    for setup in (0.85, 1000.0):
        assert solve(Problem(setup_cost=setup), Geometric(), "exact").policy[0, :, 1].all()


def test_a_rate_reserves_that_many_slots_evenly():
    for rate in range(8):
        slots = np.flatnonzero([sends(Problem(rates=7), rate, slot % 7) for slot in range(21)])
        assert len(slots) == 3 * rate
        assert not rate or np.ptp(np.diff(slots)) <= 1


def test_with_several_rates_the_model_agrees_with_playing_the_source():
    problem, source = Problem(rates=4, buffer=8, setup_cost=0.1), Geometric(0.6)
    result, chunks = solve(problem, source, "exact"), source.endless(np.random.default_rng(0))
    played = Video(np.concatenate([next(chunks).copy() for _ in range(8)]), 1, 1)
    assert len(np.unique(result.policy)) > 2
    assert vars(score(problem, played, result.policy)) == pytest.approx(
        vars(result.score), rel=0.04
    )


def scenes():
    """Frames at 25 a second, with a large one each second, in scenes of four sizes."""
    sizes = np.repeat([800, 200, 3000, 1200] * 2, 500) * np.tile([5] + [1] * 24, 160)
    return np.arange(len(sizes)) / 25, sizes.astype(float)


def test_a_video_keeps_its_bytes_and_loses_nothing_at_its_peak_rate():
    times, sizes = scenes()
    video = Video.of(times, sizes, 40, 1.0, 4)
    assert video.line_rate == 3000 * 29 * 8
    packet = video.line_rate * video.slot / 8
    assert video.slots[:, PACKETS].sum() == sizes.sum() // packet
    assert score(Problem(1, 40), video, np.ones((video.levels, 41, 2), int)).loss_share == 0
    with pytest.raises(InputError, match="times are seconds"):
        Video.of(times * 90_000, sizes, 40, 1.0, 4)


@pytest.mark.parametrize(
    "method", ["exact", LearnerSettings(experience=500_000)], ids=["exact", "gosavi"]
)
def test_renegotiating_beats_the_best_constant_rate_on_a_video(method):
    problem, video = Problem(6, 40), Video.of(*scenes(), 40, 1.0, 6)
    found = solve(problem, video, method).score
    assert found.average_cost < 0.7 * best_constant(problem, video).average_cost
    assert found.loss_share < 0.01


def test_charts(tmp_path):
    problem, video = Problem(2, 20), Video.of(*scenes(), 20, 1.0, 3)
    result, constant = solve(problem, video, "exact"), best_constant(problem, video)
    draw_result(result, video, constant, tmp_path / "one.svg")
    draw_sweep([result], "gosavi", constant, tmp_path / "sweep.svg")
    assert "best constant rate" in (tmp_path / "one.svg").read_text()
    assert "share of packets lost" in (tmp_path / "sweep.svg").read_text()


def test_the_command_defaults_to_the_thesis(headend):
    report = json.loads(headend("renegotiate", "--json").stdout)
    assert report["average_cost"] == pytest.approx(0.0939, abs=5e-5)
    assert report["bandwidth_efficiency"] == 1
    assert report["loss_share"] == pytest.approx(0.007, abs=5e-4)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--setup-cost -1", "from 0 to"),
        ("--method gosavi --step-size nan", "--step-size"),
        ("--trace x --rates 16 --buffer 400", "states"),
    ],
)
def test_bad_options(headend, words, cause):
    assert cause in headend("renegotiate", *words.split(), status=2).stderr
