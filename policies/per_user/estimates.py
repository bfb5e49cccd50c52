"""Robbins-Monro estimates of the arrival rate, the mean stay and the capacity's recent low.

Time is in token times. The arrival rate's gain follows from the time elapsed, so it falls during
silence. The mean stay is the user-time between departures.
"""

import math

from headend.policies.per_user.ledger import (
    ARRIVAL_RATE,
    AT,
    CAPACITY,
    DEPARTURES,
    EXPOSURE,
    STAY,
    TROUGH,
    USERS,
    Ledger,
    accrue,
)
from headend.policies.per_user.terms import PerUserRules

_TROUGH_MEMORY, _TROUGH_GAIN = 4.0, 0.25
"""The low moves this far towards each capacity below it, so one fade alone leaves little margin."""
_RECENT = 0.3
"""The weight of recent arrivals, against the mean stay, in the estimate that picks the level."""


def advance(rules: PerUserRules, ledger: Ledger, now: float) -> None:
    """Bring a link up to `now`. This comes before anything else that happens then."""
    numbers = ledger.numbers
    seconds = now - numbers[AT]
    if seconds > 0:
        accrue(rules, ledger, seconds)
        elapsed, numbers[AT] = seconds * rules.refill, now
        numbers[ARRIVAL_RATE] *= math.exp(-elapsed / memory(ledger))
        numbers[EXPOSURE] += elapsed * ledger.counts[USERS]
        gap = numbers[CAPACITY] - numbers[TROUGH]
        if gap:
            numbers[TROUGH] = numbers[CAPACITY] - gap * math.exp(-elapsed / _TROUGH_MEMORY)


def memory(ledger: Ledger) -> float:
    """How far the estimate of the arrival rate lags."""
    return 0.8 + 0.15 * min(ledger.numbers[STAY], 30.0)


def count_arrival(ledger: Ledger) -> None:
    ledger.numbers[ARRIVAL_RATE] += 1 / memory(ledger)


def count_departure(ledger: Ledger) -> None:
    numbers = ledger.numbers
    numbers[DEPARTURES] = min(numbers[DEPARTURES] + 1, 200.0 + 8 * ledger.counts[USERS])
    numbers[STAY] += (numbers[EXPOSURE] - numbers[STAY]) / numbers[DEPARTURES]
    numbers[EXPOSURE] = 0.0


def report_capacity(rules: PerUserRules, ledger: Ledger, capacity: float) -> None:
    numbers = ledger.numbers
    capacity = min(max(capacity, 0.0), rules.capacity)
    if capacity != numbers[CAPACITY]:
        numbers[CAPACITY] = capacity
        numbers[TROUGH] -= _TROUGH_GAIN * max(numbers[TROUGH] - capacity, 0.0)


def tokens_per_arrival(ledger: Ledger) -> float:
    """What the pool gains for each arrival. On a steady link, that is the mean stay."""
    stay = _stay_so_far(ledger)
    recent = ledger.counts[USERS] / (ledger.numbers[ARRIVAL_RATE] + 1e-99)
    return stay * math.pow(recent / stay, _RECENT)


def time_to_rise(ledger: Ledger, to: float) -> float:
    """How much silence is enough to bring `tokens_per_arrival` up to `to`."""
    rise = math.log(to / tokens_per_arrival(ledger))
    # The arrival rate falls, and while few stays have ended the mean stay also grows quickly.
    longer = _stay_so_far(ledger) * math.expm1(min(rise / (1 - _RECENT), 700.0))
    by_stay = longer * (ledger.numbers[DEPARTURES] + 1) / ledger.counts[USERS]
    return min(rise * memory(ledger) / _RECENT, by_stay if rise < math.inf else math.inf)


def _stay_so_far(ledger: Ledger) -> float:
    numbers = ledger.numbers
    return numbers[STAY] + numbers[EXPOSURE] / (numbers[DEPARTURES] + 1) + 1e-9


def growth(ledger: Ledger) -> float:
    """How far the estimated load is above the number present, from -1 to 1."""
    load, users = ledger.numbers[ARRIVAL_RATE] * ledger.numbers[STAY], ledger.counts[USERS]
    return (load - users) / (load + users)
