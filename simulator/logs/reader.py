"""Reads a log of stays in four steps: its table, its columns, its stays, and checks of them."""

from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from headend.errors import InputError
from headend.simulator.delimited import Cells, Sheet
from headend.simulator.logs import links
from headend.simulator.logs.checks import check
from headend.simulator.logs.columns import Columns, Group, find_columns
from headend.simulator.logs.draft import Draft
from headend.simulator.logs.layout import Layout
from headend.simulator.logs.pairing import from_events
from headend.simulator.logs.reading import Reading
from headend.simulator.logs.stays import from_rows
from headend.simulator.logs.table import open_table
from headend.simulator.logs.times import midnight_before, numeric_columns, read_times
from headend.simulator.traffic import Trace


def read_trace(path: Path, layout: Layout | None = None) -> tuple[Trace, Reading]:
    """All of the log's stays together."""
    draft, origin = _read(path, layout or Layout())
    trace = _as_trace(draft)
    return trace, _account(draft, trace, origin, *links.evident_links(draft))


def read_links(path: Path, layout: Layout) -> tuple[Trace, Reading, dict[str, Trace]]:
    """The same, and the stays of each link that `layout.link_column` names."""
    draft, origin = _read(path, layout)
    trace = _as_trace(draft)
    traces = links.split(draft, trace)
    return trace, _account(draft, trace, origin, draft.columns.link, len(traces)), traces


def _read(path: Path, layout: Layout) -> tuple[Draft, datetime | None]:
    sheet = open_table(path, layout)
    columns = find_columns(sheet, layout)
    cells = _cells(sheet, columns, layout)
    times = read_times(cells, columns, layout)
    draft = (from_events if columns.event else from_rows)(cells, columns, times)
    check(draft, layout)
    if layout.link_column:
        draft.drop("no_link", links.link_names(draft).is_null().to_numpy())
    return draft, times.origin and _count_from_first_day(draft, times.origin)


def _cells(sheet: Sheet, columns: Columns, layout: Layout) -> Cells:
    """One pass over the file, for the rows that have a time. `Draft.text` reads other columns."""
    wanted = [*columns.times, *columns.update, *columns.call, *columns.session]
    wanted += [*columns.link, *columns.user_class, *columns.server]
    if columns.event:
        wanted += [*columns.event, *columns.delay, *columns.user, *columns.cause]
    frame = sheet.read(wanted, numeric_columns(sheet, columns, layout)).frame
    times = [str(column) for column in set(columns.times)]
    if all(frame[name].null_count() for name in times):
        frame = frame.filter(pl.any_horizontal(pl.col(times).is_not_null()))
    if not frame.height:
        raise InputError(f"{sheet.path}: the columns of times are empty. Export it again.")
    return Cells(sheet, frame)


def _count_from_first_day(draft: Draft, origin: datetime) -> datetime:
    """The first stay that was kept may be on another day than the first date that was read."""
    first = midnight_before(max(origin.timestamp() + draft.start[0], 0), origin.tzinfo)
    if shift := first.timestamp() - origin.timestamp():
        draft.start, draft.end = (np.round(each - shift, 6) for each in (draft.start, draft.end))
    return first


def _as_trace(draft: Draft) -> Trace:
    classes = [links.as_codes(draft.text(c).fill_null("")) for c in draft.columns.user_class]
    # Compiled code takes an array that can't be written for another type, and compiles again.
    start, end = (np.require(times, float, ["C", "W"]) for times in (draft.start, draft.end))
    return Trace(start, end, rows=draft.rows, classes=classes[0] if classes else None)


def _account(
    draft: Draft, trace: Trace, origin: datetime | None, link: Group, count: int
) -> Reading:
    sheet, columns = draft.cells.sheet, draft.columns
    roles = {
        "time" if columns.event else "start": columns.start,
        "event": columns.event,
        "end": columns.end,
        "duration": columns.duration,
        "last update": columns.update,
        "class": columns.user_class,
        "link": link,
    }
    return Reading(
        str(sheet.path),
        {role: "+".join(map(sheet.name, group)) for role, group in roles.items() if group},
        len(trace.start),
        trace.seconds,
        trace.holding,
        origin.date().isoformat() if origin else None,
        draft.set_aside,
        draft.amended,
        draft.amended.get("disagreeing"),
        count,
    )
