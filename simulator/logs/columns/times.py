"""A log's columns of times as seconds, with NaN for cells that can't be read."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, time, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from headend.errors import InputError
from headend.simulator.delimited import Cells, Sheet
from headend.simulator.logs.columns.cell_types import CellType, column_type, sample_cells
from headend.simulator.logs.columns.dates import format_of, parse_dates
from headend.simulator.logs.columns.durations import SECONDS_IN, read_durations, scaled
from headend.simulator.logs.columns.names import unit_in
from headend.simulator.logs.columns.roles import Columns
from headend.simulator.logs.columns.search import Group
from headend.simulator.logs.options import LogOptions
from headend.simulator.traffic import DAY, Floats

LATEST = 8e9
"""Past this many seconds, a float can't tell one microsecond from the next."""

EARLIEST_UNIX_TIME = 6e8
"""In 1989. A smaller number is a count of seconds from the log's own start, or a placeholder."""

_ORDERS = ("day-first", "month-first")
_SHORT_DIGITS = r"\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:[01]\d|2[0-3])(?:[0-5]\d){1,2}"


@dataclass(frozen=True)
class Times:
    """Each is None if the log has no such column."""

    start: Floats | None
    end: Floats | None
    update: Floats | None
    duration: Floats | None
    resolution: float
    """Of the durations, in seconds."""
    origin: datetime | None
    """For dates: the midnight that the seconds count from."""


def numeric_columns(sheet: Sheet, columns: Columns, options: LogOptions) -> list[int]:
    """Those that are quicker read as numbers than as text."""
    stamps = columns.times if _are_numbers(sheet, columns, options) else columns.duration
    return [column for column in stamps if column_type(sheet, column) is CellType.NUMBER]


def read_times(cells: Cells, columns: Columns, options: LogOptions) -> Times:
    groups = [group for group in (columns.start, columns.end, columns.update) if group]
    unit, origin = "s", None
    if _are_numbers(cells.sheet, columns, options):
        stamps = [cells.numbers(group[0], strict=False) for group in groups]
        unit = options.time_unit or _unit_of(cells, groups[0][0]) or ""
        end = stamps[1] if columns.start and columns.end else None
        unit = unit or _evident_unit(cells, groups[0][0], stamps[0], end)
        stamps = stamps if unit == "s" else [scaled(each, unit) for each in stamps]
    else:
        stamps, origin = _from_dates(cells, groups, options)
    read = dict(zip(groups, stamps, strict=True))
    start, end, update = map(read.get, (columns.start, columns.end, columns.update))
    share_a_date = len(columns.end) == 2 and columns.end[:1] == columns.start[:1]
    if share_a_date and start is not None and end is not None:
        end[end < start] += DAY  # past midnight
    duration, resolution = None, 1.0
    if columns.duration:
        column = columns.duration[0]
        given = options.duration_unit or _unit_of(cells, column)
        if not given and unit != "s" and column_type(cells.sheet, column) is CellType.NUMBER:
            complaint = f"has no unit, and the times are in {unit}. Give `duration_unit=`"
            raise cells.error(0, column, complaint)
        duration, resolution = read_durations(cells, column, given)
    return Times(start, end, update, duration, resolution, origin)


def midnight_before(seconds: float, zone: tzinfo | None) -> datetime:
    return datetime.combine(datetime.fromtimestamp(seconds, zone).date(), time(), zone)


def _are_numbers(sheet: Sheet, columns: Columns, options: LogOptions) -> bool:
    first = columns.start or columns.end
    if options.date_format or len(first) > 1:
        return False
    digits = all(cell.isdigit() for cell in sample_cells(sheet, first[0]))
    return column_type(sheet, first[0]) is CellType.NUMBER or (digits and bool(options.time_unit))


def _unit_of(cells: Cells, column: int) -> str | None:
    """From its name, or from a row of units below the header."""
    name = cells.sheet.header[column] if cells.sheet.header else ""
    below = "".join(cells.sheet.sample[0][column : column + 1])
    if re.fullmatch(r"\W*[a-zA-Z]+\W*", below):
        name += f" {below}"
    return "s" if re.fullmatch("(?i)acct.?session.?time", name) else unit_in(name)


def _evident_unit(cells: Cells, column: int, start: Floats, end: Floats | None) -> str:
    """Seconds, or a finer unit where only that makes the numbers Unix times of our era."""
    rows = np.arange(0, len(start), len(start) // 1000 + 1)
    rows = rows[np.isfinite(start[rows])]
    if not len(rows):
        return "s"
    low, median, high = np.quantile(start[rows], (0.05, 0.5, 0.95))
    brief = end is None or 2 * (end[rows] - start[rows] < 1).sum() > len(rows)
    days_since_1900 = 30_000 < low <= high < min(low + 1500, 60_000)
    if days_since_1900 and brief and (start[rows] % 1).any():
        complaint = "may be a spreadsheet's count of days. Give `time_unit='d'` if so, or else s"
        raise cells.error(int(rows[0]), column, complaint)
    if median > 2e9 and all(re.fullmatch(_SHORT_DIGITS, f"{each:.0f}") for each in start[rows]):
        spelling = "%y%m%d%H%M%S" if median > 1e10 else "%y%m%d%H%M"
        complaint = f"may be a date. Give `date_format={spelling!r}` if so, or else `time_unit=`"
        raise cells.error(int(rows[0]), column, complaint)
    for unit in ("ms", "us", "ns"):
        if EARLIEST_UNIX_TIME < median * SECONDS_IN[unit] < 4e9:
            return unit
    if abs(median) > LATEST:
        complaint = "is too large for seconds. Give `time_unit=`, or `date_format='%d%m%Y%H%M%S'`"
        raise cells.error(int(rows[0]), column, complaint)
    return "s"


def _from_dates(
    cells: Cells, groups: list[Group], options: LogOptions
) -> tuple[list[Floats], datetime]:
    zone = _zone(options.time_zone)
    text = pl.concat([_joined(cells, group, options) for group in groups])
    micros = _parse_either_way(cells, groups[0][0], text, options).cast(pl.Float64).to_numpy()
    first = micros[: len(cells)]
    earliest = np.fmin.reduce(first, where=first > 1e14, initial=LATEST * 1e6)  # 1970 means none
    origin = midnight_before(earliest / 1e6, zone)
    return np.split((micros - origin.timestamp() * 1e6) / 1e6, len(groups)), origin


def _joined(cells: Cells, group: Group, options: LogOptions) -> pl.Series:
    """A timestamp's text, from its one column or its two."""
    if len(group) == 1:
        return cells.text(group[0])
    date, clock = cells.text(group[0]).str.strip_suffix(" 00:00:00"), cells.text(group[1])
    if digits := column_type(cells.sheet, group[1]) is CellType.NUMBER:
        clock = clock.str.zfill(6 if clock.str.contains(r"^\d{5}").any() else 4)
    unknown_order = column_type(cells.sheet, group[0]) is CellType.NUMBER
    if unknown_order and "%" not in (options.date_format or ""):
        names = "+".join(cells.sheet.name(column).strip("'") for column in group)
        spelling = "%y%m%d " + ("%H%M%S" if digits else "%H:%M:%S")
        complaint = (
            "is a date whose year, month and day could be in any order. Give "
            f"`start_column={names!r}` and a format such as `date_format={spelling!r}`"
        )
        raise cells.error(0, group[0], complaint)
    return date + " " + clock


def _parse_either_way(cells: Cells, column: int, text: pl.Series, options: LogOptions) -> pl.Series:
    """Parse dates, with the order of day and month that is given, or that alone fits them."""
    if spelling := options.date_format:
        try:
            if spelling in _ORDERS or "%" in spelling:
                return parse_dates(text, spelling, options.time_zone)
        except pl.exceptions.PolarsError:
            pass
        raise InputError(
            f"`date_format={spelling!r}` is no format. "
            "Give day-first, month-first, or one like '%d/%m/%Y %H:%M:%S'."
        )
    samples = text.drop_nulls().head(100)
    if all(format_of(cell, True) == format_of(cell, False) for cell in samples):
        return parse_dates(text, _ORDERS[0], options.time_zone)
    one, other = (parse_dates(text, order, options.time_zone) for order in _ORDERS)
    if one.null_count() == other.null_count() and not one.equals(other):
        complaint = "could be day-first or month-first. Give one of those to `date_format=`"
        raise cells.error(int(one.ne_missing(other).arg_true()[0]) % len(cells), column, complaint)
    return min(one, other, key=pl.Series.null_count)


def _zone(name: str | None) -> tzinfo:
    try:
        return ZoneInfo(name) if name else UTC
    except (KeyError, ValueError, OSError):
        raise InputError(f"`time_zone={name!r}` is unknown. Give one like Europe/Paris.") from None
