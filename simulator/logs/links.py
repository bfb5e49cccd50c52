"""Tells a log's links apart, and gives each its own stays."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import polars as pl

from headend.errors import InputError
from headend.simulator.logs.columns import Group
from headend.simulator.logs.draft import Draft, Places
from headend.simulator.traffic import Classes, Trace

MAX_LINKS = 100_000
_STRAYS = 0.05
"""A log is one link's if no more than this share of its stays name others."""


def link_names(draft: Draft) -> pl.Series:
    """Each stay's link, from the column that was named. Two columns are joined by a hyphen."""
    parts = draft.texts(draft.columns.link)
    return parts.select(pl.concat_str(pl.all(), separator="-")).to_series()


def evident_links(draft: Draft) -> tuple[Group, int]:
    """A usual column that plainly holds several links, and how many; or no column, and 1."""
    for column in draft.columns.link:
        counts = draft.text(column).drop_nulls().unique_counts().to_numpy()
        # A column with a new value every few rows holds something else, such as dialled numbers.
        if 1 < len(counts) <= len(draft) / 3 and counts.max() < (1 - _STRAYS) * counts.sum():
            return (column,), len(counts)
    return (), 1


def as_codes(text: pl.Series) -> Classes:
    """The distinct texts in order, and each row's place among them."""
    names = text.unique().sort()
    return Classes(names.to_list(), text.cast(pl.Enum(names)).to_physical().to_numpy().astype(int))


def split(draft: Draft, trace: Trace) -> dict[str, Trace]:
    """Each link's stays, on the whole log's clock and with their rows in it."""
    names, codes = as_codes(link_names(draft).str.normalize())
    if len(names) > MAX_LINKS:
        sheet = draft.cells.sheet
        raise InputError(
            f"{sheet.path}: column {sheet.name(draft.columns.link[0])} names {len(names):,} links, "
            f"and the most is {MAX_LINKS:,}. Give another `link_column=`."
        )
    order = codes.astype(np.min_scalar_type(len(names))).argsort(kind="stable")
    parts = np.split(order, np.bincount(codes).cumsum()[:-1])
    return {name: part_of(trace, places) for name, places in zip(names, parts, strict=True)}


def part_of(trace: Trace, places: Places) -> Trace:
    """These stays, with only their own classes, since RADIUS may give each session one."""
    classes = None
    if trace.classes:
        used, codes = np.unique(trace.classes.codes[places], return_inverse=True)
        classes = Classes([trace.classes.names[each] for each in used], codes)
    rows = places if trace.rows is None else trace.rows[places]
    return Trace(trace.start[places], trace.end[places], rows=rows, classes=classes)


def regrouped(
    whole: Trace, links: dict[str, Trace], name: Callable[[str], str]
) -> dict[str, Trace]:
    """The same stays, with each link renamed. Links that get one name become one."""
    rows = np.arange(len(whole.start)) if whole.rows is None else whole.rows
    place = np.empty(rows.max() + 1, np.int64)
    place[rows] = np.arange(len(rows))
    parts = defaultdict(list)
    for old, trace in links.items():
        parts[name(old)].append(place[trace.rows])
    return {new: part_of(whole, np.sort(np.concatenate(each))) for new, each in parts.items()}
