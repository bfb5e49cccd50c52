"""Tells a log's links apart, and gives each its own stays."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import polars as pl

from headend.errors import InputError
from headend.simulator.logs.columns.search import Group
from headend.simulator.logs.stays.stay_table import Indices, StayTable
from headend.simulator.traffic import Classes, Trace

MAX_LINKS = 100_000
_STRAYS = 0.05
"""A log is one link's if no more than this share of its stays name others."""


def link_names(stays: StayTable) -> pl.Series:
    """Each stay's link, from the column that was named. Two columns are joined by a hyphen."""
    parts = stays.texts(stays.columns.link)
    return parts.select(pl.concat_str(pl.all(), separator="-")).to_series()


def evident_links(stays: StayTable) -> tuple[Group, int]:
    """A usual column that plainly holds several links, and how many; or no column, and 1."""
    for column in stays.columns.link:
        counts = stays.text(column).drop_nulls().unique_counts().to_numpy()
        # A column with a new value every few rows holds something else, such as dialled numbers.
        if 1 < len(counts) <= len(stays) / 3 and counts.max() < (1 - _STRAYS) * counts.sum():
            return (column,), len(counts)
    return (), 1


def as_codes(text: pl.Series) -> Classes:
    """The distinct texts in order, and each row's index among them."""
    names = text.unique().sort()
    return Classes(names.to_list(), text.cast(pl.Enum(names)).to_physical().to_numpy().astype(int))


def split(stays: StayTable, trace: Trace) -> dict[str, Trace]:
    """Each link's stays, on the whole log's clock and with their rows in it."""
    names, codes = as_codes(link_names(stays).str.normalize())
    if len(names) > MAX_LINKS:
        sheet = stays.cells.sheet
        raise InputError(
            f"{sheet.path}: column {sheet.name(stays.columns.link[0])} names {len(names):,} links, "
            f"and the most is {MAX_LINKS:,}. Give another `link_column=`."
        )
    order = codes.astype(np.min_scalar_type(len(names))).argsort(kind="stable")
    parts = np.split(order, np.bincount(codes).cumsum()[:-1])
    return {name: _part_of(trace, indices) for name, indices in zip(names, parts, strict=True)}


def _part_of(trace: Trace, indices: Indices) -> Trace:
    """These stays, with only their own classes, since RADIUS may give each session one."""
    classes = None
    if trace.classes:
        used, codes = np.unique(trace.classes.codes[indices], return_inverse=True)
        classes = Classes([trace.classes.names[each] for each in used], codes)
    rows = trace.row_numbers[indices]
    return Trace(trace.start[indices], trace.end[indices], rows=rows, classes=classes)


def regrouped(
    whole: Trace, links: dict[str, Trace], name: Callable[[str], str]
) -> dict[str, Trace]:
    """The same stays, with each link renamed. Links that get one name become one."""
    rows = whole.row_numbers
    index_of_row = np.empty(rows.max() + 1, np.int64)
    index_of_row[rows] = np.arange(len(rows))
    parts = defaultdict(list)
    for old, trace in links.items():
        parts[name(old)].append(index_of_row[trace.row_numbers])
    return {new: _part_of(whole, np.sort(np.concatenate(each))) for new, each in parts.items()}
