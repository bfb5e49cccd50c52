"""A log's stays while they are being made and checked, each tied to its row."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from headend.errors import InputError
from headend.simulator.delimited import MISSING, Cells
from headend.simulator.logs.columns.roles import Columns
from headend.simulator.logs.columns.search import Group
from headend.simulator.logs.summary import CountedRows, describe_set_aside
from headend.simulator.traffic import Floats

Mask = NDArray[np.bool_]
Indices = NDArray[np.int64]

_NAMED_LINES = 5
_UNREADABLE_SHARE, _UNREADABLE_ROWS = 0.05, 2
"""With more unreadable rows than both of these, the fault is more likely ours than the log's."""


class StayTable:
    """The arrays have an item for each stay. An `end` of NaN means that the stay is open."""

    def __init__(self, cells: Cells, columns: Columns, start: Floats, end: Floats) -> None:
        self.cells, self.columns = cells, columns
        self.start, self.end = start, end
        self.update = np.full(len(start), np.nan)
        """When the stay was last known to be going on, or NaN."""
        self.restart = np.full(len(start), np.nan)
        """When its access server next restarted, or NaN."""
        self.rows: Indices = np.arange(len(start))
        """Its row of `cells`."""
        self.set_aside: dict[str, CountedRows] = {}
        self.amended: dict[str, CountedRows] = {}

    def __len__(self) -> int:
        return len(self.start)

    def keep(self, which: Indices | Mask) -> None:
        """Only these stays, in this order."""
        self.start, self.end, self.rows = self.start[which], self.end[which], self.rows[which]
        self.update, self.restart = self.update[which], self.restart[which]

    def drop(self, reason: str, which: Mask) -> None:
        if which.any():
            self._count(self.set_aside, reason, which)
            self.keep(~which)
        if not len(self):
            raise InputError(
                f"{self.cells.sheet.path} has no stay to use. "
                f"{' '.join(describe_set_aside(self.set_aside))} Check which columns were taken."
            )

    def drop_unreadable(self, unreadable: Mask, in_first_column: Mask) -> None:
        """Set a few rows aside, and refuse many, naming the column of times that is at fault."""
        count, columns = unreadable.sum(), self.columns
        if count == len(self) or count > max(_UNREADABLE_ROWS, _UNREADABLE_SHARE * len(self)):
            index = unreadable.argmax()
            second = columns.end if columns.start and columns.end else columns.times
            raise self.cells.error(
                int(self.rows[index]),
                columns.times[0] if in_first_column[index] else second[-1],
                f"can't be read as a time, nor can {count:,} of {len(self):,} rows. "
                "Correct them, or give `date_format=`, or name other columns",
            )
        self.drop("unreadable", unreadable)

    def note_amended(self, reason: str, which: Mask) -> None:
        if which.any():
            self._count(self.amended, reason, which)

    def lines(self, which: Indices | Mask) -> pl.Series:
        return self.cells.frame["line"].gather(self.rows[which])

    def text(self, column: int) -> pl.Series:
        """Each stay's cell, or null."""
        return self.texts((column,)).to_series()

    def texts(self, columns: Group, which: Indices | None = None) -> pl.DataFrame:
        """The cells of these stays, or of all. Columns that few logs need are read only now."""
        names, frame = [str(column) for column in dict.fromkeys(columns)], self.cells.frame
        frame = frame.select("line", *(name for name in names if name in frame.columns))
        frame = frame[self.rows if which is None else self.rows[which]]
        if unread := [int(name) for name in names if name not in frame.columns]:
            more = self.cells.sheet.read(unread, lines=None if which is None else frame["line"])
            frame = frame.join(more.frame, "line", "left", maintain_order="left")
        cells = pl.col(names).cast(pl.String)
        return frame.select(pl.when(~cells.is_in(MISSING)).then(cells))

    def key(self, columns: Group, which: Indices | None = None) -> pl.Series:
        """A number shared by stays that agree in these columns, or null if all are empty."""
        if not columns:
            count = len(self if which is None else which)
            return pl.repeat(None, count, dtype=pl.UInt64, eager=True)
        frame = self.texts(columns, which)
        empty = frame.select(pl.all_horizontal(pl.all().is_null())).to_series()
        return frame.hash_rows().set(empty, None)

    def _count(self, counts: dict[str, CountedRows], reason: str, which: Mask) -> None:
        lines, before = self.lines(which), counts.get(reason, CountedRows(0, 0, []))
        first = sorted((*before.lines, *lines.bottom_k(_NAMED_LINES)))[:_NAMED_LINES]
        counts[reason] = CountedRows(before.rows + len(lines), first[0], first)
