"""A link's named tuples of arrays, as NumPy records for compiled code.

numba passes a tuple field by field, and a record as one pointer, which compiles and runs far more
quickly. Arrays are padded to the largest link's lengths, so that all links share one compiled type.
"""

import math
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from headend.policies.per_user import table
from headend.policies.per_user.terms import MAX_CLASSES
from headend.policies.terms import MAX_CHANNELS

T = TypeVar("T", bound=tuple[Any, ...])

_MOST_HEAPS = 2 + 2 * (MAX_CLASSES + 1)
_LENGTHS = {"nodes": _MOST_HEAPS * MAX_CHANNELS, "table": math.prod(table.SHAPE)}
_OTHER_LENGTHS = 2 * MAX_CHANNELS

_dtypes: dict[type, np.dtype[Any]] = {}


def as_record(fields: T) -> T:
    """A copy with the same attributes. Its arrays' lengths, and their padding, mean nothing."""
    if type(fields) not in _dtypes:
        _dtypes[type(fields)] = np.dtype((np.record, _dtype(fields)))
    record = np.empty(1, _dtypes[type(fields)])
    _fill(record, fields)
    return cast(T, record[0])


def _dtype(value: Any, name: str = "") -> np.dtype[Any]:
    if isinstance(value, tuple):
        parts = cast(Any, value)._asdict().items()
        return np.dtype([(key, _dtype(part, key)) for key, part in parts], align=True)
    # With one type of integer, no function is compiled twice.
    number = np.float64 if np.asarray(value).dtype.kind == "f" else np.int64
    return np.dtype((number, _LENGTHS.get(name, _OTHER_LENGTHS) if np.ndim(value) else ()))


def _fill(record: NDArray[Any], fields: Any) -> None:
    for name, value in zip(fields._fields, fields, strict=True):
        column = record[name]
        if isinstance(value, tuple):
            _fill(column, value)
        elif column.ndim > 1:
            column[0, : len(value)] = value
        else:
            column[0] = value
