"""Durations as logs spell them: 1391, 0:23:11, 23m11s, 23 min 11 sec, 2d 03:04:05 or PT23M11S."""

import numpy as np
import polars as pl

from headend.simulator.delimited import Cells
from headend.simulator.logs.columns.cell_types import CellType, column_type
from headend.simulator.traffic import DAY, HOUR, Floats

SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": HOUR, "d": DAY}

_PARTS = {
    "w(?:ks?|eeks?)?": 7 * DAY,
    "d(?:ays?)?": DAY,
    "h(?:rs?|ours?)?": HOUR,
    "m(?:ins?|inutes?)?": 60.0,
    "s(?:ecs?|econds?)?": 1.0,
    "ms": 1e-3,
}
_NUMBER = r"(\d+(?:[.,]\d+)?)"
_SPELLING = (
    "(?i)^p?"
    + "".join(rf"(?:t?{_NUMBER} ?{unit}\.?[ ,:]*(?:and )?)?" for unit in _PARTS)
    + rf"(?:(?:(\d+)[. :])??(\d+):(\d\d)(?::{_NUMBER})?|{_NUMBER})?$"
)
"""Amounts with units, and then a clock with or without its days, or else a bare number."""

_DAYS, _HOURS, _MINUTES, _SECONDS, _BARE = range(len(_PARTS), len(_PARTS) + 5)
"""Its groups, after those of the amounts."""


def scaled(values: Floats, unit: str) -> Floats:
    # Dividing by 1000 is exact where multiplying by 0.001 is not; spreadsheets' days need rounding.
    size = SECONDS_IN[unit]
    return values / round(1 / size) if size <= 1 else np.round(values * size, 3)


def read_durations(cells: Cells, column: int, unit: str | None) -> tuple[Floats, float]:
    """Seconds, or NaN, and how coarsely they are written. `unit` is that of bare numbers."""
    text, size = cells.text(column), SECONDS_IN[unit or "s"]
    bare = np.full(len(cells), np.nan)
    if column_type(cells.sheet, column) is CellType.NUMBER:
        bare = scaled(cells.numbers(column, strict=False), unit or "s")
        if text.dtype != pl.String or not (np.isnan(bare) & ~cells.missing(column)).any():
            return bare, size
    distinct = text.fill_null("").unique()
    codes = text.fill_null("").cast(pl.Enum(distinct)).to_physical().to_numpy()
    groups = distinct.str.extract_groups(_SPELLING).struct.unnest()
    groups = groups.select(pl.all().str.replace(",", ".").cast(pl.Float64, strict=False))
    amounts = groups.to_numpy()
    given = ~np.isnan(amounts)
    sizes = np.tile([*_PARTS.values(), DAY, HOUR, 60, 1, size], (len(distinct), 1))

    has_units = given[:, : _DAYS + 1].any(axis=1)
    two_parts = given[:, _MINUTES] & ~given[:, _SECONDS] & ~has_units  # such as 1:30
    if two_parts.any() and unit not in ("min", "h"):
        complaint = "could start with hours or with minutes. Give `duration_unit='h'` or 'min'"
        raise cells.error(int(two_parts[codes].argmax()), column, complaint)
    sizes[two_parts, _HOURS], sizes[two_parts, _MINUTES] = size, size / 60
    seconds = np.where(given.any(axis=1), np.nansum(amounts * sizes, axis=1), np.nan)
    seconds[has_units & given[:, _BARE]] = np.nan  # such as 1h30, which doesn't say what the 30 is
    finest = np.min(sizes, where=given, initial=HOUR)
    return np.where(np.isnan(bare), seconds[codes], bare), max(float(finest), 1.0)
