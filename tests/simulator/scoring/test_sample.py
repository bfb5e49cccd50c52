import numpy as np
import pytest

from headend.simulator.scoring.sample import Sample, condensed
from headend.simulator.traffic import DAY, Generated
from tests.controller.harness import LARGE
from tests.simulator.parts import as_trace

BUSY = Generated(100, 500, 150, 3 * DAY)


@pytest.mark.parametrize("kind", [lambda traffic: traffic, as_trace])
def test_long_traffic_is_cut_down_and_keeps_its_loads(kind):
    sample = as_trace(condensed(kind(BUSY), 20_000))
    assert len(sample.start) == pytest.approx(20_000, rel=0.1)
    assert (sample.holding, sample.rate) == pytest.approx((150, BUSY.rate), rel=0.1)
    assert (np.diff(sample.start) >= 0).all()
    rates = np.histogram(sample.start, 23)[0] / (sample.seconds / 23)
    assert rates.max() > 3 * rates.min()


def test_short_traffic_stays_whole():
    day = Generated(10, 50, 150, DAY)
    assert condensed(day, 20_000) is day


def test_a_sample_of_long_traffic_is_small_and_covers_the_whole_cycle():
    sample = Sample(Generated(2, 80, 1, DAY / 4, 4), LARGE.header.terms, 20_000)
    assert sample.events == pytest.approx(40_000, rel=0.2)
    means = [piece.users.mean() for piece in sample.pieces]
    assert min(means) < 10
    assert max(means) > 70
