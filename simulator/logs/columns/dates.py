"""Dates as logs spell them. A cell's own form gives its format, and polars does the parsing."""

import re
from contextlib import suppress

import polars as pl

_MOST_FORMATS = 12
"""A column may mix this many formats, such as times with and without their seconds."""

_CLOCK = re.compile(
    r"(?<!\d)\d\d?:\d\d(?P<seconds>:\d\d(?P<fraction>[.,]\d+)?)?(?P<half>\s*[ap]m\b)?"
    r"(?P<offset>\s*(?:z\b|[-+]\d\d(?::?\d\d)?(?=\]?$)))?",
    re.IGNORECASE,
)
DIGIT_DATE = r"(?:19[789]|20[0-6])\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_DIGITS = re.compile(
    DIGIT_DATE + r"(?P<gap>[-T _]?)(?:[01]\d|2[0-3])[0-5]\d"
    r"(?P<seconds>[0-5]\d(?P<fraction>\.\d+)?)?(?P<offset>Z|[-+]\d{4})?"
)
_MONTH = re.compile(r"(?i)\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b")
_WEEKDAY = re.compile(r"(?i)\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b")
_TIME_MARK = "\0"
"""Stands for the time of day while the date's numbers are counted."""


def format_of(cell: str, day_first: bool = True) -> str | None:
    """The strptime format of a date with a time of day, or None if `cell` isn't one."""
    if digits := _DIGITS.fullmatch(cell):
        parts = {"seconds": "%S", "fraction": "%.f", "offset": "%#z"}
        return f"%Y%m%d{digits['gap']}%H%M" + "".join(parts[key] for key in parts if digits[key])
    clock = _CLOCK.search(cell) if len(cell) < 60 and "%" not in cell else None
    if not clock:
        return None
    time = _time_format(clock)
    date = cell.replace(clock[0], _TIME_MARK)
    date = _WEEKDAY.sub("%A", _MONTH.sub("%B", date))
    numbers = re.findall(r"\d+", date)
    if len(numbers) == 1 and re.fullmatch(DIGIT_DATE, numbers[0]):
        return date.replace(numbers[0], "%Y%m%d").replace(_TIME_MARK, time)
    year_first = bool(numbers) and len(numbers[0]) == 4
    if "%B" in date and len(numbers) == 2:
        fields = "yd" if year_first else "dy"
    elif len(numbers) == 3 and year_first:
        fields = "ymd"
    elif len(numbers) == 3:
        fields = "dmy" if day_first or "." in date else "mdy"
    else:
        return None
    codes = iter("%Y" if len(n) == 4 else f"%{f}" for f, n in zip(fields, numbers, strict=True))
    return re.sub(r"\d+", lambda _: next(codes), date).replace(_TIME_MARK, time)


def _time_format(clock: re.Match[str]) -> str:
    spelling = "%I:%M" if clock["half"] else "%H:%M"
    parts = {"seconds": ":%S", "fraction": "%.f", "half": " %p", "offset": " %#z"}
    return spelling + "".join(code for part, code in parts.items() if clock[part])


def parse_dates(cells: pl.Series, spelling: str, zone: str | None) -> pl.Series:
    """Microseconds since 1970, or null. `spelling` is day-first, month-first or a format."""
    if "%" in spelling:
        return _parse(cells, spelling.replace(".%f", "%.f"), zone)
    parsed = pl.Series(dtype=pl.Int64).extend_constant(None, len(cells))
    rest = cells
    tried: set[str] = set()
    while len(tried) < _MOST_FORMATS:
        untried = (
            (found, cell)
            for cell in rest.drop_nulls().head(50)
            if (found := format_of(cell, spelling == "day-first")) and found not in tried
        )
        found, example = next(untried, (None, ""))
        if found is None:
            break
        if re.search(r":\d\d,\d", example):  # a decimal comma
            rest = rest.str.replace(r"(:\d\d),(\d)", "$1.$2")
        with suppress(pl.exceptions.PolarsError):  # it may be no format after all
            more = _parse(rest, found, zone)
            parsed = parsed.fill_null(more) if tried else more
        tried.add(found)
        if parsed.null_count() == cells.null_count():
            break
        like_a_date = cells.str.contains(r"[1-9].*:\d\d|\d{8}").fill_null(False)
        rest = cells.set(parsed.is_not_null() | ~like_a_date, None)
    return parsed


def _parse(cells: pl.Series, spelling: str, zone: str | None) -> pl.Series:
    times = cells.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
    if zone and not times.dtype.time_zone:  # type: ignore[attr-defined]
        times = times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    return times.dt.epoch("us")
