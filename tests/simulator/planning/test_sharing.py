import numpy as np
import pytest

from headend.simulator.planning.sharing import condensed
from headend.simulator.traffic import DAY, Generated, Trace

BUSY = Generated(100, 500, 150, 3 * DAY)


def as_log(traffic):
    return Trace(*map(np.concatenate, zip(*traffic.stays(), strict=True)))


@pytest.mark.parametrize("kind", [lambda traffic: traffic, as_log])
def test_long_traffic_is_cut_down_and_keeps_its_loads(kind):
    sample = as_log(condensed(kind(BUSY), budget=1200))
    assert len(sample.start) == pytest.approx(20_000, rel=0.1)
    assert (sample.holding, sample.rate) == pytest.approx((150, BUSY.rate), rel=0.1)
    assert (np.diff(sample.start) >= 0).all()
    rates = np.histogram(sample.start, 23)[0] / (sample.seconds / 23)
    assert rates.max() > 3 * rates.min()


def test_short_traffic_stays_whole():
    day = Generated(10, 50, 150, DAY)
    assert condensed(day, budget=1200) is day
