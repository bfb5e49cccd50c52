"""An equal link's decision. The daemon calls these functions, and the simulator compiles them."""

import math

from headend.policies.bucket import WAKE_DELAY, next_token_state, permit, token_state
from headend.policies.builtin.estimator import AT, time_to_step
from headend.policies.builtin.grid import FINER, count_loads
from headend.policies.builtin.selection import LEVELS_PER_LOAD, built_in_band, pick_level
from headend.policies.capacity import (
    SHARE,
    TROUGH,
    Capacity,
    channels_needed,
    time_to_steady,
    users_that_fit,
    with_margins,
)
from headend.policies.estimate import LOAD, Estimate
from headend.policies.levels import FALL, switch_level
from headend.policies.load_filter import load_now, time_to_fall
from headend.policies.rules import Rules
from headend.policies.table import HIGH, Band, band, look_up


def decide(
    rules: Rules,
    users: int,
    floor: int,
    channels: int,
    tokens: float,
    level: int,
    estimate: Estimate,
    capacity: Capacity,
    now: float,
) -> tuple[int, int]:
    """The next channel count and level. A count that differs from `channels` costs one token.

    `floor` is a count to hold whoever is present, or 0.
    """
    share, k_max, wanted = capacity[SHARE], rules.k_max, channels
    level = _next_level(rules, level, estimate, share, now)
    # An empty link gets ready for its first user, while a change retunes nobody.
    needed = min(max(users, floor, 1), k_max)
    if share < 1 or (
        capacity[TROUGH] < 1 and time_to_steady(capacity, rules.refill, now) < math.inf
    ):
        needed = max(needed, channels_needed(max(users, 1), share, k_max))
        if needed < k_max and tokens >= 2:
            users = max(users, users_that_fit(floor, share), 1)
            wanted = _in_fade(rules, level, users, token_state(tokens), channels, capacity, now)
    elif not rules.built_in:
        wanted = look_up(rules.bank, level, needed, token_state(tokens), channels, k_max)
    elif tokens >= 2:
        low, high, target, keep_max = _built_in_band(
            rules, level, needed, token_state(tokens), k_max
        )
        if not (low <= channels <= high or (keep_max and channels == k_max)):
            wanted = target
    return permit(wanted, channels, max(needed, rules.k_min), k_max, tokens), level


def _next_level(rules: Rules, level: int, estimate: Estimate, share: float, now: float) -> int:
    if rules.built_in:
        return pick_level(level, estimate, rules.k_min * share, rules.refill, now)
    load = load_now(estimate[LOAD], now - estimate[AT], rules.memory, rules.gain)
    return switch_level(rules.thresholds, level, load)


def adopted_level(rules: Rules, level: int, estimate: Estimate, now: float) -> int:
    """Carry over a level that was picked under any other rules."""
    if not rules.built_in:
        level = min(level, len(rules.thresholds) - 1)
    return _next_level(rules, level, estimate, 1.0, now)


def level_rank(rules: Rules, level: int) -> tuple[int, int]:
    """To show a level: its place among the loads, from 0, and how many there are."""
    if not rules.built_in:
        return level, len(rules.thresholds)
    loads = count_loads(rules.k_max, level % LEVELS_PER_LOAD - FINER)
    return min(level // LEVELS_PER_LOAD, loads - 1), loads


def quiet_time(
    rules: Rules, tokens: float, level: int, estimate: Estimate, capacity: Capacity, now: float
) -> float:
    """How long until a refill, the falling estimate or the margin could change the decision."""
    wait = (next_token_state(tokens, rules.bucket) - tokens) / rules.refill
    if rules.built_in:
        fall = time_to_step(estimate, now) if level >= LEVELS_PER_LOAD else math.inf
    else:
        fall = time_to_fall(estimate[LOAD], rules.thresholds[level, FALL], rules.memory, rules.gain)
        fall = max(fall - (now - estimate[AT]), 0.0)
    if capacity[TROUGH] < 1:
        wait = min(wait, time_to_steady(capacity, rules.refill, now))
    return (wait if wait < fall else fall) + WAKE_DELAY


def _built_in_band(rules: Rules, level: int, users: int, tokens: int, size: int) -> Band:
    bank, index = rules.built_in_bank, rules.built_in_index
    return built_in_band(bank, index, level, users, tokens, rules.bucket, size)


def _in_fade(
    rules: Rules, level: int, users: int, tokens: int, channels: int, capacity: Capacity, now: float
) -> int:
    """Read the tables for the smaller link that the capacity leaves, and add the margin."""
    share, k_max = capacity[SHARE], rules.k_max
    size = users_that_fit(k_max, share)
    if rules.built_in:
        row = _built_in_band(rules, level, users, tokens, size)
    else:
        row = band(rules.bank, level, users, tokens)
        if size < k_max and (users < rules.k_min or row[HIGH] >= size):
            # Trained tables know only the two ends of the whole link.
            row = _built_in_band(rules, rules.built_in_levels[level], users, tokens, size)
    low, high, target, keep_max = row
    planned, idle = with_margins(capacity, rules.refill, tokens, rules.bucket, now)
    least = channels_needed(min(low, size), share, k_max)
    if least <= channels <= channels_needed(min(high, size), idle, k_max):
        return channels
    if keep_max and channels >= channels_needed(size, share, k_max):
        return channels
    return channels_needed(min(target, size), planned, k_max)
