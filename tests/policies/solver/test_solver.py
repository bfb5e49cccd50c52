import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from headend.errors import InputError
from headend.policies.solver.iteration import solve, table_average_reward
from headend.policies.solver.model import Model, ideal_average_reward, occupancy
from headend.policies.table import KEEP_MAX
from headend.policies.terms import Terms

MU = 0.00555


@pytest.mark.parametrize(
    ("k_min", "k_max", "load", "budget", "average_reward"),
    [(4, 10, 4.4, 50, 0.77426), (10, 100, 84.01, 500, 0.98080)],
)
def test_average_reward_on_the_thesis_links(k_min, k_max, load, budget, average_reward):
    solution = solve(Model(k_min, k_max, 10, load, budget / 3600 / MU))
    assert solution.low == pytest.approx(average_reward, abs=5e-6)
    assert solution.high - solution.low < 1e-5


def linear_program(model):
    """The optimal average reward over all policies, with no bands, columns or iteration."""
    k_min, k_max, bucket, load, refill, channel_time = model
    counts = range(k_min, k_max + 1)
    states = list(itertools.product(range(k_max + 1), counts, range(bucket + 1)))
    states = [(n, k, b) for n, k, b in states if n <= k + 1 and (b or k == k_max)]
    row = {state: index for index, state in enumerate(states)}
    columns, rewards = [], []
    for n, k, b in states:
        choices = [(k, b)] * (k >= n)
        choices += [(j, b - 1) for j in counts if j >= n and j != k and b > (j < k_max)]
        for j, left in choices:
            flow = np.zeros(len(states) + 1)
            moves = [((n + 1, j, left), load), ((n - 1, j, left), n), ((n, j, left + 1), refill)]
            for state, rate in moves:
                if state in row:
                    flow[row[state]] += rate
                    flow[row[n, k, b]] -= rate
            flow[-1] = 1
            columns.append(flow)
            rewards.append(1 - j / k_max if channel_time else n / j)
    totals = [0] * len(states) + [1]
    return -linprog(-np.array(rewards), A_eq=np.array(columns).T, b_eq=totals).fun


@settings(max_examples=40)
@given(
    st.integers(1, 3),
    st.integers(0, 4),
    st.integers(2, 4),
    st.floats(0.3, 8),
    st.floats(0.05, 20),
    st.booleans(),
)
def test_average_reward_matches_brute_force(k_min, more, bucket, load, refill, channel_time):
    model = Model(k_min, k_min + more, bucket, load, refill, channel_time)
    solution = solve(model)
    assert solution.low == pytest.approx(linear_program(model), abs=2e-6)
    assert table_average_reward(model, solution.table) == pytest.approx(solution.low, abs=1e-7)


def test_every_table_is_certified_however_odd_the_link():
    random = np.random.default_rng(1)
    for _ in range(150):
        k_max = int(random.choice([1, 2, 5, 30, 55]))
        load, refill = k_max * 10 ** random.uniform(-3, 0.7), 10 ** random.uniform(-3, 4)
        bucket = int(random.choice([2, 3, 10]))
        solution = solve(Model(int(random.integers(1, k_max + 1)), k_max, bucket, load, refill))
        assert -1e-9 < solution.high - solution.low < 1e-5


def test_a_crowded_link_keeps_k_max_outside_its_band():
    model = Model(2, 30, 5, 30.8, 0.267)
    solution = solve(model)
    plain_bands = solution.table.copy()
    plain_bands[..., KEEP_MAX] = 0
    assert table_average_reward(model, plain_bands) < solution.low - 1e-7


def test_closed_forms_at_the_extremes():
    terms = Terms(2e6, 4, 10, 50, 10)
    lavish = solve(Model(4, 10, 10, 4.4, 1e5))
    assert lavish.low == pytest.approx(ideal_average_reward(terms, 4.4), abs=1e-6)
    never_changes = np.full_like(lavish.table, 10)
    mean_users = 4.4 * (1 - occupancy(10, 4.4)[-1])
    assert table_average_reward(Model(4, 10, 10, 4.4, 2.5), never_changes) == pytest.approx(
        mean_users / 10
    )
    assert occupancy(100, 84.01)[-1] == pytest.approx(0.01, abs=2e-4)  # Erlang B


def test_too_large_a_problem_is_refused():
    with pytest.raises(InputError, match="smaller bucket"):
        solve(Model(10, 5000, 10, 100.0, 25.0))


def test_a_table_that_is_not_proved_optimal_is_refused(monkeypatch):
    monkeypatch.setattr("headend.policies.solver.iteration._MAX_ROUNDS", 1)
    with pytest.raises(InputError, match="No table could be proved optimal"):
        solve(Model(4, 10, 10, 4.4, 2.5))


def test_the_certificate_is_for_the_stored_table(monkeypatch):
    def lose_the_bands(model, iterate, table):
        table[:] = model.k_max

    monkeypatch.setattr("headend.policies.solver.sweeps.to_bands", lose_the_bands)
    with pytest.raises(InputError, match="No table could be proved optimal"):
        solve(Model(4, 10, 10, 4.4, 2.5))
