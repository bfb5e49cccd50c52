import numpy as np
import pytest

from headend.policies.terms import Terms
from headend.simulator.planning.budgets import plan
from headend.simulator.planning.sizing import size
from headend.simulator.traffic import DAY, HOUR, Generated, Trace

SMALL = Terms(2e6, 4, 10, 20, 10)


def test_the_least_budget_reaches_the_target_and_a_little_less_does_not():
    traffic = Generated(4.4, 4.4, 180, 20 * DAY)
    least = plan(SMALL, traffic, [10], target=0.9).least_budget
    short, enough = plan(SMALL, traffic, [least - 1, least]).budgets
    assert short.efficiency < 0.9 <= enough.efficiency < enough.rivals["bound"].efficiency
    assert plan(SMALL, traffic, [10], target=0.3).least_budget == 0


@pytest.mark.parametrize(("load", "channels"), [(4.46, 10), (4.47, 11), (84.06, 100), (84.1, 101)])
def test_sizing_agrees_with_published_erlang_b_tables(load, channels):
    sizing = size(SMALL, Generated(1, load, 180, DAY), 0.01)
    assert (sizing.channels_needed, sizing.capacity_needed_bps) == (channels, channels * 2e5)


def test_a_log_is_sized_by_its_busiest_hour():
    trace = Trace(np.array([0, 1, 1, 1.5, 5]) * HOUR, np.array([3, 2, 2, 2, 6]) * HOUR)
    assert size(SMALL, trace, 0.01).peak_load == pytest.approx(3.5)
