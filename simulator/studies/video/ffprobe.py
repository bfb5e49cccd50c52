"""Reads the times and sizes of a video's packets, as `ffprobe` prints them."""

import re
from pathlib import Path

import numpy as np

from headend.errors import InputError, check_choice
from headend.simulator.delimited import Cells, Sheet, open_sheet
from headend.simulator.studies.video.sources import Floats

COMMAND = "ffprobe -select_streams v:0 -show_entries packet=pts_time,dts_time,size -of csv VIDEO"
_CURE = f"Make it with: {COMMAND}"

_TIMES = ("pts_time", "dts_time", "pkt_pts_time", "pkt_dts_time", "best_effort_timestamp_time")
_OTHER_TIMES = ("time", "time_s", "seconds", "timestamp")
_BITS = ("bits", "size_bits")
_SIZES = ("size", "pkt_size", "bytes", "size_bytes", *_BITS)
_FIELD = re.compile(rf'\b({"|".join(_TIMES)}|size|pkt_size)"? ?[=:] ?"?([^"|,\r\n]*)'.encode())
_CONTAINERS = (".mp4", ".mkv", ".mov", ".ts", ".webm", ".avi", ".m4v", ".flv", ".mpg")
_MAX_SIZE = 1e9


def read_packets(path: Path, unit: str | None = None) -> tuple[Floats, Floats, str]:
    """Times in seconds, rising; sizes in bytes; and the unit in which the file's were read."""
    check_choice("size_unit", unit, ("bytes", "bits"))
    if path.suffix.lower() in _CONTAINERS:
        raise InputError(f"{path} is a video. Give the list of its packets instead. {_CURE}")
    sheet = open_sheet(path, (*_TIMES, *_OTHER_TIMES, *_SIZES))
    keyed = _FIELD.search(sheet.content, 0, 1 << 16)
    clocks, sizes = _from_fields(sheet) if keyed else _from_columns(sheet)
    # Containers leave some times out. Such a packet goes between its neighbours.
    times = max(clocks, key=lambda clock: np.isfinite(clock).sum(), default=np.empty(0))
    known = np.flatnonzero(np.isfinite(times))
    if len(known) < max(2, len(sizes) / 4) or not sizes.any():
        raise InputError(f"{path}: too few packets have a time and a size. {_CURE}")
    times = np.interp(np.arange(len(times)), known, times[known])
    order = times.argsort(kind="stable")
    named_bits = sheet.find(*_BITS) is not None and sheet.find(*_BITS) == sheet.find(*_SIZES)
    unit = unit or ("bits" if named_bits else "bytes")
    return times[order], sizes[order] / (8 if unit == "bits" else 1), unit


def _from_fields(sheet: Sheet) -> tuple[list[Floats], Floats]:
    """The default, compact, flat, JSON and XML forms. In each, a size ends a packet."""
    clocks: dict[bytes, dict[int, float]] = {}
    sizes: list[float] = []
    for field in _FIELD.finditer(sheet.content):
        name, text = field.groups()
        try:
            number = np.nan if text == b"N/A" else float(text)
            if not name.endswith(b"size"):
                clocks.setdefault(name, {})[len(sizes)] = number
            elif not any(len(sizes) in clock for clock in clocks.values()):
                continue  # with no time before it, this is the size of the whole file
            elif 0 <= number <= _MAX_SIZE:
                sizes.append(number)
            else:
                raise ValueError
        except ValueError:
            line = sheet.content.count(b"\n", 0, field.start()) + 1
            shown = field[0][:60].decode(errors="replace")
            raise InputError(f"{sheet.path}, line {line}: cannot use {shown!r}. {_CURE}") from None
    rows = range(len(sizes))
    times = [np.array([clock.get(row, np.nan) for row in rows]) for clock in clocks.values()]
    return times, np.array(sizes)


def _from_columns(sheet: Sheet) -> tuple[list[Floats], Floats]:
    cells = sheet.read()
    if (section := sheet.sample[0][0].lower()) in ("packet", "frame"):
        cells = Cells(sheet, cells.frame.filter(cells.text(0).str.to_lowercase() == section))
    if sheet.header:
        named = (sheet.find(name) for name in (*_TIMES, *_OTHER_TIMES))
        clocks, size = [column for column in named if column is not None], sheet.find(*_SIZES)
    else:
        clocks, size = _unnamed(cells)
    if not clocks or size is None:
        raise InputError(
            f"{sheet.path}: cannot tell which columns are the time in seconds and the size in "
            f"bytes. Name them pts_time and size in a header row. Or: {COMMAND}"
        )
    sizes = cells.numbers(size)
    if (wrong := (sizes < 0) | (sizes > _MAX_SIZE) | (sizes != sizes.round())).any():
        raise cells.error(int(wrong.argmax()), size, "is not a number of bytes. Correct it")
    times = [cells.numbers(column, strict=False) for column in clocks]
    for column, clock in zip(clocks, times, strict=True):
        if (wrong := np.isnan(clock) & ~cells.missing(column)).any():
            raise cells.error(int(wrong.argmax()), column, "is not a time in seconds. Correct it")
    return times, sizes


def _unnamed(cells: Cells) -> tuple[list[int], int | None]:
    """ffprobe's CSV has no header. Times have decimals, and the size is the next whole number."""
    head = Cells(cells.sheet, cells.frame.head(1000))
    decimal, clocks, whole, offsets = [], [], [], []
    for column in range(cells.sheet.width):
        numbers = head.numbers(column, strict=False)
        numbers = numbers[np.isfinite(numbers)]
        if len(numbers) < len(head) / 10:
            continue
        if (numbers % 1).any() or head.text(column).str.contains(r"[.,]\d{6}$").any():
            decimal.append(column)
            if len(np.unique(numbers)) > len(numbers) / 2:  # durations repeat
                clocks.append(column)
        else:
            whole.append(column)
            if len(numbers) > 20 and (numbers[10:] > numbers[:-10]).mean() > 0.98:
                offsets.append(column)  # a position in the file, which keeps rising
    if len(whole) > 1:
        whole = [c for c in whole if c > max(decimal, default=0) and c not in offsets]
    return clocks, whole[0] if whole else None
