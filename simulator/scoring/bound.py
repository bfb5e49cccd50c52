"""An upper bound on every strategy: the offline optimum, by Lagrangian relaxation.

The bucket is relaxed to its total of U updates. Charge a price for each update instead, and let
V(price) be the most that any schedule then earns, which one pass over the events finds. A schedule
of U updates earns at most V(price) + price * U, at every price, so the least of these is a bound.
"""

from collections.abc import Sequence

import numpy as np

from headend.compiled import kernel
from headend.policies.terms import Terms
from headend.progress import Progress, silent
from headend.simulator.events import events
from headend.simulator.traffic import HOUR, Floats, Traffic

_PRICES = 48
_STEP = 2048
"""Events in one compiled call, which Ctrl-C has to wait for."""


def bounds(
    terms: Terms, budgets: Sequence[float], traffic: Traffic, progress: Progress = silent
) -> list[float]:
    """The bound on efficiency for each budget, in updates an hour."""
    # The best price is a share of the time that a token takes, somewhat under the waste.
    waits = [min(HOUR / budget, traffic.seconds / terms.bucket) for budget in budgets]
    prices = np.geomspace(min(waits) / 2000, max(waits) / 2, _PRICES)
    earned = np.tile(-prices, (terms.k_max + 1, 1))
    earned[-1] = 0.0
    time, users, seconds, usable = np.empty(0), np.empty(0, np.int32), 0.0, 0.0
    for chunk in events(traffic, terms.k_max):
        time, users = np.append(time[-1:], chunk.time), np.append(users[-1:], chunk.users)
        spans = np.diff(time)
        seconds += spans.sum()
        usable += (spans * np.minimum(users[:-1], terms.k_min)).sum() / terms.k_min
        for row in range(0, len(spans), _STEP):
            _advance(spans[row : row + _STEP], users[row:], terms.k_min, prices, earned)
        progress((time[-1] - traffic.begin) / traffic.seconds)
    best = earned.max(axis=0)
    totals = (terms.bucket + budget * seconds / HOUR for budget in budgets)
    return [min(float((best + prices * total).min() / usable), 1.0) for total in totals]


@kernel(fastmath=True)
def _advance(spans: Floats, users: np.ndarray, k_min: int, prices: Floats, earned: Floats) -> None:
    """`earned[k, p]` is the most that a schedule ending at k channels has earned, at price p."""
    moved, best, lowest = np.empty(_PRICES), np.full(_PRICES, -1e300), k_min
    for k in range(k_min, len(earned)):
        for p in range(_PRICES):
            best[p] = max(best[p], earned[k, p])
    for row in range(len(spans)):
        floor = max(users[row], k_min)
        earned[lowest:floor], lowest = -1e300, floor
        for p in range(_PRICES):
            moved[p], best[p] = best[p] - prices[p], -1e300
        for k in range(floor, len(earned)):
            reward, line = spans[row] * users[row] / k, earned[k]
            for p in range(_PRICES):
                line[p] = max(line[p], moved[p]) + reward
                best[p] = max(best[p], line[p])
