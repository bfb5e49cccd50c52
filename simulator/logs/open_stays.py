"""Ends each open stay: with the log if it is still going on, or earlier if its stop was lost."""

import numpy as np
import polars as pl

from headend.simulator.logs.draft import Draft, Mask
from headend.simulator.logs.outliers import main_part
from headend.simulator.traffic import DAY, HOUR, Floats

_MISSED_UPDATES = 2.5
_SHORTEST_INTERVAL = 600.0


def close_open(draft: Draft) -> None:
    """The draft's stays are in order of start."""
    start, end = draft.start, draft.end
    if not (still_open := np.isnan(end)).any():
        return
    update = np.full(len(draft), np.nan) if draft.update is None else draft.update
    heard = np.fmax(start, update)
    moments = np.sort(np.concatenate((start, np.fmax(end, heard))))
    last = max(main_part(moments)[1], start[-1])
    now = np.max(heard, where=still_open & (heard <= last), initial=start[-1])
    restart = np.full(len(draft), np.nan) if draft.restart is None else draft.restart
    silence = np.fmin(restart, now) - heard

    updated = (update > start + 1) & ~(update >= end - 1)
    servers = pl.DataFrame({"updated": updated, "server": draft.key(draft.columns.server)})
    watched = servers.select(pl.col("updated").any().over("server")).to_series().to_numpy()
    lost = still_open & watched
    if lost.any():
        lost &= silence > _MISSED_UPDATES * _interval(start, end, update, updated, silence)
    if (unknown := still_open & ~watched).any():
        # The server sends no updates. A few stays can't outlast all of the others by far.
        longest = np.max(end - start, where=~still_open, initial=0)
        few = 3 * unknown.sum() < len(draft)
        lost |= unknown & few & ~np.isnan(update) & (silence > 3 * longest)
        lost |= unknown & _came_again(draft, restart)

    restarted = still_open & ~lost & ~np.isnan(restart)
    going_on = still_open & ~lost & ~restarted
    ends = heard, restart, np.maximum(last, start + 1)
    draft.end = np.select((lost, restarted, going_on), ends, end)
    draft.note("open", going_on)
    draft.note("restarted", restarted)
    draft.note("stop_lost", lost & updated)
    draft.drop("no_stop", lost & ~updated)


def _interval(start: Floats, end: Floats, update: Floats, updated: Mask, silence: Floats) -> float:
    """About how long the access servers leave between two updates of a stay."""
    closed, live = updated & ~np.isnan(end), updated & np.isnan(end)
    if closed.sum() >= 5:
        interval = float(np.quantile((end - update)[closed], 0.9)) / 0.9
    elif live.any():
        # Stays that go on were last heard of at any point in an interval, and lasted at least one.
        longest = DAY if live.sum() >= 20 else HOUR
        lasted, silent = np.quantile([(update - start)[live], silence[live]], 0.25, axis=1)
        interval = min(lasted, 4 * silent, longest)
    else:
        interval = HOUR
    return max(interval, _SHORTEST_INTERVAL)


def _came_again(draft: Draft, restart: Floats) -> Mask:
    """Whose user started another stay, in a log whose users have one stay at a time."""
    stays = pl.DataFrame({"user": draft.key(draft.columns.user), "start": draft.start})
    following = pl.when(pl.col("user").is_not_null()).then(pl.col("start").shift(-1).over("user"))
    again = stays.select(following).to_series().to_numpy()
    compared = ~np.isnan(again) & ~np.isnan(draft.end)
    found: Mask = ~np.isnan(again) & np.isnan(draft.end) & ~(restart <= again)
    overlapping = (again < draft.end - 60).sum()
    one_at_a_time = overlapping <= compared.sum() / 50 and found.sum() <= max(compared.sum(), 2)
    return found & bool(one_at_a_time)
