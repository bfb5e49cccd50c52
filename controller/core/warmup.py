"""How much room to keep for unknown users, judged by the stays seen since they became possible.

First the link holds k_max, for ten mean stays. Then it keeps a reserve of channels. An unknown user
has by then stayed for the whole time t, so the evidence for one is a stay of comparable length: a
stay of length L counts as (L / t) ** 3 of a user. With short stays that soon vanishes. With a heavy
tail it lasts as long as long stays keep turning up.

The stays of a quiet night or a morning rush say little of those who came the day before. So the
reserve also has a part that needs no evidence: k_max / 4 / (1 + t / (50 mean stays)) ** 2.
"""

import math
from collections.abc import Iterable

from msgspec import Struct

HOLD_STAYS = 10
FEWEST_STAYS = 10
POWER = 3
_PRIOR_WEIGHT = 20
"""The expected mean stay counts as this many stays seen."""
_ASSUMED_SHARE, _ASSUMED_STAYS = 0.25, 50
_UNLIKELY = 0.25
"""With fewer unknown users than this to expect, the warm-up is over."""
_STEP = 0.05


class Warmup(Struct, array_like=True, gc=False):
    since: float
    revealed_at: float
    """When a heartbeat last revealed an unknown user."""
    stays: int = 0
    """Those that have both begun and ended since."""
    seconds: float = 0.0
    """Their total length."""
    moment: float = 0.0
    """The sum of length ** POWER, over those and over the unknown users that have turned up."""

    def count_stay(self, began: float, now: float) -> None:
        if began >= self.since:
            self.stays, self.seconds = self.stays + 1, self.seconds + now - began
            self.moment += (now - began) ** POWER

    def count_unknown_user(self, now: float) -> None:
        self.moment += max(now - self.since, 0.0) ** POWER

    def assess(
        self, arrivals: Iterable[float], stay: float | None, k_max: int, now: float
    ) -> tuple[float, int]:
        """Until when to hold k_max, and the channels to reserve after that.

        `arrivals` are the times at which the present users came, and `stay` is the expected mean.
        With none, k_max is held until enough stays have ended.
        """
        ages = [now - began for began in arrivals if began >= self.since]
        seconds = self.seconds + sum(ages)
        if stay is None:
            stay = seconds / self.stays if self.stays >= FEWEST_STAYS else math.inf
        else:
            stay = max(stay, (seconds + _PRIOR_WEIGHT * stay) / (self.stays + _PRIOR_WEIGHT))
        moment = self.moment + sum(age**POWER for age in ages)
        elapsed, stay = max(now - self.since, 1e-9), max(stay, 1e-9)
        assumed = _ASSUMED_SHARE * k_max / (1 + elapsed / (_ASSUMED_STAYS * stay)) ** 2
        likely = assumed + moment / elapsed**POWER
        return self.since + HOLD_STAYS * stay, math.ceil(likely) if likely > _UNLIKELY else 0

    def next_assessment(self, now: float) -> float:
        return now + _STEP * (now - self.since)
