import math
import tracemalloc

import numpy as np
import pytest

from headend.policies import estimate
from headend.policies.builtin import grid
from headend.policies.builtin.estimator import MEMORY
from headend.policies.capacity import FULL
from headend.policies.decision import adopted_level, decide, level_rank, quiet_time
from headend.policies.policy import Estimator
from headend.policies.rules import Rules
from headend.policies.solver.builtin import models
from headend.policies.solver.iteration import solve, table_average_reward
from headend.policies.solver.training import train_exact
from headend.policies.terms import MAX_BUCKET, MAX_CHANNELS, Terms
from headend.simulator.scoring.comparison import score_rival
from headend.simulator.scoring.score import simulate
from headend.simulator.traffic import DAY, HOUR, Generated
from tests.controller.harness import SMALL

RULES = Rules.of(Terms(1e6, 2, 100, 60, 10)).uncompiled()


def observed(traffic, rules=RULES):
    """The time and estimate after each event."""
    start, end = map(np.concatenate, zip(*traffic.stays(), strict=True))
    moves = sorted(
        [(t, 1) for t in start.tolist()] + [(t, -1) for t in end[end < start[-1]].tolist()]
    )
    state, users = estimate.initial(rules, 0.0), 0
    for now, move in moves:
        step = estimate.after_arrival if move > 0 else estimate.after_departure
        state, users = step(rules, state, users, now), users + move
        yield now, state


@pytest.mark.parametrize("bucket", grid.BUCKETS)
def test_a_sample_of_the_tables_is_as_good_as_the_solver_s(bucket):
    every, bank = models(bucket), grid.bank(bucket)[0]
    firsts = np.cumsum([0, *(model.k_max + 1 for model in every)])
    assert firsts[-1] == len(bank)
    assert set(grid.index()[:, :, grid.FIRST_ROW].flat) <= set(firsts)
    for place in np.random.default_rng(bucket).choice(len(every), 8):
        table = bank[firsts[place] : firsts[place + 1]].astype(np.int32)
        assert table_average_reward(every[place], table) == pytest.approx(
            solve(every[place]).low, abs=2e-5
        )


def test_the_file_is_small_and_links_of_every_size_share_it():
    assert grid.PATH.stat().st_size < 5e6
    tracemalloc.start()
    kept = [Rules.of(Terms(1e6, 1, size, 60, 10)).uncompiled() for size in range(1, 5001)]
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held / len(kept) < 3000


@pytest.mark.parametrize(("load", "stay"), [(20, 30), (20, 3000), (3, 400)])
def test_the_estimates_find_a_steady_load_and_stay(load, stay):
    run = list(observed(Generated(load, load, stay, 5000 * stay / load, distribution="lognormal")))
    loads = [estimate.estimated_load(RULES, state, now) for now, state in run[len(run) // 2 :]]
    stays = [estimate.mean_stay(RULES, state) for _, state in run[len(run) // 2 :]]
    assert np.median(loads) == pytest.approx(load, rel=0.2)
    assert np.median(stays) == pytest.approx(stay, rel=0.15)


def test_the_memory_is_short_for_ramps_and_long_for_steady_traffic():
    ramps, steady = Generated(0.1, 40, 180, 2 * DAY, 144), Generated(20, 20, 180, 2 * DAY)
    short, long = (np.median([state[MEMORY] for _, state in observed(t)]) for t in (ramps, steady))
    assert short < 120
    assert long > 3 * 120


def test_a_silent_link_wakes_a_few_times_and_then_never():
    *_, (now, state) = observed(Generated(80, 80, 180, HOUR))
    for _ in range(30):
        _, level = decide(RULES, 0, 0, 2, 10.0, 0, state, FULL, now)
        now += quiet_time(RULES, 10.0, level, state, FULL, now)
        if now == math.inf:
            break
    assert now == math.inf
    assert level_rank(RULES, level)[0] == 0


def test_an_estimate_survives_a_change_of_kind():
    trained = Rules.of(SMALL).uncompiled()
    saved = estimate.from_load(3.0, 50.0)
    assert estimate.adopted(trained, saved) == saved
    carried = estimate.adopted(RULES, saved)
    assert estimate.estimated_load(RULES, carried, 50.0) == pytest.approx(3.0)
    back = estimate.adopted(trained, carried)
    assert estimate.estimated_load(trained, back, 50.0) == pytest.approx(3.0, rel=0.01)
    level = adopted_level(trained, adopted_level(RULES, 0, carried, 50.0), back, 50.0)
    assert SMALL.header.levels[level].load == pytest.approx(3.0, abs=0.3)


def test_every_size_bucket_and_budget_reads_inside_the_tables():
    """Uncompiled, where an index outside them raises an error."""
    random = np.random.default_rng(1)

    def draw(low, high):
        return math.exp(random.uniform(math.log(low), math.log(high)))

    for _ in range(5000):
        k_max, bucket = round(draw(1, MAX_CHANNELS)), round(draw(2, MAX_BUCKET))
        terms = Terms(1e6, round(draw(1, k_max)), k_max, draw(1e-4, 1e7), bucket)
        rules, users = Rules.of(terms).uncompiled(), round(draw(1, 2 * k_max)) - 1
        state = draw(1e-9, 1e5), 0.0, 0.0, draw(1e-3, 1e7), 4.0, draw(1e-6, 1e9)
        fade = (share := random.random(), 0.0, share * random.random(), draw(1e-6, 100))
        for capacity in FULL, fade:
            tokens, level = random.uniform(1, bucket), int(random.integers(300))
            channels, _ = decide(rules, users, 0, k_max, tokens, level, state, capacity, 1.0)
            assert type(channels) is int
            assert max(terms.k_min, min(users / capacity[0], k_max)) <= channels <= k_max


@pytest.mark.parametrize(
    ("k_min", "k_max", "budget", "bucket", "load"),
    [
        (4, 10, 50, 10, 4.4),
        (10, 100, 500, 10, 84),
        (2, 40, 60, 2, 20),
        (2, 40, 60, 7, 20),
        (2, 20, 60, 60, 10),
        (90, 100, 50, 10, 80),
        (2, 300, 20, 10, 240),
        (2, 300, 3000, 10, 100),
    ],
)
def test_they_come_close_to_tables_solved_for_the_link(k_min, k_max, budget, bucket, load):
    terms, traffic = (
        Terms(1e6, k_min, k_max, budget, bucket),
        Generated(load, load, 180, 8e7 / load),
    )
    exact = simulate(train_exact(terms, 180, [load], Estimator()), traffic)
    assert simulate(terms, traffic).efficiency > exact.efficiency - 0.004


def test_they_beat_the_tuned_rivals_on_a_bursty_day():
    terms, traffic = Terms(1e6, 2, 60, 20, 10), Generated(2, 25, 180, 20 * DAY, burst_factor=3)
    rivals = (score_rival(name, terms, traffic).efficiency for name in ("root", "headroom"))
    assert simulate(terms, traffic).efficiency > max(rivals)
