"""What a run faces: a network, its demand, and the loads and failures that come with time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from headend.errors import InputError
from headend.simulator.studies.routing.network import Floats, Ints, Mask, Network
from headend.simulator.studies.routing.tables import Indices

MIN_TICKS, MAX_TICKS = 10, 2_000_000
MAX_QUEUED = 20_000_000
"""The most packets that all the queues together may have room for."""


class LoadStep(NamedTuple):
    """From tick `start`, `load` packets appear on an average tick."""

    start: int
    load: float


class Failure(NamedTuple):
    """The link of `arc` is down from tick `start` until tick `end`."""

    arc: int
    start: int
    end: int


class Phase(NamedTuple):
    """A stretch of ticks in which neither the load nor the links change."""

    start: int
    end: int
    load: float
    up: Mask

    @property
    def links_down(self) -> int:
        return int((~self.up).sum()) // 2


@dataclass(frozen=True, eq=False)
class Scenario:
    network: Network
    schedule: tuple[LoadStep, ...]
    ticks: int = 60_000
    demand: Floats | None = None
    """Each pair's share of the packets, by [source, destination]. None is uniform."""
    failures: tuple[Failure, ...] = ()
    queue_limit: int = 1_000

    @property
    def load(self) -> float:
        """The mean over the run."""
        return sum(phase.load * ((phase.end - phase.start) / self.ticks) for phase in self.phases)

    @cached_property
    def phases(self) -> list[Phase]:
        changes = {step.start for step in self.schedule}
        changes |= {tick for failure in self.failures for tick in (failure.start, failure.end)}
        starts = sorted(tick for tick in changes if tick < self.ticks)
        phases = []
        for start, end in pairwise([*starts, self.ticks]):
            up = np.ones(len(self.network.target), bool)
            for failure in self.failures:
                if failure.start <= start < failure.end:
                    up[failure.arc] = up[self.network.reverse[failure.arc]] = False
            load = max(step for step in self.schedule if step.start <= start).load
            phases.append(Phase(start, end, load, up))
        return phases

    def chunks(self) -> Iterator[tuple[Phase, int, int]]:
        """The run in pieces small enough to hold, cut also where scoring starts."""
        for phase in self.phases:
            size = math.ceil(min(10_000, 1e6 / max(self.network.nodes, phase.load)))
            cuts = {*range(phase.start, phase.end, size), phase.end}
            if phase.start < self.ticks // 2 < phase.end:
                cuts.add(self.ticks // 2)
            for start, end in pairwise(sorted(cuts)):
                yield phase, start, end

    def draw(self, random: np.random.Generator, load: float, ticks: int) -> tuple[Ints, Indices]:
        """Poisson traffic: how many packets appear on each tick, and each one's two ends."""
        total, nodes = random.poisson(load * ticks), self.network.nodes
        counts = np.bincount(random.integers(ticks, size=total), minlength=ticks)
        pairs, shares = self._pairs
        if shares is None:
            return counts, pairs.take(random.integers(nodes * (nodes - 1), size=total), axis=0)
        return counts, pairs.take(shares.searchsorted(random.random(total), "right"), axis=0)

    @cached_property
    def _pairs(self) -> tuple[Indices, Floats | None]:
        """The pairs that exchange packets, and their cumulative shares if those are unequal."""
        if self.demand is None:
            return np.argwhere(~np.eye(self.network.nodes, dtype=bool)).astype(np.uint32, "C"), None
        shares = self.demand[self.demand > 0].cumsum()
        return np.argwhere(self.demand).astype(np.uint32, "C"), shares / shares[-1]


def check_size(network: Network, ticks: int, queue_limit: int) -> None:
    if not MIN_TICKS <= ticks <= MAX_TICKS:
        raise InputError(f"`ticks={ticks}`: give {MIN_TICKS} to {MAX_TICKS:,}.")
    most = MAX_QUEUED // network.nodes
    if not 1 <= queue_limit <= most:
        raise InputError(f"`queue_limit={queue_limit}`: give 1 to {most:,} packets.")
