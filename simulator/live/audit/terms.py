"""The terms and the capacity that a link may be running by, as far as a subscriber can tell."""

import math
from collections import deque

from msgspec import Struct

from headend.controller.core.outputs import RateUpdate, Update
from headend.controller.core.profile import Profile
from headend.policies.per_user.terms import Rates
from headend.simulator.live.audit.progress import DaemonProgress

ROUNDING = 1 + 1e-6


class HeardCapacity(Struct, gc=False):
    position: int
    bps: float
    delivered: bool


class Configuration(Struct, frozen=True):
    profile: Profile
    rates: Rates | None
    """What a per-user link offers, as its entry states it."""


class PossibleTerms:
    """Where there are several, each bound is the one that favours the daemon."""

    def __init__(self, first: Configuration, progress: DaemonProgress) -> None:
        self._loaded = [first]
        """There are several during a reload. The newest is last."""
        self._sizes = [first.profile.terms]
        """A new size may wait for a token, so the old one stands until an update shows the new."""
        self._minimums = [first.rates.min_rate] if first.rates else []
        """The same for the minimum of users' own rates."""
        self._progress, self._reports = progress, deque([HeardCapacity(0, math.inf, True)])

    def begin_reload(self, new: Configuration) -> None:
        self._loaded.append(new)
        self._sizes.append(new.profile.terms)
        self._minimums += [new.rates.min_rate] if new.rates else []

    def end_reload(self) -> None:
        del self._loaded[:-1]
        if not self.may_be_per_user:
            self._minimums.clear()

    def hear_update(self, update: Update) -> None:
        newest = self._sizes[-1]
        shown = update.rate_bps * update.channels, update.min_rate_bps
        wanted = newest.capacity, newest.capacity / newest.k_max
        if len(self._loaded) == 1 and all(map(math.isclose, shown, wanted)):
            del self._sizes[:-1]

    def hear_rate(self, update: RateUpdate) -> bool:
        """Returns whether the minimum that it states is one that the link may have."""
        matches = [math.isclose(update.min_rate_bps, each) for each in self._minimums]
        if len(self._loaded) == 1 and any(matches[-1:]):
            del self._minimums[:-1]
        return any(matches)

    def hear_capacity(self, bps: float) -> None:
        self._reports.append(HeardCapacity(self._progress.heard, bps, self._progress.delivered))

    def lose_broker(self) -> None:
        for report in self._reports:
            report.delivered &= report.position <= self._progress.read

    def lose_state(self) -> None:
        self._reports = deque([HeardCapacity(0, math.inf, True)])

    @property
    def profiles(self) -> list[Profile]:
        return [each.profile for each in self._loaded]

    @property
    def may_be_equal(self) -> bool:
        return not all(each.rates for each in self._loaded)

    @property
    def may_be_per_user(self) -> bool:
        return any(each.rates for each in self._loaded)

    @property
    def pool(self) -> tuple[int, float]:
        """Its size, and the tokens for each user-second."""
        bucket, refill = self.budget
        return max(profile.terms.k_max for profile in self.profiles) + bucket, refill

    @property
    def budget(self) -> tuple[int, float]:
        """The bucket, and the tokens a second."""
        rules = [profile.rules for profile in self.profiles]
        return max(each.bucket for each in rules), max(each.refill for each in rules)

    @property
    def narrowest_channels(self) -> list[float]:
        return [terms.capacity / terms.k_max for terms in self._sizes]

    @property
    def min_rates(self) -> list[float]:
        return self._minimums + (self.narrowest_channels if self.may_be_equal else [])

    @property
    def max_rate(self) -> float:
        return max(terms.capacity / terms.k_min for terms in self._sizes)

    @property
    def configured_capacity(self) -> float:
        return max(profile.terms.capacity for profile in self.profiles)

    def allows(self, update: RateUpdate, user_class: str | None) -> bool:
        """Whether a user may have this rate. Until a new minimum is in force, old rates stand."""
        rate, minimum = update.rate_bps, update.min_rate_bps
        return rate * ROUNDING >= minimum and any(
            not each.rates
            or not math.isclose(each.rates.min_rate, minimum)
            or _is_offered(rate, each.rates, user_class)
            for each in self._loaded
        )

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


def _is_offered(rate: float, rates: Rates, user_class: str | None) -> bool:
    name = (user_class or "").casefold()
    ceilings = (each.max_rate for key, each in rates.classes.items() if key.casefold() == name)
    ceiling = min(rates.max_rate, max(ceilings, default=math.inf))
    on_a_step = not rates.steps or any(math.isclose(rate, step) for step in rates.steps)
    return on_a_step and rate <= ceiling * ROUNDING
