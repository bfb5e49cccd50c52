import heapq
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from headend.policies.solver.model import occupancy
from headend.simulator import traffic as module
from headend.simulator.events import events
from headend.simulator.traffic import BURST_SHARE, DAY, HOUR, Generated, Trace

STEADY = Generated(20, 20, 100, 10 * DAY)


def drawn(traffic):
    return map(np.concatenate, zip(*traffic.stays(), strict=True))


def test_a_seed_repeats_its_traffic_and_another_does_not():
    first, again, other = (next(drawn(replace(STEADY, seed=seed))) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert first[0] != other[0]
    assert (np.diff(first) > 0).all()
    assert first[-1] < STEADY.seconds


@pytest.mark.parametrize(
    ("distribution", "median"),
    [
        ("exponential", np.log(2)),
        ("lognormal", np.exp(-0.5)),
        ("pareto", 1.1 * (2 ** (1 / 2.1) - 1)),
    ],
)
def test_stays_have_their_mean_and_shape_and_erlang_b_holds_for_each(distribution, median):
    traffic = replace(STEADY, distribution=distribution)
    start, end = drawn(traffic)
    assert np.mean(end - start) == pytest.approx(100, rel=0.02)
    assert np.median(end - start) == pytest.approx(100 * median, rel=0.02)
    denied = sum(chunk.denied for chunk in events(traffic, 22))
    assert denied / len(start) == pytest.approx(occupancy(22, 20)[-1], rel=0.06)


@pytest.mark.parametrize(("peaks", "stepped"), [(2, False), (3, False), (2, True)])
def test_arrivals_follow_the_day(peaks, stepped):
    start, _ = drawn(Generated(18, 84, 100, 10 * DAY, peaks, stepped))
    counts = np.bincount((start % DAY // 1800).astype(int))
    hours = np.arange(48) // 2 if stepped else np.arange(48) / 2 + 0.25
    loads = 51 - 33 * np.cos(2 * np.pi * peaks * hours / 24)
    assert counts / 10 / 1800 * 100 == pytest.approx(loads, rel=0.06)


def test_bursts_keep_the_load_and_vary_as_a_two_state_chain_does():
    start, _ = drawn(Generated(2, 2, 100, 200 * DAY, burst_factor=5, burst_length=300))
    counts = np.bincount((start // HOUR).astype(int))
    calm = 0.02 / (1 + 4 * BURST_SHARE)
    forgets = 1 / 300 / (1 - BURST_SHARE)
    swing = (4 * calm) ** 2 * BURST_SHARE * (1 - BURST_SHARE)
    assert counts.mean() == pytest.approx(72, rel=0.02)
    assert counts.var() == pytest.approx(72 + 2 * swing / forgets * (HOUR - 1 / forgets), rel=0.1)


@given(
    st.lists(st.tuples(st.integers(0, 15), st.integers(1, 8)), min_size=1, max_size=40),
    st.integers(1, 6),
)
def test_admission_matches_a_plain_heap_across_ties_and_chunks(stays, k_max):
    stays = sorted(stays, key=lambda stay: stay[0])
    expected, present, denied = {}, [], 0
    for start, length in stays:
        while present and present[0] <= start:
            left = heapq.heappop(present)
            expected[left] = (len(present), 0)
        if len(present) < k_max:
            heapq.heappush(present, start + length)
        else:
            denied += 1
        expected[start] = (len(present), expected.get(start, (0, 0))[1] + 1)
    start, length = np.array(stays, float).T.copy()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "CHUNK", 3)
        chunks = list(events(Trace(start, start + length), k_max))
    rows = [row for chunk in chunks for row in zip(*chunk[:3], strict=True)]
    assert rows == [(time, *state) for time, state in expected.items()]
    assert sum(chunk.denied for chunk in chunks) == denied
