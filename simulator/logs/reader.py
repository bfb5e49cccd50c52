"""Reads a log of stays in four steps: its table, its columns, its stays, and checks of them."""

from datetime import datetime
from pathlib import Path

import numpy as np

from headend.errors import InputError
from headend.simulator.delimited import Cells, Sheet
from headend.simulator.logs import links
from headend.simulator.logs.checks.run import run_checks
from headend.simulator.logs.columns.roles import Columns, find_columns
from headend.simulator.logs.columns.search import Group
from headend.simulator.logs.columns.times import midnight_before, numeric_columns, read_times
from headend.simulator.logs.options import LogOptions
from headend.simulator.logs.stays.from_events import from_events
from headend.simulator.logs.stays.from_rows import from_rows
from headend.simulator.logs.stays.stay_table import StayTable
from headend.simulator.logs.summary import Reading
from headend.simulator.logs.table.containers import open_table
from headend.simulator.traffic import Trace


def read_stays(path: Path, options: LogOptions) -> tuple[Trace, Reading, dict[str, Trace]]:
    """All of the log's stays, how they were read, and each link's own if its column was named."""
    sheet = open_table(path, options)
    columns = find_columns(sheet, options)
    cells = _read_cells(sheet, columns, options)
    times = read_times(cells, columns, options)
    make_stays = from_events if columns.event else from_rows
    stays = make_stays(cells, columns, times)
    run_checks(stays, options)
    if options.link_column:
        stays.drop("no_link", links.link_names(stays).is_null().to_numpy())

    origin = _count_from_first_day(stays, times.origin) if times.origin else None
    trace = _as_trace(stays)
    by_link = links.split(stays, trace) if options.link_column else {}
    link_column, count = (columns.link, len(by_link)) if by_link else links.evident_links(stays)
    reading = Reading(
        file=str(path),
        columns=_column_names(sheet, columns, link_column),
        stays=len(stays),
        seconds=trace.seconds,
        holding=trace.holding,
        origin=origin.date().isoformat() if origin else None,
        set_aside=stays.set_aside,
        amended=stays.amended,
        disagreeing=stays.amended.get("disagreeing"),
        links=count,
    )
    return trace, reading, by_link


def _read_cells(sheet: Sheet, columns: Columns, options: LogOptions) -> Cells:
    """One pass over the file, for the rows that have a time. `StayTable` reads other columns."""
    wanted = [*columns.times, *columns.update, *columns.call, *columns.session]
    wanted += [*columns.link, *columns.user_class, *columns.server]
    if columns.event:
        wanted += [*columns.event, *columns.delay, *columns.user, *columns.cause]
    cells = sheet.read(wanted, numeric_columns(sheet, columns, options)).having(columns.times)
    cells = cells.without_repeated_headers(columns.times[0])
    if not len(cells):
        raise InputError(f"{sheet.path}: the columns of times are empty. Export it again.")
    return cells


def _count_from_first_day(stays: StayTable, origin: datetime) -> datetime:
    """The first stay that was kept may be on another day than the first date that was read."""
    first = midnight_before(max(origin.timestamp() + stays.start[0], 0), origin.tzinfo)
    if shift := first.timestamp() - origin.timestamp():
        stays.start, stays.end = np.round(stays.start - shift, 6), np.round(stays.end - shift, 6)
    return first


def _as_trace(stays: StayTable) -> Trace:
    classes = None
    if stays.columns.user_class:
        classes = links.as_codes(stays.text(stays.columns.user_class[0]).fill_null(""))
    # Compiled code takes an array that can't be written for another type, and compiles again.
    start, end = (np.require(times, float, ["C", "W"]) for times in (stays.start, stays.end))
    return Trace(start, end, rows=stays.rows, classes=classes)


def _column_names(sheet: Sheet, columns: Columns, link: Group) -> dict[str, str]:
    roles = {
        "time" if columns.event else "start": columns.start,
        "event": columns.event,
        "end": columns.end,
        "duration": columns.duration,
        "last update": columns.update,
        "class": columns.user_class,
        "link": link,
    }
    return {role: "+".join(map(sheet.name, group)) for role, group in roles.items() if group}
