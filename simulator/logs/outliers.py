"""Finds the few times and lengths that a wrong clock or a clean-up job wrote, and not real ones."""

import numpy as np

from headend.simulator.logs.draft import Mask
from headend.simulator.logs.times import LATEST
from headend.simulator.traffic import DAY, HOUR, Floats

LONG = 12 * HOUR
"""No shorter stay is suspect."""

_FEW = 0.1
_LEAST_GAP, _GAP_RATIO = 2 * DAY, 6
_YEARS = 2 * 366 * DAY
_JUMP, _SPACINGS = 4.0, 8.0


def years_around(times: Floats) -> tuple[float, float]:
    """Bounds that only a time such as 1970 passes. `times` are in order."""
    low, high = times[len(times) // 4], times[(3 * len(times) - 1) // 4]
    reach = max(20 * (high - low), _YEARS)
    return max(low - reach, -LATEST), min(high + reach, LATEST)


def main_part(times: Floats, least_gap: float = 0.0) -> tuple[float, float]:
    """The first and last of `times`, in order, but for a few beyond a gap like no other."""
    few, some = int(_FEW * len(times)), np.append(times[:: len(times) // 1000 + 1], times[-1])
    if not few or np.diff(some).max() <= _LEAST_GAP:
        return times[0], times[-1]
    gaps = np.diff(times)
    wide = np.flatnonzero(gaps > max(_LEAST_GAP, least_gap, _GAP_RATIO * gaps[few:-few].max()))
    first = wide[wide < few].max(initial=-1) + 1
    return times[first], times[wide[wide >= few].min(initial=len(times) - 1)]


def overlong(start: Floats, end: Floats) -> Mask:
    """The few closed stays that stand apart above the rest.

    A heavy tail thins out steadily: the logarithm of the ratio of the kth longest stay to the next,
    times k, is about the same for every k (Hill's estimator). These are beyond a step far larger.
    Or they all end at one instant, and are longer than any that doesn't.
    """
    lengths = np.nan_to_num(end - start)
    closed = int(np.count_nonzero(lengths))
    if closed < 10:
        return np.zeros(len(start), np.bool_)
    few = max(closed // 20, 2)
    count = min(max(2 * few, few + 20), closed - 1)
    top = np.argpartition(-lengths, count)[: count + 1]
    top = top[np.argsort(-lengths[top])]
    steps = -np.diff(np.log(lengths[top]))
    spacings = steps * np.arange(1, count + 1)
    limit = np.inf
    for k in np.flatnonzero((steps[:few] > np.log(_JUMP)) & (lengths[top[:few]] > LONG)):
        if spacings[k] > _SPACINGS * spacings[k + 1 : k + 21].mean():
            limit = lengths[top[k + 1]]
    _, instant, sharing = np.unique(end[top], return_inverse=True, return_counts=True)
    alone = top[sharing[instant] < 3]
    if len(alone) and (lengths > 2 * lengths[alone[0]]).sum() <= few:
        limit = min(limit, max(2 * lengths[alone[0]], LONG))
    return np.asarray(lengths > limit)
