"""Every link's last day, in memory, and the daemon's outages. No I/O and no clock.

Each link keeps a tally. A sweep takes them all as one period, in an array with a row for each link,
and periods are merged as they age. Times here are Unix seconds.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from headend.controller.core.engine import Engine
from headend.controller.core.link import Link
from headend.controller.core.tally import TallyReading

HOUR, DAY = 3600, 86400
RESOLUTIONS = {300: 1, 1200: 10, HOUR: 60, DAY: 1200}
"""Up to each age in seconds, the length of a period."""
MOST_GAPS = 200

_SWEEPS = (1, 2, 5, 10, 30, 60)
_LINKS_A_SECOND = 100
"""Sweeps are further apart with more links, to take about this many readings."""
_LINKS_A_STEP = 500
_PEAK, _LEAST = map(TallyReading._fields.index, ("peak_users", "lowest_capacity_bps"))
_USED, _IDEAL = map(TallyReading._fields.index, ("used_bits", "ideal_bits"))
_NOTHING = np.array(TallyReading(), np.float32)

_Rows = NDArray[np.float32]


@dataclass(slots=True)
class Period:
    start: float
    end: float
    readings: _Rows
    """Links that came later have no row."""

    def of(self, row: int) -> _Rows:
        return self.readings[row] if row < len(self.readings) else _NOTHING


@dataclass(slots=True)
class Gap:
    """A time in which the daemon did not follow the feed."""

    start: float
    end: float | None
    cause: str


class History:
    def __init__(self, engine: Engine, longest_step: float) -> None:
        """A longer wait than `longest_step` between two steps is a gap."""
        self._engine, self._longest_step = engine, longest_step
        self.since: float | None = None
        self.until: float | None = None
        """When the daemon first and last followed the feed."""
        self.gaps: list[Gap] = []
        self._periods: list[Period] = []
        self._open = Period(0.0, 0.0, _blank(0))
        """It holds the readings of the sweep in progress. The rest is still in the tallies."""
        self._rows: dict[str, int] = {}
        self._created: list[float] = []
        self._unswept: list[str] = []
        self._last_hour: list[list[float]] | None = None

    @property
    def following(self) -> bool:
        return self.until is not None and not (self.gaps and self.gaps[-1].end is None)

    @property
    def sweeping(self) -> bool:
        """Whether the next step should come at once."""
        return bool(self._unswept)

    # Writing

    def advance(self, ts: float, hears_feed: bool) -> None:
        """Call it after each step of the engine."""
        if self.until is not None and ts < self.until:
            self._shift(ts - self.until)  # the time of day was set back
        if self.until is not None and ts - self.until > self._longest_step:
            slept = "the machine slept, or its clock was set forward"
            self.interrupt(slept if hears_feed else "the feed was not heard, or had a backlog")
        if not hears_feed:
            if self._unswept:
                self._sweep(_LINKS_A_STEP, self.until or ts)
            return
        if not self.following:
            self._open.start, self.since = ts, self.since or ts
            if self.gaps:
                self.gaps[-1].end = ts
        self.until, wanted = ts, len(self._rows) / _LINKS_A_SECOND
        length = next((each for each in _SWEEPS if each >= wanted), _SWEEPS[-1])
        if self._unswept or ts // length > self._open.start // length:
            self._sweep(_LINKS_A_STEP, ts)

    def interrupt(self, cause: str) -> None:
        """The daemon has not followed the feed since the last step that heard it."""
        if self.until is None or not self.following:
            return
        self._sweep(None, self.until)
        self.gaps.append(Gap(self.until, None, cause))
        if len(self.gaps) > MOST_GAPS:
            # Joining the nearest two hides a little that is known, and invents nothing.
            pairs = pairwise(self.gaps[:-1])
            first, second = min(pairs, key=lambda pair: pair[1].start - (pair[0].end or 0))
            first.end = second.end
            self.gaps.remove(second)

    def _sweep(self, most: int | None, ts: float) -> None:
        """Read up to `most` links, and after the last one close the period."""
        links, now = self._engine.links, self._engine.metadata.clock
        if not self._unswept:
            self._begin_sweep(ts)
        first, names = len(self._rows) - len(self._unswept), self._unswept[:most]
        del self._unswept[:most]
        if names:
            self._open.readings[first : first + len(names)] = [
                link.statistics.take_reading(now) if (link := links.get(name)) else TallyReading()
                for name in names
            ]
        if not self._unswept:
            self._open.end = ts
            self._periods.append(self._open)
            self._open = Period(ts, ts, _blank(0))
            self._age(ts)
        self._last_hour = None

    def _begin_sweep(self, ts: float) -> None:
        """Give each link a row."""
        links = self._engine.links
        if not self._rows.keys() <= links.keys():
            kept = {name: row for name, row in self._rows.items() if name in links}
            rows = np.array(list(kept.values()), int)
            for period in self._periods:
                period.readings = period.readings[rows[rows < len(period.readings)]]
            self._created = [self._created[row] for row in kept.values()]
            self._rows = {name: row for row, name in enumerate(kept)}
        for name in links.keys() - self._rows.keys():
            self._rows[name] = len(self._rows)
            self._created.append(self._creation_time(links[name], ts))
        self._unswept, self._open.readings = list(self._rows), _blank(len(self._rows))

    def _creation_time(self, link: Link, ts: float) -> float:
        """Of a link that no sweep has read yet."""
        age = self._engine.metadata.clock - link.statistics.tally.began
        return max(ts - age, self._open.start)

    def _age(self, ts: float) -> None:
        def slot(period: Period) -> tuple[int, float]:
            length = _resolution(ts - period.end)
            return length, period.start // length

        recent = (period for period in self._periods if period.end > ts - DAY)
        self._periods = [_merged(list(group)) for _, group in groupby(recent, slot)]
        self.gaps = [gap for gap in self.gaps if (gap.end or ts) > ts - DAY]

    def _shift(self, seconds: float) -> None:
        assert self.since is not None and self.until is not None
        self.since, self.until = self.since + seconds, self.until + seconds
        self._created = [ts + seconds for ts in self._created]
        for period in *self._periods, self._open:
            period.start, period.end = period.start + seconds, period.end + seconds
        for gap in self.gaps:
            gap.start, gap.end = gap.start + seconds, gap.end and gap.end + seconds

    # Reading

    def periods(
        self, link: Link, span: float, ts: float
    ) -> list[tuple[float, float, TallyReading]]:
        """The start, end and reading of each period that reaches into the `span` before `ts`."""
        if self.until is None:
            return []
        row = self._rows.get(link.state.name, len(self._rows))
        swept = row < len(self._created)
        created = self._created[row] if swept else self._creation_time(link, self.until)
        known = [(each.start, each.end, each.of(row)) for each in self._periods]
        if self.following:
            tally = np.array(link.statistics.reading(self._engine.metadata.clock), np.float32)
            known += ((self._open.start, self.until, each) for each in (self._open.of(row), tally))
        known = [each for each in known if each[1] > ts - span and each[2][0]]
        if not known:
            return []
        length = _resolution(min(ts - known[0][0], span))
        starts, ends, readings = map(np.array, zip(*known, strict=True))
        firsts = np.flatnonzero(np.diff(starts // length, prepend=-math.inf))
        sums = np.add.reduceat(readings, firsts, dtype=float)
        sums[:, _PEAK] = np.maximum.reduceat(readings[:, _PEAK], firsts)
        sums[:, _LEAST] = np.minimum.reduceat(readings[:, _LEAST], firsts)
        starts, ends = np.maximum(starts[firsts], created), np.maximum.reduceat(ends, firsts)
        return list(
            zip(starts.tolist(), ends.tolist(), map(TallyReading._make, sums.tolist()), strict=True)
        )

    def efficiency(self, link: Link) -> float | None:
        """What users got over the last hour that was followed, as a share of the ideal."""
        if self._last_hour is None:
            sums = np.zeros((len(self._rows), 2))
            for period in *self._periods, self._open:
                if period.end > self._open.start - HOUR:
                    sums[: len(period.readings)] += period.readings[:, _USED : _IDEAL + 1]
            self._last_hour = sums.tolist()
        row, tally = self._rows.get(link.state.name), link.statistics.tally
        used, ideal = (0.0, 0.0) if row is None else self._last_hour[row]
        bits = tally.configured_bps * (self._engine.metadata.clock - tally.at)
        ideal += tally.ideal_bits + tally.ideal * bits
        return min((used + tally.used_bits + tally.used * bits) / ideal, 1.0) if ideal else None


def total(readings: Iterable[TallyReading]) -> TallyReading:
    columns = list(zip(TallyReading(), *readings, strict=True))
    return TallyReading._make(
        [*map(sum, columns[:_PEAK]), max(columns[_PEAK]), min(columns[_LEAST])]
    )


def _resolution(age: float) -> int:
    return next((length for most, length in RESOLUTIONS.items() if age <= most), RESOLUTIONS[DAY])


def _blank(rows: int) -> _Rows:
    return np.tile(_NOTHING, (rows, 1))


def _merged(periods: list[Period]) -> Period:
    """The last has the most rows, and takes in the others."""
    last = periods[-1]
    for period in periods[:-1]:
        more, into = period.readings, last.readings[: len(period.readings)]
        into[:, :_PEAK] += more[:, :_PEAK]
        into[:, _PEAK] = np.maximum(into[:, _PEAK], more[:, _PEAK])
        into[:, _LEAST] = np.minimum(into[:, _LEAST], more[:, _LEAST])
    last.start = periods[0].start
    return last
