"""Step 4: sets wrong rows aside, and refuses a result that can't be true."""

import numpy as np
import polars as pl

from headend.errors import InputError
from headend.simulator.logs import outliers
from headend.simulator.logs.draft import Draft, Places
from headend.simulator.logs.layout import Layout
from headend.simulator.logs.legs import join_legs
from headend.simulator.logs.open_stays import close_open
from headend.simulator.traffic import DAY, HOUR, Floats
from headend.units import format_duration

_CLEANED_UP = "(?i)stale|clean|orphan|zap|ghost|zombie"
_REPORTED = "(?i)user.?request|lost.?carrier|(?:idle|session).?timeout|normal"
"""Causes of a stay's end that a clean-up job writes, and that only an access server does."""


def check(draft: Draft, layout: Layout) -> None:
    """Afterwards the stays are in order of start, and each ends after it starts."""
    if draft.columns.names_users and not draft.columns.event:
        _drop_repeats(draft)
    if (draft.start[1:] < draft.start[:-1]).any():
        draft.keep(_order(draft.start))
    low, high = outliers.years_around(draft.start)
    longest = np.fmax.reduce(draft.end - draft.start, initial=0)
    if draft.start[0] < low or draft.start[-1] + longest > high:
        draft.drop("far_off", (draft.start < low) | (np.fmax(draft.start, draft.end) > high))
    first, last = outliers.main_part(draft.start)
    if (first, last) != (draft.start[0], draft.start[-1]):
        # Where stays are long, days may pass with no arrival.
        lengths = np.nan_to_num(draft.end - draft.start, nan=np.inf)
        usual = np.quantile(lengths, 0.75, method="lower")
        first, last = outliers.main_part(draft.start, 5 * usual)
        draft.drop("far_off", draft.start > last)
    if longest > outliers.LONG:
        _undo_clean_ups(draft, first)
    if not layout.duration_unit:
        _refuse_impossible(draft)
    close_open(draft)
    if draft.start[0] < first:  # a stay that lasts into the rest of the log belongs to it
        draft.drop("far_off", draft.end < first - DAY)
    join_legs(draft, by_link=bool(layout.link_column))


def _drop_repeats(draft: Draft) -> None:
    """Rows that repeat another in every column. Only rows with the same times are read whole."""
    # Equal for equal times, and seldom otherwise.
    mixed = draft.start * np.pi + np.fmax(draft.end - draft.start, 0) * np.e
    ordered = np.sort(mixed)
    if len(twice := ordered[1:][ordered[1:] == ordered[:-1]]):
        places = pl.Series(mixed).is_in(pl.Series(twice).implode()).arg_true()
        whole = draft.cells.sheet.read(lines=draft.lines().gather(places)).frame.drop("line")
        repeats = np.zeros(len(draft), np.bool_)
        repeats[places] = ~whole.to_struct().is_first_distinct().to_numpy()
        draft.drop("repeated", repeats)


def _undo_clean_ups(draft: Draft, first: float) -> None:
    """A stay that a job closed, long after its stop was lost, ends at its last update if any."""
    start, end = draft.start, draft.end
    update = np.full(len(draft), np.nan) if draft.update is None else draft.update
    stale, reported = np.zeros((2, len(draft)), np.bool_)
    if draft.columns.cause:
        long = np.flatnonzero(end - start > 2 * HOUR)
        cause = draft.texts(draft.columns.cause, long).to_series().fill_null("").str
        stale[long], reported[long] = cause.contains(_CLEANED_UP), cause.contains(_REPORTED)
    longest = np.max(end - start, where=~stale & ~np.isnan(end), initial=outliers.LONG)
    long_after = end > start[-1] + max(start[-1] - first, DAY)
    kept_updating = (update < end - 1) & (update > end - 2 * HOUR)
    wrong = outliers.overlong(start, end) & (long_after | ~(reported | kept_updating))
    wrong |= stale & ((end - start > longest) | (update < end - 2 * HOUR))
    updated = wrong & (update > start + 1) & (update < end - 2 * HOUR)
    draft.end = np.where(updated, update, end)
    draft.note("stop_lost", updated)
    draft.drop("overlong", wrong & ~updated)


def _refuse_impossible(draft: Draft) -> None:
    """Stays far longer than the whole log mean that a time or a duration is in another unit."""
    columns = draft.columns
    if (columns.start and columns.end) or not columns.duration or len(draft) < 10:
        return
    some = slice(None, None, len(draft) // 1000 + 1)
    usual = np.median(np.nan_to_num(draft.end[some] - draft.start[some]))
    stamps = draft.start if columns.start and not columns.event else draft.end
    seconds = np.fmax.reduce(stamps) - np.fmin.reduce(stamps)
    if usual > 50 * seconds or (usual > max(2 * seconds, DAY) and not columns.event):
        sheet = draft.cells.sheet
        raise InputError(
            f"{sheet.path}: stays of about {format_duration(usual)} can't be right in a log that "
            f"is {format_duration(seconds)} long. Either column {sheet.name(columns.times[0])} is "
            "not what it seems, so give `date_format=` or `time_unit=`; or column "
            f"{sheet.name(columns.duration[0])} needs its unit, so give `duration_unit=`."
        )


def _order(start: Floats) -> Places:
    """A stable argsort, several times as quick: sort rough keys with the row in their low bits."""
    bits = len(start).bit_length()
    keys = ((start - start.min()) * (2.0 ** (62 - bits) / np.ptp(start))).astype(np.int64)
    keys <<= bits
    keys |= np.arange(len(start))
    keys.sort()
    rough = (keys[1:] ^ keys[:-1]) >> bits == 0
    keys &= (1 << bits) - 1
    if (start[keys[1:][rough]] < start[keys[:-1][rough]]).any():
        return start.argsort(kind="stable")
    return np.asarray(keys)
