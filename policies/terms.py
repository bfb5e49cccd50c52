"""A link's geometry and budget: what a policy is trained for, and must match."""

import math

import msgspec

MAX_CHANNELS = 5_000
MAX_BUCKET = 500


class Terms(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A link of `capacity` bits a second is cut into `k_min` to `k_max` equal channels."""

    capacity: float
    k_min: int
    k_max: int
    updates_per_hour: float
    bucket: int

    def __post_init__(self) -> None:
        if not 0 < self.capacity < math.inf:
            raise ValueError("capacity must be above zero")
        if not 1 <= self.k_min <= self.k_max <= MAX_CHANNELS:
            raise ValueError(f"channels must run from 1 or more to {MAX_CHANNELS:,} or fewer")
        if not 0 < self.updates_per_hour < math.inf:
            raise ValueError("updates_per_hour must be above zero")
        if self.bucket < 2:
            raise ValueError(
                f"bucket is {self.bucket}; make it 2 or more, since the last token is kept for "
                "a rise to k_max"
            )
        if self.bucket > MAX_BUCKET:
            raise ValueError(f"bucket is {self.bucket}; make it {MAX_BUCKET:,} or less")

    @property
    def refill(self) -> float:
        """Tokens a second."""
        return self.updates_per_hour / 3600


def channel_range(
    capacity: float, min_rate: float, max_rate: float, equal: bool = True
) -> tuple[int, int]:
    """The least and greatest channel counts that keep each user between the two rates."""
    if min(capacity, min_rate, max_rate) <= 0:
        raise ValueError("capacity, min_rate and max_rate must all be above zero")
    if min_rate > max_rate:
        raise ValueError("min_rate is above max_rate; swap them")
    if min_rate > capacity:
        raise ValueError("min_rate is above capacity, so not one user fits; lower min_rate")
    if capacity / min_rate >= MAX_CHANNELS + 1:
        raise ValueError(
            f"capacity / min_rate gives more than {MAX_CHANNELS:,} channels; "
            "check the units, or raise min_rate"
        )
    # Rounding first keeps 0.3 / 0.1 at three channels.
    k_min = max(1, math.ceil(round(capacity / max_rate, 9)))
    k_max = math.floor(round(capacity / min_rate, 9))
    if k_min > k_max and equal:
        raise ValueError(
            "no whole number of channels gives a rate between min_rate and max_rate; "
            "move them further apart"
        )
    return min(k_min, k_max), k_max
