import numpy as np
import pytest

from headend.errors import InputError
from headend.policies.policy import Estimator
from headend.policies.solver.iteration import table_average_reward
from headend.policies.solver.model import Model
from headend.policies.solver.training import train_exact
from headend.policies.terms import Terms
from headend.simulator.fitting.fit import Fitter, fit, halves
from headend.simulator.scoring.score import simulate
from headend.simulator.traffic import DAY, HOUR, Generated, Trace
from tests.simulator.parts import as_trace

SMALL = Terms(2e6, 4, 10, 20, 10)


def office(days, seed):
    """Users come in a morning rush and stay the working day, which is far from the model."""
    random = np.random.default_rng(seed)
    start = np.sort(
        DAY * random.integers(days, size=18 * days) + random.normal(8, 0.6, 18 * days) * HOUR
    )
    return Trace(start, start + random.normal(8, 1, len(start)) * HOUR)


def test_fitting_wins_on_unseen_days_and_says_truly_by_how_much():
    terms, log, future = Terms(1e6, 2, 30, 0.5, 6), office(40, 1), office(200, 2)
    policy, held_out = fit(terms, log)
    got = simulate(policy, future).efficiency
    assert got > simulate(Fitter(terms, log).exact[0], future).efficiency + 0.05
    assert held_out.efficiency == pytest.approx(got, abs=0.02)
    assert held_out.kept == "adjusted"
    assert policy.header.holding == pytest.approx(np.mean(log.end - log.start))
    assert not any(level.certificate for level in policy.header.levels)


def test_fitting_to_a_few_hours_of_noise_stays_near_the_optimum():
    future = Generated(4.4, 4.4, 180, 100 * DAY)
    optimum = simulate(train_exact(SMALL, 180, [4.4], Estimator()), future).efficiency
    policy, _ = fit(SMALL, as_trace(Generated(4.4, 4.4, 180, 12 * HOUR, seed=1)))
    assert simulate(policy, future).efficiency > optimum - 0.01


def test_given_settings_are_kept_and_certificates_are_for_the_assumed_stay():
    fitter = Fitter(SMALL, office(10, 1), 3, {"memory": 0.7, "hysteresis": 0.4})
    for policy in fitter.stages(office(10, 1)):
        assert (policy.header.estimator.memory, policy.header.estimator.hysteresis) == (0.7, 0.4)
        assert len(policy.bank) == 3
    header, bank = fitter.exact[1].header, fitter.exact[1].bank
    stay, level = header.assumed_stay, header.levels[1]
    average_reward = table_average_reward(
        Model.of(SMALL, level.load * stay, header.holding * stay), bank[1]
    )
    assert stay != 1
    assert level.certificate == pytest.approx((average_reward, average_reward), abs=1e-5)


def test_halves_are_whole_days_where_there_are_several():
    first, second = halves(office(9, 1))
    assert first.start[-1] // DAY < second.start[0] // DAY
    assert len(first.start) + len(second.start) == 18 * 9
    for start in (np.arange(5.0), np.zeros(100)):
        with pytest.raises(InputError, match="too short"):
            halves(Trace(start, start + 1))
