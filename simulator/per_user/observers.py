"""Observers record a per-user run as it goes: every rate, or a chart of its beginning."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from headend.simulator.per_user.chunks import Chunk
from headend.simulator.per_user.replay import DECISION, Decisions
from headend.simulator.traffic import DAY, HOUR, Trace, Traffic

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
        from matplotlib.ticker import EngFormatter

        from headend.simulator.charts import chart

        times = self.decisions["time"][:_DRAWN_RATES]
        last = min(times[0] + self.span, times[-1])
        _, ends, groups, faded_at, faded = (
            np.concatenate(column) for column in zip(*(c[:-1] for c in self.chunks), strict=True)
        )
        rows = self.decisions[self.decisions["stay"].argsort(kind="stable")]
        begin, stay, rate = rows["time"], rows["stay"], rows["rate"]
        end = np.where(np.diff(stay, append=-1) == 0, np.roll(begin, -1), ends[stay])
        order = (edges := np.append(end, begin)).argsort(kind="stable")
        edges, signs = edges[order], np.repeat([-1, 1], len(rows))[order]
        settled = np.diff(edges, append=np.inf) > 0
        total = (signs * np.tile(rate, 2)[order]).cumsum()[settled]
        edges, users = edges[settled], signs.cumsum()[settled]
        peak = times.searchsorted(edges[users[: edges.searchsorted(last, "right")].argmax()])
        near = times[np.clip(peak + np.array([-1, 1]) * _CLOSE_UP_RATES // 2, 0, len(times) - 1)]
        faded_at = np.concatenate(([times[0]], faded_at, [max(last, *faded_at[-1:], last)]))
        faded = np.append(self.capacity, faded)
        colours = np.array([f"C{group % 10}" for group in groups[stay]])
        with chart(path, 11, 6) as figure:
            columns = figure.subplots(
                3, 2, sharex="col", width_ratios=(3, 2), height_ratios=(3, 1, 1)
            ).T
            views = (times[0], last, HOUR, 0.5), (*near, 60.0, 1.2)
            for (each, sums, counts), (low, high, unit, width) in zip(columns, views, strict=True):
                shown = (end >= low) & (begin <= high)
                spans = (begin[shown] - low) / unit, (end[shown] - low) / unit
                each.hlines(rate[shown], *spans, colors=colours[shown].tolist(), lw=width)
                sums.step((edges - low) / unit, total, "C1", where="post", lw=width)
                sums.step((faded_at - low) / unit, [*faded, faded[-1]], "k:", where="post", lw=1)
                counts.step((edges - low) / unit, users, "C0", where="post", lw=width)
                each.set(yscale="log", xlim=(0, max(high - low, 1.0) / unit))
                for axis in (each.yaxis, sums.yaxis):
                    axis.set_major_formatter(EngFormatter("bps"))
                each.yaxis.set_minor_formatter(
                    EngFormatter("bps") if np.ptp(np.log10(rate)) < 1.5 else ""
                )
            wide, close = columns
            wide[0].set(title="From the first arrival", ylabel="each user's rate, by class")
            wide[1].set(ylabel="sum, capacity")
            wide[2].set(ylabel="users", xlabel="hours")
            close[0].set(title="Around the busiest moment")
            close[2].set(xlabel="minutes")
