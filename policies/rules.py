"""A link's tables and budget, in the flat form that the decision reads."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from headend.policies.builtin import grid
from headend.policies.builtin.selection import nearest_level
from headend.policies.levels import Thresholds, thresholds_for
from headend.policies.policy import Policy
from headend.policies.table import Bank
from headend.policies.terms import Terms

FIRST_STAY = 180.0
"""The mean stay that built-in tables assume until users have left, in seconds."""

_NO_BANK, _NO_THRESHOLDS = np.zeros((1, 1, 1, 1), np.int32), np.zeros((1, 2))
_NO_LEVELS = np.zeros(1, np.int64)


class Rules(NamedTuple):
    """Times are in seconds."""

    k_min: int
    k_max: int
    bucket: int
    refill: float
    built_in_bank: grid.Tables
    built_in_index: grid.Index
    built_in: bool
    holding: float
    """The mean stay that was trained for, or `FIRST_STAY`. The rest are for trained tables."""
    bank: Bank = _NO_BANK
    memory: float = 0.0
    gain: float = 0.0
    first_load: float = 0.0
    """The estimate before anything is known."""
    thresholds: Thresholds = _NO_THRESHOLDS
    built_in_levels: NDArray[np.int64] = _NO_LEVELS
    """For each level, the nearest built-in one, for rows that a fade makes wrong."""

    @staticmethod
    def of(policy: Policy | Terms, time_scale: float = 1.0) -> "Rules":
        """For a trained policy, or for the built-in tables on a link of these terms."""
        terms = terms_of(policy)
        bucket = next((each for each in grid.BUCKETS if each >= terms.bucket), grid.BUCKETS[-1])
        link = terms.k_min, terms.k_max, terms.bucket, terms.refill * time_scale
        if isinstance(policy, Terms):
            return Rules(*link, grid.bank(bucket), grid.index(), True, FIRST_STAY / time_scale)
        header, holding = policy.header, policy.header.holding / time_scale
        loads = np.array([level.load for level in header.levels])
        turnover = 1 / (header.holding * header.assumed_stay * terms.refill)
        return Rules(
            *link,
            grid.bank(bucket),
            grid.index(),
            False,
            holding,
            policy.bank,
            header.estimator.memory * holding,
            float(header.estimator.gain),
            float(header.levels[0].load),
            thresholds_for(loads / header.estimator.margin, header.estimator.hysteresis),
            _built_in_levels(tuple((loads * header.assumed_stay).tolist()), turnover),
        )

    def uncompiled(self) -> "Rules":
        """For plain Python. A memoryview yields Python's own numbers, which are quicker."""
        return Rules._make(each.data if isinstance(each, np.ndarray) else each for each in self)


@lru_cache(64)  # a fit tries thousands of policies at the same loads
def _built_in_levels(loads: tuple[float, ...], turnover: float) -> NDArray[np.int64]:
    return np.array([nearest_level(0, load, turnover) for load in loads])


def terms_of(policy: Policy | Terms) -> Terms:
    return policy if isinstance(policy, Terms) else policy.header.terms
