"""Tunes a rival's settings, by a local search on a grid."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import product
from typing import TypeVar

from headend.simulator.scoring.replay import Strategy
from headend.simulator.scoring.sample import Sample

S = TypeVar("S", bound=Strategy)


def tuned(sample: Sample, make: Callable[..., S], *grids: Sequence[float]) -> S:
    """The strategy that `make` gives for the most efficient settings, one from each grid."""
    best = hill_climb(lambda *settings: sample.efficiency(partial(make, *settings)), *grids)
    return make(*best)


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
