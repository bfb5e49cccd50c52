"""Recognises adjacency matrices and lists, whose first two columns would pass for an edge list."""

import re
from collections.abc import Sequence
from itertools import product

Rows = Sequence[Sequence[str]]

_NUMBER = re.compile(r"[-+]?(\d*[.,]?\d*|inf)(e[-+]?\d+)?", re.IGNORECASE)
_ZERO = re.compile(r"[-0.,]*(e[-+]?0+)?", re.IGNORECASE)
_LIST_ROW = re.compile(r"[^\s:]+ ?(:|->) ")
"""Such as `hub: north, south`."""
_MANY_ROWS = 50


def other_form(rows: Rows) -> str | None:
    """The form that a file's first rows have, if it is not an edge list."""
    # With or without names along the top, and down the side.
    if any(_is_matrix([row[x:] for row in rows[y:]]) for x, y in product((0, 1), repeat=2)):
        return "an adjacency matrix"
    return "an adjacency list" if _is_list([[*filter(None, row)] for row in rows]) else None


def _is_matrix(rows: Rows) -> bool:
    size = max(map(len, rows), default=0)
    square = len(rows) == size >= 3 or size > len(rows) >= _MANY_ROWS
    cells = [cell for row in rows for cell in row]
    if not (square and all(map(_NUMBER.fullmatch, cells))):
        return False
    diagonal = (cell for n, row in enumerate(rows) for cell in row[n : n + 1])
    return all(map(_ZERO.fullmatch, diagonal)) or set(cells) <= {"0", "1"}


def _is_list(rows: Rows) -> bool:
    """Each node has one row, which names no neighbour twice."""
    if sum(bool(_LIST_ROW.match(" ".join(row))) for row in rows) > len(rows) / 2:
        return True
    further = [cell for row in rows for cell in row[2:]]
    if not further or len({row[0] for row in rows}) < len(rows) or "{" in "".join(rows[0]):
        return False
    if any(len(set(row)) < len(row) for row in rows):
        return False
    # Cells past the second are either more neighbours, or attributes of a link.
    ends = {cell for row in rows for cell in row[:2]}
    like_names = {cell.isdigit() for cell in further} == {cell.isdigit() for cell in ends}
    ragged, distinct = len(set(map(len, rows))) > 1, len(set(further)) == len(further)
    weights = any(_NUMBER.fullmatch(cell) and not cell.isdigit() for cell in further)
    return like_names and not weights and (ragged or distinct or ends.issuperset(further))
