"""Which tables are built in, and their file.

Time is counted in token times, the time that one token takes to refill. A table then depends on
the bucket, the size (`k_max`), the load, and the *turnover*: each user's rate of departure.
There is a column of tables for each turnover, and in it a table for each load, evenly spaced in
its root. All are solved for a `k_min` of 1.
"""

import math
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

PATH = Path(__file__).with_name("tables.npz")

BUCKETS = (2, 3, 4, 5, 10)
SIZES = (2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 25, 32, 40, 50, 64, 80, 100, 128)
LARGEST = SIZES[-1]
COLUMNS = 15
UNIT_COLUMN = 8
"""The column for a turnover of 1. Each column's is twice that of the one before."""
FINER = 8
"""Columns are also numbered this far below 0. Large links reach those, and are scaled to others."""

FIRST_ROW, SIZE, LOADS = range(3)

Tables = NDArray[np.uint8]
"""A bank with one level, whose rows are all the tables for one bucket, end to end."""

Index = NDArray[np.int32]
"""For each `k_max` up to `LARGEST` and each column: the tables' first row, size and count."""


def turnover_of(column: int) -> float:
    return (1 << (column + FINER)) / (1 << (UNIT_COLUMN + FINER))


def load_step(turnover: float) -> float:
    """The spacing of the loads' roots: wider where few users leave in a token time."""
    return 0.5 if turnover >= 0.25 else 0.25 / math.sqrt(turnover)


def count_loads(size: int, column: int) -> int:
    """The loads run up to about twice the size."""
    return int((2.0 * size + 4.0) ** 0.5 / load_step(turnover_of(column))) + 1


def loads_of(size: int, column: int) -> list[float]:
    step = load_step(turnover_of(column))
    return [((place + 0.5) * step) ** 2 for place in range(count_loads(size, column))]


@cache
def index() -> Index:
    """A link reads the tables of the next size up."""
    entries, row = np.zeros((len(SIZES), COLUMNS, 3), np.int32), 0
    for place, size in enumerate(SIZES):
        for column in range(COLUMNS):
            loads = count_loads(size, column)
            entries[place, column] = row, size, loads
            row += loads * (size + 1)
    return entries[np.searchsorted(SIZES, np.arange(LARGEST + 1))]


@cache
def bank(bucket: int) -> Tables:
    """For one of `BUCKETS`. All links share it."""
    with np.load(PATH) as archive:
        # The file holds each row less the one before, which compresses far better.
        return np.cumsum(archive[f"bucket_{bucket}"], axis=0, dtype=np.uint8)[None]
