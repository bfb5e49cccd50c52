"""Step 3, for a row for each event: RADIUS packets, or logins and logouts, paired into stays."""

import numpy as np
import polars as pl

from headend.errors import InputError, some_of
from headend.simulator.delimited import Cells, plain
from headend.simulator.logs.columns import Columns, Group
from headend.simulator.logs.draft import Draft
from headend.simulator.logs.names import EventKind, event_kind, is_start
from headend.simulator.logs.stays import drop_unreadable, duration_is_likelier
from headend.simulator.logs.times import Times
from headend.simulator.traffic import HOUR

_RESENT = 60.0
"""An access server may send a packet again for this many seconds."""

_RADIUS = {"1": "start", "2": "stop", "3": "alive", "7": "accounting on", "8": "accounting off"}
_FLAGS = {"1": "start", "0": "stop", "true": "start", "false": "stop"}
_TIME, _LASTED, _KIND = pl.col("time"), pl.col("lasted"), pl.col("kind")
_STARTS, _STOPS = _KIND.eq(EventKind.START.value), _KIND.eq(EventKind.STOP.value)
_SAME_KEY = pl.col("key").eq_missing(pl.col("key").shift())


def from_events(cells: Cells, columns: Columns, times: Times) -> Draft:
    """A stay's row is that of its first event."""
    assert times.start is not None
    time = times.start
    if times.duration is not None and is_start(cells.sheet.name(columns.start[0])):
        time = time + np.nan_to_num(times.duration)  # each packet repeats its session's start
    elif columns.delay:
        time = time - np.nan_to_num(cells.numbers(columns.delay[0], strict=False))
    draft = Draft(cells, columns, time, time)
    kinds = _kinds(draft)
    draft.drop("no_stay", kinds == EventKind.OTHER)
    drop_unreadable(draft, np.isnan(draft.start), np.isnan(draft.start))
    rows = np.arange(len(draft)) if draft.rows is None else draft.rows
    lasted = np.full(len(cells), np.nan) if times.duration is None else times.duration
    events = pl.DataFrame(
        {"row": rows, "time": draft.start, "kind": kinds[rows], "lasted": lasted[rows]},
        nan_to_null=True,
    ).with_columns(server=draft.key(columns.server).fill_null(0))
    restarting = events["kind"] == EventKind.RESTART.value
    restarts, events = events.filter(restarting), events.filter(~restarting)
    draft.keep(np.flatnonzero(~restarting.to_numpy()))
    ids = columns.session or columns.call[:1]
    by_id = tuple(column for column in ids if draft.text(column).null_count() < len(draft) / 10)
    events = _in_order(draft, events.with_columns(key=_key(draft, by_id, events)))
    stays = _stays(draft, _numbered(events if by_id else _nested(events)), nested=not by_id)
    if len(restarts):
        after = restarts.select("server", restart="time").sort("restart")
        stays = stays.sort("heard").join_asof(
            after, left_on="heard", right_on="restart", by="server", strategy="forward",
            allow_exact_matches=False, check_sortedness=False,
        )  # fmt: skip
    return _as_draft(draft, stays.sort("row"), times.resolution)


def _kinds(draft: Draft) -> np.ndarray:
    (column,), sheet = draft.columns.event[:1], draft.cells.sheet
    text = draft.text(column).fill_null("")
    numbers = _RADIUS if plain(sheet.name(column)).endswith("statustype") else _FLAGS
    words = text.unique(maintain_order=True).head(10_000).to_list()
    meanings = {word: event_kind(numbers.get(word.lower(), word)).value for word in words}
    known = set(meanings.values())
    ends = {EventKind.STOP, EventKind.UPDATE} & known
    if not ends or not (EventKind.START in known or draft.columns.duration):
        lacking = "starts a stay, such as start or login" if ends else "ends a stay, such as logout"
        raise InputError(
            f"{sheet.path}: column {sheet.name(column)} holds {some_of(words, 8)}, and no event "
            f"that {lacking}. Export those too, or rename them, or give `event_column=`."
        )
    return text.replace_strict(meanings, default=0, return_dtype=pl.Int8).to_numpy()


def _complete(draft: Draft, columns: Group) -> Group:
    """A column that some kinds of event leave empty can't pair them."""
    spared = min(len(draft) // 20, 3)  # such as a last packet that is cut short
    return tuple(c for c in columns if draft.text(c).null_count() <= spared)


def _key(draft: Draft, ids: Group, events: pl.DataFrame) -> pl.Series:
    columns = draft.columns
    if whose := (*ids, *_complete(draft, columns.user)) or columns.user[-1:]:
        return draft.key((*whose, *_complete(draft, columns.server)))
    if not events.select(_STOPS.all()).item():
        raise InputError(
            f"{draft.cells.sheet.path}: its rows are events, but no column says whose. "
            "Give `user_column=`, with the name of a column of users or sessions."
        )
    return events["row"]


def _in_order(draft: Draft, events: pl.DataFrame) -> pl.DataFrame:
    """Each key's events by time, and then as the file has them, without those sent again."""
    newest_first = events.select((_TIME.diff() < 0).sum() > 2 * (_TIME.diff() > 0).sum()).item()
    events = events.with_row_index("place")
    events = events.sort("key", "time", "place", descending=[False, False, newest_first])
    alike = _SAME_KEY & (_KIND.shift() == _KIND) & _LASTED.eq_missing(_LASTED.shift())
    again = events.select((alike & (_TIME.diff() == 0)).fill_null(False)).to_series()
    repeats = np.zeros(len(draft), np.bool_)
    repeats[events["place"].filter(again)] = True
    draft.drop("repeated", repeats)
    return events.filter(~again).drop("place")


def _nested(events: pl.DataFrame) -> pl.DataFrame:
    """With no session ids, a stop belongs to its user's latest open start, as brackets do."""
    depth = (_STARTS.cast(int) - _STOPS.cast(int)).cum_sum() + _STOPS.cast(int)
    events = events.with_row_index("place").with_columns(key=pl.struct("key", depth).hash())
    return events.sort("key", "place")


def _numbered(events: pl.DataFrame) -> pl.DataFrame:
    """Number the stays. A key is used again after a stop, or after a stop that was lost."""
    began = _TIME - pl.when(_LASTED > 0).then(_LASTED)
    resent_start = _STARTS.shift() & (_TIME.diff() <= _RESENT)
    late = ((began - began.shift()).abs() <= _RESENT) & (began < _TIME.shift() - 1)
    late = late.fill_null(_TIME.diff() <= _RESENT)
    new = ~_SAME_KEY | pl.when(_STARTS).then(~resent_start).otherwise(_STOPS.shift() & ~late)
    return events.with_columns(stay=new.fill_null(True).cum_sum())


def _stays(draft: Draft, events: pl.DataFrame, nested: bool) -> pl.DataFrame:
    """Each stay takes its link, class and cause from the first of its events that has one."""
    columns, frame = draft.columns, draft.cells.frame
    texts = [str(c) for c in {*columns.link, *columns.user_class, *columns.cause}]
    updates = _KIND.eq(EventKind.UPDATE.value)
    known, place = pl.when(_LASTED > 0).then(_LASTED), pl.col("place")
    events = events.with_columns(
        *frame.select(texts)[events["row"]] if texts else (),
        start=pl.when(_STARTS).then(_TIME),
        implied=pl.when(~_STARTS).then(_TIME - known),
        end=pl.when(_STOPS).then(_TIME),
        lasted=pl.when(_STOPS).then(_LASTED),
        update=pl.when(updates).then(_TIME),
    )
    stays = events.group_by("stay").agg(
        pl.col("row", "server").first(),
        pl.col("start", "implied", "end", "lasted", *texts).first(ignore_nulls=True),
        pl.col("update").max(),
        first=_TIME.min(),
        heard=_TIME.max(),
        around=place.max() - place.min() >= pl.len() if nested else pl.lit(False),
    )
    filled = (frame[name].clone().scatter(stays["row"], stays[name]) for name in texts)
    draft.cells = Cells(draft.cells.sheet, frame.with_columns(filled))
    # A stay around others of its user is a second device. But if such stays are mostly far longer
    # than the others, each joins a start whose stop was lost to a stop whose start was.
    length, around = pl.col("end") - pl.col("start"), pl.col("around")
    longest = (3 * length.filter(~around).quantile(0.99)).clip(HOUR)
    false = (around & (length > longest)).fill_null(False)
    false &= 4 * false.sum() > (around & length.is_not_null()).sum()
    return stays.with_columns(end=pl.when(~false).then("end"))


def _as_draft(draft: Draft, stays: pl.DataFrame, resolution: float) -> Draft:
    # A stay whose start is not in the log began when its packets say, or before its first update.
    unannounced = pl.when(pl.col("update").is_not_null()).then("first")
    stopped_at_once = pl.col("end") - _LASTED
    began = pl.coalesce("start", "implied", unannounced, stopped_at_once)
    start, end, lasted = (
        stays.select(each).to_series().to_numpy() for each in (began, "end", "lasted")
    )
    draft.rows, draft.start, draft.end = stays["row"].to_numpy(), start, end
    draft.update = stays["update"].to_numpy()
    draft.restart = stays["restart"].to_numpy() if "restart" in stays.columns else None
    disagreeing = (np.abs(end - start - lasted) > max(_RESENT, resolution)) & (lasted > 0)
    if disagreeing.any():
        # The stop's time is the server's own, so it is the start that is in doubt.
        by_duration = disagreeing.copy()
        by_duration[disagreeing] = duration_is_likelier(start, end, lasted, disagreeing)
        draft.start = np.where(by_duration, end - lasted, start)
        draft.note("disagreeing", disagreeing)
    draft.drop("no_start", np.isnan(draft.start))
    draft.drop("zero_length", draft.end <= draft.start)
    return draft
