"""Joins rows that are one stay: the legs of a call, or several records of one session."""

import numpy as np
import polars as pl

from headend.simulator.logs.stays.stay_table import StayTable

_CALL_GAP, _SESSION_GAP = 60.0, 1.0
"""Rows more seconds apart have an id that was used again. A queue waits between rings."""


def join_open_to_closed(stays: StayTable) -> None:
    """A session that is written as it opens, and again as it closes, is not still open."""
    ids, still_open = (*stays.columns.session, *stays.columns.user), np.isnan(stays.end)
    if stays.columns.event or not ids or not still_open.any():
        return
    start = pl.Series(stays.start)
    candidates = start.is_in(start.filter(still_open).implode()).to_numpy()
    if still_open[candidates].all():
        return
    indices = np.flatnonzero(candidates)
    rows = pl.DataFrame(
        {"id": stays.key(ids, indices), "start": stays.start[indices], "open": still_open[indices]}
    )
    closed_later = pl.col("id").is_not_null() & ~pl.col("open").all().over("id", "start")
    superseded = np.zeros(len(stays), np.bool_)
    superseded[indices] = rows.select(pl.col("open") & closed_later).to_series()
    stays.note_amended("joined", superseded)
    stays.keep(~superseded)


def join_legs(stays: StayTable, by_link: bool) -> None:
    """The stays are in order of start. Legs on different links of a fleet stay apart."""
    columns = stays.columns
    if columns.event or not (id_columns := columns.call or columns.session):
        return
    bridged = len(id_columns) == 2
    text = _bridged_id(*map(stays.text, id_columns)) if bridged else stays.text(id_columns[0])
    ids = text.hash().set(text.is_null(), None)
    distinct = ids.drop_nulls().n_unique()
    placeholder = len(stays) > (20 if distinct == 1 else 1000 * distinct)  # such as 0 in every row
    if distinct == ids.count() or placeholder:
        return
    owner = () if bridged else (*columns.user, *columns.server)
    owner += columns.link if by_link else ()
    sharing = (ids.is_duplicated() & ids.is_not_null()).arg_true().to_numpy()
    legs = pl.DataFrame(
        {
            "id": ids.gather(sharing),
            "owner": stays.key(owner, sharing),
            "index": sharing,
            "start": stays.start[sharing],
            "end": stays.end[sharing],
        }
    ).sort("id", "owner", "index")
    # With no user named, a session may be a meeting, so only rows with one start are one stay.
    alike = ("id", "owner") if columns.call or columns.user else ("id", "owner", "start")
    legs = legs.with_columns(group=pl.struct(alike).rle_id())
    end_so_far = pl.col("end").cum_max().shift().over("group")
    adjoins = pl.col("start") <= end_so_far + (_CALL_GAP if columns.call else _SESSION_GAP)
    legs = legs.with_columns(joined=adjoins.fill_null(False))
    stay_number = (~pl.col("joined")).cum_sum()
    legs = legs.with_columns(pl.col("end").max().over(stay_number))

    indices, joined = legs["index"].to_numpy(), np.zeros(len(stays), np.bool_)
    stays.end = stays.end.copy()
    stays.end[indices], joined[indices] = legs["end"].to_numpy(), legs["joined"].to_numpy()
    stays.note_amended("joined", joined)
    stays.keep(~joined)


def _bridged_id(own: pl.Series, partner: pl.Series) -> pl.Series:
    """One id for both legs, whether one of them names the other or each does."""
    legs = pl.DataFrame({"own": own, "partner": partner})
    mutual = pl.col("partner").is_in(own.filter(partner.is_not_null()).implode())
    either = pl.when(mutual).then(pl.min_horizontal("own", "partner"))
    return legs.select(pl.coalesce(either, "partner", "own")).to_series()
