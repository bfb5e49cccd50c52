"""A row for each stay, with any two of its start, its end and its duration, or all three."""

import numpy as np

from headend.simulator.delimited import Cells
from headend.simulator.logs.columns.roles import Columns
from headend.simulator.logs.columns.times import EARLIEST_UNIX_TIME, Times
from headend.simulator.logs.stays.disagreements import duration_is_likelier
from headend.simulator.logs.stays.stay_table import Mask, StayTable
from headend.simulator.traffic import Floats

_STILL_OPEN = (
    r"(?i)^(?:0000|0001|1970|9999)-|^(?:still|active|online|open|ongoing|connected|now|in progress)"
)


def from_rows(cells: Cells, columns: Columns, times: Times) -> StayTable:
    start, end, duration = times.start, times.end, times.duration
    if start is None:
        assert end is not None and duration is not None
        start = end - duration
    elif end is None:
        assert duration is not None
        end = start + duration
    stays = StayTable(cells, columns, start, end)
    if times.update is not None:
        stays.update = times.update
    if columns.start and columns.end and duration is not None:
        _reconcile(stays, duration, times.resolution)
    if not (stays.end > stays.start).all():
        still_open = _mark_open(stays, duration)
        unreadable = np.isnan(stays.start) | (np.isnan(stays.end) & ~still_open)
        stays.drop_unreadable(unreadable, np.isnan(start if columns.start else end))
        stays.drop("backwards", stays.end < stays.start)
        stays.drop("zero_length", stays.end == stays.start)
    if (request := cells.sheet.find("request")) is not None:  # Icecast logs its encoders too
        encoders = stays.text(request).str.contains("^(?:SOURCE|PUT) /").fill_null(False)
        stays.drop("no_stay", encoders.to_numpy())
    return stays


def _reconcile(stays: StayTable, duration: Floats, resolution: float) -> None:
    """Choose between each row's end and its duration."""
    if (no_start := np.isnan(stays.start)).any():
        no_start &= stays.cells.missing(stays.columns.start[0])
        stays.start = np.where(no_start, stays.end - duration, stays.start)
    start, end = stays.start, stays.end
    gap = np.abs(end - start - duration)
    has_seconds = (np.nan_to_num(start[:1000]) % 60).any()
    disagreeing = gap > max(resolution, 2.0 if has_seconds else 60.0)
    if 2 * disagreeing.sum() > np.isfinite(gap).sum():
        complaint = (
            "is not the time from start to end, nor is it in most rows. Give `duration_unit=`, "
            "or choose between the two with `end_column=` or `duration_column=`"
        )
        raise stays.cells.error(int(disagreeing.argmax()), stays.columns.duration[0], complaint)
    # An end within rounding of the duration is kept, unless it would leave the stay no length.
    by_duration = (gap > max(1.0, resolution)) | ((end == start) & (duration > 0))
    if disagreeing.any():
        by_duration[disagreeing] = duration_is_likelier(start, end, duration, disagreeing)
    stays.end = np.where(by_duration, start + duration, end)
    stays.note_amended("disagreeing", disagreeing & (stays.end > start))


def _mark_open(stays: StayTable, duration: Floats | None) -> Mask:
    """An open stay's end is empty or a placeholder. Its duration so far gives its last update."""
    columns = stays.columns
    if not columns.start:
        return np.zeros(len(stays), np.bool_)
    column = (columns.end or columns.duration)[-1]
    placeholder = stays.text(column).str.contains(_STILL_OPEN).fill_null(True).to_numpy()
    unix_zero = (stays.end <= 0) & (stays.start > EARLIEST_UNIX_TIME)
    real_end = np.abs(stays.end - stays.start) < EARLIEST_UNIX_TIME  # a wrong clock's, in 1970
    still_open: Mask = (placeholder | unix_zero) & ~real_end
    if still_open.all() and not _lists_present_users(stays, duration):
        complaint = "is no time, nor is any other in that column. Export the log with its ends"
        raise stays.cells.error(0, column, complaint)
    stays.end = np.where(still_open, np.nan, stays.end)
    if duration is not None:
        # With no column of ends, an empty duration may as well be a call that nobody took.
        so_far = np.where(duration > 0, duration, np.nan if columns.end else 0.0)
        stays.update = np.fmax(stays.update, np.where(still_open, stays.start + so_far, np.nan))
    return still_open


def _lists_present_users(stays: StayTable, duration: Floats | None) -> bool:
    """Whether a log with no ends at all lists who is present, and hasn't just lost a column."""
    ends = stays.columns.end
    has_placeholders = bool(ends) and stays.cells.text(ends[-1]).is_not_null().any()
    has_durations = duration is not None and (duration > 0).any()
    return bool(has_placeholders or has_durations or (stays.update > 0).any())
