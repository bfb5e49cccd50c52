"""Where packets come from: the thesis's random source, or a video."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from headend.errors import InputError
from headend.simulator.studies.video.problem import LEVEL, PACKETS, Slots

Floats = NDArray[np.float64]

MAX_SLOTS = 10_000_000
_CHUNK = 1 << 17


class SourceStatistics(NamedTuple):
    """A source as a model sees it. The first index is the level."""

    means: Floats
    """Packets a slot."""
    tails: Floats
    """The probability that a slot brings more than 0, 1, ... packets."""
    switches: Floats
    """The probability of each level at the next decision."""


@dataclass(frozen=True)
class Geometric:
    mean: float = 0.75
    """Packets a slot."""

    levels = 1

    def statistics(self, size: int, interval: int) -> SourceStatistics:
        tail = (self.mean / (1 + self.mean)) ** np.arange(1, size + 1)
        return SourceStatistics(np.array([self.mean]), np.array([tail]), np.ones((1, 1)))

    def endless(self, rng: Generator) -> Iterator[Slots]:
        slots = np.zeros((_CHUNK, 2), np.int64)
        while True:
            slots[:, PACKETS] = rng.standard_exponential(_CHUNK) / math.log1p(1 / self.mean)
            yield slots


@dataclass(frozen=True, eq=False)
class Video:
    slots: Slots
    slot: float
    """In seconds."""
    line_rate: float
    """The top rate, in bits a second."""

    @staticmethod
    def of(
        times: Floats,
        sizes: Floats,
        buffer: int,
        delay: float,
        levels: int,
        line_rate: float | None = None,
    ) -> "Video":
        """Cut frames into packets, `buffer` of which take `delay` seconds at the line rate.

        That rate is by default the one of the busiest `delay` seconds, at which nothing is lost.
        Levels are equal steps in the packets of the last `delay` seconds.
        """
        slot, times = delay / buffer, times - times[0]
        if not 1 <= times[-1] / delay <= MAX_SLOTS / buffer:
            raise InputError(
                f"The video lasts {times[-1]:g} s. With this `delay=` and `buffer=` it must last "
                f"from {delay:g} s to {MAX_SLOTS * slot:g} s. Check that its times are seconds."
            )
        bits = np.append(0.0, 8 * sizes.cumsum())
        peak = (bits[times.searchsorted(times + delay - slot / 2)] - bits[:-1]).max() / delay
        line_rate = line_rate or float(peak)
        if not peak / 100 <= line_rate <= peak * 100:
            raise InputError(
                f"The video peaks at {peak:.3g} bits a second. Give a `line_rate=` nearer to that."
            )
        packets = np.diff(bits // (line_rate * slot))
        length = times[-1] * len(times) / (len(times) - 1)  # the last frame lasts too
        arrivals = np.bincount((times / slot).round().astype(int), packets, round(length / slot))
        so_far = np.append(np.zeros(buffer + 1), arrivals.cumsum())
        recent = (so_far[buffer:] - so_far[:-buffer])[:-1]
        _, level = np.unique(recent * levels // (recent.max() + 1), return_inverse=True)
        return Video(np.column_stack((arrivals, level)).astype(np.int64), slot, line_rate)

    @property
    def mean(self) -> float:
        return float(self.slots[:, PACKETS].mean())

    @property
    def levels(self) -> int:
        return int(self.slots[:, LEVEL].max()) + 1

    def statistics(self, size: int, interval: int) -> SourceStatistics:
        packets, level = self.slots.T

        def shares(of: Slots, count: int) -> Floats:
            pairs = np.bincount(level * count + of, minlength=self.levels * count)
            return pairs.reshape(-1, count) / np.bincount(level)[:, None]

        return SourceStatistics(
            np.bincount(level, packets) / np.bincount(level),
            1 - shares(packets.clip(0, size), size + 1).cumsum(axis=1)[:, :size],
            shares(np.roll(level, -interval), self.levels),
        )

    def endless(self, rng: Generator) -> Iterator[Slots]:
        """The video over and over, with decisions falling on other slots each time."""
        copies = np.tile(self.slots, (_CHUNK // len(self.slots) + 1, 1))
        while True:
            turned = np.roll(copies, rng.integers(len(self.slots)), axis=0)
            yield from np.array_split(turned, len(turned) // _CHUNK)


Source = Geometric | Video
