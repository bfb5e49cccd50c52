"""Decides how a log gives its stays: by two of start, end and duration, or as timed events."""

from headend.errors import InputError, some_of
from headend.simulator.delimited import Sheet, plain
from headend.simulator.logs.columns.cell_types import (
    CellType,
    column_type,
    is_date,
    is_time_of_day,
    sample_cells,
)
from headend.simulator.logs.columns.search import (
    Group,
    duration_column,
    event_column,
    given_column,
    timestamp_column,
    update_column,
)
from headend.simulator.logs.options import LogOptions


def find_times(sheet: Sheet, options: LogOptions) -> tuple[Group, Group, Group, Group]:
    """The columns of starts, ends, durations and events. An event's time counts as its start."""
    start, end, duration, timestamp = _by_name(sheet, options)
    event = given_column(sheet, options.event_column)
    if not event and not (start and end):
        event = event_column(sheet, start, duration)
    if event:
        start, end = start or timestamp or end, ()
    elif timestamp and duration and _stamped_at_the_end(sheet, timestamp, end, duration):
        end = end or timestamp
    else:
        start = start or timestamp
    enough = start if event else (start and end) or (duration and (start or end))
    if not enough:
        seen = some_of(sheet.header or sheet.sample[0], 12)
        lacking = "each stay's end or duration" if start else "each stay's start"
        raise InputError(
            f"{sheet.path}: can't tell which column holds {lacking}, among {seen}. Give two of "
            "`start_column=`, `end_column=` and `duration_column=`, each with a name or a number "
            "from 1, and `date_format=` for unusual dates. If rows are events, give "
            "`start_column=` for their time and `event_column=`."
        )
    start = _with_date_and_time(sheet, start, (*end, *duration), options)
    if len(end) == 1 and len(start) == 2 and is_time_of_day(sheet, *end):
        end = (start[0], *end)
    return start, _with_date_and_time(sheet, end, (*start, *duration), options), duration, event


def _by_name(sheet: Sheet, options: LogOptions) -> tuple[Group, Group, Group, Group]:
    """Starts, ends, durations, and a column such as `timestamp`, which may be either end."""
    end = given_column(sheet, options.end_column)
    duration = given_column(sheet, options.duration_column)
    given = bool(end or duration)  # naming one of the two ignores the other, if it can be spared
    start = given_column(sheet, options.start_column)
    start = start or timestamp_column(sheet, "start", (*end, *duration))
    if not end and not (given and start):
        end = timestamp_column(sheet, "end", (*start, *duration))
    timestamp = () if start else timestamp_column(sheet, "timestamp", (*end, *duration))
    if end and len(timestamp) == 1 and is_date(sheet, *timestamp):
        timestamp = ()  # it is the end's own date
    taken = *start, *timestamp, *end
    if not duration and not ((start or timestamp) and end):
        duration = duration_column(sheet, "duration", taken)
        duration = duration or duration_column(sheet, "partial duration", taken)
    elif not given:
        duration = duration_column(sheet, "duration", taken)
    if start and not end and not duration:
        end = update_column(sheet, start)  # first seen and last seen
    return start, end, duration, timestamp


def _stamped_at_the_end(sheet: Sheet, timestamp: Group, end: Group, duration: Group) -> bool:
    """RADIUS Stop records and W3C streaming logs are stamped as they are written."""
    if end:  # then the end and the duration are enough, unless the stamp is surely the start
        return len(timestamp) == 1 and plain(sheet.name(*timestamp)) in ("timestamp", "ts")
    known = plain(sheet.name(duration[0])) in ("acctsessiontime", "xduration")
    return known or sheet.find("acctterminatecause") is not None


def _with_date_and_time(sheet: Sheet, group: Group, taken: Group, options: LogOptions) -> Group:
    """Join a lone date to its time of day, and a lone time of day to its date."""
    if len(group) != 1 or options.time_unit:
        return group
    (column,) = group
    rest = [other for other in range(sheet.width) if other != column and other not in taken]
    if column + 1 in rest and plain(sheet.name(column + 1)) == "endoffset":  # Icecast's time zone
        return group if options.date_format else (column, column + 1)
    if is_date(sheet, column) and not options.date_format:
        times = [other for other in rest if column_type(sheet, other) is CellType.TIME]
        if len(times) == 1:
            return column, *times
        raise InputError(
            f"{sheet.path}: column {sheet.name(column)} holds dates, such as "
            f"{sample_cells(sheet, column)[0]!r}, with no time of day. If that has a column of its "
            "own, join the two: `start_column='DATE+TIME'`. If they are seconds after all, give "
            "`time_unit='s'`."
        )
    if is_time_of_day(sheet, column):
        date = sheet.find("date", "day", "calldate")
        has_colons = column_type(sheet, column) is CellType.TIME
        if date is not None and date != column:
            if has_colons or is_date(sheet, date):
                return date, column
        elif has_colons:
            raise InputError(
                f"{sheet.path}: column {sheet.name(column)} holds times of day with no date. If "
                "the dates have a column of their own, join the two: `start_column='DATE+TIME'`."
            )
    return group
