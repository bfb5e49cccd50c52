"""Finds the few times that a wrong clock wrote. Stays and times are in order of start."""

import numpy as np

from headend.simulator.logs.columns.times import LATEST
from headend.simulator.logs.stays.stay_table import StayTable
from headend.simulator.traffic import DAY, Floats

_TWO_YEARS = 2 * 366 * DAY
_OUTLYING_SHARE = 0.1
_LEAST_GAP, _GAP_RATIO = 2 * DAY, 6


def drop_other_years(stays: StayTable) -> None:
    """Set aside times, such as 1970, that are years from the middle half of the starts."""
    low, high = stays.start[len(stays) // 4], stays.start[(3 * len(stays) - 1) // 4]
    reach = max(20 * (high - low), _TWO_YEARS)
    early = stays.start < max(low - reach, -LATEST)
    late = np.fmax(stays.start, stays.end) > min(high + reach, LATEST)
    stays.drop("far_off", early | late)


def find_period(stays: StayTable) -> tuple[float, float]:
    """The first and the last start that belong to the log."""
    period = range_without_outliers(stays.start)
    if period == (stays.start[0], stays.start[-1]):
        return period
    # Where stays are long, days may pass with no arrival.
    lengths = np.nan_to_num(stays.end - stays.start, nan=np.inf)
    return range_without_outliers(stays.start, 5 * np.quantile(lengths, 0.75, method="lower"))


def range_without_outliers(times: Floats, least_gap: float = 0.0) -> tuple[float, float]:
    """The first and the last of `times`, but for a few beyond a gap far wider than any other."""
    few, gaps = int(_OUTLYING_SHARE * len(times)), np.diff(times)
    if not few:
        return times[0], times[-1]
    wide = np.flatnonzero(gaps > max(_LEAST_GAP, least_gap, _GAP_RATIO * gaps[few:-few].max()))
    first = wide[wide < few].max(initial=-1) + 1
    last = wide[wide >= few].min(initial=len(times) - 1)
    return times[first], times[last]
