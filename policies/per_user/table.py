"""The pre-trained table: a row of settings for each level, token state and size of link.

A level is a range of the tokens that the pool gains for each arrival. A token state is a range of
the pool's spare tokens, as a share of the most that it could have spare.
"""

import math
from array import array
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

PATH = Path(__file__).with_name("table.npz")

LEVELS, TOKEN_STATES, SIZES, SETTINGS = SHAPE = 15, 12, 12, 16
LOWEST_LEVEL, LEVEL_RATIO = 0.125, 1.6
_HYSTERESIS = 0.6
"""A level is left when the estimate is this many levels from its middle."""

# A target is a user's fair share of the capacity that is planned for.
USERS_MARGIN = 0
"""Plan for this many standard deviations more users than there are."""
GROWTH_MARGIN = 1
"""And for more still, as the estimated load is above the number present."""
FADE_MARGIN = 2
"""Plan for a capacity this much of the way down to its recent low."""
PRICE = 3
"""What free capacity is worth, over what it is worth to a user at its target."""
FIRST_AIM, RAISE_AIM = 4, 5
"""A first rate and a raise go up to these multiples of the target."""
SURPLUS = 6
"""And take this share of what is free beyond the target."""
CUT_AIM, FADE_AIM = 7, 8
"""A cut goes to these multiples of the target: for another user, and when the capacity falls."""
EVEN_SPLIT = 9
"""A cut for another user moves this much of the way to an even split between the two."""
LEAST_CUT = 10
"""The least share of a rate that a cut takes."""
RAISE_GAIN, CUT_GAIN = 11, 12
"""The gains in log rate, for a user of mean weight, that are worth a token."""
SCARCITY = 13
"""What a token is worth beyond that, as the user's own bucket empties."""
RESERVE_PRICE, RESERVE_SPAN = 14, 15
"""The first of the free capacity is worth this much more, for about this many users' targets."""


@cache
def shipped_table(steps: bool) -> Sequence[float]:
    """Flat, for `row_at`. Links with steps have a table of their own."""
    with np.load(PATH) as tables:
        return array("d", tables["steps" if steps else "continuous"].astype(float).tobytes())


def row_at(level: int, state: int, users: int) -> int:
    return ((level * TOKEN_STATES + state) * SIZES + size_of(users)) * SETTINGS


def size_of(users: int) -> int:
    return min(users - 1 if users < 4 else int(1.3 * math.log2(users) + 0.5), SIZES - 1)


def token_state(spare: float, most: float) -> int:
    """States are narrower where tokens are few."""
    return min(int(TOKEN_STATES * math.sqrt(max(spare, 0.0) / max(most, 1.0))), TOKEN_STATES - 1)


def next_token_state(state: int, most: float) -> float:
    """The spare tokens at which the next state begins. Infinite if there is none."""
    return (
        max(most, 1.0) * ((state + 1) / TOKEN_STATES) ** 2 if state < TOKEN_STATES - 1 else math.inf
    )


def switch_level(level: int, tokens_per_arrival: float) -> int:
    exact = math.log(tokens_per_arrival / LOWEST_LEVEL) / math.log(LEVEL_RATIO)
    if abs(exact - level) < _HYSTERESIS:
        return level
    return min(max(int(exact + 0.5), 0), LEVELS - 1)


def next_level(level: int) -> float:
    """The tokens for each arrival at which a level is left upwards. Infinite at the top."""
    return LOWEST_LEVEL * LEVEL_RATIO ** (level + _HYSTERESIS) if level < LEVELS - 1 else math.inf
