"""Finds stale sessions: stays whose stop was lost, and that a clean-up job closed long after."""

import numpy as np

from headend.simulator.logs.stays.stay_table import Mask, StayTable
from headend.simulator.traffic import DAY, HOUR, Floats

_LONG = 12 * HOUR
"""No shorter stay is suspect for its length alone."""

_SILENCE = 2 * HOUR
"""An access server that sends updates at all sends them more often than this."""

_CLEAN_UP_CAUSES = "(?i)stale|clean|orphan|zap|ghost|zombie"
_SERVER_CAUSES = "(?i)user.?request|lost.?carrier|(?:idle|session).?timeout|normal"
_JUMP, _SPACINGS = 4.0, 8.0


def undo_clean_ups(stays: StayTable, log_begins: float) -> None:
    """Such a stay ends at its last update, or is set aside if it has none."""
    start, end, update = stays.start, stays.end, stays.update
    lengths = np.nan_to_num(end - start)
    if lengths.max() <= (_SILENCE if stays.columns.cause else _LONG):
        return
    marked_stale, ended_by_server = np.zeros((2, len(stays)), np.bool_)
    if stays.columns.cause:
        long = np.flatnonzero(lengths > _SILENCE)
        cause = stays.texts(stays.columns.cause, long).to_series().fill_null("")
        marked_stale[long] = cause.str.contains(_CLEAN_UP_CAUSES)
        ended_by_server[long] = cause.str.contains(_SERVER_CAUSES)
    fell_silent = update < end - _SILENCE
    kept_updating = (update < end - 1) & (update > end - _SILENCE)
    ends_long_after_log = end > start[-1] + max(start[-1] - log_begins, DAY)
    confirmed = (ended_by_server | kept_updating) & ~ends_long_after_log
    longest_unmarked = np.max(lengths, where=~marked_stale, initial=_LONG)

    stale = (lengths > _longest_plausible(lengths, end)) & ~confirmed
    stale |= marked_stale & ((lengths > longest_unmarked) | fell_silent)
    mended: Mask = stale & fell_silent & (update > start + 1)
    stays.end = np.where(mended, update, end)
    stays.note_amended("stop_lost", mended)
    stays.drop("overlong", stale & ~mended)


def _longest_plausible(lengths: Floats, end: Floats) -> float:
    """The length above which a few stays stand apart from the rest. Open ones have a length of 0.

    A heavy tail thins out steadily: the logarithm of the ratio of the kth longest stay to the next,
    times k, is about the same for every k (Hill's estimator). These are beyond a step far larger.
    Or they all end at one instant, and are far longer than any that doesn't.
    """
    limit, closed = np.inf, int(np.count_nonzero(lengths))
    if closed < 10:
        return limit
    few = max(closed // 20, 2)
    count = min(max(2 * few, few + 20), closed - 1)
    top = np.argpartition(-lengths, count)[: count + 1]
    top = top[np.argsort(-lengths[top])]
    steps = -np.diff(np.log(lengths[top]))
    spacings = steps * np.arange(1, count + 1)
    for k in np.flatnonzero((steps[:few] > np.log(_JUMP)) & (lengths[top[:few]] > _LONG)):
        if spacings[k] > _SPACINGS * spacings[k + 1 : k + 21].mean():
            limit = lengths[top[k + 1]]
    _, instant, ending_then = np.unique(end[top], return_inverse=True, return_counts=True)
    alone = top[ending_then[instant] < 3]
    if len(alone) and (lengths > 2 * lengths[alone[0]]).sum() <= few:
        limit = min(limit, max(2 * lengths[alone[0]], _LONG))
    return limit
