"""The token bucket, and the rule that keeps the promises whatever a table says.

The invariant: below `k_max`, the bucket holds a whole token. An ordinary change needs two, so it
leaves one, and that one buys `k_max`, which has room for everyone who can be admitted.

These are plain functions of scalars, so that the daemon and compiled loops share them.
"""

import math

WAKE_DELAY = 1e-6
"""Waking this much late keeps rounding from leaving a link just short of what it waited for."""


def refilled(tokens: float, elapsed: float, refill: float, bucket: int) -> float:
    """The bucket's content, `elapsed` seconds after it held `tokens`."""
    return min(tokens + elapsed * refill, float(bucket))


def permit(wanted: int, channels: int, floor: int, k_max: int, tokens: float) -> int:
    """The count that the link moves to, when a table wants `wanted` and users need `floor`."""
    if tokens >= 2:
        return min(max(wanted, floor), k_max)
    if channels < floor and tokens >= 1:
        return k_max
    return channels


def token_state(tokens: float) -> int:
    """The row of a table to read: the nearest whole token, but never 2 before it is earned."""
    return int(tokens + 0.5) if tokens >= 2 else int(tokens)


def next_token_state(tokens: float, bucket: int) -> float:
    """The content at which refilling next changes what can be decided. Infinite if never."""
    if tokens < 2:
        return 1.0 if tokens < 1 else 2.0
    state = token_state(tokens)
    return state + 0.5 if state < bucket else math.inf
