"""Traffic is a stream of stays, generated or from a log. It never depends on the strategy."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from headend.simulator.capacity import CapacitySource

Floats = NDArray[np.float64]
Distribution = Literal["exponential", "lognormal", "pareto"]

CHUNK = 1 << 15
"""About this many stays are in memory at once, which fits the processor's cache."""

HOUR, DAY = 3600.0, 86400.0
BURST_SHARE = 0.2
"""The share of the time that bursty traffic spends in a burst."""

LOGNORMAL_SIGMA, PARETO_SHAPE = 1.0, 2.1


class Stays(NamedTuple):
    """Seconds, in order of `start`. Stays that start together are in one chunk."""

    start: Floats
    end: Floats


@dataclass(frozen=True)
class Generated:
    """Poisson arrivals whose load swings between `low` and `high` erlangs, starting at `low`."""

    low: float
    high: float
    holding: float
    """The mean stay, in seconds."""
    seconds: float
    """How long arrivals go on. It may be infinite."""
    peaks_per_day: float = 2.0
    stepped: bool = False
    """Change the load only on the hour."""
    burst_factor: float = 1.0
    """Users arrive this many times as fast in a burst as outside one. The mean load is kept."""
    burst_length: float = 600.0
    distribution: Distribution = "exponential"
    seed: int = 0
    capacity: CapacitySource | None = None

    @property
    def begin(self) -> float:
        return 0.0

    @property
    def rate(self) -> float:
        """Arrivals a second, in the long run."""
        return (self.low + self.high) / 2 / self.holding

    @property
    def cycle(self) -> float:
        """The seconds from peak to peak, or 0 for a steady load."""
        return DAY / self.peaks_per_day if self.low < self.high else 0.0

    def load_at(self, times: Floats) -> Floats:
        """The load in erlangs, bursts aside."""
        cycles = (times // HOUR * HOUR if self.stepped else times) * (self.peaks_per_day / DAY)
        # A single-precision cosine is several times as quick, and is exact enough within one turn.
        wave = np.cos((2 * math.pi * (cycles - np.floor(cycles))).astype(np.float32))
        return np.asarray(self.low + (self.high - self.low) / 2 * (1 - wave))

    def stays(self) -> Iterator[Stays]:
        """The same stays on every call. Arrivals are drawn at the top rate, and then thinned."""
        random = np.random.Generator(np.random.SFC64(self.seed))
        bursty = self.burst_factor > 1
        rate = self.high / self.holding / (BURST_SHARE + (1 - BURST_SHARE) / self.burst_factor)
        window = CHUNK * min(1 / rate, self.burst_length if bursty else math.inf)
        now, in_burst = 0.0, False
        while now < self.seconds:
            start = _poisson(random, rate, now, window)
            if self.low < self.high:
                start = start.compress(random.random(len(start)) * self.high < self.load_at(start))
            if bursty:
                # At each mark the state is drawn afresh, which makes it a Markov chain.
                marks = _poisson(random, 1 / self.burst_length / (1 - BURST_SHARE), now, window)
                states = np.append(in_burst, random.random(len(marks)) < BURST_SHARE)
                kept = random.random(len(start)) * self.burst_factor < 1
                start, in_burst = start[states[marks.searchsorted(start)] | kept], states[-1]
            end = start + self.holding * self._lengths(random, len(start))
            if count := start.searchsorted(self.seconds):
                yield Stays(start[:count], end[:count])
            now += window

    def _lengths(self, random: np.random.Generator, count: int) -> Floats:
        """Lengths of stay with a mean of one."""
        if self.distribution == "lognormal":
            return random.lognormal(-(LOGNORMAL_SIGMA**2) / 2, LOGNORMAL_SIGMA, count)
        if self.distribution == "pareto":
            return random.pareto(PARETO_SHAPE, count) * (PARETO_SHAPE - 1)
        return random.standard_exponential(count)


class Classes(NamedTuple):
    """Each stay's class, as an index into `names`."""

    names: list[str]
    codes: NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Trace:
    """Recorded stays, at least one, in order of `start`. Each ends after it starts."""

    start: Floats
    end: Floats
    capacity: CapacitySource | None = field(default=None, kw_only=True)
    rows: NDArray[np.int64] | None = field(default=None, kw_only=True)
    """Each stay's row in the log, from 0, unless that is its index."""
    classes: Classes | None = field(default=None, kw_only=True)

    @property
    def begin(self) -> float:
        """The time of the first arrival."""
        return float(self.start[0])

    @property
    def seconds(self) -> float:
        """From the first arrival to the last."""
        return float(self.start[-1]) - self.begin

    @property
    def rate(self) -> float:
        """Arrivals a second."""
        return len(self.start) / max(self.seconds, 1e-9)

    @property
    def row_numbers(self) -> NDArray[np.int64]:
        return np.arange(len(self.start)) if self.rows is None else self.rows

    @cached_property
    def holding(self) -> float:
        return float((self.end - self.start).mean())

    def stays(self) -> Iterator[Stays]:
        cuts = np.unique(self.start.searchsorted(self.start[::CHUNK]))[1:]
        yield from map(Stays, np.split(self.start, cuts), np.split(self.end, cuts))

    def between(self, first: float, last: float) -> "Trace":
        """The stays that start from `first` up to, but not at, `last`."""
        part = slice(*self.start.searchsorted((first, last)))
        rows = self.row_numbers[part]
        classes = self.classes._replace(codes=self.classes.codes[part]) if self.classes else None
        return replace(self, start=self.start[part], end=self.end[part], rows=rows, classes=classes)


Traffic = Generated | Trace


def _poisson(random: np.random.Generator, rate: float, begin: float, seconds: float) -> Floats:
    """The times of a Poisson process: given their number, they are scaled sums of exponentials."""
    sums = random.standard_exponential(random.poisson(rate * seconds) + 1).cumsum()
    return np.asarray(begin + sums[:-1] * (seconds / sums[-1]))
