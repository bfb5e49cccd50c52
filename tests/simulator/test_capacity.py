import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import headend
from headend.errors import InputError
from headend.policies.policy import Estimator, Header, Policy
from headend.policies.rules import Rules
from headend.policies.solver.training import train_exact
from headend.policies.terms import Terms
from headend.simulator import traffic as module
from headend.simulator.capacity import MODULATIONS, Fades, read_capacity
from headend.simulator.events import events
from headend.simulator.scoring import rivals
from headend.simulator.scoring.comparison import score_rival
from headend.simulator.scoring.replay import Replay
from headend.simulator.scoring.root_rule import RootRule
from headend.simulator.scoring.score import score, simulate
from headend.simulator.traffic import DAY, HOUR, Generated, Trace
from tests.controller.harness import SMALL
from tests.simulator.parts import assert_within_budget, recorded_capacity, updates_of

LINK = {"capacity": "10 Mbps", "min_rate": "1 Mbps", "max_rate": "5 Mbps", "updates_per_hour": 60}
CONFIG = {"links": {"a": LINK}}


@settings(max_examples=40, derandomize=True)
@given(
    st.integers(0, 999),
    st.sampled_from([0.5, 30, 3000]),
    st.sampled_from([2, 3, 7, 40]),
    st.sampled_from([10, 300]),
)
def test_the_three_promises_hold_under_any_capacity(seed, budget, bucket, k_max):
    random, terms = np.random.default_rng(seed), Terms(2e6, 4, k_max, budget, bucket)
    header = Header(terms, 180, SMALL.header.levels)
    garbage = Policy(header, random.integers(-3, k_max + 5, header.bank_shape, dtype=np.int32))
    # Whole seconds make reports, arrivals and departures coincide.
    start = np.sort(random.integers(0, 6000, 40 * k_max)).astype(float)
    end = start + np.ceil(random.exponential(80, len(start)))
    times = np.unique(random.integers(-50, 6000, random.choice([5, 1000]))).astype(float)
    shares = np.clip(random.uniform(-0.1, 1.3, len(times)).round(2), 0, 1)
    traffic = Trace(start, end, capacity=recorded_capacity(times, shares))

    def share_at(time):
        return np.append(1.0, shares)[times.searchsorted(time, "right")]

    present, admitted = [], []
    for came, left, share in zip(start, end, share_at(start), strict=True):
        present = [other for other in present if other > came]
        admitted.append(len(present) + 1 <= k_max * share + 1e-9)
        present += [left] * admitted[-1].item()
    instants = np.unique(np.concatenate((start, end, times)).clip(start[0], start[-1]))
    users = start[admitted].searchsorted(instants, "right")
    users -= np.sort(end[admitted]).searchsorted(instants, "right")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "CHUNK", 150)
        assert sum(chunk.denied for chunk in events(traffic, k_max)) == admitted.count(False)
        for strategy in (
            Replay(Rules.of(terms)),
            Replay(Rules.of(garbage)),
            RootRule(terms),
            rivals.SpareChannels(terms, 1, 2, idle=2, margin=0.2),
        ):
            updates = updates_of(strategy, traffic, k_max)
            assert_within_budget(updates, terms)
            channels = np.append(k_max, updates["channels"])
            assert set(channels) <= set(range(4, k_max + 1))
            at = np.concatenate((instants, updates["time"]))
            held = channels[updates["time"].searchsorted(at, "right")]
            count = users[instants.searchsorted(at, "right") - 1]
            assert ((count <= held * share_at(at) + 1e-6) | (held == k_max)).all()


def test_the_measures_of_a_fade_worked_by_hand():
    # Two users throughout. They need 2 channels, then 4, and then don't fit in a quarter of 4.
    fade = recorded_capacity([100, 200], [0.5, 0.25])
    trace = Trace(np.array([0.0, 0, 300]), np.array([999.0, 999, 999]), capacity=fade)
    got = score(rivals.Ladder([4]), Terms(1000, 1, 4, 1, 2), trace)
    assert got.efficiency == pytest.approx((0.5 + 0.5 + 0.25) / (1 + 0.5 + 0.25))
    assert got.bandwidth_bps == pytest.approx((250 + 250 + 125) / 3)
    assert got.denied_share == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("k_min", "k_max", "load", "share"), [(4, 10, 4.4, 0.5), (10, 100, 45, 0.5), (10, 100, 45, 0.3)]
)
def test_a_steady_fade_does_as_well_as_tables_for_that_capacity(k_min, k_max, load, share):
    whole = Terms(1e6, k_min, k_max, 50, 10)
    reduced = Terms(1e6 * share, round(k_min * share), round(k_max * share), 50, 10)
    traffic = Generated(load, load, 180, 5e7 / load)
    best = simulate(train_exact(reduced, 180, [load], Estimator()), traffic).efficiency
    faded = replace(traffic, capacity=recorded_capacity([600], [share]))
    for tables in whole, train_exact(whole, 180, [load], Estimator()):
        assert simulate(tables, faded).efficiency == pytest.approx(best, abs=0.005)


def test_a_jittering_capacity_does_not_drain_the_bucket():
    terms, times = Terms(1e6, 2, 100, 60, 10), np.arange(0, DAY, 2)
    jitter = recorded_capacity(times, np.random.default_rng(0).uniform(0.7, 0.9, len(times)))
    updates = updates_of(Replay(Rules.of(terms)), Generated(30, 30, 180, DAY, capacity=jitter), 100)
    assert len(updates) > 500
    assert (updates["channels"] == 100).mean() < 0.01


def test_fades_leave_the_tables_between_a_fixed_margin_and_the_bound():
    terms, traffic = Terms(1e6, 10, 100, 50, 10), Generated(10, 40, 180, DAY, capacity=Fades())
    names = "pvp", "fixed-margin", "bound", "svc"
    got = [score_rival(name, terms, traffic).efficiency for name in names]
    got.insert(2, simulate(terms, traffic).efficiency)
    assert got == sorted(got)
    assert got[-1] == pytest.approx(1)


def test_fades_move_one_modulation_at_a_time():
    steps = Fades(gap=1000, step=100).steps()
    time, share = map(np.concatenate, zip(next(steps), next(steps), strict=True))
    assert set(share) == set(MODULATIONS)
    assert set(np.abs(np.diff(share, prepend=1))) == {0.25}
    assert np.diff(time)[share[:-1] == 1].mean() == pytest.approx(1000, rel=0.15)
    assert np.diff(time)[share[:-1] < 1].mean() == pytest.approx(100, rel=0.15)


@pytest.mark.parametrize(
    "text",
    [
        "seconds,bps\n0,5e6\n10,0\n20,30000000\n",
        "0,5000000\n10,0\n20,10000000\n",
        "seconds;bps\n0;5 000 000\n10;0\n20;10 000 000\n",
        "seconds;bps\n0;5.000.000\n10;0\n20;10.000.000\n",
        "Sector 3\n\nMbps;Seconds\n10;20\n7,5;10\n5;0\n0;10\n",
    ],
)
def test_a_file_gives_shares_in_order_of_time(text, tmp_path):
    (path := tmp_path / "capacity.csv").write_text(text)
    time, share = read_capacity(path, 1e7).recorded
    assert (time.tolist(), share.tolist()) == ([0, 10, 20], [0.5, 0, 1])


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("seconds,bps\n0,5e6\n10,-1\n", r"line 3.*below zero"),
        ("seconds,bps\n0,fast\n", r"line 2.*not a number"),
        ("seconds,speed\n0,1\n", "name its columns"),
        ("seconds,bps\n1.7e9,1e6\n1.8e9,1e6\n", "the traffic's clock"),
        ("seconds,bps\n0,5\n3600,7\n", "Check its units"),
    ],
)
def test_a_bad_file_names_the_cause(text, complaint, tmp_path):
    (path := tmp_path / "capacity.csv").write_text(text)
    with pytest.raises(InputError, match=complaint):
        headend.simulate(CONFIG, headend.Load(3, holding=60), capacity=path)


def test_a_link_with_no_policy_replays_a_file_and_writes_its_decisions(tmp_path):
    (path := tmp_path / "capacity.csv").write_text("seconds,bps\n3600,0\n7200,1e7\n10800,1e7\n")
    out, plot = tmp_path / "decisions.csv", tmp_path / "day.png"
    got = headend.simulate(
        CONFIG, headend.Load(2, holding=60), capacity=path, decisions=out, plot=plot, rivals="all"
    )
    assert got.hours == pytest.approx(3, abs=0.1)
    assert got.denied_share == pytest.approx(1 / 3, abs=0.08)
    assert {"root", "fixed-margin"} <= set(got.rivals)
    time, _, channels = np.loadtxt(out, delimiter=",", skiprows=1).T
    assert channels[time.searchsorted(HOUR, "right") - 1] == 10
    assert not ((time > HOUR) & (time < 2 * HOUR)).any()
    assert plot.stat().st_size
    assert math.isfinite(got.efficiency)
