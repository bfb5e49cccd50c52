"""Step 3, for a row for each stay: any two of its start, its end and its duration, or all three."""

import numpy as np

from headend.simulator.delimited import Cells
from headend.simulator.logs.columns import Columns
from headend.simulator.logs.draft import Draft, Mask
from headend.simulator.logs.times import Times
from headend.simulator.traffic import HOUR, Floats

_UNREADABLE_SHARE, _UNREADABLE_ROWS = 0.05, 2
"""With more unreadable rows than both of these, the fault is more likely ours than the log's."""

_STILL_OPEN = (
    r"(?i)^(?:0000|0001|1970|9999)-|^(?:still|active|online|open|ongoing|connected|now|in progress)"
)


def from_rows(cells: Cells, columns: Columns, times: Times) -> Draft:
    start, end, lasted = times.start, times.end, times.duration
    if start is None:
        assert end is not None and lasted is not None
        start = end - lasted
    elif end is None:
        assert lasted is not None
        end = start + lasted
    draft = Draft(cells, columns, start, end)
    draft.update = times.update
    if columns.start and columns.end and lasted is not None:
        _reconcile(draft, lasted, times.resolution)
    if not (draft.end > draft.start).all():
        still_open = _find_open(draft, lasted)
        unreadable = np.isnan(draft.start) | (np.isnan(draft.end) & ~still_open)
        drop_unreadable(draft, unreadable, np.isnan(end if times.start is None else start))
        draft.drop("backwards", draft.end < draft.start)
        draft.drop("zero_length", draft.end == draft.start)
    if (request := cells.sheet.find("request")) is not None:  # Icecast logs its encoders too
        feeds = draft.text(request).str.contains("^(?:SOURCE|PUT) /").fill_null(False)
        draft.drop("no_stay", feeds.to_numpy())
    return draft


def drop_unreadable(draft: Draft, unreadable: Mask, in_first: Mask) -> None:
    """Set a few rows aside, and refuse many. `in_first` says where the first time is at fault."""
    count, times = unreadable.sum(), draft.columns.times
    if count == len(draft) or count > max(_UNREADABLE_ROWS, _UNREADABLE_SHARE * len(draft)):
        place = int(unreadable.argmax())
        second = draft.columns.end if draft.columns.start and draft.columns.end else times
        complaint = (
            f"can't be read as a time, nor can {count:,} of {len(draft):,} rows. "
            "Correct them, or give `date_format=`, or name other columns"
        )
        row = place if draft.rows is None else int(draft.rows[place])
        raise draft.cells.error(row, times[0] if in_first[place] else second[-1], complaint)
    draft.drop("unreadable", unreadable)


def _find_open(draft: Draft, lasted: Floats | None) -> Mask:
    """An open stay's end is empty or a placeholder. Its duration so far gives its last update."""
    columns = draft.columns
    if not columns.start:
        return np.zeros(len(draft), np.bool_)
    ending = draft.text((columns.end or columns.duration)[-1])
    still_open: Mask = ending.str.contains(_STILL_OPEN).fill_null(True).to_numpy().copy()
    still_open |= (draft.end <= 0) & (draft.start > 6e8)  # Unix time
    still_open &= ~(np.abs(draft.end - draft.start) < 6e8)
    if still_open.all() and not _shows_life(draft, lasted):
        complaint = "is no time, nor is any other in that column. Export the log with its ends"
        raise draft.cells.error(0, (columns.end or columns.duration)[-1], complaint)
    draft.end = np.where(still_open, np.nan, draft.end)
    if lasted is not None and still_open.any():
        # With no column of ends, an empty duration may as well be a call that nobody took.
        so_far = np.where(lasted > 0, lasted, np.nan if columns.end else 0.0)
        heard = np.where(still_open, draft.start + so_far, np.nan)
        draft.update = heard if draft.update is None else np.fmax(draft.update, heard)
    return still_open


def _shows_life(draft: Draft, lasted: Floats | None) -> bool:
    """Whether a log with no ends at all lists who is present, and hasn't just lost a column."""
    ends = draft.columns.end
    said_so = bool(ends) and draft.cells.text(ends[-1]).is_not_null().any()
    return said_so or any(each is not None and (each > 0).any() for each in (draft.update, lasted))


def _reconcile(draft: Draft, lasted: Floats, resolution: float) -> None:
    """Choose between each row's end and its duration."""
    if (no_start := np.isnan(draft.start)).any():
        no_start &= draft.cells.missing(draft.columns.start[0])
        draft.start = np.where(no_start, draft.end - lasted, draft.start)
    start, end = draft.start, draft.end
    gap = np.abs(end - start - lasted)
    to_the_minute = not (np.nan_to_num(start[:1000]) % 60).any()
    disagreeing = gap > max(2.0, resolution, 60.0 * to_the_minute)
    if 2 * disagreeing.sum() > np.isfinite(gap).sum():
        complaint = (
            "is not the time from start to end, nor is it in most rows. Give `duration_unit=`, "
            "or choose between the two with `end_column=` or `duration_column=`"
        )
        raise draft.cells.error(int(disagreeing.argmax()), draft.columns.duration[0], complaint)
    # An end within rounding of the duration is kept, unless it would leave the stay no length.
    by_duration = (gap > max(1.0, resolution)) | ((end == start) & (lasted > 0))
    if disagreeing.any():
        by_duration[disagreeing] = duration_is_likelier(start, end, lasted, disagreeing)
    draft.end = np.where(by_duration, start + lasted, end)
    draft.note("disagreeing", disagreeing & (draft.end > start))


def duration_is_likelier(start: Floats, end: Floats, lasted: Floats, disagreeing: Mask) -> Mask:
    """For each disagreeing row. Faults mostly lengthen a stay, so the shorter of the two wins.

    The longer wins where, over all the rows that disagree in one direction, it is clearly more
    like the log's other stays.
    """
    others = (end - start)[~disagreeing & (end > start)]
    others = np.sort(others[:: len(others) // 10_000 + 1])
    start, end, lasted = start[disagreeing], end[disagreeing], lasted[disagreeing]
    apart = end - start
    chosen = np.where((lasted > 0) & (apart > 0), lasted < apart, lasted > 0)

    def oddness(lengths: Floats) -> float:
        return abs(float(others.searchsorted(lengths).mean()) / max(len(others), 1) - 0.5)

    for rows in (lasted < apart) & (lasted > 0), (apart < lasted) & (apart > 0):
        if rows.any():
            shorter, longer = np.sort([lasted[rows], apart[rows]], axis=0)
            chosen[rows] ^= oddness(longer) + 0.4 / rows.sum() ** 0.5 < oddness(shorter)
    # Stays that are all an hour out, and share a moment, lived through a change of the clocks.
    if (hour := np.abs(np.abs(apart - lasted) - HOUR) <= 2).any():
        chosen[hour] |= start[hour].max() < (start + lasted)[hour].min()
    return chosen
