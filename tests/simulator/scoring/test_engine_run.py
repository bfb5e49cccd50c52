from dataclasses import asdict, replace

import numpy as np
import pytest

import headend
from headend.errors import InputError
from headend.policies.rules import terms_of
from headend.policies.terms import Terms
from headend.simulator.capacity import Fades
from headend.simulator.scoring import engine_run, rivals
from headend.simulator.scoring.engine_run import (
    EngineRun,
    LateStart,
    may_miscount,
    simulate_link,
)
from headend.simulator.scoring.score import score, simulate
from headend.simulator.traffic import DAY, HOUR, Generated
from tests.controller.harness import LARGE, SMALL, Core, event, profiles
from tests.simulator.parts import as_trace, recorded_capacity, trace_of
from tests.simulator.test_capacity import CONFIG

BUILT_IN = Terms(2e6, 2, 10, 60, 10)
HEAVY = Generated(2, 9, 900, 2 * DAY, distribution="pareto", seed=1)


def profile(policy=SMALL, **settings):
    return profiles(policy, **settings).get("a")


class Updates(list):
    def __init__(self, k_max):
        self.channels = k_max

    def __call__(self, _, changes):
        for time, _, channels, _ in changes.tolist():
            if channels != self.channels:
                self.channels = channels
                self.append((time, channels))


def test_overbooked_and_overfull_time_worked_by_hand():
    # A ladder of 3 and 4 never overbooks. Held at 3 of 4 channels, a half link carries 1.5 users.
    fade = recorded_capacity([100, 200, 300], [0.5, 0.25, 1])
    trace = replace(trace_of((0, 999), (0, 999), (400, 999)), capacity=fade)
    ladder, terms = rivals.Ladder([3, 4]), Terms(1000, 1, 4, 1, 2)
    got = score(ladder, terms, trace)
    assert (got.overbooked_share, got.overfull_share) == (0, 0.25)
    got = score(lambda chunk: rivals.Ladder([3, 4])(chunk)[:1], terms, trace)
    assert (got.overbooked_share, got.overfull_share) == (0.25, 0.25)
    assert got.efficiency == pytest.approx((2 / 3 + 0.5 + 0.25 + 2 / 3) / (1 + 0.5 + 0.25 + 1))


@pytest.mark.parametrize("capacity", [None, Fades(1800, 200)], ids=["steady", "fading"])
@pytest.mark.parametrize(
    ("policy", "traffic"),
    [
        (SMALL, Generated(0.2, 9, 180, DAY / 2, 12)),
        (BUILT_IN, Generated(0.2, 9, 180, DAY / 2, 12)),
        (LARGE, Generated(5, 60, 180, 3 * HOUR, 24)),
    ],
    ids=["small", "built-in", "large"],
)
def test_the_compiled_loop_and_the_engine_agree(policy, traffic, capacity, monkeypatch):
    monkeypatch.setattr(engine_run, "_ROWS", 100)
    trace, terms = replace(as_trace(traffic), capacity=capacity), terms_of(policy)
    compiled, driven = Updates(terms.k_max), Updates(terms.k_max)
    run = EngineRun(profile(policy), trace)
    theirs = asdict(score(run, terms, trace, [driven], chunks=run.chunks()))
    ours = asdict(simulate(policy, trace, [compiled]))
    assert len(compiled) > 100
    assert np.array(compiled) == pytest.approx(np.array(driven), abs=1e-4, rel=0)
    assert ours.pop("intervals") == theirs.pop("intervals")
    assert ours == pytest.approx(theirs)
    assert ours["overbooked_share"] == 0
    assert (ours["overfull_share"] > 0) == bool(capacity)


@pytest.mark.parametrize(
    ("policy", "settings", "start", "counter"),
    [
        (SMALL, {"expire_after": "20 min"}, None, "expired"),
        (BUILT_IN, {"expire_after": "20 min"}, None, "expired"),
        (SMALL, {"warmup": "1 min"}, LateStart(HOUR, DAY), "displaced"),
        (SMALL, {"warmup": "1 min"}, LateStart(6 * HOUR, DAY), "denied"),
        (BUILT_IN, {"warmup": None}, LateStart(6 * HOUR, DAY), "denied"),
    ],
    ids=["expiry", "built-in-expiry", "giving-way", "short-warm-up", "default-warm-up"],
)
def test_it_scores_what_the_daemon_would_publish(policy, settings, start, counter):
    trace, core, updates = as_trace(HEAVY), Core(policy, **settings), Updates(10)
    begin = core.now = trace.begin + (start.after if start else 0)
    end = begin + start.span if start else trace.start[-1]
    present = set(np.flatnonzero((trace.start < begin) & (trace.end > begin))[:10].tolist())
    moments = [(time, "arrival", user) for user, time in enumerate(trace.start.tolist())]
    moments += [(time, "departure", user) for user, time in enumerate(trace.end.tolist())]
    counts = [(begin, len(present))]
    if start:
        core.reload(policy, name="a", **settings)
    for time, kind, user in sorted(each for each in moments if begin <= each[0] <= end):
        if kind == "arrival" or user in present:
            core.wait(time - core.now)
            core.send(event(kind, user))
            present ^= set() if core.refused[-1:] == [str(user)] else {user}
            counts.append((time, len(present)))
    core.wait(end - core.now)
    published = np.array([(update.ts, update.channels) for update in core.updates])
    (times, users), samples = np.array(counts).T, np.linspace(begin, end, 100_000)
    users = users[times.searchsorted(samples, "right") - 1]
    channels = published[published[:, 0].searchsorted(samples, "right") - 1, 1]

    got = simulate_link(profile(policy, **settings), trace, start, [updates])
    assert getattr(core.link.statistics, counter)
    assert np.array(updates) == pytest.approx(published[np.diff(published[:, 1], prepend=10) != 0])
    assert got.hours * HOUR == pytest.approx(end - begin)
    assert got.denied_share == len(core.refused) / got.arrivals
    assert got.overfull_share == pytest.approx((users > 10).mean(), abs=2e-4)
    assert got.overfull_share
    overbooked = (users > channels) & (users <= 10)
    assert got.overbooked_share == pytest.approx(overbooked.mean(), abs=2e-4)


@pytest.mark.parametrize("shift", [0, -1e6, 1.8e9])
def test_users_who_expire_are_really_still_there(shift):
    trace = trace_of(*[(shift, shift + 9999)] * 6, (shift + 4000, shift + 4001))
    assert simulate_link(profile(), trace).overbooked_share == 0
    got = simulate_link(profile(expire_after=1000), trace)
    assert (got.overbooked_share, got.mean_users) == pytest.approx((0.75, 6))


def test_a_snapshot_spares_a_late_start_its_warm_up():
    trace = trace_of(*[(0, 9999)] * 6, (9000, 9001))
    link = profile(warmup=1000)
    assert simulate_link(link, trace, LateStart(10, 4000)).overbooked_share == pytest.approx(0.75)
    told = simulate_link(link, trace, LateStart(10, 4000, blind=False))
    assert (told.overbooked_share, told.mean_channels < 9) == (0, True)


@pytest.mark.parametrize(
    ("newcomer", "settings", "expected"),
    [
        (9500, {}, False),  # refused, though the others are long silent
        (9500, {"expire_after": "never"}, False),
        (8000, {"expire_after": 19_000}, True),
        (8000, {"expire_after": 21_000}, False),
    ],
)
def test_the_engine_runs_only_where_it_could_differ(newcomer, settings, expected):
    trace = trace_of(*[(0, 20_000)] * 10, (newcomer, newcomer + 1), (30_000, 30_001))
    assert may_miscount(profile(**settings), trace) == expected
    got = simulate_link(profile(**settings), trace)
    assert bool(got.overbooked_share + got.overfull_share) == expected


def test_generated_traffic_is_judged_by_its_own_stays():
    busy = Generated(9, 9, 180, 30 * DAY)
    assert not may_miscount(profile(), busy)
    assert not may_miscount(profile(expire_after="3 h"), busy)
    assert may_miscount(profile(expire_after="3 h"), replace(busy, distribution="pareto"))
    assert may_miscount(profile(expire_after="20 min"), busy)


def test_the_api_starts_blind_and_applies_the_links_settings(tmp_path):
    config = {"links": {"a": CONFIG["links"]["a"] | {"warmup": 0}}}
    load = headend.Load(5, holding="10h", hours=100)
    got = headend.simulate(config, load, blind_at="2d", span="5h", plot=tmp_path / "day.png")
    assert got.hours == pytest.approx(5)
    assert got.overbooked_share > 0.5
    assert not got.intervals
    assert headend.simulate(CONFIG, load, blind_at="2d", span="5h").overbooked_share == 0


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"span": "1h"}, "needs `blind_at=`"),
        ({"blind_at": "soon"}, "not a duration"),
        ({"blind_at": "3h"}, "lasts 2.0 hours"),
        ({"blind_at": "1h", "span": 0}, "a second or longer"),
        ({"blind_at": "1h", "rivals": "root"}, "no warm-up"),
    ],
)
def test_a_bad_blind_start_names_the_cure(options, complaint):
    with pytest.raises(InputError, match=complaint):
        headend.simulate(CONFIG, headend.Load(2, holding=60, hours=2), **options)
