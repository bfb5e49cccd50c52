"""Step 2: which columns hold each stay's times, and which say whose it is and on what link."""

import re
from dataclasses import dataclass, replace

from headend.errors import InputError, some_of
from headend.simulator.delimited import Sheet, plain
from headend.simulator.logs import names
from headend.simulator.logs.layout import Layout
from headend.simulator.logs.names import EventKind
from headend.simulator.logs.shapes import Shape, cells_of, shape_in, shape_of

Group = tuple[int, ...]
"""No columns if the log has none for the role. A moment may be two: a date and a time of day."""

_MOMENTS = {Shape.STAMP, Shape.DATE, Shape.CLOCK, Shape.NUMBER, Shape.EMPTY}
_LENGTHS = {Shape.SPAN, Shape.CLOCK, Shape.NUMBER, Shape.EMPTY}
_DIGIT_CLOCK = r"(?:[01]?\d|2[0-3])?[0-5]\d[0-5]\d|(?:\d?[0-5])?\d"
"""HHMMSS or HHMM, perhaps without its leading zeros."""


@dataclass(frozen=True)
class Columns:
    start: Group = ()
    end: Group = ()
    duration: Group = ()
    update: Group = ()
    """When the stay was last known to be going on."""
    event: Group = ()
    """If there is one, rows are events, and `start` holds the time of each."""
    delay: Group = ()
    call: Group = ()
    """An id that a call's legs share, or FreeSWITCH's two: a leg's own and its partner's."""
    session: Group = ()
    user: Group = ()
    server: Group = ()
    cause: Group = ()
    user_class: Group = ()
    link: Group = ()
    """The one that was named, or else all that may tell links apart."""
    names_users: bool = False
    """Whether some column tells users apart, so that a repeated row can't be a second user."""

    @property
    def times(self) -> Group:
        return (*self.start, *self.end, *self.duration)


def find_columns(sheet: Sheet, layout: Layout) -> Columns:
    found = _find_times(sheet, layout)
    others = [name for c, name in enumerate(sheet.header) if c not in found.times]
    user = _named(sheet, layout.user_column) or (*_first(sheet, "device"), *_first(sheet, "user"))
    call = _call(sheet)
    if call and sheet.find("linkedid", "leg", "legid") is not None:
        user = ()  # a call's legs may name different users
    links = [] if layout.one_link else names.ranked(sheet.header, "link")
    return replace(
        found,
        update=() if found.event else _stamps_only(sheet, "update", found.times),
        delay=_first(sheet, "delay"),
        call=call,
        session=_first(sheet, "session"),
        user=tuple(column for column in user if column not in found.times),
        server=_first(sheet, "server"),
        cause=_first(sheet, "cause"),
        user_class=_named(sheet, layout.class_column) or _first(sheet, "class"),
        link=_named(sheet, layout.link_column) or tuple(c for rank in links for c in rank),
        names_users=bool(layout.user_column) or any(map(names.names_someone, others)),
    )


def _find_times(sheet: Sheet, layout: Layout) -> Columns:
    end, duration = _named(sheet, layout.end_column), _named(sheet, layout.duration_column)
    start = _named(sheet, layout.start_column) or _usual(sheet, "start", (*end, *duration))
    chosen = bool(end or duration)  # naming one of the two ignores the other, if it can be spared
    if not end and not (chosen and start):
        end = _usual(sheet, "end", (*start, *duration))
    # A column such as `timestamp` says when, but not what happened then.
    moment = () if start else _usual(sheet, "moment", (*end, *duration))
    if end and len(moment) == 1 and _is_date(sheet, *moment):
        moment = ()  # it is the end's own date
    if not duration and not ((start or moment) and end):
        taken = *start, *moment, *end
        duration = _usual(sheet, "duration", taken) or _usual(sheet, "part", taken)
    elif not chosen:
        duration = _usual(sheet, "duration", (*start, *moment, *end))
    if start and not end and not duration:
        end = _stamps_only(sheet, "update", start)  # first seen and last seen
    event = _named(sheet, layout.event_column)
    if not event and not (start and end):
        event = _event(sheet, start, duration)
    if event:
        start, end = start or moment or end, ()
    elif moment and duration and _stamped_at_the_end(sheet, moment, end, duration):
        end = end or moment
    else:
        start = start or moment
    if not (start if event else sum(map(bool, (start, end, duration))) > 1):
        seen = some_of(sheet.header or sheet.sample[0], 12)
        lacking = "each stay's end or duration" if start else "each stay's start"
        raise InputError(
            f"{sheet.path}: can't tell which column holds {lacking}, among {seen}. Give two of "
            "`start_column=`, `end_column=` and `duration_column=`, each with a name or a number "
            "from 1. If rows are events, give `start_column=` for their time and `event_column=`."
        )
    start = _whole_moment(sheet, start, (*end, *duration), layout)
    if len(end) == 1 and len(start) == 2 and _is_time_of_day(sheet, *end):
        end = (start[0], *end)
    return Columns(
        start, _whole_moment(sheet, end, (*start, *duration), layout), duration, (), event
    )


def _named(sheet: Sheet, name: str | None) -> Group:
    if name is None:
        return ()
    if (column := sheet.find(name)) is not None:
        return (column,)
    if name.isdecimal() and len(name) < 9 and 1 <= int(name) <= sheet.width:
        return (int(name) - 1,)
    if name.count("+") == 1:
        return tuple(column for part in name.split("+") for column in _named(sheet, part))
    seen = some_of(sheet.header or sheet.sample[0], 40)
    raise InputError(
        f"{sheet.path} has no column {name!r}. Give one of {seen}, or a number up to {sheet.width}."
    )


def _first(sheet: Sheet, role: str) -> Group:
    """The surest column for a role that needs no more than a good guess, if it isn't empty."""
    found = [column for rank in names.ranked(sheet.header, role) for column in rank]
    return tuple(sorted(found, key=lambda column: not cells_of(sheet, column))[:1])


def _call(sheet: Sheet) -> Group:
    own, partner, channel = map(sheet.find, ("uuid", "bleg_uuid", "channel"))
    if own is not None and partner is not None:
        return own, partner
    caller = () if channel is None or sheet.find("dstchannel") is None else (channel,)
    return _first(sheet, "call") or caller


def _stamps_only(sheet: Sheet, role: str, taken: Group) -> Group:
    whole = Shape.STAMP, Shape.NUMBER, Shape.EMPTY
    return tuple(c for c in _first(sheet, role) if c not in taken and shape_in(sheet, c) in whole)


def _usual(sheet: Sheet, role: str, taken: Group) -> Group:
    """The column of times that the role's surest name picks out. Two that could be are refused."""
    lengths = role in ("duration", "part")
    ranks = names.ranked(sheet.header, role)
    if role in ("start", "end"):
        ranks[-1] = [column for column in ranks[-1] if _guess_holds(sheet, column, role, taken)]
    for rank in ranks:
        shapes = {c: shape_in(sheet, c) for c in rank if c not in taken}
        found = [c for c in shapes if shapes[c] in (_LENGTHS if lengths else _MOMENTS)]
        # In a list of calls, numbers under these names are telephone numbers.
        found = [
            c
            for c in found
            if not re.search(r"(?i)(\b|_)(from|to)$", sheet.header[c])
            or shapes[c] in (Shape.STAMP, Shape.CLOCK)
        ]
        if not lengths and len(found) > 1:
            dates = [c for c in found if _is_date(sheet, c)]
            clocks = [c for c in found if c not in dates and _is_time_of_day(sheet, c)]
            if len(found) == 2 and len(dates) == len(clocks) == 1:
                return *dates, *clocks
            # A whole date and time is better than a part of it, or than the same in Unix time.
            found = [c for c in found if shapes[c] is Shape.STAMP] or found
        if len(found) > 1:
            role = {"moment": "start", "part": "duration"}.get(role, role)
            raise InputError(
                f"{sheet.path}: {some_of([sheet.header[c] for c in found], 5)} could each be the "
                f"{role} of a stay. Choose with `{role}_column=`."
            )
        if found:
            return tuple(found)
    return ()


def _guess_holds(sheet: Sheet, column: int, role: str, taken: Group) -> bool:
    """A name such as `queue_exit` counts only over plain times, and if nothing surer will do."""
    if role == "start" and sheet.find("calldate") is not None:
        return False
    if role == "end" and taken and any(names.ranked(sheet.header, "duration")):
        return False
    if shape_in(sheet, column) is not Shape.NUMBER:
        return True
    unix = all(re.match(r"\d{9}", cell) for cell in cells_of(sheet, column)[:3])
    return unix or "time" in plain(sheet.name(column))


def _event(sheet: Sheet, start: Group, duration: Group) -> Group:
    """A column that says, of a good part of the rows, that a stay starts, goes on or stops."""
    radius, usual = names.ranked(sheet.header, "event")
    if radius and not start:
        return (radius[0],)
    others = [] if start and duration and names.is_start(sheet.name(start[0])) else sheet.header
    for column in (*radius, *sorted(range(len(others)), key=lambda c: c not in usual)):
        rows = [row for row in sheet.sample if len(row) > max((column, *duration))]
        words = {row[column] for row in rows}
        if len(words) > 20 or (duration and {"in", "out"} & set(map(plain, words))):
            continue  # free text, or the direction of a call
        meanings = {word: names.event_kind(word) for word in words}
        kinds = [meanings[row[column]] for row in rows]
        if 3 * sum(map(bool, kinds)) <= len(kinds):
            continue
        if not duration:
            return (column,)
        # With durations, a status such as "online" or "closed" may describe a whole stay.
        started = [r[duration[0]] for r, k in zip(rows, kinds, strict=True) if k is EventKind.START]
        lasting = sum(bool(re.match("[^.,]*[1-9]", cell)) for cell in started)
        if 2 * lasting < len(started) or (column in usual and not started and not start):
            return (column,)
    return ()


def _stamped_at_the_end(sheet: Sheet, moment: Group, end: Group, duration: Group) -> bool:
    """RADIUS Stop records and W3C streaming logs are stamped as they are written."""
    if end:  # then the end and the duration are enough, unless the stamp is surely the start
        return len(moment) == 1 and plain(sheet.name(*moment)) in ("timestamp", "ts")
    known = plain(sheet.name(duration[0])) in ("acctsessiontime", "xduration")
    return known or sheet.find("acctterminatecause") is not None


def _whole_moment(sheet: Sheet, moment: Group, taken: Group, layout: Layout) -> Group:
    """Join a lone date to its time of day, and a lone time of day to its date."""
    if len(moment) != 1 or layout.time_unit:
        return moment
    (column,) = moment
    rest = [c for c in range(sheet.width) if c != column and c not in taken]
    if column + 1 in rest and plain(sheet.name(column + 1)) == "endoffset":
        return moment if layout.date_format else (column, column + 1)
    if _is_date(sheet, column) and not layout.date_format:
        clocks = [c for c in rest if shape_in(sheet, c) is Shape.CLOCK]
        if len(clocks) == 1:
            return column, *clocks
        raise InputError(
            f"{sheet.path}: column {sheet.name(column)} holds dates, such as "
            f"{cells_of(sheet, column)[0]!r}, with no time of day. If that has a column of its "
            "own, join the two: `start_column='DATE+TIME'`. If they are seconds after all, give "
            "`time_unit='s'`."
        )
    if _is_time_of_day(sheet, column):
        date = sheet.find("date", "day", "calldate")
        if date is not None and date != column:
            if shape_in(sheet, column) is Shape.CLOCK or _is_date(sheet, date):
                return date, column
        elif shape_in(sheet, column) is Shape.CLOCK:
            raise InputError(
                f"{sheet.path}: column {sheet.name(column)} holds times of day with no date. If "
                "the dates have a column of their own, join the two: `start_column='DATE+TIME'`."
            )
    return moment


def _is_date(sheet: Sheet, column: int) -> bool:
    """A workbook gives a date as its midnight. Under a date's name, any short digits are one."""
    cells = cells_of(sheet, column)
    if len(cells) > 2 and all(cell.endswith(" 00:00:00") for cell in cells):
        return True
    named = re.search("(date|day)$", plain(sheet.name(column)))
    digits = bool(named and cells) and all(re.fullmatch(r"\d{5,8}", cell) for cell in cells)
    return digits or shape_of(cells) is Shape.DATE


def _is_time_of_day(sheet: Sheet, column: int) -> bool:
    cells = cells_of(sheet, column)
    digits = bool(cells) and all(re.fullmatch(_DIGIT_CLOCK, cell) for cell in cells)
    return digits or shape_of(cells) is Shape.CLOCK
