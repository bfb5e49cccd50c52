"""Values of after-states: a table, or an approximation fitted by the delta rule (thesis, 2.7).

An after-state is a row and a column in a layer. Weights sit at *knots* along the rows and columns,
and values between knots are interpolated. With a knot at every row and column, that is a table.

The features are never negative and sum to one, so a value is an average of the weights near it.
Unlike a polynomial's, it can't swing wide in one place because of an error in another.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Axis(NamedTuple):
    knots: NDArray[np.int64]
    below: NDArray[np.uint64]
    """For each position, the number of the knot at or below it."""
    share: Floats
    """For each position, how far it lies towards the next knot."""


class Values(NamedTuple):
    rows: Axis
    columns: Axis
    weights: Floats
    """At [layer, row's knot, column's knot]."""
    visits: Floats
    """For each weight, the updates of after-states nearest to it."""
    last_visit: Floats


class Place(NamedTuple):
    layer: int
    row: int
    column: int


def axis(knots: Sequence[int]) -> Axis:
    """An axis from 0 to its last knot."""
    ordered = np.unique(knots)
    share, below = np.modf(np.interp(np.arange(ordered[-1] + 1), ordered, range(len(ordered))))
    return Axis(ordered, below.astype(np.uint64), share)


def zeros(layers: int, rows: Axis, columns: Axis) -> Values:
    # One spare knot on each axis saves a test at the edge.
    shape = (layers, len(rows.knots) + 1, len(columns.knots) + 1)
    return Values(rows, columns, np.zeros(shape), np.zeros(shape), np.zeros(shape))


def value_at(values: Values, place: Place) -> float:
    j, right = values.columns.below[place.column], values.columns.share[place.column]
    left = value_at_knot(values, place.layer, place.row, j)
    beside = value_at_knot(values, place.layer, place.row, j + np.uint64(1))
    return float(left + right * (beside - left))


def value_at_knot(values: Values, layer: int, row: int, knot: int) -> float:
    i, down = values.rows.below[row], values.rows.share[row]
    upper = values.weights[layer, i, knot]
    return float(upper + down * (values.weights[layer, i + np.uint64(1), knot] - upper))


def nearest(values: Values, place: Place) -> tuple[int, int, int]:
    """The index of the weight that counts this after-state's visits."""
    i = values.rows.below[place.row] + np.uint64(values.rows.share[place.row] > 0.5)
    j = values.columns.below[place.column] + np.uint64(values.columns.share[place.column] > 0.5)
    return place.layer, i, j


def apply_delta_rule(values: Values, place: Place, change: float) -> None:
    """The delta rule (2.20): each weight moves by `change` times its feature."""
    i, down = values.rows.below[place.row], values.rows.share[place.row]
    j, right = values.columns.below[place.column], values.columns.share[place.column]
    one = np.uint64(1)
    values.weights[place.layer, i, j] += change * (1 - down) * (1 - right)
    values.weights[place.layer, i, j + one] += change * (1 - down) * right
    values.weights[place.layer, i + one, j] += change * down * (1 - right)
    values.weights[place.layer, i + one, j + one] += change * down * right


def row_of(values: Values, layers: NDArray[np.int64], row: int) -> Floats:
    """The values along a whole row, at [layer, column]."""
    i, down, columns = values.rows.below[row], values.rows.share[row], values.columns
    at_knots = (1 - down) * values.weights[layers, i] + down * values.weights[layers, i + 1]
    left, right = at_knots[:, columns.below], at_knots[:, columns.below + 1]
    return np.asarray(left + columns.share * (right - left))
