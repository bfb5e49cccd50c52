"""What a column holds, going by its first rows."""

import re
from collections import Counter
from enum import Enum, auto
from functools import lru_cache

from headend.simulator.delimited import MISSING, Sheet, plain
from headend.simulator.logs.columns.dates import DIGIT_DATE, format_of


class CellType(Enum):
    EMPTY = auto()
    NUMBER = auto()
    DATETIME = auto()
    DATE = auto()
    TIME = auto()
    """A time of day, or a duration written like one."""
    DURATION = auto()
    """A duration with its units, such as 23m11s."""
    TEXT = auto()


_PATTERNS = {
    CellType.DATE: r"(?:\w+,? )?(?:\d{1,4}[-/. ]+\w+[-/., ]+\d{4}|\d{1,4}[-/.]\w+[-/.]\d\d?"
    r"|[a-z]{3,9} \d\d?,? \d{4})",
    CellType.TIME: r"\d+:\d\d.*",
    CellType.NUMBER: r"[-+]?[\d.,][\d.,\s']*(?:e[-+]?\d+)?",
    CellType.DURATION: r"(?:pt?)?\d[\d.,]* ?(?:[wdhms]|\.\d+:).*",
}
_DIGIT_TIME = r"(?:[01]?\d|2[0-3])?[0-5]\d[0-5]\d|(?:\d?[0-5])?\d"
"""HHMMSS or HHMM, perhaps without its leading zeros."""


def sample_cells(sheet: Sheet, column: int) -> list[str]:
    return [row[column] for row in sheet.sample if column < len(row) and row[column] not in MISSING]


def column_type(sheet: Sheet, column: int) -> CellType:
    return common_type(sample_cells(sheet, column))


def is_date(sheet: Sheet, column: int) -> bool:
    """A workbook gives a date as its midnight. Under a date's name, any short digits are one."""
    cells = sample_cells(sheet, column)
    if len(cells) > 2 and all(cell.endswith(" 00:00:00") for cell in cells):
        return True
    named = plain(sheet.name(column)).endswith(("date", "day"))
    return (named and all_match(sheet, column, r"\d{5,8}")) or common_type(cells) is CellType.DATE


def is_time_of_day(sheet: Sheet, column: int) -> bool:
    return all_match(sheet, column, _DIGIT_TIME) or column_type(sheet, column) is CellType.TIME


def all_match(sheet: Sheet, column: int, pattern: str) -> bool:
    """An empty column doesn't."""
    cells = sample_cells(sheet, column)
    return bool(cells) and all(re.fullmatch(pattern, cell) for cell in cells)


def common_type(cells: list[str]) -> CellType:
    """The commonest type. Bare digits are dates only if none of the numbers says otherwise."""
    types = Counter(map(_cell_type, cells))
    digits = [cell for cell in cells if cell.isdigit()]
    if 2 * len(digits) > len(cells):
        if all(re.fullmatch(DIGIT_DATE, cell) for cell in digits):
            return CellType.DATE
        dated = sum(bool(format_of(cell)) for cell in digits)
        return CellType.DATETIME if dated > 0.9 * len(digits) else CellType.NUMBER
    if len(types) > 1 and types[CellType.TEXT] < 0.9 * len(cells):
        del types[CellType.TEXT]  # words such as "still online" among the times
    return types.most_common(1)[0][0] if cells else CellType.EMPTY


@lru_cache(4096)
def _cell_type(cell: str) -> CellType:
    if len(cell) > 60:
        return CellType.TEXT
    if format_of(cell):
        return CellType.DATETIME
    if re.fullmatch(r"\d{1,3}(?:[ .]\d{3})+", cell):
        return CellType.NUMBER
    for kind, pattern in _PATTERNS.items():
        if re.fullmatch(pattern, cell, re.IGNORECASE):
            return kind
    return CellType.TEXT
