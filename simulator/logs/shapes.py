"""What a column holds, going by its first rows."""

import re
from collections import Counter
from enum import Enum, auto
from functools import lru_cache

from headend.simulator.delimited import MISSING, Sheet
from headend.simulator.logs.dates import DIGIT_DATE, format_of


class Shape(Enum):
    EMPTY = auto()
    NUMBER = auto()
    STAMP = auto()
    """A date with a time of day."""
    DATE = auto()
    CLOCK = auto()
    """A time of day, or a duration written like one."""
    SPAN = auto()
    """A duration with its units, such as 23m11s."""
    TEXT = auto()


_PATTERNS = {
    Shape.DATE: r"(?:\w+,? )?(?:\d{1,4}[-/. ]+\w+[-/., ]+\d{4}|\d{1,4}[-/.]\w+[-/.]\d\d?"
    r"|[a-z]{3,9} \d\d?,? \d{4})",
    Shape.CLOCK: r"\d+:\d\d.*",
    Shape.NUMBER: r"[-+]?[\d.,][\d.,\s']*(?:e[-+]?\d+)?",
    Shape.SPAN: r"(?:pt?)?\d[\d.,]* ?(?:[wdhms]|\.\d+:).*",
}


def cells_of(sheet: Sheet, column: int) -> list[str]:
    return [row[column] for row in sheet.sample if column < len(row) and row[column] not in MISSING]


def shape_in(sheet: Sheet, column: int) -> Shape:
    return shape_of(cells_of(sheet, column))


def shape_of(cells: list[str]) -> Shape:
    """The commonest shape. Bare digits are dates only if none of the numbers says otherwise."""
    shapes = Counter(map(_shape, cells))
    digits = [cell for cell in cells if cell.isdigit()]
    if 2 * len(digits) > len(cells):
        if all(re.fullmatch(DIGIT_DATE, cell) for cell in digits):
            return Shape.DATE
        dated = sum(bool(format_of(cell, True)) for cell in digits)
        return Shape.STAMP if dated > 0.9 * len(digits) else Shape.NUMBER
    if len(shapes) > 1 and shapes[Shape.TEXT] < 0.9 * len(cells):
        del shapes[Shape.TEXT]  # words such as "still online" among the times
    return shapes.most_common(1)[0][0] if cells else Shape.EMPTY


@lru_cache(4096)
def _shape(cell: str) -> Shape:
    if len(cell) > 60:
        return Shape.TEXT
    if format_of(cell, True):
        return Shape.STAMP
    if re.fullmatch(r"\d{1,3}(?:[ .]\d{3})+", cell):
        return Shape.NUMBER
    found = (shape for shape, each in _PATTERNS.items() if re.fullmatch(each, cell, re.IGNORECASE))
    return next(found, Shape.TEXT)
