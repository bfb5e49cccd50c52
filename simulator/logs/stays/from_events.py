"""A row for each event: RADIUS packets, or logins and logouts, which are paired into stays."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from headend.errors import InputError, some_of
from headend.simulator.delimited import Cells, plain
from headend.simulator.logs.columns.event_words import EventKind, event_kind
from headend.simulator.logs.columns.names import is_start
from headend.simulator.logs.columns.roles import Columns
from headend.simulator.logs.columns.search import Group
from headend.simulator.logs.columns.times import Times
from headend.simulator.logs.stays.disagreements import duration_is_likelier
from headend.simulator.logs.stays.stay_table import StayTable
from headend.simulator.traffic import HOUR

_RETRANSMISSION = 60.0
"""An access server may send a packet again for this many seconds."""

_RADIUS = {"1": "start", "2": "stop", "3": "alive", "7": "accounting on", "8": "accounting off"}
_FLAGS = {"1": "start", "0": "stop", "true": "start", "false": "stop"}
_TIME, _DURATION, _KIND = pl.col("time"), pl.col("duration"), pl.col("kind")
_IS_START, _IS_STOP = _KIND.eq(EventKind.START.value), _KIND.eq(EventKind.STOP.value)
_SAME_KEY = pl.col("key").eq_missing(pl.col("key").shift())
_IMPLIED_START = _TIME - pl.when(_DURATION > 0).then(_DURATION)


def from_events(cells: Cells, columns: Columns, times: Times) -> StayTable:
    """The table has an item for each event until they are paired. A stay keeps its first row."""
    assert times.start is not None
    time = times.start
    if times.duration is not None and is_start(cells.sheet.name(columns.start[0])):
        time = time + np.nan_to_num(times.duration)  # each packet repeats its session's start
    elif columns.delay:
        time = time - np.nan_to_num(cells.numbers(columns.delay[0], strict=False))
    table = StayTable(cells, columns, time, time)
    kinds = _kinds(table)
    table.drop("no_stay", kinds == EventKind.OTHER)
    table.drop_unreadable(np.isnan(table.start), np.isnan(table.start))

    rows = table.rows
    duration = np.full(len(rows), np.nan) if times.duration is None else times.duration[rows]
    events = pl.DataFrame(
        {"row": rows, "time": table.start, "kind": kinds[rows], "duration": duration},
        nan_to_null=True,
    ).with_columns(server=table.key(columns.server).fill_null(0))
    is_restart = kinds[rows] == EventKind.RESTART
    restarts, events = events.filter(is_restart), events.filter(~is_restart)
    table.keep(~is_restart)

    ids = columns.session or columns.call[:1]
    ids = tuple(column for column in ids if table.text(column).null_count() < len(table) / 10)
    events = _sorted_without_repeats(table, events.with_columns(key=_key(table, ids, events)))
    if ids:
        stays = _one_row_a_stay(table, events, nested=False)
    else:
        stays = _without_false_pairs(_one_row_a_stay(table, _nested(events), nested=True))
    _replace_events(table, _with_next_restart(stays, restarts).sort("row"), times.resolution)
    return table


def _kinds(table: StayTable) -> NDArray[np.int8]:
    column, sheet = table.columns.event[0], table.cells.sheet
    text = table.text(column).fill_null("")
    numbers = _RADIUS if plain(sheet.name(column)).endswith("statustype") else _FLAGS
    words = text.unique(maintain_order=True).head(10_000).to_list()
    meanings = {word: event_kind(numbers.get(word.lower(), word)).value for word in words}
    known = set(meanings.values())
    ends = {EventKind.STOP, EventKind.UPDATE} & known
    if not ends or not (EventKind.START in known or table.columns.duration):
        lacking = "starts a stay, such as start or login" if ends else "ends a stay, such as logout"
        raise InputError(
            f"{sheet.path}: column {sheet.name(column)} holds {some_of(words, 8)}, and no event "
            f"that {lacking}. Export those too, or rename them, or give `event_column=`."
        )
    return text.replace_strict(meanings, default=0, return_dtype=pl.Int8).to_numpy()


def _key(table: StayTable, ids: Group, events: pl.DataFrame) -> pl.Series:
    """What the events of one stay share: its session, its user and its access server."""
    columns = table.columns
    if whose := (*ids, *_always_filled(table, columns.user)) or columns.user[-1:]:
        return table.key((*whose, *_always_filled(table, columns.server)))
    if not events.select(_IS_STOP.all()).item():
        raise InputError(
            f"{table.cells.sheet.path}: its rows are events, but no column says whose. "
            "Give `user_column=`, with the name of a column of users or sessions."
        )
    return events["row"]


def _always_filled(table: StayTable, columns: Group) -> Group:
    """A column that some kinds of event leave empty can't pair them."""
    allowed = min(len(table) // 20, 3)  # such as a last packet that is cut short
    return tuple(column for column in columns if table.text(column).null_count() <= allowed)


def _sorted_without_repeats(table: StayTable, events: pl.DataFrame) -> pl.DataFrame:
    """Each key's events by time, and then as the file has them."""
    newest_first = events.select((_TIME.diff() < 0).sum() > 2 * (_TIME.diff() > 0).sum()).item()
    events = events.with_row_index()
    events = events.sort("key", "time", "index", descending=[False, False, newest_first])
    alike = _SAME_KEY & (_KIND.shift() == _KIND) & _DURATION.eq_missing(_DURATION.shift())
    again = events.select((alike & (_TIME.diff() == 0)).fill_null(False)).to_series()
    repeats = np.zeros(len(table), np.bool_)
    repeats[events["index"].filter(again)] = True
    table.drop("repeated", repeats)
    return events.filter(~again).drop("index")


def _nested(events: pl.DataFrame) -> pl.DataFrame:
    """With no session ids, a stop belongs to its user's latest open start, as brackets do."""
    depth = (_IS_START.cast(int) - _IS_STOP.cast(int)).cum_sum() + _IS_STOP.cast(int)
    events = events.with_row_index().with_columns(key=pl.struct("key", depth).hash())
    return events.sort("key", "index")


def _stay_number() -> pl.Expr:
    """A key is used again after a stop, or after a stop that was lost."""
    soon = _TIME.diff() <= _RETRANSMISSION
    resent_start = _IS_START.shift() & soon
    # A packet after a stop is late if its duration leads back to the start of the same stay.
    same_start = _IMPLIED_START.diff().abs() <= _RETRANSMISSION
    late = (same_start & (_TIME.shift() - 1 > _IMPLIED_START)).fill_null(soon)
    begins = pl.when(_IS_START).then(~resent_start).otherwise(_IS_STOP.shift() & ~late)
    return (~_SAME_KEY | begins).fill_null(True).cum_sum()


def _one_row_a_stay(table: StayTable, events: pl.DataFrame, nested: bool) -> pl.DataFrame:
    """Each stay takes its link, class and cause from the first of its events that has one."""
    columns, frame, index = table.columns, table.cells.frame, pl.col("index")
    texts = [str(column) for column in {*columns.link, *columns.user_class, *columns.cause}]
    events = events.with_columns(
        *(frame[name].gather(events["row"]) for name in texts),
        stay=_stay_number(),
        start=pl.when(_IS_START).then(_TIME),
        implied_start=pl.when(~_IS_START).then(_IMPLIED_START),
        end=pl.when(_IS_STOP).then(_TIME),
        duration=pl.when(_IS_STOP).then(_DURATION),
        update=pl.when(_KIND.eq(EventKind.UPDATE.value)).then(_TIME),
    )
    stays = events.group_by("stay").agg(
        pl.col("row", "server").first(),
        pl.col("start", "implied_start", "end", "duration", *texts).first(ignore_nulls=True),
        pl.col("update").max(),
        first_seen=_TIME.min(),
        last_seen=_TIME.max(),
        encloses=index.max() - index.min() >= pl.len() if nested else pl.lit(False),
    )
    filled = (frame[name].clone().scatter(stays["row"], stays[name]) for name in texts)
    table.cells = Cells(table.cells.sheet, frame.with_columns(filled))
    return stays


def _without_false_pairs(stays: pl.DataFrame) -> pl.DataFrame:
    """A stay that encloses others of its user is a second device.

    But if many such stays are far longer than the rest, each joins a start whose stop was lost to a
    stop whose start was lost. Those are left open.
    """
    length, encloses = pl.col("end") - pl.col("start"), pl.col("encloses")
    longest = (3 * length.filter(~encloses).quantile(0.99)).clip(HOUR)
    too_long = (encloses & (length > longest)).fill_null(False)
    many = 4 * too_long.sum() > (encloses & length.is_not_null()).sum()
    return stays.with_columns(end=pl.when(~(too_long & many)).then("end"))


def _with_next_restart(stays: pl.DataFrame, restarts: pl.DataFrame) -> pl.DataFrame:
    if restarts.is_empty():
        return stays.with_columns(restart=np.nan)
    return stays.sort("last_seen").join_asof(
        restarts.select("server", restart="time").sort("restart"),
        left_on="last_seen",
        right_on="restart",
        by="server",
        strategy="forward",
        allow_exact_matches=False,
        check_sortedness=False,
    )


def _replace_events(table: StayTable, stays: pl.DataFrame, resolution: float) -> None:
    # A stay whose start is not in the log began when its packets say, or before its first update.
    first_update = pl.when(pl.col("update").is_not_null()).then("first_seen")
    began = pl.coalesce("start", "implied_start", first_update, pl.col("end") - _DURATION)
    start = stays.select(began).to_series().to_numpy()
    end, duration = stays["end"].to_numpy(), stays["duration"].to_numpy()
    table.rows, table.start, table.end = stays["row"].to_numpy(), start, end
    table.update, table.restart = stays["update"].to_numpy(), stays["restart"].to_numpy()
    gap = np.abs(end - start - duration)
    if (disagreeing := (gap > max(_RETRANSMISSION, resolution)) & (duration > 0)).any():
        # The stop's time is the server's own, so it is the start that is in doubt.
        by_duration = disagreeing.copy()
        by_duration[disagreeing] = duration_is_likelier(start, end, duration, disagreeing)
        table.start = np.where(by_duration, end - duration, start)
        table.note_amended("disagreeing", disagreeing)
    table.drop("no_start", np.isnan(table.start))
    table.drop("zero_length", table.end <= table.start)
