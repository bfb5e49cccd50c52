"""Opens delimited text, workbooks, Parquet, JSON and FreeRADIUS's `detail` files alike."""

import re
from codecs import BOM_UTF8
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl
from polars import selectors

from headend.errors import InputError
from headend.simulator.delimited import (
    MAX_COLUMNS,
    Known,
    Sheet,
    as_text,
    open_sheet,
    plain,
    read_file,
)
from headend.simulator.logs.columns import names
from headend.simulator.logs.columns.cell_types import CellType, common_type
from headend.simulator.logs.options import LogOptions
from headend.simulator.logs.table import radius_detail
from headend.simulator.logs.table.default_headers import default_header

_SAMPLE_ROWS = 100
_LARGE_BYTES = 100 << 20
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class FrameSheet(Sheet):
    """A table that was read into a data frame, and not from delimited text."""

    cells: pl.LazyFrame = field(repr=False)

    def _scan(self, numeric: Collection[int]) -> pl.LazyFrame:
        return self.cells


def open_table(path: Path, options: LogOptions) -> Sheet:
    sheet, given = _open_container(path, options), options.column_names
    header = [name if name in given else names.without_prefix(name) for name in sheet.header]
    return replace(sheet, header=header) if len(set(header)) == len(header) else sheet


def _open_container(path: Path, options: LogOptions) -> Sheet:
    """The file's first bytes say what it is, whatever its name."""
    content = read_file(path)
    head = content[:4096].removeprefix(BOM_UTF8)
    try:
        if head.startswith(_WORKBOOK_SIGNATURES):
            return _from_workbook(path, options, content)
        if head.startswith(b"PAR1"):
            return _from_frame(path, pl.scan_parquet(content))
        if json := re.match(rb'\s*(\[\s*)?\{\s*"', head):
            read = pl.read_json if json[1] else pl.read_ndjson
            content = content.removeprefix(BOM_UTF8)
            return _from_frame(path, read(content, infer_schema_length=None).lazy())
        if radius_detail.is_detail(head):
            packets = radius_detail.read(as_text(path, content), _is_heading(options))
            return _from_frame(path, packets.lazy(), numbered=True)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise _damaged(path, error) from error
    sheet = _from_text(path, options, content)
    # A large file that needed no unpacking or tidying is better left on the disk.
    on_disk = sheet.content is content and _LARGE_BYTES < len(content) == path.stat().st_size
    return replace(sheet, content=b"") if on_disk else sheet


def _is_heading(options: LogOptions) -> Known:
    given = {plain(name) for name in options.column_names if not name.isdigit()}
    return lambda name: name in given or names.is_heading(name)


def _from_text(path: Path, options: LogOptions, content: bytes) -> Sheet:
    sheet = open_sheet(path, _is_heading(options), content)
    if any(common_type([cell]) is CellType.DATETIME for cell in sheet.header):
        sheet = open_sheet(path, (), content)  # that was a row of data, with a word such as Hangup
    if not sheet.header and len(sheet.sample) > 1:
        first = [cell for cell in sheet.sample[0] if cell]
        if all(common_type([cell]) is CellType.TEXT for cell in first):  # a header of unusual names
            sheet = open_sheet(path, first, content)
    return sheet if sheet.header else replace(sheet, header=default_header(sheet))


def _from_workbook(path: Path, options: LogOptions, content: bytes) -> Sheet:
    """As text, since a workbook has the same title rows and typed-in dates."""
    from fastexcel import FastExcelError

    try:
        pages = pl.read_excel(
            content,
            sheet_id=0,
            has_header=False,
            infer_schema_length=0,
            drop_empty_rows=False,
            drop_empty_cols=False,
            raise_if_empty=False,
        )
    except FastExcelError as error:
        raise _damaged(path, error) from error
    # A time of day is a time on the workbook's day zero.
    cells = pl.all().cast(pl.String).str.replace("^1899-12-3[01] ", "").str.replace_all("\n", " ")
    tables = {}
    for name, page in pages.items():
        if page.height > 1:
            text = page.select(cells).write_csv(include_header=False)
            tables[name] = _from_text(path, options, text.encode())
    if not tables:
        raise InputError(f"{path} is empty. Export it again.")
    largest = max(tables, key=lambda name: pages[name].height)
    if alike := [n for n in tables if n != largest and tables[n].header == tables[largest].header]:
        raise InputError(
            f"{path}: the sheets {largest!r} and {alike[0]!r} have the same columns. "
            "Put the whole log on one sheet, and delete the other."
        )
    return tables[largest]


def _from_frame(path: Path, frame: pl.LazyFrame, numbered: bool = False) -> Sheet:
    """A `numbered` frame has each row's line in the file as its first column."""
    frame = frame if numbered else frame.with_row_index("(line)", 1)
    while any(kind == pl.Struct for kind in frame.collect_schema().dtypes()):
        frame = frame.unnest(selectors.struct(), separator=".")
    frame = frame.drop(selectors.nested() | selectors.binary())
    frame = frame.with_columns(selectors.duration().dt.total_microseconds() / 1e6)
    header = frame.collect_schema().names()[1:]
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{path} has more than {MAX_COLUMNS:,} columns. Is it the right file?")
    cells = frame.select(
        *(pl.nth(c + 1).cast(pl.String).alias(str(c)) for c in range(len(header))),
        pl.lit(None, pl.String).alias(str(len(header))),
        line=pl.first(),
    )
    rows = cells.head(_SAMPLE_ROWS).collect().rows()
    sample = [[(cell or "").strip() for cell in row[: len(header)]] for row in rows]
    if not sample or not header:
        raise InputError(f"{path} has no rows. Export it again.")
    return FrameSheet(path, ",", header, sample, 0, b"", cells)


def _damaged(path: Path, error: BaseException) -> InputError:
    cause = str(error).strip().partition("\n")[0][:120]
    return InputError(f"{path} is damaged, or is no log ({cause}). Export it again, or as CSV.")
