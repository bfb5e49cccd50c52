"""A policy: a bank of tables, the loads they are for, and how to estimate the load."""

import math
from dataclasses import dataclass
from itertools import pairwise

import msgspec

from headend.policies.table import FIELDS, Bank
from headend.policies.terms import Terms

MAX_LEVELS = 256


class Estimator(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How the controller estimates the load and picks a level."""

    memory: float = 2.0
    """In mean stays: how long the time-aware estimate remembers an arrival."""
    gain: float = 0.0
    """Above zero, selects the thesis's filter instead, with this gain for each arrival."""
    hysteresis: float = 0.25
    """0 switches half-way to the next level; 1, the thesis's rule, only on reaching it."""
    margin: float = 1.0
    """The level is picked for this many times the estimate. Above 1, it allows for bursts."""

    def __post_init__(self) -> None:
        if not 1e-6 <= self.memory <= 1e6:
            raise ValueError("the estimator's memory must be above zero")
        if not 0 <= self.gain < 1:
            raise ValueError("the estimator's gain must lie between 0 and 1")
        if not 0 <= self.hysteresis <= 10:
            raise ValueError("hysteresis must lie between 0 and 10")
        if not 1e-6 <= self.margin <= 1e6:
            raise ValueError("the estimator's margin must be above zero")


class Level(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    load: float
    """In erlangs."""
    certificate: tuple[float, float] | None = None
    """For an exact table: a lower bound on its average reward, and an upper one on any table's."""


class Header(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """All of a policy but its tables."""

    terms: Terms
    holding: float
    """The mean stay, in seconds."""
    levels: tuple[Level, ...]
    estimator: Estimator = Estimator()
    method: str = "exact"
    objective: str = "bandwidth"
    assumed_stay: float = 1.0
    """In mean stays: the stay that the tables were solved for, at the levels' rates of arrival."""

    def __post_init__(self) -> None:
        loads = [0.0, *(level.load for level in self.levels), math.inf]
        if not 1 <= len(self.levels) <= MAX_LEVELS:
            raise ValueError(f"a policy has 1 to {MAX_LEVELS} levels")
        if not all(low < high for low, high in pairwise(loads)):
            raise ValueError("the levels' loads must be positive and rising")
        if not 1e-6 <= self.holding <= 1e9:
            raise ValueError("the mean stay must be above zero, and under thirty years")
        if not 1e-6 <= self.assumed_stay <= 1e6:
            raise ValueError("the assumed stay must be above zero")

    @property
    def bank_shape(self) -> tuple[int, int, int, int]:
        return len(self.levels), self.terms.k_max + 1, self.terms.bucket + 1, FIELDS


@dataclass(frozen=True, eq=False)
class Policy:
    """What decides a link's channels: a table for each load level, and the header."""

    header: Header
    bank: Bank

    def __post_init__(self) -> None:
        # Compiled code doesn't check indices, so the shape has to be right.
        if self.bank.shape != self.header.bank_shape:
            raise ValueError("the tables' shape doesn't fit the link")

    def amended(self, **fields: object) -> "Policy":
        """The same tables, with these fields of the header replaced."""
        return Policy(msgspec.structs.replace(self.header, **fields), self.bank)
