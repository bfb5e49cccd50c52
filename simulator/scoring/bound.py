"""An upper bound on every strategy: the offline optimum, by Lagrangian relaxation.

The bucket is relaxed to its total of U updates. Charge a price for each update instead, and let
V(price) be the most that any schedule then earns, which one pass over the events finds. A schedule
of U updates earns at most V(price) + price * U, at every price, so the least of these is a bound.
"""

from collections.abc import Sequence

import numpy as np

from headend.compiled import kernel
from headend.policies.terms import Terms
from headend.progress import Progress, part, silent
from headend.simulator.events import Counts, events
from headend.simulator.traffic import HOUR, Floats, Traffic

_PRICES, _RATIO = 16, 1.22
"""So many prices are tried in one pass, each this many times the one before."""
_CHEAPEST = 5e-4
"""In token times. The best price is a share of one, somewhat under the waste."""
_BLOCK = 16
"""Events that share one ceiling on the channels."""
_STEP = 256 * _BLOCK
"""Events in one compiled call, which Ctrl-C has to wait for."""


def bounds(
    terms: Terms, budgets: Sequence[float], traffic: Traffic, progress: Progress = silent
) -> list[float]:
    """The bound on efficiency for each budget, in updates an hour."""
    waits = [min(HOUR / budget, traffic.seconds / terms.bucket) for budget in budgets]
    prices = min(waits) * _CHEAPEST * _RATIO ** np.arange(_PRICES)
    values, passes = np.empty((len(budgets), 0)), 0
    # The bound is convex in the price, and high prices are slow, so stop once past every minimum.
    while not passes or (
        prices[0] < max(waits) and (values.argmin(axis=1) == values.shape[1] - 1).any()
    ):
        report = part(progress, 1 - 0.6**passes, 1 - 0.6 ** (passes + 1))
        best, usable, seconds = _most_earned(terms, prices, traffic, report)
        totals = terms.bucket + np.array(budgets) * (seconds / HOUR)
        values = np.hstack((values, (best + np.outer(totals, prices)) / usable))
        prices, passes = prices * _RATIO**_PRICES, passes + 1
    return [min(float(least), 1.0) for least in values.min(axis=1)]


def _most_earned(
    terms: Terms, prices: Floats, traffic: Traffic, progress: Progress
) -> tuple[Floats, float, float]:
    """V at each price, what an update at every event earns, and the seconds."""
    earned = np.tile(-prices, (terms.k_max + 1, 1))
    earned[-1] = 0.0
    time, needed, served = np.empty(0), np.empty(0, np.int32), np.empty(0)
    seconds, usable, window = 0.0, 0.0, (terms.k_min, terms.k_max)
    for chunk in events(traffic, terms.k_max):
        carried = chunk.share * terms.k_max if len(chunk.share) else np.inf
        time = np.append(time[-1:], chunk.time)
        needed = np.append(needed[-1:], np.maximum(chunk.needed, terms.k_min))
        served = np.append(served[-1:], np.minimum(chunk.users, carried))
        work = np.diff(time) * served[:-1]
        seconds, usable = seconds + time[-1] - time[0], usable + (work / needed[:-1]).sum()
        ceilings = _ceilings(work, needed[:-1], prices[-1], terms.k_max)
        for row in range(0, len(work), _STEP):
            rows = work[row : row + _STEP], needed[row:], ceilings[row // _BLOCK :]
            window = _advance(*rows, prices, earned, window)
        progress((time[-1] - traffic.begin) / traffic.seconds)
    return earned[window[0] : window[1] + 1].max(axis=0), usable, seconds


def _ceilings(work: Floats, needed: Counts, price: float, k_max: int) -> Counts:
    """For each block of events, the most channels that a best schedule can hold in it.

    Say the need peaks at m within some reach of a block. A higher count is held only for a need
    beyond that reach, and so through all of one side. Two more updates would hold m there instead.
    """
    starts = np.arange(0, len(work), _BLOCK)
    ceilings = np.full(len(starts), float(k_max))
    if len(starts) > 2:
        done = np.append(0, np.add.reduceat(work, starts).cumsum())
        peaks, reach = np.maximum.reduceat(needed, starts), 1
        peaks = np.maximum(np.maximum(peaks[:-2], peaks[2:]), peaks[1:-1])
        while len(peaks):
            sides = done[reach:] - done[:-reach]
            least = np.minimum(sides[: -reach - 1], sides[reach + 1 :]) + 1e-300
            most = 1 / np.maximum(1 / peaks - 2 * price / least, 1 / k_max) + 1e-6
            ceilings[reach:-reach] = np.minimum(ceilings[reach:-reach], most)
            peaks, reach = np.maximum(peaks[: -2 * reach], peaks[2 * reach :]), 2 * reach
    return ceilings.astype(np.int32)


@kernel(fastmath=True)
def _advance(
    work: Floats,
    needed: Counts,
    ceilings: Counts,
    prices: Floats,
    earned: Floats,
    window: tuple[int, int],
) -> tuple[int, int]:
    """`earned[k, p]` is the most that a schedule ending at k channels has earned, at price p.

    It is kept only for the `window` of counts from the last need to the last ceiling.
    """
    low, high = window
    moved, best = np.empty(_PRICES), np.full(_PRICES, -1e300)
    for k in range(low, high + 1):
        for p in range(_PRICES):
            best[p] = max(best[p], earned[k, p])
    for row in range(len(work)):
        floor, ceiling = needed[row], ceilings[row // _BLOCK]
        if floor < low:
            earned[floor:low] = -1e300
        if ceiling > high:
            earned[high + 1 : ceiling + 1] = -1e300
        low, high = floor, ceiling
        for p in range(_PRICES):
            moved[p], best[p] = best[p] - prices[p], -1e300
        for k in range(low, high + 1):
            reward, line = work[row] / k, earned[k]
            for p in range(_PRICES):
                line[p] = max(line[p], moved[p]) + reward
                best[p] = max(best[p], line[p])
    return low, high
