"""A link's counters, for the metrics and the status page. They are not saved."""

import math
from collections import deque

from msgspec import Struct, field

from headend.controller.core.records import LinkState
from headend.controller.core.tally import Tally, TallyReading

HISTORY = 20
_RECENT = 10
"""Recent updates are those of the time that fills the bucket this often, or up to twice that."""


class Decision(Struct, gc=False):
    ts: float
    seq: int
    channels: int
    users: int | None
    tokens: float | None
    """These two are not known of a decision from before this process started."""
    reason: str


class Statistics(Struct, gc=False):
    """Counts since this process started."""

    checkpoints: tuple[tuple[float, int], tuple[float, int]]
    """Two past moments, each with the number of updates by then."""
    tally: Tally
    history: deque[Decision] = field(default_factory=lambda: deque(maxlen=HISTORY))
    users: int = 0
    updates: int = 0
    retunes: int = 0
    """Changes of one user's rate. An update of the count is one for each user."""
    switches: int = 0
    arrivals: int = 0
    denied: int = 0
    denied_at: float = -math.inf
    expired: int = 0
    displaced: int = 0
    """Users in doubt who gave way to a newcomer."""
    corrected: int = 0
    """Users whom a snapshot or a heartbeat showed to be miscounted."""
    used: float = 0.0
    usable: float = 0.0
    measured_at: float = 0.0
    used_share: float = 0.0
    usable_share: float = 0.0

    def count_update(self, state: LinkState, now: float) -> None:
        self.updates += 1
        figures = state.ts, state.seq, state.channels, self.users, state.tokens, state.reason
        self.history.append(Decision(*figures))
        filling_time = state.bucket / state.refill
        if now - self.checkpoints[1][0] > _RECENT * filling_time:
            self.checkpoints = self.checkpoints[1], (now, self.updates)

    def recent_updates(self, now: float) -> tuple[int, float]:
        """How many updates there have been lately, and in how many seconds."""
        since, before = self.checkpoints[0]
        return self.updates - before, now - since

    def measure(
        self, state: LinkState, fixed: float, used: float, usable: float, now: float
    ) -> None:
        """The shares of the configured capacity that users have from now on.

        They have `used`. They would have `fixed` at the minimum rate, and `usable` with no budget.
        """
        elapsed, self.measured_at = now - self.measured_at, now
        self.used += self.used_share * elapsed
        self.usable += self.usable_share * elapsed
        self.used_share, self.usable_share = used, usable
        self.tally.follow(state, self.users, fixed, used, usable, now)

    def reading(self, now: float) -> TallyReading:
        return self.tally.read((self.updates, self.retunes, self.denied), now)

    def take_reading(self, now: float) -> TallyReading:
        return self.tally.take((self.updates, self.retunes, self.denied), now)

    def usage(self, now: float) -> tuple[float, float]:
        """The integral of users / channels, and what an update at every event would make it."""
        elapsed = max(now - self.measured_at, 0.0)
        return self.used + self.used_share * elapsed, self.usable + self.usable_share * elapsed
