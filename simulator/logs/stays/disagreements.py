"""Chooses between a stay's end and its duration, where the two disagree."""

import numpy as np

from headend.simulator.logs.stays.stay_table import Mask
from headend.simulator.traffic import HOUR, Floats

_RANK_NOISE = 0.4
"""The standard deviation of the difference of two random ranks, each from 0 to 1."""


def duration_is_likelier(start: Floats, end: Floats, duration: Floats, disagreeing: Mask) -> Mask:
    """For each disagreeing row. Faults mostly lengthen a stay, so the shorter of the two wins.

    The longer wins where, over all the rows that disagree in one direction, it is clearly more
    like the log's other stays.
    """
    others = (end - start)[~disagreeing & (end > start)]
    others = np.sort(others[:: len(others) // 10_000 + 1])
    start, end, duration = start[disagreeing], end[disagreeing], duration[disagreeing]
    elapsed = end - start
    chosen = (duration > 0) & ((duration < elapsed) | (elapsed <= 0))

    def distance_from_median(lengths: Floats) -> float:
        """Of their mean rank among the other stays."""
        return abs(float(others.searchsorted(lengths).mean()) / max(len(others), 1) - 0.5)

    for shorter, longer in (duration, elapsed), (elapsed, duration):
        if (rows := (shorter > 0) & (shorter < longer)).any():
            margin = _RANK_NOISE / rows.sum() ** 0.5
            if distance_from_median(longer[rows]) + margin < distance_from_median(shorter[rows]):
                chosen[rows] = longer is duration

    # Stays that are all an hour out, and share an instant, lived through a change of the clocks.
    hour_out = np.abs(np.abs(elapsed - duration) - HOUR) <= 2
    if hour_out.any() and start[hour_out].max() < (start + duration)[hour_out].min():
        chosen[hour_out] = True
    return chosen
