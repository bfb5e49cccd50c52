"""A log's cells as seconds, with NaN for those that can't be read."""

import re
from datetime import UTC, datetime, time, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from headend.errors import InputError
from headend.simulator.delimited import Cells, Sheet
from headend.simulator.logs.columns import Columns, Layout, unit_in_name
from headend.simulator.logs.dates import format_of, parse_dates
from headend.simulator.traffic import DAY, HOUR, Floats

SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": HOUR, "d": DAY}
LATEST = 8e9
"""Past this many seconds, a float can't tell one microsecond from the next."""

_ORDERS = ("day-first", "month-first")


class Moments(NamedTuple):
    start: Floats
    end: Floats | None
    origin: str | None = None
    """For dates: the midnight that the seconds count from."""
    unit: str = "s"


def holds_numbers(sheet: Sheet, columns: tuple[int, ...]) -> bool:
    """Whether the first rows hold plain numbers there, rather than dates or times."""
    cells = [row[c] for row in sheet.sample for c in columns if c < len(row)]
    digits = [cell for cell in cells if re.search(r"\d", cell)]
    return 2 * sum(not re.search(r"\d[-/:]\w|\d\.\d+\.\d{4}", c) for c in digits) > len(digits)


def read_moments(cells: Cells, columns: Columns, layout: Layout) -> Moments:
    if layout.date_format or not holds_numbers(cells.sheet, columns.start):
        return _from_dates(cells, columns, layout)
    start = cells.numbers(columns.start[0], strict=False)
    end = cells.numbers(columns.end[0], strict=False) if columns.end else None
    unit = layout.time_unit or unit_in_name(cells.sheet, columns.start[0])
    unit = unit or _evident_unit(cells, columns.start[0], start, end)
    if unit == "s":
        return Moments(start, end)
    return Moments(_scaled(start, unit), end if end is None else _scaled(end, unit), unit=unit)


def read_durations(
    cells: Cells, column: int, layout: Layout, moments: Moments
) -> tuple[Floats, float]:
    """The durations, and the seconds in the unit that they are written in."""
    unit = layout.duration_unit or unit_in_name(cells.sheet, column)
    text = cells.text(column)
    if holds_numbers(cells.sheet, (column,)):
        if not unit and moments.unit != "s":
            complaint = f"has no unit, and the starts are in {moments.unit}. Give `duration_unit=`"
            raise cells.error(0, column, complaint)
        return _scaled(cells.numbers(column, strict=False), unit or "s"), SECONDS_IN[unit or "s"]
    parts = text.str.extract_groups(r"^(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?$").struct.unnest()
    first, second, third = (part.cast(pl.Float64).to_numpy() for part in parts)
    short = np.isnan(third) & ~np.isnan(second)
    if short.any() and unit not in ("min", "h"):
        complaint = "could start with hours or with minutes. Give `duration_unit='h'` or 'min'"
        raise cells.error(int(short.argmax()), column, complaint)
    leading = SECONDS_IN[unit or "s"]
    seconds = np.where(short, (first + second / 60) * leading, first * HOUR + second * 60 + third)
    return seconds, 1.0


def _scaled(values: Floats, unit: str) -> Floats:
    # Dividing by 1000 is exact where multiplying by 0.001 is not; spreadsheets' days need rounding.
    size = SECONDS_IN[unit]
    return values / round(1 / size) if size <= 1 else np.round(values * size, 3)


def _evident_unit(cells: Cells, column: int, start: Floats, end: Floats | None) -> str:
    """Seconds, or a finer unit where only that makes the numbers Unix times of our era."""
    rows = np.arange(0, len(start), len(start) // 1000 + 1)
    rows = rows[np.isfinite(start[rows])]
    if not len(rows):
        return "s"
    low, usual, high = np.quantile(start[rows], (0.05, 0.5, 0.95))
    brief = end is None or 2 * (end[rows] - start[rows] < 1).sum() > len(rows)
    if 30_000 < low <= high < min(low + 1500, 60_000) and brief and (start[rows] % 1).any():
        complaint = "may be a spreadsheet's count of days. Give `time_unit='d'` if so, or else s"
        raise cells.error(int(rows[0]), column, complaint)
    for unit in ("ms", "us", "ns"):
        if 6e8 < usual * SECONDS_IN[unit] < 4e9:
            return unit
    if abs(usual) > LATEST:
        complaint = "is too large for seconds. Give `time_unit=`, or `date_format='%Y%m%d%H%M%S'`"
        raise cells.error(int(rows[0]), column, complaint)
    return "s"


def _from_dates(cells: Cells, columns: Columns, layout: Layout) -> Moments:
    zone = _zone(layout.time_zone)
    texts = [
        cells.text(first) + " " + cells.text(rest[0]) if rest else cells.text(first)
        for first, *rest in filter(None, (columns.start, columns.end))
    ]
    both = pl.concat(texts)
    micros = _parse_either_way(cells, columns.start[0], both, layout).cast(pl.Float64).to_numpy()
    start, end = micros[: len(cells)], micros[len(cells) :]
    earliest = np.fmin.reduce(start, where=start > 1e14, initial=LATEST * 1e6)  # 1970 means none
    day = datetime.fromtimestamp(earliest / 1e6, zone).date()
    origin = datetime.combine(day, time(), zone).timestamp() * 1e6
    start, end = (start - origin) / 1e6, (end - origin) / 1e6
    if len(columns.end) == 2 and columns.end[0] == columns.start[0]:
        end[end < start] += DAY  # with one date for both, an earlier end is past midnight
    return Moments(start, end if columns.end else None, day.isoformat())


def _parse_either_way(cells: Cells, column: int, text: pl.Series, layout: Layout) -> pl.Series:
    """Parse dates, with the order of day and month that is given, or that alone fits them."""
    if spelling := layout.date_format:
        try:
            if spelling in _ORDERS or "%" in spelling:
                return parse_dates(text, spelling, layout.time_zone)
        except pl.exceptions.PolarsError:
            pass
        raise InputError(
            f"`date_format={spelling!r}` is no format. "
            "Give day-first, month-first, or one like '%d/%m/%Y %H:%M:%S'."
        )
    samples = text.drop_nulls().head(100)
    if all(format_of(cell, True) == format_of(cell, False) for cell in samples):
        return parse_dates(text, _ORDERS[0], layout.time_zone)
    one, other = (parse_dates(text, order, layout.time_zone) for order in _ORDERS)
    if one.null_count() == other.null_count() and not one.equals(other):
        complaint = "could be day-first or month-first. Give one of those to `date_format=`"
        raise cells.error(int(one.ne_missing(other).arg_true()[0]) % len(cells), column, complaint)
    return min(one, other, key=pl.Series.null_count)


def _zone(name: str | None) -> tzinfo:
    try:
        return ZoneInfo(name) if name else UTC
    except (KeyError, ValueError, OSError):
        raise InputError(f"`time_zone={name!r}` is unknown. Give one like Europe/Paris.") from None
