"""A capacity that moves: what it allows, and the margin to leave for its next fall.

A *share* is the present capacity over the configured one. A channel's rate never changes, so a
fade shows as more channels.
"""

import math

Capacity = tuple[float, float, float, float]
"""The share, when it last changed, its recent low, and the sum of its recent falls' squares.

The low is 1 only if the capacity has never fallen.
"""

SHARE, CHANGED_AT, TROUGH, FALLS = range(4)

FULL: Capacity = (1.0, 0.0, 1.0, 0.0)
"""Before any report."""

_ROUNDING = 1e-9
_TROUGH_MEMORY, _FALLS_MEMORY, _STEADY = 4.0, 8.0, 4.0
"""In token times. A share that has held for the last of these needs no margin."""
_SPARE, _IDLE = 0.22, 1.6
"""In standard deviations of a token time's falls, with the bucket half full."""
_SWINGS = 4.0
"""The most that is left unused, in distances from the recent low."""
_LEAST_BUCKET = 6
"""A smaller bucket is never full enough to do without a margin."""


def users_that_fit(channels: int, share: float) -> int:
    """With `k_max` channels, this is how many users may be admitted."""
    return int(channels * share + _ROUNDING)


def channels_needed(users: int, share: float, k_max: int) -> int:
    """The fewest channels that give every user room, or `k_max` if none do."""
    if users > k_max * share:
        return k_max
    return math.ceil((users - _ROUNDING) / share) if users > 0 else 0


def after_report(capacity: Capacity, refill: float, share: float, now: float) -> Capacity:
    """Take in a report. A repeat changes nothing, and a share above 1 counts as 1."""
    before, then, trough, falls = capacity
    share = min(share, 1.0)
    if share == before:
        return capacity
    age = max(now - then, 0.0) * refill
    trough = before - (before - trough) * math.exp(-age / _TROUGH_MEMORY)
    falls *= math.exp(-age / _FALLS_MEMORY)
    if share < before:
        falls += (1 - share / before) ** 2
    return share, now, min(trough, share), falls


def with_margins(
    capacity: Capacity, refill: float, tokens: int, bucket: int, now: float
) -> tuple[float, float]:
    """The share that an update leaves room for, and a lower one up to which room is left unused.

    Both drop as recent falls are larger and tokens fewer. The second keeps small rises from costing
    tokens. Both are limited by the recent low, so a single step down leaves no margin.
    """
    share, then, trough, falls = capacity
    if (now - then) * refill >= _STEADY:
        return share, share
    scarcity = (max(bucket, _LEAST_BUCKET) - tokens + 0.1) / (tokens - 1)
    spread = math.sqrt(scarcity * falls / _FALLS_MEMORY)
    planned = max(share / (1 + _SPARE * spread), trough)
    swing = (share - trough) / (trough + _ROUNDING)
    return planned, planned / (1 + min(_IDLE * spread, _SWINGS * swing))


def time_to_steady(capacity: Capacity, refill: float, now: float) -> float:
    """How long until the margins lapse, with no report. Infinite if they have."""
    then = capacity[CHANGED_AT]
    return then + _STEADY / refill - now if (now - then) * refill < _STEADY else math.inf
