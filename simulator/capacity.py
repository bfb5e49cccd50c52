"""A link's capacity over time, generated or from a file, as shares of its configured capacity."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from headend.errors import InputError

MODULATIONS = (1.0, 0.75, 0.5, 0.25)
"""Bits a symbol, as shares of the best: 256-QAM, 64-QAM, 16-QAM and QPSK."""

_FADES_AT_ONCE = 256
_TIME_NAMES = ("seconds", "time", "timestamp", "t")
_RATE_UNITS = {"bps": 1.0, "kbps": 1e3, "mbps": 1e6, "gbps": 1e9}


class Steps(NamedTuple):
    """Each share holds from its time until the next. Times rise, and before them the share is 1."""

    time: NDArray[np.float64]
    share: NDArray[np.float64]


@dataclass(frozen=True)
class Fades:
    """Each fade goes down through the modulations to a random depth, and comes back up."""

    gap: float = 3600.0
    """The mean seconds of full capacity between two fades."""
    step: float = 300.0
    """The mean seconds at each modulation on the way. Both times are exponential."""
    shares: tuple[float, ...] = MODULATIONS
    seed: int = 0

    def __post_init__(self) -> None:
        if not (1 <= self.gap <= 1e9 and 1 <= self.step <= 1e9):
            raise InputError("Give fades a gap and a step from 1 s to thirty years.")
        if len(self.shares) < 2 or not all(0 <= share <= 1 for share in self.shares):
            raise InputError("Give fades two or more shares of the capacity, each from 0 to 1.")

    def steps(self, begin: float = 0.0) -> Iterator[Steps]:
        """Endless, and the same on every call."""
        random, now = np.random.default_rng([self.seed, len(self.shares)]), begin
        while True:
            depths = random.integers(1, len(self.shares), _FADES_AT_ONCE)
            places = np.concatenate([d - np.abs(np.arange(1 - d, d + 1)) for d in depths])
            waits = random.exponential(np.where(np.roll(places, 1) == 0, self.gap, self.step))
            times = now + waits.cumsum()
            now = float(times[-1])
            yield Steps(times, np.array(self.shares)[places])


@dataclass(frozen=True, eq=False)
class RecordedCapacity:
    recorded: Steps

    def steps(self, begin: float = 0.0) -> Iterator[Steps]:
        yield self.recorded

    def check_overlap(self, path: Path, begin: float, end: float) -> None:
        """Refuse a file that says nothing of the traffic's span."""
        first, last = self.recorded.time[[0, -1]].tolist()
        if first >= end or (first < last < begin):
            raise InputError(
                f"{path} runs from {first:,.0f} to {last:,.0f} s, and the traffic from "
                f"{begin:,.0f} to {end:,.0f} s. Put its `seconds` on the traffic's clock."
            )


CapacitySource = Fades | RecordedCapacity


def read_capacity(path: Path, configured: float) -> RecordedCapacity:
    """Read `seconds,bps`, in any order of rows. More than the `configured` rate counts as that."""
    from headend.simulator.delimited import open_sheet  # polars is slow to import

    sheet = open_sheet(path, (*_TIME_NAMES, *_RATE_UNITS))
    unit = next((name for name in _RATE_UNITS if sheet.find(name) is not None), "bps")
    when, rate = sheet.find(*_TIME_NAMES), sheet.find(unit)
    if not sheet.header and sheet.width == 2:
        when, rate = 0, 1
    if when is None or rate is None:
        raise InputError(f"{path}: name its columns `seconds` and `bps`, in a row above them.")
    cells = sheet.read([when, rate])
    time, bps = cells.numbers(when), cells.numbers(rate) * _RATE_UNITS[unit]
    if (bps < 0).any():
        raise cells.error(int(bps.argmin()), rate, "is below zero. Correct or delete it")
    order = time.argsort(kind="stable")
    order = order[np.diff(time[order], append=np.inf) > 0]  # at one time, the last row holds
    return RecordedCapacity(Steps(time[order], np.minimum(bps[order] / configured, 1.0)))
