"""The terms and the capacity that a link may be running by, as far as a subscriber can tell."""

import math
from collections import deque

from msgspec import Struct

from headend.controller.core.outputs import Update
from headend.controller.core.profile import Profile
from headend.simulator.live.progress import DaemonProgress

ROUNDING = 1 + 1e-6


class HeardCapacity(Struct, gc=False):
    position: int
    bps: float
    delivered: bool


class PossibleTerms:
    """Where there are several, each bound is the one that favours the daemon."""

    def __init__(self, profile: Profile, progress: DaemonProgress) -> None:
        self.loaded = [profile]
        """There are several during a reload. The newest is last."""
        self._sizes = [profile.terms]
        """A new size may wait for a token, so the old one stands until an update shows the new."""
        self._progress, self._reports = progress, deque([HeardCapacity(0, math.inf, True)])

    def begin_reload(self, profile: Profile) -> None:
        self.loaded.append(profile)
        self._sizes.append(profile.terms)

    def end_reload(self) -> None:
        del self.loaded[:-1]

    def hear_update(self, update: Update) -> None:
        newest = self._sizes[-1]
        shown = update.rate_bps * update.channels, update.min_rate_bps
        wanted = newest.capacity, newest.capacity / newest.k_max
        if len(self.loaded) == 1 and all(map(math.isclose, shown, wanted)):
            del self._sizes[:-1]

    def hear_capacity(self, bps: float) -> None:
        self._reports.append(HeardCapacity(self._progress.heard, bps, self._progress.delivered))

    def lose_broker(self) -> None:
        for report in self._reports:
            report.delivered &= report.position <= self._progress.read

    @property
    def budget(self) -> tuple[int, float]:
        """The bucket, and the tokens a second."""
        rules = [profile.rules for profile in self.loaded]
        return max(each.bucket for each in rules), max(each.refill for each in rules)

    @property
    def min_rates(self) -> list[float]:
        return [terms.capacity / terms.k_max for terms in self._sizes]

    @property
    def max_rate(self) -> float:
        return max(terms.capacity / terms.k_min for terms in self._sizes)

    @property
    def configured_capacity(self) -> float:
        return max(profile.terms.capacity for profile in self.loaded)

    def most_capacity(self) -> float:
        """Wherever the daemon is in its backlog."""
        for _ in range(self._last_delivered(self._progress.read)):
            self._reports.popleft()
        return min(max(report.bps for report in self._reports), self.configured_capacity)

    def reported(self) -> list[float]:
        """What the daemon may have on record once it has read all that we have."""
        first = self._last_delivered(self._progress.heard)
        return [self._reports[place].bps for place in range(first, len(self._reports))]

    def fewest_fit(self, reported: float) -> int:
        capacity = min(reported, *(terms.capacity for terms in self._sizes))
        return int(capacity / max(self.min_rates) + 1e-10)

    def most_fit(self, reported: float) -> int:
        capacity = min(reported, max(terms.capacity for terms in self._sizes))
        return int(capacity / min(self.min_rates) * ROUNDING)

    def _last_delivered(self, position: int) -> int:
        for back, report in enumerate(reversed(self._reports), 1):
            if report.delivered and report.position <= position:
                return len(self._reports) - back
        return 0
