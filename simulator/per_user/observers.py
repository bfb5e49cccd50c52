"""Observers record a per-user run as it goes: every rate, or a chart of its beginning."""

from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from headend.simulator.per_user.chunks import Chunk
from headend.simulator.per_user.replay import DECISION, Decisions
from headend.simulator.traffic import DAY, HOUR, Floats, Trace, Traffic

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWN_RATES, _CLOSE_UP_RATES = 30_000, 200


class RateWriter:
    """Writes `time,user,rate_bps` for each first rate and retune, at full precision."""

    def __init__(self, file: BinaryIO, traffic: Traffic) -> None:
        self.file, self.rows = file, traffic.rows if isinstance(traffic, Trace) else None
        file.write(b"time,user,rate_bps\n")

    def __call__(self, _: Chunk, decisions: Decisions) -> None:
        import polars as pl

        stays = decisions["stay"]
        rows = stays if self.rows is None else self.rows[stays]
        frame = pl.DataFrame([decisions["time"], rows + 1, decisions["rate"]], orient="col")
        self.file.write(frame.write_csv(include_header=False, float_scientific=False).encode())


class RateTimeline:
    """Draws each user's rate, and their sum: the first day or so, and its busiest moments."""

    def __init__(self, capacity: float, holding: float) -> None:
        self.capacity, self.span = capacity, max(DAY, 24 * holding)
        self.chunks: list[Chunk] = []
        self.decisions = np.empty(0, DECISION)

    def __call__(self, chunk: Chunk, decisions: Decisions) -> None:
        if len(self.decisions) < _DRAWN_RATES:
            self.decisions = np.append(self.decisions, decisions)
            if not self.chunks or self.chunks[-1] is not chunk:
                self.chunks.append(chunk)

    def draw(self, path: Path) -> None:
        from headend.simulator.charts import timeline_chart

        times = self.decisions["time"][:_DRAWN_RATES]
        last = min(times[0] + self.span, times[-1])
        curves = _Curves(self.decisions, self.chunks, self.capacity)
        busiest = curves.time[curves.users[curves.time <= last].argmax()]
        middle = int(times.searchsorted(busiest))
        near = times[max(middle - _CLOSE_UP_RATES // 2, 0) : middle + _CLOSE_UP_RATES // 2 + 1]
        labels = "each user's rate, by class", "sum, capacity", "users"
        with timeline_chart(path, *labels) as (overview, close_up):
            curves.draw(overview, times[0], last, HOUR, 0.5)
            curves.draw(close_up, near[0], near[-1], 60.0, 1.2)


class _Curves:
    """Each rate's span; and the users, the sum of their rates and the capacity, over time."""

    def __init__(self, decisions: Decisions, chunks: list[Chunk], configured: float) -> None:
        rows = decisions[decisions["stay"].argsort(kind="stable")]
        stay, self.begin, self.rate = rows["stay"], rows["time"], rows["rate"]
        departure = np.concatenate([chunk.end for chunk in chunks])[stay]
        retuned = np.diff(stay, append=-1) == 0
        self.end = np.where(retuned, np.roll(self.begin, -1), departure)
        groups = np.concatenate([chunk.group for chunk in chunks])[stay]
        self.colours = np.array([f"C{group % 10}" for group in groups])

        self.time, instant = np.unique(np.append(self.begin, self.end), return_inverse=True)
        signs = np.repeat([1, -1], len(rows))
        self.users = np.bincount(instant, signs).cumsum()
        self.total = np.bincount(instant, signs * np.tile(self.rate, 2)).cumsum()

        self.capacity_at = np.concatenate([self.time[:1], *(c.capacity_at for c in chunks)])
        self.capacity = np.concatenate([[configured], *(c.capacity for c in chunks)])

    def draw(
        self, panels: "list[Axes]", low: float, high: float, unit: float, width: float
    ) -> None:
        from matplotlib.ticker import EngFormatter, LogLocator

        def x(times: Floats) -> Floats:
            return (times - low) / unit

        rates, sums, users = panels
        shown = (self.end >= low) & (self.begin <= high)
        spans = x(self.begin[shown]), x(self.end[shown])
        rates.hlines(self.rate[shown], *spans, colors=self.colours[shown].tolist(), lw=width)
        rates.set(yscale="log", xlim=(0, max(high - low, 1.0) / unit))
        sums.step(x(self.time), self.total, "C1", where="post", lw=width)
        edges = np.append(self.capacity_at, max(high, self.capacity_at[-1]))
        sums.step(x(edges), np.append(self.capacity, self.capacity[-1]), "k:", where="post", lw=1)
        users.step(x(self.time), self.users, "C0", where="post", lw=width)
        for axis in (rates.yaxis, sums.yaxis):
            axis.set_major_formatter(EngFormatter("bps"))
        rates.yaxis.set_minor_locator(LogLocator(subs=(2, 3, 5)))
        few_decades = np.ptp(np.log10(self.rate)) < 1.5
        rates.yaxis.set_minor_formatter(EngFormatter("bps") if few_decades else "")
