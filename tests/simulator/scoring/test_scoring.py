import tracemalloc
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headend.policies.policy import Estimator, Header, Policy
from headend.policies.rules import Rules, terms_of
from headend.policies.solver.model import occupancy
from headend.policies.solver.training import spaced_loads, train_exact
from headend.policies.terms import Terms
from headend.simulator import traffic as module
from headend.simulator.events import events
from headend.simulator.scoring import rivals
from headend.simulator.scoring.bound import bounds
from headend.simulator.scoring.comparison import score_rival
from headend.simulator.scoring.replay import Replay
from headend.simulator.scoring.score import score, simulate
from headend.simulator.scoring.search import hill_climb
from headend.simulator.traffic import DAY, HOUR, Generated, Trace
from tests.controller.harness import LARGE, SMALL, Core, event, message
from tests.simulator.parts import assert_within_budget, changes_of, trace_of, updates_of

HOLDING = 1 / 0.00555
TERMS = SMALL.header.terms
STEADY = Generated(4.4, 4.4, HOLDING, 100 * DAY)


@pytest.mark.parametrize(
    ("policy", "traffic", "grain"),
    [
        (SMALL, Generated(0.2, 9, 180, DAY, 12), 1e-3),
        (SMALL, Generated(0.2, 9, 180, DAY, 12), 59),
        (SMALL.amended(estimator=Estimator(gain=0.1)), Generated(1, 6, 180, DAY, 12), 1e-3),
        (
            train_exact(Terms(2e6, 4, 10, 7, 3), 180, [4.4], Estimator()),
            replace(STEADY, seconds=DAY),
            1e-3,
        ),
        (LARGE, Generated(5, 120, 180, 2 * HOUR, 24), 1e-3),
        (TERMS, Generated(0.01, 9, 180, DAY, 12), 1e-3),
        (Terms(2e6, 2, 30, 20, 4), Generated(0.01, 9, 180, DAY, 12), 59),
        (Terms(2e6, 2, 400, 300, 40), Generated(5, 300, 180, HOUR, 24), 1e-3),
    ],
    ids=["small", "simultaneous", "fixed-gain", "one-table", "large", "built-in", "ties", "scaled"],
)
def test_the_daemon_makes_the_same_decisions(policy, traffic, grain, monkeypatch):
    start, end = (
        np.concatenate(part) // grain * grain for part in zip(*traffic.stays(), strict=True)
    )
    trace = Trace(start[end > start], end[end > start])
    instants = {}
    for kind, times in (("departure", trace.end), ("arrival", trace.start)):
        for user, time in enumerate(times.tolist()):
            instants.setdefault(time, []).append(event(kind, user))
    core = Core(policy, expire_after="never")
    core.now = trace.begin
    for time in sorted(time for time in instants if time <= trace.start[-1]):
        core.wait(time - core.now)
        core.now = time
        core.step(message(instants[time]))
    monkeypatch.setattr(module, "CHUNK", 100)
    ours = updates_of(Replay(Rules.of(policy)), trace, terms_of(policy).k_max)
    theirs = [update for update in core.updates if update.seq]
    assert len(ours) > 100
    assert ours["channels"].tolist() == [update.channels for update in theirs]
    assert ours["time"] == pytest.approx([update.ts for update in theirs], abs=1e-4, rel=0)
    assert not np.isin(ours["time"], list(instants)).all(), "some should come from timers"
    figures, counts = simulate(policy, trace), core.link.statistics
    used, usable = core.link.statistics.usage(core.now)
    assert figures.efficiency == pytest.approx(used / usable)
    assert figures.switches_per_hour * figures.hours == pytest.approx(counts.switches)
    assert figures.denied_share == counts.denied / counts.arrivals


def test_the_measures_of_a_run_worked_by_hand():
    # One user for an hour, three for half an hour, two for an hour; and one is refused.
    trace = trace_of((0, 9000), (3600, 5400), (3600, 9999), (4000, 8000), (9000, 9001))
    got = score(rivals.Ladder([2, 3]), Terms(600, 1, 3, 1, 2), trace)
    assert got.efficiency == pytest.approx((0.5 + 0.5 + 1) / 2.5)
    assert got.bandwidth_bps == pytest.approx(600 * 2 / (1 + 1.5 + 2))
    assert (got.updates, got.updates_per_hour, got.peak_updates_per_hour) == (3, 1.2, 2)
    assert got.updates_variance == 0.25
    assert (got.arrivals, got.denied_share, got.hours, got.intervals) == (5, 0.2, 2.5, {})


@pytest.mark.parametrize("rungs", [range(4, 11), *rivals.ARGIRIOU, [10]])
def test_ladders_match_their_closed_forms(rungs):
    chances, users = occupancy(10, 4.4), np.arange(11)
    channels = np.array([min(k for k in rungs if k >= n) for n in users])
    crossings = 2 * 4.4 / HOLDING * HOUR * chances[:-1] @ (np.diff(channels) > 0)
    got = score(rivals.Ladder(rungs), TERMS, STEADY)
    assert got.updates_per_hour == pytest.approx(crossings, rel=0.02)
    bandwidth = 2e6 * (chances @ (users / channels)) / (chances @ users)
    assert got.bandwidth_bps == pytest.approx(bandwidth, rel=0.005)


def test_confidence_intervals_hold_the_truth_about_as_often_as_they_claim():
    truth, held = occupancy(10, 4.4) @ np.arange(11), 0
    for seed in range(200):
        got = score(rivals.Ladder([10]), TERMS, Generated(4.4, 4.4, 1, 2000, seed=seed))
        low, high = got.intervals["mean_users"]
        held += low <= truth <= high
    assert 180 <= held <= 198


@pytest.mark.parametrize(
    ("channels", "budget", "loads", "peaks", "optimum"),
    [
        ((4, 10), 10, (4.4, 4.4), 2, 0.739),
        ((4, 10), 110, (4.4, 4.4), 2, 0.979),
        ((10, 100), 100, (84.01, 84.01), 2, 0.951),
        ((10, 100), 500, (18, 84), 2, 0.982),
        ((10, 100), 500, (18, 84), 100, 0.979),
    ],
)
def test_the_defaults_reach_the_optimum_on_the_thesis_traffic(
    channels, budget, loads, peaks, optimum
):
    policy = train_exact(
        Terms(2e6, *channels, budget, 10), HOLDING, spaced_loads(*loads), Estimator()
    )
    traffic = Generated(*loads, HOLDING, 1e6 / loads[1] * HOLDING, peaks)
    assert simulate(policy, traffic).efficiency == pytest.approx(optimum, abs=0.0015)


def test_the_rivals_are_well_tuned_and_fall_between_pvp_and_the_bound():
    names = "pvp", "auto-bandwidth", "headroom", "bound", "svc"
    got = [score_rival(name, SMALL, STEADY).efficiency for name in names]
    got.insert(3, simulate(SMALL, STEADY).efficiency)
    assert got == sorted(got)
    assert got[1] > 0.876
    assert got[2:5] == pytest.approx([0.911, 0.926, 0.980], abs=0.002)


@settings(max_examples=40)
@given(st.integers(0, 999), st.sampled_from([0.5, 30, 3000]), st.integers(2, 6))
def test_any_tables_and_the_budgeted_rivals_keep_the_promises(seed, budget, bucket):
    random, terms = np.random.default_rng(seed), Terms(2e6, 4, 10, budget, bucket)
    header = Header(terms, 180, SMALL.header.levels)
    garbage = Policy(header, random.integers(-3, 15, header.bank_shape, dtype=np.int32))
    traffic = Generated(0.1, 12, 180, 6 * HOUR, 20, burst_factor=4, seed=seed)
    (chunk,) = events(traffic, 10)
    spare, slack = random.integers(4, size=2).tolist()
    for strategy in (
        Replay(Rules.of(garbage)),
        rivals.ArrivalCounting(garbage, 1),
        rivals.SpareChannels(terms, spare, 2, idle=slack),
        rivals.SpareChannels(terms, spare, 2, interval=30),
    ):
        updates = updates_of(strategy, traffic, 10)
        assert_within_budget(updates, terms)
        channels = np.append(10, updates["channels"])
        assert set(channels) <= set(range(4, 11))
        assert (channels[updates["time"].searchsorted(chunk.time, "right")] >= chunk.users).all()


@pytest.mark.parametrize("chunk", [2, 1000])
@pytest.mark.parametrize(("quarters", "expected"), [(1, [900, 1800, 2700]), (4, [3600, 7200])])
def test_counting_estimators_follow_the_last_period(quarters, expected, chunk, monkeypatch):
    monkeypatch.setattr(module, "CHUNK", chunk)
    counts = [30, 10, 1, 1, 1, 1, 1, 1, 1]  # 6, 2 and then 0.2 erlangs
    starts = [900 * quarter + n for quarter, count in enumerate(counts) for n in range(count)]
    changes = changes_of(
        rivals.ArrivalCounting(SMALL, quarters), trace_of(*((t, t + 5) for t in starts)), 10
    )
    switches = changes[np.diff(changes["level"], prepend=0) != 0]
    assert switches["time"].tolist() == expected
    assert switches["level"][[0, -1]].tolist() == [len(SMALL.bank) - 1, 0]


@settings(max_examples=25)
@given(st.lists(st.integers(1, 9), min_size=3, max_size=3), st.sampled_from([2, 3]))
def test_no_schedule_passes_the_bound(lengths, allowed):
    trace = trace_of(*((2.5 * n, 2.5 * n + length) for n, length in enumerate(lengths)), (12, 13))
    (chunk,) = events(trace, 3)
    spans, users = np.diff(chunk.time), chunk.users[:-1]
    schedules = np.array(list(product(*(range(max(n, 1), 4) for n in users))))
    within = (np.diff(schedules, prepend=3) != 0).sum(axis=1) <= allowed
    best = (spans * users / schedules[within]).sum(axis=1).max() / spans[users > 0].sum()
    (bound,) = bounds(Terms(1, 1, 3, 1e-3, allowed), [1e-3], trace)
    assert best - 1e-9 <= bound <= best + 0.1


def test_memory_does_not_grow_with_the_hours():
    peaks = []
    for days in (10, 10, 200):
        tracemalloc.start()
        simulate(LARGE, Generated(84, 84, 180, days * DAY))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 2 * peaks[1]


def test_climbing_follows_a_ridge():
    grid = range(30)
    assert hill_climb(lambda x, y: -5 * (x - y) ** 2 - abs(x - 27), grid, grid) == (27, 27)
