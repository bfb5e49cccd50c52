"""Robbins-Monro estimates of a link's rates of arrival and departure, with no prior knowledge.

Steady traffic wants a long memory and a ramp a short one, so the memory is learned as well: it
climbs the gradient of the arrivals' Poisson likelihood. Arrivals that keep surprising the estimate
in one direction shorten it, and noise lengthens it. The mean stay is the users' time present over
their departures, both discounted.
"""

import math

Estimate = tuple[float, float, float, float, float, float]
"""At the last event: arrivals a second, the time, that rate's derivative by the log of the memory,
the memory in seconds, and the discounted departures and user-seconds."""

RATE, AT, SLOPE, MEMORY, DEPARTURES, PRESENCE = range(6)

_SHORTEST, _LONGEST = 0.1, 32.0
"""The memory's limits, in token times."""
_LEARNING_RATE, _STEEPEST = 0.03, 10.0
_DAMPING = 0.3
"""Arrivals added to those remembered, so that the first after a silence is no endless surprise."""
_STAY_MEMORIES, _FEWEST_DEPARTURES = 5.0, 4.0
"""The mean stay has this many times the memory, but keeps at least so many departures."""
_STEPS = 2.0
"""In silence the rate is read as falling in steps, this many in a memory, to spare the timer."""


def first_estimate(load: float, stay: float, refill: float, now: float) -> Estimate:
    """`stay` is a guess, with the weight of one departure."""
    return load / stay, now, 0.0, 1 / refill, 1.0, stay


def observe(
    estimate: Estimate, refill: float, users: int, came: int, left: int, now: float
) -> Estimate:
    """`users` were present from the last event until this one."""
    rate, then, slope, memory, departures, presence = estimate
    gradient, elapsed = 0.0, now - then
    if elapsed > 0:
        age = elapsed / memory
        decay = math.exp(-age)
        expected = (slope * (1 - decay) + rate * (1 - decay - age * decay)) * memory
        remembered = rate * memory * (1 + decay) / 2
        gradient = -expected * remembered / (remembered + _DAMPING)
        rate, slope = rate * decay, (slope + rate * age) * decay
        kept = _STAY_MEMORIES / (_STAY_MEMORIES + age)
        if departures * kept < _FEWEST_DEPARTURES:
            kept = min(_FEWEST_DEPARTURES / departures, 1.0)
        departures, presence = departures * kept, (presence + users * elapsed) * kept
    if came:
        gradient += slope / (rate + _DAMPING / memory)
        rate, slope = rate + came / memory, slope - came / memory
    if not -_STEEPEST < gradient < _STEEPEST:
        gradient = math.copysign(_STEEPEST, gradient)
    memory *= math.exp(_LEARNING_RATE * gradient)
    if not _SHORTEST <= memory * refill <= _LONGEST:
        memory = min(max(memory * refill, _SHORTEST), _LONGEST) / refill
    return rate, now, slope, memory, departures + left, presence


def arrival_rate(estimate: Estimate, now: float) -> float:
    steps = int((now - estimate[AT]) * _STEPS / estimate[MEMORY])
    return estimate[RATE] * math.exp(-steps / _STEPS) if steps > 0 else estimate[RATE]


def estimated_stay(estimate: Estimate) -> float:
    return estimate[PRESENCE] / estimate[DEPARTURES] + 1e-9


def time_to_step(estimate: Estimate, now: float) -> float:
    """How much more silence lowers `arrival_rate`."""
    steps = int((now - estimate[AT]) * _STEPS / estimate[MEMORY])
    return estimate[AT] + (steps + 1) * estimate[MEMORY] / _STEPS - now
