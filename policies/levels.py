"""Which table to use: level switching with hysteresis (thesis, 4.8.2)."""

import numpy as np
from numpy.typing import NDArray

FALL, RISE = range(2)

Thresholds = NDArray[np.float64]
"""For each level, the loads below and above which it is left."""


def switch_level(thresholds: Thresholds, level: int, load: float) -> int:
    while load > thresholds[level, RISE]:
        level += 1
    while load < thresholds[level, FALL]:
        level -= 1
    return level


def thresholds_for(loads: NDArray[np.float64], hysteresis: float) -> Thresholds:
    middle, margin = (loads[1:] + loads[:-1]) / 2, hysteresis * np.diff(loads) / 2
    return np.column_stack((np.append(0.0, middle - margin), np.append(middle + margin, np.inf)))
