"""What the users of one link saw for themselves, beside their fair shares."""

import math
import time
from dataclasses import dataclass, field

from headend.controller.core.profile import Profile
from headend.policies.per_user.shares import fair_share, water_level
from headend.policies.per_user.terms import PerUserRules, Rates


@dataclass
class UsageMeter:
    """Times are real seconds."""

    rules: PerUserRules
    capacity: float
    """What the link carries now."""
    members: list[int] = field(repr=False)
    """The users of each class."""
    arrivals: int = 0
    denied: int = 0
    unanswered: int = 0
    dropouts: int = 0
    returns: int = 0
    capacity_changes: int = 0
    retunes: int = 0
    peak_users: int = 0
    rate: float = 0.0
    """The sum of the users' rates."""
    user_seconds: float = 0.0
    bits: float = 0.0
    ideal_bits: float = 0.0
    """What they would have sent with an update at every event."""
    weight_seconds: float = 0.0
    log_ratio_seconds: float = 0.0
    """The integral of each user's weight times the log of its rate over its fair share."""
    _log_rates: float = 0.0
    _at: float = 0.0

    @staticmethod
    def of(profile: Profile) -> "UsageMeter":
        rules = profile.per_user or PerUserRules.of(profile.terms, Rates.of(profile.terms))
        return UsageMeter(rules, rules.capacity, [0] * len(rules.weight))

    @property
    def users(self) -> int:
        return sum(self.members)

    def retune(self, group: int, old: float, new: float) -> None:
        """The rate of a user of that class changes. It is zero before and after a stay."""
        self._integrate()
        self.members[group] += bool(new) - bool(old)
        self.peak_users = max(self.peak_users, self.users)
        self.retunes += bool(old and new)
        self.rate += new - old
        self._log_rates += self.rules.weight[group] * math.log((new or 1) / (old or 1))

    def set_capacity(self, bps: float) -> None:
        self._integrate()
        self.capacity = bps

    def _integrate(self) -> None:
        now, rules = time.monotonic(), self.rules
        elapsed, self._at = now - self._at, now
        self.user_seconds += elapsed * self.users
        self.bits += elapsed * self.rate
        self.log_ratio_seconds += elapsed * self._log_rates
        level = water_level(rules, self.members, self.users, self.capacity)
        for group, users in enumerate(self.members):
            share, weight = fair_share(rules, group, level), users * rules.weight[group]
            self.ideal_bits += elapsed * users * share
            self.weight_seconds += elapsed * weight
            self.log_ratio_seconds -= elapsed * weight * math.log(share)
