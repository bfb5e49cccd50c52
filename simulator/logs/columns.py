"""Which columns of a log hold the start, the end and the duration of a stay."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from headend.errors import InputError, check_choice
from headend.simulator.delimited import Sheet, open_sheet, plain
from headend.units import TimeUnit

# These match names without case, spaces or punctuation: "Call start (ms)" is callstartms.
_OF = "(?:acct|session|call|trip|connection|user|stay|total)?"
_UNIT = "(?:in)?(?P<unit>[um]?s|millis(?:econds)?|sec(?:ond)?s?|min(?:ute)?s?|h|h(?:ou)?rs?|days?)?"
_MOMENT = "(?:at|on|date|time|datetime|timestamp|ts)?(?:utc|local|epoch|unix)?"
_STARTS = "start(?:ed)?|begin|connect(?:ed)?|log[io]n|arrival|arrived?|join(?:ed)?|setup|from"
_ENDS = "end(?:ed)?|stop(?:ped)?|finish(?:ed)?|disconnect(?:ed)?|logout|logoff|departure|depart"
_ROLES = {
    role: re.compile(pattern)
    for role, pattern in {
        "start": f"{_OF}{_MOMENT}(?:{_STARTS}){_MOMENT}{_UNIT}",
        "end": f"{_OF}{_MOMENT}(?:{_ENDS}|leave|hangup|to){_MOMENT}{_UNIT}",
        "duration": f"{_OF}(?:duration|dur|length|holding|elapsed|stay|sessiontime|(?=sec|min))"
        f"(?:time)?{_UNIT}",
        "moment": "calldate|date|day|time|datetime|timestamp|ts",
    }.items()
}
_UNITS = {"us": "us", "ms": "ms", "mil": "ms", "s": "s", "min": "min", "h": "h", "d": "d"}
_IDENTITY = re.compile(
    "id$|user|name|mac|ip$|address|caller|src|number|phone|device|modem|account|client|customer"
    "|subscriber|session$"
)
_STAMP = re.compile(r"\d+[-/.]\w+[-/.]\d+.*\d:\d\d")
_ASTERISK_WIDTHS, _ASTERISK_COLUMNS = range(16, 22), (9, 11, 12)


@dataclass(frozen=True)
class Layout:
    """What the user says about a log. Whatever is None is worked out from the file."""

    start_column: str | None = None
    end_column: str | None = None
    duration_column: str | None = None
    date_format: str | None = None
    time_unit: TimeUnit | None = None
    duration_unit: TimeUnit | None = None
    time_zone: str | None = None
    class_column: str | None = None

    def __post_init__(self) -> None:
        check_choice("time_unit", self.time_unit, get_args(TimeUnit))
        check_choice("duration_unit", self.duration_unit, get_args(TimeUnit))


@dataclass(frozen=True)
class Columns:
    """A moment is one column, or a date and a time of day. An absent one is no columns."""

    start: tuple[int, ...]
    end: tuple[int, ...]
    duration: tuple[int, ...]
    names_users: bool
    """Whether some column tells users apart, so that a repeated row can't be a second user."""


def find_columns(path: Path, layout: Layout) -> tuple[Sheet, Columns]:
    given = layout.start_column, layout.end_column, layout.duration_column
    names = {plain(part) for name in given if name for part in (name, *name.split("+"))}
    names = {name for name in names if not name.isdigit()}
    sheet = open_sheet(
        path, lambda name: name in names or any(role.fullmatch(name) for role in _ROLES.values())
    )
    if any(map(_STAMP.match, sheet.header)):  # a row of data with a word like Hangup in it
        sheet = open_sheet(path)
    start, end, duration = (_named(sheet, name) for name in given)
    asterisk = _is_asterisk(sheet)
    if asterisk:
        start = start or _ASTERISK_COLUMNS[:1]
        if not end and not duration:
            end, duration = _ASTERISK_COLUMNS[1:2], _ASTERISK_COLUMNS[2:]
    start = start or _usual(sheet, "start") or _usual(sheet, "moment")
    if not end and not duration:
        end, duration = _usual(sheet, "end"), _usual(sheet, "duration")
    if not start or not (end or duration):
        seen = ", ".join(repr(cell[:30]) for cell in (sheet.header or sheet.sample[0])[:12])
        raise InputError(
            f"{path}: can't tell which column holds each stay's "
            f"{'end or duration' if start else 'start'}, among {seen}. Give `start_column=`, "
            "and `end_column=` or `duration_column=`, each with a name or a number from 1."
        )
    if len(start) == 1 and _is_clock(sheet, *start):
        start = (*_date_for(sheet, *start), *start)
    if len(end) == 1 and len(start) == 2 and _is_clock(sheet, *end):
        end = (start[0], *end)
    others = (name for c, name in enumerate(sheet.header) if c not in (*start, *end, *duration))
    names_users = asterisk or any(_IDENTITY.search(plain(name)) for name in others)
    return sheet, Columns(start, end, duration, names_users)


def find_class(sheet: Sheet, layout: Layout) -> int | None:
    """The column of each user's class: the one that was named, or else one named `class`."""
    return _named(sheet, layout.class_column)[0] if layout.class_column else sheet.find("class")


def unit_in_name(sheet: Sheet, column: int) -> str | None:
    """The unit that a name such as `duration_ms` or `Start (s)` gives."""
    name = plain(sheet.header[column]) if sheet.header else ""
    for role in ("start", "end", "duration"):
        if (match := _ROLES[role].fullmatch(name)) and match["unit"]:
            return next(unit for key, unit in _UNITS.items() if match["unit"].startswith(key))
    return None


def _named(sheet: Sheet, name: str | None) -> tuple[int, ...]:
    if name is None:
        return ()
    if (column := sheet.find(name)) is not None:
        return (column,)
    if name.isdecimal() and len(name) < 9 and 1 <= int(name) <= sheet.width:
        return (int(name) - 1,)
    if name.count("+") == 1:
        return tuple(column for part in name.split("+") for column in _named(sheet, part))
    seen = ", ".join(repr(cell[:30]) for cell in (sheet.header or sheet.sample[0])[:40])
    raise InputError(
        f"{sheet.path} has no column {name!r}. Give one of {seen}, or a number up to {sheet.width}."
    )


def _usual(sheet: Sheet, role: str) -> tuple[int, ...]:
    found = [c for c, name in enumerate(sheet.header) if _ROLES[role].fullmatch(plain(name))]
    # In a list of calls, these two are more often telephone numbers than times.
    found = [c for c in found if plain(sheet.header[c]) not in ("from", "to")] or [
        c for c in found if any(":" in cell[:24] and "@" not in cell for cell in _cells(sheet, c))
    ]
    clocks = [column for column in found if _is_clock(sheet, column)]
    if role != "duration" and len(found) == 2 and len(clocks) == 1:
        return *(column for column in found if column not in clocks), *clocks
    if len(found) > 1:
        role = "start" if role == "moment" else role
        raise InputError(
            f"{sheet.path}: {' and '.join(map(sheet.name, found[:5]))} could each be the {role} "
            f"of a stay. Choose with `{role}_column=`."
        )
    return tuple(found)


def _date_for(sheet: Sheet, clock: int) -> tuple[int, ...]:
    date = sheet.find("date", "day", "calldate")
    if date is None:
        raise InputError(
            f"{sheet.path}: column {sheet.name(clock)} holds times of day with no date. "
            "If the dates have a column of their own, join the two: `start_column='DATE+TIME'`."
        )
    return (date,)


def _cells(sheet: Sheet, column: int) -> list[str]:
    return [row[column] for row in sheet.sample if column < len(row) and row[column]]


def _mostly(sheet: Sheet, column: int, pattern: str | re.Pattern[str]) -> bool:
    cells = _cells(sheet, column)
    return 2 * sum(bool(re.match(pattern, cell)) for cell in cells) > len(cells)


def _is_clock(sheet: Sheet, column: int) -> bool:
    return _mostly(sheet, column, r"\d\d?:\d\d")


def _is_asterisk(sheet: Sheet) -> bool:
    stamped = all(_mostly(sheet, column, _STAMP) for column in _ASTERISK_COLUMNS[:2])
    return not sheet.header and sheet.width in _ASTERISK_WIDTHS and stamped
