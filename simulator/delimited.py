"""Delimited text as people save it: any usual separator, title rows, empty rows, decimal commas.

sheet = open_sheet(path, headings=("start", "end"))
start = sheet.find("start")
seconds = sheet.read([start]).numbers(start)
"""

import csv
import gzip
import io
import re
import signal
import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mode

import numpy as np
import polars as pl
from numpy.typing import NDArray

from headend.errors import InputError

# Importing polars makes waits resume after Ctrl-C, which would keep a command from stopping.
signal.siginterrupt(signal.SIGINT, True)

MAX_BYTES = 4 << 30
MAX_COLUMNS = 5_000
_HEAD_LINES, _HEAD_BYTES = 100, 1 << 20
_SEPARATORS = "\t;|, "
"""In order of preference: decimal commas and dates put the last two inside cells."""

MISSING = ["", "\\N", "NULL", "null", "N/A", "n/a", "NA", "None", "-", "0000-00-00 00:00:00"]
_AMBIGUOUS = "is ambiguous. Save the file with no thousands marks and commas between cells"

Known = Callable[[str], bool]
"""Says whether a name, made `plain`, is one that the header may have."""


def plain(name: str) -> str:
    """A column's name without letter case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


@dataclass(frozen=True)
class Cells:
    """Some columns of a sheet, without the rows in which all of them are empty."""

    sheet: "Sheet"
    frame: pl.DataFrame

    def __len__(self) -> int:
        return self.frame.height

    def text(self, column: int) -> pl.Series:
        """Trimmed text. Empty cells are null."""
        return self.frame[str(column)]

    def having(self, columns: Iterable[int]) -> "Cells":
        """The rows that have a cell in any of these columns."""
        names = list({str(column) for column in columns})
        if not all(self.frame[name].null_count() for name in names):
            return self
        return Cells(self.sheet, self.frame.filter(pl.any_horizontal(pl.col(names).is_not_null())))

    def without_repeated_headers(self, column: int) -> "Cells":
        """Files that were joined end to end each bring their header."""
        if not self.sheet.header or self.text(column).dtype != pl.String:
            return self
        is_row = self.text(column).ne_missing(self.sheet.header[column])
        return Cells(self.sheet, self.frame.filter(is_row))

    def missing(self, column: int) -> NDArray[np.bool_]:
        """Which cells are empty, or hold a word for that, such as NULL."""
        cells = self.text(column)
        if cells.dtype != pl.String:
            return cells.is_null().to_numpy()
        return cells.is_in(MISSING).fill_null(True).to_numpy()

    def numbers(self, column: int, strict: bool = True) -> NDArray[np.float64]:
        """Finite numbers. Any other cell is an error or, unless `strict`, NaN."""
        cells = self.text(column)
        parsed = cells.cast(pl.Float64, strict=False)
        if parsed.null_count() > cells.null_count():
            parsed = self._with_decimal_points(column).cast(pl.Float64, strict=False)
        values = parsed.to_numpy()
        if self.sheet.separator != "," and not (values >= 1000).any():
            self._refuse_thousands_points(column)
        if (finite := np.isfinite(values)).all():
            return values
        if strict:
            raise self.error(int(finite.argmin()), column, "is not a number. Correct or delete it")
        return np.where(finite, values, np.nan)

    def error(self, row: int, column: int, complaint: str) -> InputError:
        """An error that names the file, line and column, and quotes the cell before `complaint`."""
        cell, line = self.text(column)[row], self.frame["line"][row]
        shown = "an empty cell" if cell is None else repr(str(cell)[:60])
        place = f"{self.sheet.path}, line {line}, column {self.sheet.name(column)}"
        return InputError(f"{place}: {shown} {complaint}.")

    def _refuse_thousands_points(self, column: int) -> None:
        """Beside `596`, a `1.340` may well be 1340, unless some cell shows what the point is."""
        text = self if self.text(column).dtype == pl.String else self.sheet.read([column])
        cells = text.text(column)
        grouped = cells.str.contains(r"^[1-9]\d{0,2}(\.\d{3})+$")
        marked = cells.str.contains(r"[.,]")
        if grouped.any() and not marked.all() and (grouped == marked).all():
            raise text.error(grouped.arg_true()[0], column, _AMBIGUOUS)

    def _with_decimal_points(self, column: int) -> pl.Series:
        """The column with decimal points and no thousands marks, if its cells tell them apart."""
        cells = self.text(column)
        for _ in range(2):  # matches don't overlap, so one pass takes every other mark
            cells = cells.str.replace_all(r"(\d)[\s'](\d{3})", "$1$2")
        thousands_comma = cells.str.contains(r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$")
        decimal_comma = cells.str.contains(r"^[-+]?(\d*|\d{1,3}(\.\d{3})+),\d+([eE][-+]?\d+)?$")
        several_points = cells.str.contains(r"^[1-9]\d{0,2}(\.\d{3}){2,}$")
        if (decimal_comma & ~thousands_comma).any() or several_points.any():
            thousands_point = cells.str.contains(r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$")
            cells = cells.str.replace_all(".", "", literal=True).zip_with(thousands_point, cells)
            return cells.str.replace(",", ".", literal=True)
        decimal_point = cells.str.contains(r"^\d*\.\d+$")
        surely_thousands = (thousands_comma & ~decimal_comma).any() or decimal_point.any()
        if thousands_comma.any() and not surely_thousands:
            raise self.error(thousands_comma.arg_true()[0], column, _AMBIGUOUS)
        return cells.str.replace_all(",", "", literal=True).zip_with(thousands_comma, cells)


@dataclass(frozen=True)
class Sheet:
    """A file whose table has been found. Columns are numbered from 0."""

    path: Path
    separator: str
    header: list[str]
    """Empty if no row holds any of the headings."""
    sample: list[list[str]]
    """The first rows of the table, below the header if there is one."""
    skipped: int
    """The number of lines above the first of those."""
    content: bytes = field(repr=False)
    """If it is empty, rows are read from the file itself."""

    @property
    def width(self) -> int:
        return len(self.header) or max(map(len, self.sample))

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that the header has."""
        known = [plain(name) for name in self.header]
        for name in map(plain, names):
            if known.count(name) > 1:
                raise InputError(f"{self.path}: several columns are named {name!r}. Rename one.")
            if name in known:
                return known.index(name)
        return None

    def name(self, column: int) -> str:
        return repr(self.header[column][:60]) if self.header else str(column + 1)

    def read(
        self,
        columns: Iterable[int] | None = None,
        numeric: Collection[int] = (),
        lines: pl.Series | None = None,
    ) -> Cells:
        """Read these columns and lines, or all. Naming the likely `numeric` columns saves time."""
        names = [str(c) for c in dict.fromkeys(range(self.width) if columns is None else columns)]
        beyond, trimmed = str(self.width), pl.col(pl.String).str.strip_chars()
        try:
            frame = (
                self._scan(numeric)
                .select(*names, beyond, "line")
                .filter(True if lines is None else pl.col("line").is_in(lines.implode()))
                .with_columns(pl.when(trimmed != "").then(trimmed))
                .collect()
            )
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            if numeric:
                return self.read(map(int, names), (), lines)
            raise InputError(
                f"{self.path}: cannot split it into cells ({str(error).splitlines()[0][:120]}). "
                "Look for a quotation mark that is never closed."
            ) from error
        if self.header and self.skipped and frame[beyond].null_count() < frame.height:
            raise InputError(
                f"{self.path}, line {frame.drop_nulls(beyond)['line'][0]}: there are more cells "
                f"than the header has names. Put quotes around cells that hold {self.separator!r}."
            )
        return Cells(self, frame).having(map(int, names))

    def _scan(self, numeric: Collection[int]) -> pl.LazyFrame:
        """Each row's line, its cells, and one more column for any cell beyond them."""
        schema = {str(c): pl.Float64 if c in numeric else pl.String for c in range(self.width + 1)}
        return pl.scan_csv(
            self.content or self.path.resolve(),
            glob=False,
            has_header=False,
            separator=self.separator,
            skip_lines=self.skipped,
            schema=schema,
            encoding="utf8-lossy",
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
            raise_if_empty=False,
        ).with_row_index("line", self.skipped + 1)


def open_sheet(
    path: Path, headings: Iterable[str] | Known = (), content: bytes | None = None
) -> Sheet:
    """Find the table in a file. Its header is the row, if any, with the most of the `headings`."""
    content = as_text(path, read_file(path) if content is None else content)
    lines = content[:_HEAD_BYTES].decode("utf-8-sig", "replace").split("\n")[:_HEAD_LINES]
    known = headings if callable(headings) else set(map(plain, headings)).__contains__
    separator = max(_SEPARATORS, key=lambda each: _separator_score(lines, each, known))
    rows = {number: _split(line, separator) for number, line in enumerate(lines)}
    header_line = max(rows, key=lambda number: _count_headings(rows[number], known))
    header = rows[header_line] if _count_headings(rows[header_line], known) else []
    rows = {n: row for n, row in rows.items() if any(row) and not _is_comment(lines[n])}
    if not rows:
        raise InputError(f"{path} is empty. Export it again.")
    if max(map(len, rows.values())) > MAX_COLUMNS:
        raise InputError(f"{path} has more than {MAX_COLUMNS:,} columns. Is it the right file?")
    skipped = header_line + 1 if header else _first_line_below_titles(rows)
    if b"#" in content and (content.startswith(b"#") or b"\n#" in content):
        content = re.sub(rb"(?m)^#(?:[ \t#].*)?$", b"", content)
    if separator == " ":
        content = re.sub(rb"(?m)^ +| +(?= |\r?$)", b"", content)
    sample = [row for number, row in rows.items() if number >= skipped]
    if not sample:
        raise InputError(f"{path} has a header but no rows. Export it again.")
    return Sheet(path, separator, header, sample, skipped, content)


def read_file(path: Path) -> bytes:
    """A file's bytes, unpacked if it is gzip."""
    too_large = InputError(f"{path} is larger than {MAX_BYTES >> 30} GiB. Export a part of it.")
    try:
        if path.stat().st_size > MAX_BYTES or path.is_char_device():
            raise too_large
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot read it ({error.strerror}). Check its name.") from error
    if not content.startswith(b"\x1f\x8b"):
        return content
    packed, unpacked = gzip.GzipFile(fileobj=io.BytesIO(content)), io.BytesIO()
    try:
        while unpacked.write(packed.read(1 << 24)):
            if unpacked.tell() > MAX_BYTES:
                raise too_large
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot unpack it ({error}). Copy it again.") from error
    return unpacked.getvalue()


def as_text(path: Path, content: bytes) -> bytes:
    """With a line feed at the end of each line."""
    if content[:200].count(0) > 2:
        raise InputError(
            f"{path} is not UTF-8 text; it may be UTF-16, a workbook or an archive. "
            "Save it as CSV in UTF-8."
        )
    return content if b"\n" in content[:_HEAD_BYTES].rstrip() else content.replace(b"\r", b"\n")


def _first_line_below_titles(rows: dict[int, list[str]]) -> int:
    """Titles fill fewer cells than most rows do."""
    filled = {number: sum(map(bool, row)) for number, row in rows.items()}
    usual = mode(reversed(filled.values()))
    enough = min(usual, max(usual // 2, 2))
    return next(number for number, count in filled.items() if count >= enough)


def _is_comment(line: str) -> bool:
    return re.match(r"#(\s|#|$)", line) is not None


def _split(line: str, separator: str) -> list[str]:
    line = line.removeprefix("# ").removeprefix("#Fields: ")  # a header may be in a comment
    line = line.replace("\r", "").strip(" ")[: csv.field_size_limit()]
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _count_headings(row: Sequence[str], known: Known) -> int:
    return sum(map(known, {plain(cell) for cell in row[:MAX_COLUMNS] if not cell[:1].isdigit()}))


def _separator_score(lines: Sequence[str], separator: str, known: Known) -> tuple[int, bool]:
    """How well a separator suits: by the headings it reveals, then by whether most rows have it."""
    rows = [re.sub(r'"[^"]*"', "x", line).strip(" \r") for line in lines if not _is_comment(line)]
    rows = [row for row in rows if row]
    in_most_rows = 2 * sum(separator in row for row in rows) > len(rows)
    # A title's words are no header, and nor is "start" in a column named "start time".
    if not in_most_rows or (separator == " " and "," in rows[-1]):
        return 0, in_most_rows
    return max(_count_headings(_split(line, separator), known) for line in lines), True
