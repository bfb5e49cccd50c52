"""Reads a log of stays."""

from dataclasses import dataclass
from pathlib import Path

from policies.errors import InputError
from simulator.delimited import open_sheet
from simulator.traffic import Trace


@dataclass(frozen=True)
class Layout:
    """What the user says about a log. Whatever is None is worked out from the file."""

    start: str | None = None
    end: str | None = None
    duration: str | None = None
    date_format: str | None = None
    time_unit: str | None = None
    time_zone: str | None = None


@dataclass(frozen=True)
class Reading:
    """What was read, and what was set aside."""

    stays: int

    def summary(self) -> str:
        return f"Read {self.stays:,} stays."


def read_trace(path: Path, layout: Layout | None = None) -> tuple[Trace, Reading]:
    sheet = open_sheet(path, ("start", "end"))
    first, last = sheet.find("start"), sheet.find("end")
    if first is None or last is None:
        raise InputError(f"{path}: found no columns named start and end.")
    cells = sheet.read((first, last), (first, last))
    start, end = cells.numbers(first), cells.numbers(last)
    order = start.argsort(kind="stable")
    order = order[end[order] > start[order]]
    return Trace(start[order], end[order]), Reading(len(order))
