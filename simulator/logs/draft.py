"""A log's stays while they are being made and checked, each tied to its row."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from headend.errors import InputError
from headend.simulator.delimited import MISSING, Cells
from headend.simulator.logs.columns import Columns, Group
from headend.simulator.logs.reading import Found, say_set_aside
from headend.simulator.traffic import Floats

Mask = NDArray[np.bool_]
Places = NDArray[np.int64]

_NAMED_LINES = 5


class Draft:
    """The arrays have an item for each stay. An `end` of NaN means that the stay is open."""

    def __init__(self, cells: Cells, columns: Columns, start: Floats, end: Floats) -> None:
        self.cells, self.columns = cells, columns
        self.start, self.end = start, end
        self.update: Floats | None = None
        """When the stay was last known to be going on, or NaN."""
        self.restart: Floats | None = None
        """When its access server next restarted, or NaN."""
        self.rows: Places | None = None
        """Its place in `cells`, unless that is its own."""
        self.set_aside: dict[str, Found] = {}
        self.amended: dict[str, Found] = {}

    def __len__(self) -> int:
        return len(self.start)

    def keep(self, places: Places) -> None:
        """Only these stays, in this order."""
        self.start, self.end = self.start.take(places), self.end.take(places)
        self.rows = places if self.rows is None else self.rows.take(places)
        if self.update is not None:
            self.update = self.update.take(places)
        if self.restart is not None:
            self.restart = self.restart.take(places)

    def drop(self, reason: str, stays: Mask) -> None:
        if stays.any():
            self._count(self.set_aside, reason, stays)
            self.keep(np.flatnonzero(~stays))
        if not len(self):
            raise InputError(
                f"{self.cells.sheet.path} has no stay to use. "
                f"{' '.join(say_set_aside(self.set_aside))} Check which columns were taken."
            )

    def note(self, reason: str, stays: Mask) -> None:
        if stays.any():
            self._count(self.amended, reason, stays)

    def lines(self) -> pl.Series:
        lines = self.cells.frame["line"]
        return lines if self.rows is None else lines.gather(self.rows)

    def text(self, column: int) -> pl.Series:
        """Each stay's cell, or null."""
        return self.texts((column,)).to_series()

    def texts(self, columns: Group, places: Places | None = None) -> pl.DataFrame:
        """The cells of these stays, or of all. Columns that few logs need are read only now."""
        names, frame = [str(column) for column in dict.fromkeys(columns)], self.cells.frame
        frame = frame.select("line", *(name for name in names if name in frame.columns))
        if self.rows is not None:
            frame = frame[self.rows if places is None else self.rows[places]]
        elif places is not None:
            frame = frame[places]
        if unread := [int(name) for name in names if name not in frame.columns]:
            more = self.cells.sheet.read(unread, lines=None if places is None else frame["line"])
            frame = frame.join(more.frame, "line", "left", maintain_order="left")
        cells = pl.col(names).cast(pl.String)
        return frame.select(pl.when(~cells.is_in(MISSING)).then(cells))

    def key(self, columns: Group, places: Places | None = None) -> pl.Series:
        """A number shared by stays that agree in these columns, or null if all are empty."""
        if not columns:
            count = len(self if places is None else places)
            return pl.repeat(None, count, dtype=pl.UInt64, eager=True)
        frame = self.texts(columns, places)
        empty = frame.select(pl.all_horizontal(pl.all().is_null())).to_series()
        return frame.hash_rows().set(empty, None)

    def _count(self, counts: dict[str, Found], reason: str, stays: Mask) -> None:
        lines, before = self.lines().filter(stays), counts.get(reason, Found(0, 0, []))
        first = sorted((*before.lines, *lines.bottom_k(_NAMED_LINES)))[:_NAMED_LINES]
        counts[reason] = Found(before.rows + len(lines), first[0], first)
