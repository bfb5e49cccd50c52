"""Checks the promise of a budget, from when changes were stamped and when they were heard."""

import math

from headend.simulator.live.audit.progress import GRACE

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

    def __init__(self, bucket: float, refill: float, leeways: int = 1) -> None:
        self._by_stamp = BucketCheck(leeways * _TIMESTAMP_ERROR)
        self._by_receipt = BucketCheck(leeways * GRACE)
        self._terms = self._highest = bucket, refill
        """Those in force, and the highest since the last change."""

    def allow(self, bucket: float, refill: float) -> None:
        """A lower budget holds from the next change, since tokens were earned at the higher."""
        self._terms = bucket, refill
        self._highest = max(bucket, self._highest[0]), max(refill, self._highest[1])

    def spend(self, changes: int, ts: float, now: float) -> bool:
        terms, self._highest = self._highest, self._terms
        by_stamp = self._by_stamp.spend(changes, ts, *terms)
        return self._by_receipt.spend(changes, now, *terms) and by_stamp


class PoolCheck(BudgetCheck):
    """The same for all of a link's retunes together, on clocks that count user-seconds."""

    def __init__(self, size: int, refill: float) -> None:
        super().__init__(size, refill, leeways=size)
        self.users = 0
        """Those with a rate, at the last rate heard. A clear has no `ts` to count from."""
        self._stamped = self._received = 0.0
        self._last: tuple[float, float] | None = None

    def advance(self, ts: float, now: float, unknown_users: int) -> None:
        last_ts, last_now = self._last or (ts, now)
        self._stamped += (self.users + unknown_users) * max(ts - last_ts, 0.0)
        self._received += (self.users + unknown_users) * (now - last_now)
        self._last = ts, now

    def retune(self) -> bool:
        return self.spend(1, self._stamped, self._received)
