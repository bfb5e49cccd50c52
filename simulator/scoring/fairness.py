"""An equal link by the measures of a per-user one, so that the two can be compared."""

import math
from typing import Any

import numpy as np

from headend.compiled import kernel
from headend.policies.per_user.terms import Rates
from headend.policies.terms import Terms
from headend.simulator.events import Events
from headend.simulator.scoring.replay import Changes
from headend.simulator.traffic import Floats

_USER_TIME, _LOG_RATIO_TIME, _UNDER_HALF_TIME, _RETUNES, _ADMITTED = range(5)


class Fairness:
    """An observer. An update retunes everyone present, but for those who arrive just then."""

    def __init__(self, terms: Terms, rates: Rates) -> None:
        self._limits = rates.min_rate / terms.capacity, rates.max_rate / terms.capacity
        self._logs = np.log(np.arange(terms.k_max + 1).clip(1))
        self._link, self._sums = np.array([0.0, 0.0, terms.k_max, 1.0]), np.zeros(5)

    def __call__(self, chunk: Events, changes: Changes) -> None:
        _add(chunk, changes, *self._limits, self._logs, self._link, self._sums)

    def figures(self) -> dict[str, Any]:
        sums = self._sums.tolist()
        return {
            "fair_efficiency": math.exp(sums[_LOG_RATIO_TIME] / sums[_USER_TIME]),
            "retunes_per_stay": sums[_RETUNES] / sums[_ADMITTED],
            "under_half_share": sums[_UNDER_HALF_TIME] / sums[_USER_TIME],
        }


@kernel()
def _add(
    chunk: Events,
    changes: Changes,
    least: float,
    most: float,
    logs: Floats,
    link: Floats,
    sums: Floats,
) -> None:
    """Rates are shares of the configured capacity. `link` carries the state between chunks."""
    then, users, channels, share = link[0], int(link[1]), int(link[2]), link[3]
    log_least, log_most, log_share = math.log(least), math.log(most), math.log(share + 1e-300)
    row = index = 0
    while row < len(chunk.time):
        now = min(chunk.time[row], changes[index].time if index < len(changes) else np.inf)
        log_fair = min(max(log_share - logs[users], log_least), log_most)
        user_time, log_ratio, stayed = (now - then) * users, -logs[channels] - log_fair, users
        sums[_USER_TIME] += user_time
        sums[_LOG_RATIO_TIME] += user_time * log_ratio
        sums[_UNDER_HALF_TIME] += user_time * (log_ratio < -math.log(2) - 1e-9)
        if now == chunk.time[row]:
            stayed, users = users - chunk.departures[row], chunk.users[row]
            sums[_ADMITTED] += users - stayed
            if len(chunk.share) and chunk.share[row] != share:
                share = chunk.share[row]
                log_share = math.log(share + 1e-300)
            row += 1
        while index < len(changes) and changes[index].time == now:
            sums[_RETUNES] += stayed * (changes[index].channels != channels)
            channels, index = changes[index].channels, index + 1
        then = now
    link[0], link[1], link[2], link[3] = then, users, channels, share
