"""Joins rows that are one stay: the legs of a call, or several records of one session."""

import numpy as np
import polars as pl

from headend.simulator.logs.draft import Draft

_CALL_GAP, _SESSION_GAP = 60.0, 1.0
"""Rows more seconds apart have an id that was used again. A queue waits between rings."""


def join_legs(draft: Draft, by_link: bool) -> None:
    """The draft's stays are in order of start. Legs on different links of a fleet stay apart."""
    columns = draft.columns
    if columns.event or not (ids := columns.call or columns.session):
        return
    shared = _bridged(*map(draft.text, ids)) if len(ids) == 2 else draft.text(ids[0])
    hashes = shared.hash().set(shared.is_null(), None)
    distinct = hashes.drop_nulls().n_unique()
    placeholder = len(draft) > (20 if distinct == 1 else 1000 * distinct)
    if distinct == hashes.count() or placeholder:
        return
    others = (*columns.user, *columns.server) if len(ids) == 1 else ()
    others += columns.link if by_link else ()
    sharing = (hashes.is_duplicated() & hashes.is_not_null()).arg_true().to_numpy()
    stays = pl.DataFrame(
        {
            "id": hashes.gather(sharing),
            "of": draft.key(others, sharing),
            "place": sharing,
            "start": draft.start[sharing],
            "end": draft.end[sharing],
        }
    ).sort("id", "of", "place")
    # With no user named, a session may be a meeting, so only rows with one start are one stay.
    alike = ("id", "of") if columns.call or columns.user else ("id", "of", "start")
    stays = stays.with_columns(run=pl.struct(alike).rle_id())
    reached = pl.col("end").cum_max().shift().over("run")
    joins = pl.col("start") <= reached + (_CALL_GAP if columns.call else _SESSION_GAP)
    stays = stays.with_columns(joins=joins.fill_null(False))
    stays = stays.with_columns(pl.col("end").max().over((~pl.col("joins")).cum_sum()))
    places, joined = stays["place"].to_numpy(), np.zeros(len(draft), np.bool_)
    draft.end = draft.end.copy()
    draft.end[places], joined[places] = stays["end"].to_numpy(), stays["joins"].to_numpy()
    draft.note("joined", joined)
    draft.keep(np.flatnonzero(~joined))


def _bridged(own: pl.Series, partner: pl.Series) -> pl.Series:
    """One id for both legs, whether one of them names the other or each does."""
    legs = pl.DataFrame({"own": own, "partner": partner})
    mutual = pl.col("partner").is_in(own.filter(partner.is_not_null()).implode())
    either = pl.when(mutual).then(pl.min_horizontal("own", "partner"))
    return legs.select(pl.coalesce(either, "partner", "own")).to_series()
