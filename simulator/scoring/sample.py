"""A sample of traffic to tune a strategy on, held in memory so that each trial is quick."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from headend.policies.policy import Policy
from headend.policies.rules import Rules
from headend.policies.terms import Terms
from headend.simulator.events import Events, events
from headend.simulator.scoring.replay import Replay, Strategy
from headend.simulator.scoring.score import SUMS, USABLE, USED, empty_link, integrate
from headend.simulator.traffic import Generated, Traffic

_PIECES = 12
_GOLDEN = (5**0.5 - 1) / 2


class Sample:
    """All of the traffic, or pieces spread over it that hold about `arrivals` arrivals.

    Generated traffic gets another seed, so that nothing is tuned on what it is scored on.
    """

    def __init__(self, traffic: Traffic, terms: Terms, arrivals: int = 60_000) -> None:
        if isinstance(traffic, Generated):
            seconds = max(arrivals / traffic.rate, min(traffic.cycle, traffic.seconds))
            seconds = traffic.seconds if traffic.capacity else seconds
            traffic = replace(traffic, seconds=seconds, seed=traffic.seed + 1)
        share = min(arrivals / max(traffic.rate * traffic.seconds, 1), 1)
        windows = [(-math.inf, math.inf)]
        if share < 0.9:
            # Irregular gaps keep the pieces from all falling at one time of day.
            places = np.arange(_PIECES) + np.arange(_PIECES) * _GOLDEN % 1 * (1 - share)
            step = traffic.seconds / _PIECES
            windows = [(first, first + share * step) for first in traffic.begin + places * step]
        parts: list[list[tuple[np.ndarray, ...]]] = [[] for _ in windows]
        for chunk in events(traffic, terms.k_max):
            for part, window in zip(parts, windows, strict=True):
                rows = slice(*chunk.time.searchsorted(window))
                if rows.stop > rows.start:
                    part.append(tuple(column[rows].copy() for column in chunk[:-1]))
        self.terms = terms
        self.pieces = [Events._make([*map(np.concatenate, zip(*p)), 0]) for p in parts if p]  # noqa: B905
        self.events = sum(len(piece.time) for piece in self.pieces)
        self.seconds = sum(float(piece.time[-1] - piece.time[0]) for piece in self.pieces)

    def at(self, terms: Terms) -> "Sample":
        """The same events, for a link of the same size with another budget."""
        other = copy(self)
        other.terms = terms
        return other

    def score(self, policy: Policy) -> float:
        """A policy's efficiency."""
        rules = Rules.of(policy)
        return self.efficiency(lambda: Replay(rules))

    def efficiency(self, make: Callable[[], Strategy]) -> float:
        """`make` gives a fresh strategy for each piece."""
        sums = np.zeros((1, SUMS))
        for piece in self.pieces:
            link = empty_link(piece.time[0], self.terms)
            integrate(
                piece, make()(piece), self.terms.k_min, self.terms.k_max, link, sums, math.inf
            )
        return float(sums[0, USED] / max(sums[0, USABLE], 1e-300))


def hill_climb(objective: Callable[..., float], *grids: Sequence[float]) -> tuple[float, ...]:
    """A local maximum on a grid: from its middle, take shrinking steps to the best neighbour."""

    def point(place: tuple[int, ...]) -> tuple[float, ...]:
        return tuple(grid[index] for grid, index in zip(grids, place, strict=True))

    value_at = cache(lambda place: objective(*point(place)))
    here = tuple(len(grid) // 2 for grid in grids)
    for step in (4, 2, 1):
        while True:
            neighbours = (
                sorted({index, max(index - step, 0), min(index + step, len(grid) - 1)})
                for grid, index in zip(grids, here, strict=True)
            )
            best = max(product(*neighbours), key=value_at)
            if value_at(best) <= value_at(here):
                break
            here = best
    return point(here)
