"""Ends each open stay: with the log if it is still going on, or earlier if its stop was lost."""

import numpy as np
import polars as pl

from headend.simulator.logs.checks.wrong_clocks import range_without_outliers
from headend.simulator.logs.stays.stay_table import Mask, StayTable
from headend.simulator.traffic import DAY, HOUR, Floats

_MISSED_UPDATES = 2.5
_SHORTEST_INTERVAL = 600.0


def close_open_stays(stays: StayTable) -> None:
    """The stays are in order of start."""
    if not np.isnan(stays.end).any():
        return
    start, end, update, restart = stays.start, stays.end, stays.update, stays.restart
    still_open, last_seen = np.isnan(end), np.fmax(start, update)
    times = np.sort(np.concatenate((start, np.fmax(end, last_seen))))
    log_ends = max(range_without_outliers(times)[1], start[-1])
    now = np.max(last_seen, where=still_open & (last_seen <= log_ends), initial=start[-1])
    silence = np.fmin(restart, now) - last_seen

    updated = (update > start + 1) & ~(update >= end - 1)
    servers = pl.DataFrame({"updated": updated, "server": stays.key(stays.columns.server)})
    server_updates = servers.select(pl.col("updated").any().over("server")).to_series().to_numpy()
    lost = still_open & server_updates
    if lost.any():
        lost &= silence > _MISSED_UPDATES * _update_interval(stays, updated, silence)
    if (unknown := still_open & ~server_updates).any():
        # A few stays can't outlast all of the others by far.
        if 3 * unknown.sum() < len(stays):
            longest = np.max(end - start, where=~still_open, initial=0)
            lost |= unknown & ~np.isnan(update) & (silence > 3 * longest)
        lost |= unknown & _user_came_again(stays)

    restarted = still_open & ~lost & ~np.isnan(restart)
    going_on = still_open & ~lost & ~restarted
    ends = last_seen, restart, np.maximum(log_ends, start + 1)
    stays.end = np.select((lost, restarted, going_on), ends, end)
    stays.note_amended("open", going_on)
    stays.note_amended("restarted", restarted)
    stays.note_amended("stop_lost", lost & updated)
    stays.drop("no_stop", lost & ~updated)


def _update_interval(stays: StayTable, updated: Mask, silence: Floats) -> float:
    """About how long the access servers leave between two updates of a stay."""
    closed, live = updated & ~np.isnan(stays.end), updated & np.isnan(stays.end)
    if closed.sum() >= 5:
        interval = float(np.quantile((stays.end - stays.update)[closed], 0.9)) / 0.9
    elif live.any():
        # Stays that go on were last seen at any point in an interval, and lasted at least one.
        lasted = np.quantile((stays.update - stays.start)[live], 0.25)
        silent = np.quantile(silence[live], 0.25)
        interval = float(min(lasted, 4 * silent, DAY if live.sum() >= 20 else HOUR))
    else:
        interval = HOUR
    return max(interval, _SHORTEST_INTERVAL)


def _user_came_again(stays: StayTable) -> Mask:
    """The open stays whose user started another, if the log's users have one stay at a time."""
    starts = pl.DataFrame({"user": stays.key(stays.columns.user), "start": stays.start})
    following = pl.when(pl.col("user").is_not_null()).then(pl.col("start").shift(-1).over("user"))
    next_start = starts.select(following).to_series().to_numpy()
    followed, still_open = ~np.isnan(next_start), np.isnan(stays.end)
    came_again: Mask = followed & still_open & ~(stays.restart <= next_start)
    closed, overlapping = (followed & ~still_open).sum(), (next_start < stays.end - 60).sum()
    one_at_a_time = overlapping <= closed / 50 and came_again.sum() <= max(closed, 2)
    return came_again & bool(one_at_a_time)
