import math

import numpy as np
import pytest

from headend.policies.levels import switch_level, thresholds_for
from headend.policies.load_filter import load_after_arrival

STAY = 180


@pytest.mark.parametrize("gain", [0.0, 0.01])
def test_the_estimate_settles_on_the_load(gain):
    load, estimates = 1.0, []
    for gap in np.random.default_rng(0).exponential(STAY / 40, 20_000):
        load = load_after_arrival(load, gap, STAY, 2 * STAY, gain)
        estimates.append(load)
    assert np.mean(estimates[2000:]) == pytest.approx(40, rel=0.03)


def test_hysteresis_follows_the_thesis_example():
    loads = np.arange(18.0, 85, 2)
    thresholds, level, chosen = thresholds_for(loads, 1), 13, []
    for load in 19, 21.5, 18.5, 22.5, math.inf:
        level = switch_level(thresholds, level, load)
        chosen.append(loads[level])
    assert chosen == [20, 20, 20, 22, 84]
