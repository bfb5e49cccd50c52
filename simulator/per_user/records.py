"""A link's named tuples of arrays, as NumPy records for compiled code.

numba passes a tuple field by field, and a record as one pointer, which compiles and runs far more
quickly. Arrays are padded to the largest link's lengths, so that all links share one compiled type.
"""

import math
from typing import Any, TypeVar, cast

import numpy as np

from headend.policies.per_user import table
from headend.policies.per_user.terms import MAX_CLASSES
from headend.policies.terms import MAX_CHANNELS

T = TypeVar("T", bound=tuple[Any, ...])

_MOST_HEAPS = 2 + 2 * (MAX_CLASSES + 1)
_LENGTHS = {"nodes": _MOST_HEAPS * MAX_CHANNELS, "table": math.prod(table.SHAPE)}
_OTHER_LENGTHS = 2 * MAX_CHANNELS


def as_record(fields: T) -> T:
    """A copy with the same attributes. The lengths of its arrays mean nothing."""
    record = np.zeros(1, (np.record, _dtype(fields)))[0]
    _fill(record, fields)
    return cast(T, record)


def _dtype(value: Any, name: str = "") -> np.dtype[Any]:
    if hasattr(value, "_fields"):
        return np.dtype([(key, _dtype(part, key)) for key, part in value._asdict().items()], True)
    # With one type of integer, no function is compiled twice.
    number = np.float64 if np.asarray(value).dtype.kind == "f" else np.int64
    return np.dtype((number, _LENGTHS.get(name, _OTHER_LENGTHS) if np.ndim(value) else ()))


def _fill(record: Any, fields: Any) -> None:
    for name, value in fields._asdict().items():
        if hasattr(value, "_fields"):
            _fill(record[name], value)
        elif np.ndim(value):
            record[name][: len(value)] = value
        else:
            record[name] = value
