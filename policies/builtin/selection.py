"""Picks a built-in table from the estimates, and reads it for a link of any size and bucket.

A level names a column and a place among its loads, whatever the link's size.
"""

import math

from headend.policies.builtin.estimator import MEMORY, RATE, Estimate, arrival_rate, estimated_stay
from headend.policies.builtin.grid import (
    COLUMNS,
    FINER,
    FIRST_ROW,
    LARGEST,
    LOADS,
    SIZE,
    UNIT_COLUMN,
    Index,
    Tables,
    load_step,
    turnover_of,
)
from headend.policies.table import Band, band

LEVELS_PER_LOAD = FINER + COLUMNS
"""So every whole number is a level. One below this has the least load, and cannot fall."""

_HYSTERESIS, _COLUMN_WIDTH = 0.15, 2**0.55
"""How far past half-way to the next load, and at what ratio of turnovers, a level is left."""
_LOAD_MARGIN = 0.3
"""In steps of load: too little room costs more than too much."""
_UNSTEADY = 0.25
"""A short memory means unsteady traffic, so both rates rise by this over it, in token times."""
_MOST_SHIFT, _LAST_SHIFTED = 0.7, UNIT_COLUMN + 1
"""Past this column, users are replaced between tokens, and only their load matters."""
_FEW = 4.0
"""A larger k_min gets no more allowance: users then stay on one side of it for many token times."""

_SCALED_ROOT = 7.0
"""A large link is scaled to about the square of this many users, well below the table's top."""
_SCALED_COLUMN = UNIT_COLUMN - 3


def pick_level(level: int, estimate: Estimate, k_min: float, refill: float, now: float) -> int:
    stay = estimated_stay(estimate)
    load = arrival_rate(estimate, now) * stay
    # Users who come and go below k_min cost no tokens, though the tables expect them to.
    peak, below = estimate[RATE] * stay + 1, min(k_min, _FEW)
    above = peak * peak / (peak * peak + below * below / 2)
    turnover = (1 + _UNSTEADY / (estimate[MEMORY] * refill)) * above / (stay * refill)
    return nearest_level(level, load, turnover)


def nearest_level(level: int, load: float, turnover: float) -> int:
    """With hysteresis, from the present `level`."""
    place, column = level // LEVELS_PER_LOAD, level % LEVELS_PER_LOAD - FINER
    present, hysteresis = turnover_of(column), _HYSTERESIS
    if not present / _COLUMN_WIDTH <= turnover <= present * _COLUMN_WIDTH:
        nearest = min(max(math.floor(math.log2(turnover) + 0.5) + UNIT_COLUMN, -FINER), COLUMNS - 1)
        if nearest != column:
            column, present, hysteresis = nearest, turnover_of(nearest), 0.0
    position = math.sqrt(load) / load_step(present)
    if column <= _LAST_SHIFTED:
        # The column's turnover is rounded. Keep the rate of arrivals, unless the load moves far.
        shift = position * (math.sqrt(turnover / present) - 1)
        position += (
            shift if -_MOST_SHIFT < shift < _MOST_SHIFT else math.copysign(_MOST_SHIFT, shift)
        )
    position += _LOAD_MARGIN
    if not place - hysteresis <= position <= place + 1 + hysteresis:
        place = int(min(position, 1e6))
    return place * LEVELS_PER_LOAD + column + FINER


def built_in_band(
    bank: Tables, index: Index, level: int, users: int, tokens: int, bucket: int, k_max: int
) -> Band:
    """For two or more `tokens`. A larger bucket spreads the rows; a smaller one skips the upper."""
    solved = bank.shape[2] - 1
    if bucket > solved:
        tokens = 2 + int((tokens - 2) * (solved - 2) / (bucket - 2) + 0.5)
    elif tokens == bucket:
        tokens = solved
    place, column = level // LEVELS_PER_LOAD, level % LEVELS_PER_LOAD - FINER
    if k_max <= LARGEST and column >= 0 and place < index[k_max, column, LOADS]:
        first = index[k_max, column, FIRST_ROW] + place * (index[k_max, column, SIZE] + 1)
        return band(bank, 0, first + users, tokens)
    load_root = (place + 0.5) * load_step(turnover_of(column))
    if k_max <= LARGEST:
        return band(bank, 0, _first_row(index, k_max, column, load_root) + users, tokens)
    return _scaled_band(bank, index, column, load_root, users, tokens, k_max)


def _first_row(index: Index, size: int, column: int, load_root: float) -> int:
    """Off the grid, take shorter stays at the same rate of arrivals."""
    while True:
        if column >= 0:
            place = int(load_root / load_step(turnover_of(column)))
            loads = index[size, column, LOADS]
            if place < loads or column == COLUMNS - 1:
                rows = min(place, loads - 1) * (index[size, column, SIZE] + 1)
                return index[size, column, FIRST_ROW] + rows  # type: ignore[no-any-return]
        column, load_root = column + 1, load_root * 0.5**0.5


def _scaled_band(
    bank: Tables, index: Index, column: int, load_root: float, users: int, tokens: int, k_max: int
) -> Band:
    """Read the largest tables for a larger link.

    The root of the number of users moves alike at every load (the Halfin-Whitt limit), so roots
    are shifted. Where users move little in a token time, whole channels of the small table would be
    too coarse, so distances are stretched and the turnover rises by the square of the stretch.
    """
    root, top = math.sqrt(users), math.sqrt(k_max)
    coming = max(load_root * load_root - users, 0.0) * min(turnover_of(column), 1.0)
    peak, doublings = min(math.sqrt(users + coming), top), 0
    while column + doublings < _SCALED_COLUMN and 2 << doublings <= (peak / _SCALED_ROOT) ** 2:
        doublings += 1
    stretch = math.sqrt(1 << doublings)
    # Near the link's own top, keep the distance to it.
    below_top = math.sqrt(LARGEST) - (top - peak) * stretch
    small_root = min(peak, max(_SCALED_ROOT, below_top)) - (peak - root) * stretch
    row = 1
    if small_root > 1:
        row = int(small_root * small_root + 0.5)
        small_root = math.sqrt(row)
    small_load_root = max(small_root + (load_root - root) / stretch, 0.0)
    first = _first_row(index, LARGEST, column + doublings, small_load_root)
    # Idle channels cost a large link less, and the last token no less. So it counts a token fewer.
    counted = tokens - 1 if 2 < tokens < bank.shape[2] - 1 else tokens
    _, high, target, keep_max = band(bank, 0, first + row, counted)
    target = int((root + (math.sqrt(target) - small_root) / stretch) ** 2 + 0.5)
    high = int((root + (math.sqrt(high + 0.5) - small_root) / stretch) ** 2)
    return users, max(high, target), target, keep_max if below_top >= _SCALED_ROOT else 0
