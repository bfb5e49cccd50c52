"""What a link has done since its history last took a reading."""

import math
from typing import NamedTuple

from msgspec import Struct

from headend.controller.core.records import LinkState
from headend.policies.capacity import SHARE


class TallyReading(NamedTuple):
    """One link over one period. Two readings add up, but for the last two fields."""

    seconds: float = 0.0
    """On the links' clock, like the integrals below."""
    user_seconds: float = 0.0
    channel_seconds: float = 0.0
    carried_channel_seconds: float = 0.0
    """Without the channels that a fade took."""
    capacity_bits: float = 0.0
    fixed_bits: float = 0.0
    used_bits: float = 0.0
    ideal_bits: float = 0.0
    """These three are what users get: at the minimum rate, in fact, and with no budget."""
    warmup_seconds: float = 0.0
    updates: float = 0.0
    retunes: float = 0.0
    denied: float = 0.0
    peak_users: float = 0.0
    lowest_capacity_bps: float = math.inf


class Tally(Struct, gc=False):
    """Each integral is kept beside the level that it is rising at, to make an event cheap."""

    began: float
    at: float
    counted: tuple[int, int, int] = (0, 0, 0)
    """The link's updates, retunes and refusals when this began."""
    peak_users: int = 0
    lowest_capacity_bps: float = math.inf
    warming_up: bool = False
    users: int = 0
    channels: int = 0
    share: float = 0.0
    configured_bps: float = 0.0
    fixed: float = 0.0
    used: float = 0.0
    ideal: float = 0.0
    """These three, like `share`, are shares of `configured_bps`."""
    user_seconds: float = 0.0
    channel_seconds: float = 0.0
    carried_channel_seconds: float = 0.0
    capacity_bits: float = 0.0
    fixed_bits: float = 0.0
    used_bits: float = 0.0
    ideal_bits: float = 0.0
    warmup_seconds: float = 0.0

    def follow(
        self, state: LinkState, users: int, fixed: float, used: float, ideal: float, now: float
    ) -> None:
        """These levels hold from now on."""
        self.advance(now)
        self.users, self.fixed, self.used, self.ideal = users, fixed, used, ideal
        self.channels, share = state.channels, state.fade[SHARE]
        if users > self.peak_users:
            self.peak_users = users
        if share != self.share or state.capacity != self.configured_bps:
            self.share, self.configured_bps = share, state.capacity
            self.lowest_capacity_bps = min(self.lowest_capacity_bps, share * state.capacity)

    def advance(self, now: float) -> None:
        seconds, self.at = now - self.at, now
        bits, channel_seconds = self.configured_bps * seconds, self.channels * seconds
        self.user_seconds += self.users * seconds
        self.channel_seconds += channel_seconds
        self.carried_channel_seconds += self.share * channel_seconds
        self.capacity_bits += self.share * bits
        self.fixed_bits += self.fixed * bits
        self.used_bits += self.used * bits
        self.ideal_bits += self.ideal * bits
        if self.warming_up:
            self.warmup_seconds += seconds

    def read(self, counts: tuple[int, int, int], now: float) -> TallyReading:
        """`now` must be the time of the engine's last step. `counts` are as in `counted`."""
        self.advance(now)
        return TallyReading(
            now - self.began,
            self.user_seconds,
            self.channel_seconds,
            self.carried_channel_seconds,
            self.capacity_bits,
            self.fixed_bits,
            self.used_bits,
            self.ideal_bits,
            self.warmup_seconds,
            counts[0] - self.counted[0],
            counts[1] - self.counted[1],
            counts[2] - self.counted[2],
            self.peak_users,
            self.lowest_capacity_bps,
        )

    def take(self, counts: tuple[int, int, int], now: float) -> TallyReading:
        """Read it, and begin again. A peak waits until there is some time to show it in."""
        if now == self.began:
            return TallyReading()
        reading, self.began, self.counted = self.read(counts, now), now, counts
        self.peak_users, self.lowest_capacity_bps = self.users, self.share * self.configured_bps
        self.user_seconds = self.channel_seconds = self.carried_channel_seconds = 0.0
        self.capacity_bits = self.fixed_bits = self.used_bits = self.ideal_bits = 0.0
        self.warmup_seconds = 0.0
        return reading
