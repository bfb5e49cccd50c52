"""The decision, written once: the daemon calls these functions, and the simulator compiles them."""

from typing import NamedTuple

import numpy as np

from headend.policies.bucket import next_token_state, permit, token_state
from headend.policies.estimator import load_now, time_to_fall
from headend.policies.levels import FALL, Thresholds, switch_level, thresholds_for
from headend.policies.policy import Policy
from headend.policies.table import Bank, look_up

_PAST = 1e-6
"""Waking this much late keeps rounding from leaving the link just short of what it waited for."""


class Rules(NamedTuple):
    """A policy as the decision reads it. Times are in seconds."""

    k_min: int
    k_max: int
    bucket: int
    refill: float
    holding: float
    memory: float
    gain: float
    first_load: float
    """The estimate before anything is known."""
    thresholds: Thresholds
    bank: Bank

    @staticmethod
    def of(policy: Policy, time_scale: float = 1.0) -> "Rules":
        header, terms = policy.header, policy.header.terms
        holding = header.holding / time_scale
        loads = np.array([level.load for level in header.levels]) / header.estimator.margin
        return Rules(
            terms.k_min,
            terms.k_max,
            terms.bucket,
            terms.refill * time_scale,
            holding,
            header.estimator.memory * holding,
            float(header.estimator.gain),
            header.levels[0].load,
            thresholds_for(loads, header.estimator.hysteresis),
            policy.bank,
        )


def decide(
    rules: Rules,
    users: int,
    floor: int,
    channels: int,
    tokens: float,
    level: int,
    load: float,
    elapsed: float,
) -> tuple[int, int]:
    """The next channel count and level. A count that differs from `channels` costs one token.

    `floor` is a count to hold whoever is present, or 0. `load` and `elapsed` are the estimator's.
    """
    level = switch_level(rules.thresholds, level, load_now(load, elapsed, rules.memory, rules.gain))
    # An empty link gets ready for its first user, while a change retunes nobody.
    users = min(max(users, floor, 1), rules.k_max)
    wanted = look_up(rules.bank, level, users, token_state(tokens), channels, rules.k_max)
    return permit(wanted, channels, max(users, rules.k_min), rules.k_max, tokens), level


def quiet_time(rules: Rules, tokens: float, level: int, load: float, elapsed: float) -> float:
    """How long until a refill or the falling estimate could change the decision, with no event."""
    wait = (next_token_state(tokens, rules.bucket) - tokens) / rules.refill
    fall = time_to_fall(load, rules.thresholds[level, FALL], rules.memory, rules.gain) - elapsed
    return min(wait, max(fall, 0.0)) + _PAST
