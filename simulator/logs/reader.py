"""Reads a log of stays, and accounts for every row that it doesn't take as it stands."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from headend.errors import InputError
from headend.simulator.delimited import Cells
from headend.simulator.logs.columns import Columns, Layout, find_class, find_columns
from headend.simulator.logs.times import LATEST, holds_numbers, read_durations, read_moments
from headend.simulator.traffic import DAY, Classes, Floats, Trace
from headend.units import format_duration

Rows = NDArray[np.bool_]

_REASONS = {
    "unreadable": "a time is missing or can't be read",
    "open": "the stay is still open",
    "zero_length": "the stay has no length",
    "backwards": "the stay ends before it starts",
    "far_off": "a time is years from all the others",
    "repeated": "the row repeats an earlier one",
    "disagreeing": "the end disagrees with it",
}
_UNREADABLE_SHARE, _UNREADABLE_ROWS = 0.05, 2
"""With more unreadable rows than both of these, the fault is more likely ours than the log's."""


@dataclass(frozen=True)
class Found:
    rows: int
    first_line: int


@dataclass(frozen=True)
class Reading:
    """What was read, and what was set aside."""

    file: str
    columns: dict[str, str]
    stays: int
    seconds: float
    holding: float
    origin: str | None
    """For a log of dates: the day from whose start its seconds are counted."""
    set_aside: dict[str, Found]
    disagreeing: Found | None
    """Rows that were given their duration, since their end was another."""

    def summary(self) -> str:
        columns = ", ".join(f"{role} {name}" for role, name in self.columns.items())
        lines = [
            f"Read {self.stays:,} stays from {self.file} (columns: {columns}), over "
            f"{format_duration(self.seconds)}{f' from {self.origin}' if self.origin else ''}; "
            f"the mean stay is {format_duration(self.holding)}."
        ]
        lines += [_sentence("Set aside", *item) for item in self.set_aside.items()]
        if self.disagreeing:
            lines.append(_sentence("Went by the duration in", "disagreeing", self.disagreeing))
        return "\n".join(lines)


def read_trace(path: Path, layout: Layout | None = None) -> tuple[Trace, Reading]:
    layout = layout or Layout()
    sheet, columns = find_columns(path, layout)
    roles = {"start": columns.start, "end": columns.end, "duration": columns.duration}
    plain = [columns.duration] if layout.date_format else roles.values()
    numeric = [part[0] for part in plain if len(part) == 1 and holds_numbers(sheet, part)]
    if not holds_numbers(sheet, columns.start):
        numeric = [column for column in numeric if column not in columns.end]
    cells = sheet.read((*columns.start, *columns.end, *columns.duration), numeric)
    if not len(cells):
        raise InputError(f"{path}: the columns of times are empty. Export it again.")
    start, end, *_ = moments = read_moments(cells, columns, layout)
    disagreeing = None
    if columns.duration:
        durations, unit = read_durations(cells, columns.duration[0], layout, moments)
        end, disagreeing = _reconcile(cells, columns, start, end, durations, unit)
    assert end is not None
    faults, rows = _faults(cells, columns, start, end), None
    if faults:
        kept = ~np.logical_or.reduce(list(faults.values()))
        start, end, rows = start[kept], end[kept], np.flatnonzero(kept)
    set_aside = {reason: _found(cells, found) for reason, found in faults.items()}
    if not len(start):
        reasons = " ".join(_sentence("Set aside", *item) for item in set_aside.items())
        raise InputError(f"{path} has no stay to use. {reasons} Check which columns were taken.")
    if (start[1:] < start[:-1]).any():
        order = _order(start)
        start, end = start.take(order), end.take(order)
        rows = order if rows is None else rows.take(order)
    classes = None
    if (column := find_class(sheet, layout)) is not None:
        classes, roles["class"] = _classes(cells, column, rows), (column,)
    # Compiled code takes an array that can't be written for another type, and compiles again.
    start, end = (np.require(times, float, ["C", "W"]) for times in (start, end))
    trace = Trace(start, end, rows=rows, classes=classes)
    names = {role: "+".join(map(sheet.name, part)) for role, part in roles.items() if part}
    facts = len(start), trace.seconds, trace.holding, moments.origin
    return trace, Reading(str(path), names, *facts, set_aside, disagreeing)


def _classes(cells: Cells, column: int, rows: NDArray[np.int64] | None) -> Classes:
    named = cells.sheet.read([column]).frame
    joined = cells.frame.select("line").join(named, "line", "left", maintain_order="left")
    texts = joined[str(column)].fill_null("")
    codes = texts.rank("dense").to_numpy().astype(np.int64) - 1
    return Classes(texts.unique().sort().to_list(), codes if rows is None else codes[rows])


def _reconcile(
    cells: Cells, columns: Columns, start: Floats, end: Floats | None, lasted: Floats, unit: float
) -> tuple[Floats, Found | None]:
    """Where end and duration disagree, the duration wins: reused ids and clock changes spare it."""
    if end is None:
        return start + lasted, None
    gap = np.abs(end - start - lasted)
    to_the_minute = not (np.nan_to_num(start[:1000]) % 60).any()
    disagreeing = gap > max(2.0, unit, 60.0 * to_the_minute)
    if 2 * disagreeing.sum() > np.isfinite(gap).sum():
        complaint = (
            "is not the time from start to end, nor is it in most rows. Give `duration_unit=`, "
            "or choose between the two with `end_column=` or `duration_column=`"
        )
        raise cells.error(int(disagreeing.argmax()), columns.duration[0], complaint)
    # An end within rounding of the duration is kept, unless it would leave the stay no length.
    end = np.where((gap > max(1.0, unit)) | ((end == start) & (lasted > 0)), start + lasted, end)
    return end, _found(cells, disagreeing) if disagreeing.any() else None


def _faults(cells: Cells, columns: Columns, start: Floats, end: Floats) -> dict[str, Rows]:
    """The rows to set aside, by reason. A row has one reason at the most."""
    faults: dict[str, Rows] = {}
    if not (end > start).all():
        ending = (columns.end or columns.duration)[-1]
        faults["open"] = cells.missing(ending) & ~np.isnan(start)
        faults["unreadable"] = unreadable = (np.isnan(start) | np.isnan(end)) & ~faults["open"]
        faults["zero_length"], faults["backwards"] = end == start, end < start
        if unreadable.all() or unreadable.sum() > max(
            _UNREADABLE_ROWS, _UNREADABLE_SHARE * len(start)
        ):
            row = int(unreadable.argmax())
            complaint = (
                f"can't be read as a time, nor can {unreadable.sum():,} of {len(start):,} rows. "
                "Correct them, or give `date_format=`, or name other columns"
            )
            raise cells.error(row, columns.start[0] if np.isnan(start[row]) else ending, complaint)
    some = start[:: len(start) // 1000 + 1]
    if len(some := some[~np.isnan(some)]):
        low, high = np.quantile(some, (0.25, 0.75), method="nearest")
        reach = max(20 * (high - low), 2 * 366 * DAY)
        far = (start < max(low - reach, -LATEST)) | (end > min(high + reach, LATEST))
        faults["far_off"] = far & (end > start) if far.any() else far
    if columns.names_users:
        faults["repeated"] = _repeats(cells, start, end)
        if faults["repeated"].any():
            faults["repeated"] &= (end > start) & ~faults.get("far_off", np.False_)
    return {reason: rows for reason, rows in faults.items() if rows.any()}


def _repeats(cells: Cells, start: Floats, end: Floats) -> Rows:
    """Rows that repeat another in every column. Only rows with the same times are read whole."""
    mixed = start * np.pi + (end - start) * np.e  # equal for equal times, and seldom otherwise
    ordered = np.sort(mixed)
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    repeats = np.zeros(len(start), np.bool_)
    if len(twice):
        rows = pl.Series(mixed).is_in(pl.Series(twice).implode()).arg_true()
        whole = cells.sheet.read(lines=cells.frame["line"].gather(rows)).frame.drop("line")
        repeats[rows] = ~whole.to_struct().is_first_distinct().to_numpy()
    return repeats


def _order(start: Floats) -> NDArray[np.int64]:
    """A stable argsort, several times as quick: sort rough keys with the row in their low bits."""
    bits = len(start).bit_length()
    keys = ((start - start.min()) * (2.0 ** (62 - bits) / np.ptp(start))).astype(np.int64)
    keys <<= bits
    keys |= np.arange(len(start))
    keys.sort()
    rough = (keys[1:] ^ keys[:-1]) >> bits == 0
    keys &= (1 << bits) - 1
    if (start[keys[1:][rough]] < start[keys[:-1][rough]]).any():
        return start.argsort(kind="stable")
    return np.asarray(keys)


def _found(cells: Cells, rows: Rows) -> Found:
    return Found(int(rows.sum()), cells.line(int(rows.argmax())))


def _sentence(action: str, reason: str, found: Found) -> str:
    rows = "1 row (line" if found.rows == 1 else f"{found.rows:,} rows (first at line"
    return f"{action} {rows} {found.first_line:,}): {_REASONS[reason]}."
