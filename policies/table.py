"""A table says, for each number of users and of tokens, when to change and to what.

`table[users, tokens]` is a band and a target: keep the channel count while it lies from `LOW` to
`HIGH`, and otherwise move to `TARGET`. `KEEP_MAX` adds k_max to the band: on a nearly full link it
can be worth keeping when the counts just below are not, since it never forces another change.
A bank stacks one table for each load level.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FIELDS = 4
LOW, HIGH, TARGET, KEEP_MAX = range(FIELDS)

Table = NDArray[np.int32]
"""Shaped (k_max + 1, bucket + 1, FIELDS). Rows for fewer than two tokens are never read."""

Bank = NDArray[np.int32]
"""Shaped (levels, k_max + 1, bucket + 1, FIELDS)."""

Band = tuple[int, int, int, int]
"""The fields of one row."""


def look_up(bank: Bank, level: int, users: int, tokens: int, channels: int, k_max: int) -> int:
    """The channel count that a table wants."""
    if bank[level, users, tokens, LOW] <= channels <= bank[level, users, tokens, HIGH]:
        return channels
    if channels == k_max and bank[level, users, tokens, KEEP_MAX]:
        return channels
    return bank[level, users, tokens, TARGET]  # type: ignore[no-any-return]


def band(bank: NDArray[Any], level: int, users: int, tokens: int) -> Band:
    """Adding 0 makes compiled code widen each field to a signed integer."""
    return (
        bank[level, users, tokens, LOW] + 0,
        bank[level, users, tokens, HIGH] + 0,
        bank[level, users, tokens, TARGET] + 0,
        bank[level, users, tokens, KEEP_MAX] + 0,
    )
