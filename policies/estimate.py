"""A link's estimate of its traffic, with one interface for trained and built-in tables.

It is a flat tuple of floats. Trained tables use only the first two, the load in erlangs and the
time of the last arrival, and leave the rest at zero. Each `users` is the count before the event.
"""

from headend.policies.builtin.estimator import (
    AT,
    DEPARTURES,
    RATE,
    arrival_rate,
    estimated_stay,
    first_estimate,
    observe,
)
from headend.policies.builtin.estimator import Estimate as Estimate
from headend.policies.load_filter import load_after_arrival, load_now
from headend.policies.rules import Rules

LOAD = 0


def from_load(load: float, at: float) -> Estimate:
    """The estimate of trained tables. `adopted` turns it into that of built-in ones."""
    return load, at, 0.0, 0.0, 0.0, 0.0


def initial(rules: Rules, now: float) -> Estimate:
    if rules.built_in:
        return first_estimate(0.0, rules.holding, rules.refill, now)
    return from_load(rules.first_load, now)


def adopted(rules: Rules, estimate: Estimate) -> Estimate:
    """Carry over an estimate that was made under any other rules."""
    was_built_in = estimate[DEPARTURES] > 0
    if not rules.built_in:
        load = estimate[RATE] * rules.holding if was_built_in else estimate[LOAD]
        return from_load(max(load, 1e-9), estimate[AT])
    if was_built_in:
        return estimate
    return first_estimate(estimate[LOAD], rules.holding, rules.refill, estimate[AT])


def after_arrival(rules: Rules, estimate: Estimate, users: int, now: float) -> Estimate:
    """For every new user who asks, admitted or not."""
    if rules.built_in:
        return observe(estimate, rules.refill, users, 1, 0, now)
    elapsed = now - estimate[AT]
    load = load_after_arrival(estimate[LOAD], elapsed, rules.holding, rules.memory, rules.gain)
    return load, now, 0.0, 0.0, 0.0, 0.0


def after_departure(rules: Rules, estimate: Estimate, users: int, now: float) -> Estimate:
    return observe(estimate, rules.refill, users, 0, 1, now) if rules.built_in else estimate


def after_correction(
    rules: Rules, estimate: Estimate, users: int, came: int, left: int, now: float
) -> Estimate:
    """For users who came or left with no event: a snapshot, heartbeat or expiry shows them."""
    if rules.built_in and (came or left):
        return observe(estimate, rules.refill, users, came, left, now)
    return estimate


def assuming_load(rules: Rules, estimate: Estimate, load: float, now: float) -> Estimate:
    """Raise the estimate to `load`, such as the users in a first snapshot."""
    load = max(estimated_load(rules, estimate, now), load)
    if rules.built_in:
        _, _, _, memory, departures, presence = estimate
        return load / mean_stay(rules, estimate), now, 0.0, memory, departures, presence
    return from_load(load, now)


def estimated_load(rules: Rules, estimate: Estimate, now: float) -> float:
    """In erlangs."""
    if rules.built_in:
        return arrival_rate(estimate, now) * mean_stay(rules, estimate)
    return load_now(estimate[LOAD], now - estimate[AT], rules.memory, rules.gain)


def mean_stay(rules: Rules, estimate: Estimate) -> float:
    """In seconds."""
    return estimated_stay(estimate) if rules.built_in else rules.holding
