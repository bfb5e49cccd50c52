"""The checks, in their order."""

import numpy as np
import polars as pl

from headend.errors import InputError
from headend.simulator.logs.checks.clean_ups import undo_clean_ups
from headend.simulator.logs.checks.legs import join_legs, join_open_to_closed
from headend.simulator.logs.checks.open_stays import close_open_stays
from headend.simulator.logs.checks.wrong_clocks import drop_other_years, find_period
from headend.simulator.logs.options import LogOptions
from headend.simulator.logs.stays.stay_table import StayTable
from headend.simulator.traffic import DAY
from headend.units import format_duration


def run_checks(stays: StayTable, options: LogOptions) -> None:
    """Afterwards the stays are in order of start, and each ends after it starts."""
    if stays.columns.names_users and not stays.columns.event:
        _drop_repeats(stays)
    if (np.diff(stays.start) < 0).any():
        stays.keep(stays.start.argsort(kind="stable"))
    drop_other_years(stays)
    first, last = find_period(stays)
    stays.drop("far_off", stays.start > last)
    undo_clean_ups(stays, first)
    if not options.duration_unit:
        _refuse_wrong_units(stays)
    join_open_to_closed(stays)
    close_open_stays(stays)
    stays.drop("far_off", stays.end < first - DAY)  # a stay that lasts into the period is kept
    join_legs(stays, by_link=bool(options.link_column))


def _drop_repeats(stays: StayTable) -> None:
    """Rows that repeat another in every column. Only rows with the same times are read whole."""
    # Sorting the hashes takes far less memory than `is_duplicated` does.
    hashes = pl.DataFrame({"start": stays.start, "end": stays.end}).hash_rows()
    ordered = hashes.sort()
    same_times = hashes.is_in(ordered.filter(ordered == ordered.shift()).implode()).to_numpy()
    if same_times.any():
        whole = stays.cells.sheet.read(lines=stays.lines(same_times)).frame.drop("line")
        repeats = np.zeros(len(stays), np.bool_)
        repeats[same_times] = ~whole.to_struct().is_first_distinct().to_numpy()
        stays.drop("repeated", repeats)


def _refuse_wrong_units(stays: StayTable) -> None:
    """Stays far longer than the whole log mean that a time or a duration is in another unit."""
    columns = stays.columns
    if (columns.start and columns.end) or not columns.duration or len(stays) < 10:
        return
    step = len(stays) // 1000 + 1
    median = np.median(np.nan_to_num(stays.end[::step] - stays.start[::step]))
    stamps = stays.start if columns.start and not columns.event else stays.end
    seconds = np.fmax.reduce(stamps) - np.fmin.reduce(stamps)
    if median > 50 * seconds or (median > max(2 * seconds, DAY) and not columns.event):
        sheet = stays.cells.sheet
        raise InputError(
            f"{sheet.path}: stays of about {format_duration(median)} can't be right in a log that "
            f"is {format_duration(seconds)} long. Either column {sheet.name(columns.times[0])} is "
            "not what it seems, so give `date_format=` or `time_unit=`; or column "
            f"{sheet.name(columns.duration[0])} needs its unit, so give `duration_unit=`."
        )
