"""Finds the column for one role: as the user gave it, or by its name and what it holds."""

import re

from headend.errors import InputError, some_of
from headend.simulator.delimited import Sheet, plain
from headend.simulator.logs.columns import names
from headend.simulator.logs.columns.cell_types import (
    CellType,
    column_type,
    is_date,
    is_time_of_day,
    sample_cells,
)
from headend.simulator.logs.columns.event_words import EventKind, event_kind

Group = tuple[int, ...]
"""No columns if the log has none for the role. A timestamp may be two: a date and a time of day."""

_TIMESTAMPS = {CellType.DATETIME, CellType.DATE, CellType.TIME, CellType.NUMBER, CellType.EMPTY}
_DURATIONS = {CellType.DURATION, CellType.TIME, CellType.NUMBER, CellType.EMPTY}
_MOST_EVENT_WORDS = 20


def given_column(sheet: Sheet, name: str | None) -> Group:
    """By its name, by its number from 1, or as two of those joined by a plus."""
    if name is None:
        return ()
    if (column := sheet.find(name)) is not None:
        return (column,)
    if name.isdecimal() and len(name) < 9 and 1 <= int(name) <= sheet.width:
        return (int(name) - 1,)
    if name.count("+") == 1:
        return tuple(column for part in name.split("+") for column in given_column(sheet, part))
    seen = some_of(sheet.header or sheet.sample[0], 40)
    raise InputError(
        f"{sheet.path} has no column {name!r}. Give one of {seen}, or a number up to {sheet.width}."
    )


def best_guess(sheet: Sheet, role: str) -> Group:
    """The column with the surest name for the role. An empty one is the last resort."""
    found = names.candidates(sheet.header, role)
    filled = tuple(column for column in found if sample_cells(sheet, column))
    return (filled or found)[:1]


def update_column(sheet: Sheet, taken: Group) -> Group:
    whole = CellType.DATETIME, CellType.NUMBER, CellType.EMPTY
    found = best_guess(sheet, "update")
    return tuple(c for c in found if c not in taken and column_type(sheet, c) in whole)


def timestamp_column(sheet: Sheet, role: str, taken: Group) -> Group:
    """For the role start, end or timestamp. Two columns that could equally be it are refused."""
    ranks = names.ranked(sheet.header, role)
    if role != "timestamp":
        ranks[-1] = [column for column in ranks[-1] if _loose_name_fits(sheet, column, role, taken)]
    for rank in ranks:
        found = [c for c in rank if c not in taken and _holds_timestamps(sheet, c)]
        if len(found) > 1:
            dates = [c for c in found if is_date(sheet, c)]
            times = [c for c in found if c not in dates and is_time_of_day(sheet, c)]
            if len(found) == 2 and len(dates) == len(times) == 1:
                return *dates, *times
            # A whole date and time is better than a part of it, or than the same in Unix time.
            found = [c for c in found if column_type(sheet, c) is CellType.DATETIME] or found
        if found:
            return _only_one(sheet, found, "end" if role == "end" else "start")
    return ()


def duration_column(sheet: Sheet, role: str, taken: Group) -> Group:
    """For the role duration or partial duration."""
    for rank in names.ranked(sheet.header, role):
        if found := [c for c in rank if c not in taken and column_type(sheet, c) in _DURATIONS]:
            return _only_one(sheet, found, "duration")
    return ()


def event_column(sheet: Sheet, start: Group, duration: Group) -> Group:
    """A column that says, of a good part of the rows, that a stay starts, goes on or stops."""
    radius, well_named = names.ranked(sheet.header, "event")
    if radius and not start:
        return (radius[0],)
    rows_are_stays = start and duration and names.is_start(sheet.name(start[0]))
    others = () if rows_are_stays else (*well_named, *range(len(sheet.header)))
    for column in dict.fromkeys((*radius, *others)):
        rows = [row for row in sheet.sample if len(row) > max((column, *duration))]
        words = {row[column] for row in rows}
        if len(words) > _MOST_EVENT_WORDS or (duration and {"in", "out"} & set(map(plain, words))):
            continue  # free text, or the direction of a call
        kinds = {word: event_kind(word) for word in words}
        if 3 * sum(kinds[row[column]] is not EventKind.OTHER for row in rows) <= len(rows):
            continue
        if not duration:
            return (column,)
        # A status such as "online" or "closed" may describe a whole stay. A start has no duration.
        at_starts = [row[duration[0]] for row in rows if kinds[row[column]] is EventKind.START]
        above_zero = sum(bool(re.match("[^.,]*[1-9]", cell)) for cell in at_starts)
        only_stops = column in well_named and not at_starts and not start
        if 2 * above_zero < len(at_starts) or only_stops:
            return (column,)
    return ()


def _holds_timestamps(sheet: Sheet, column: int) -> bool:
    if re.search(r"(?i)(\b|_)(from|to)$", sheet.header[column]):  # often telephone numbers
        return column_type(sheet, column) in (CellType.DATETIME, CellType.TIME)
    return column_type(sheet, column) in _TIMESTAMPS


def _loose_name_fits(sheet: Sheet, column: int, role: str, taken: Group) -> bool:
    """A name such as `queue_exit` counts only over plain times, and if nothing surer will do."""
    if role == "start" and sheet.find("calldate") is not None:
        return False
    if role == "end" and taken and names.candidates(sheet.header, "duration"):
        return False
    if column_type(sheet, column) is not CellType.NUMBER:
        return True
    unix = all(re.match(r"\d{9}", cell) for cell in sample_cells(sheet, column)[:3])
    return unix or "time" in plain(sheet.name(column))


def _only_one(sheet: Sheet, found: list[int], role: str) -> Group:
    if len(found) > 1:
        raise InputError(
            f"{sheet.path}: {some_of([sheet.header[column] for column in found], 5)} could each be "
            f"the {role} of a stay. Choose with `{role}_column=`."
        )
    return tuple(found)
