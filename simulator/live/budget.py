"""Checks the promise of a budget, from when changes were stamped and when they were heard."""

import math

from headend.simulator.live.progress import GRACE

_TIMESTAMP_ERROR = 0.01
"""How far a `ts` may be from the moment at which its token was spent."""


class BucketCheck:
    """A token bucket that goes negative exactly when some span has more changes than allowed."""

    def __init__(self, leeway: float) -> None:
        self._leeway, self._tokens, self._at = leeway, math.inf, -math.inf

    def spend(self, changes: int, at: float, bucket: float, refill: float) -> bool:
        """The last of the changes came at `at`, and the others at any time since the one before."""
        elapsed = at - self._at if at >= self._at else math.inf  # a clock that was set back
        size = bucket + self._leeway * refill
        left = min(self._tokens + elapsed * refill - (changes - 1), size) - 1
        self._tokens, self._at = max(left, 0.0), at
        return left > -1e-9


class BudgetCheck:
    """The daemon's timestamps give a tight check. Our own clock gives one that it can't falsify."""

    def __init__(self, bucket: float, refill: float) -> None:
        self._by_stamp, self._by_receipt = BucketCheck(_TIMESTAMP_ERROR), BucketCheck(GRACE)
        self._terms = self._most = bucket, refill

    def allow(self, bucket: float, refill: float) -> None:
        """A lower budget holds from the next change, since tokens were earned at the higher."""
        self._terms = bucket, refill
        self._most = max(bucket, self._most[0]), max(refill, self._most[1])

    def spend(self, changes: int, ts: float, now: float) -> bool:
        most, self._most = self._most, self._terms
        by_stamp = self._by_stamp.spend(changes, ts, *most)
        return self._by_receipt.spend(changes, now, *most) and by_stamp
