"""The summary of a log: what was read, and every row that wasn't taken as it stands."""

import re
from dataclasses import dataclass, replace

from headend.simulator.traffic import Trace
from headend.units import format_duration

_SET_ASIDE = {
    "unreadable": "a time is missing or can't be read",
    "zero_length": "the stay has no length",
    "backwards": "the stay ends before it starts",
    "far_off": "the stay is far from all the others, as from a wrong clock",
    "overlong": "the stay is far longer than the others, as if a clean-up job had closed it",
    "repeated": "the row repeats an earlier one",
    "no_start": "the stay stops, but nothing shows when it started",
    "no_stop": "the stay's stop was lost, and nothing shows how long it lasted",
    "no_stay": "the row is about something other than a user's stay",
    "no_link": "the row names no link",
}
_AMENDED = {
    "disagreeing": "Went by the likelier of the end and the duration in {}: they disagree.",
    "open": "Took {} to last to the end of the log: the stay is still open.",
    "stop_lost": "Ended {} at the last update: the stay's stop was lost.",
    "restarted": "Ended {} when the access server restarted.",
    "joined": "Joined {} to another of the same call or session.",
}


@dataclass(frozen=True)
class CountedRows:
    rows: int
    first_line: int
    lines: list[int]
    """The first few of their lines."""

    def __str__(self) -> str:
        lines = ", ".join(map(str, self.lines))
        if self.rows > len(self.lines):
            lines += f" and {self.rows - len(self.lines):,} more"
        return f"1 row (line {lines})" if self.rows == 1 else f"{self.rows:,} rows (lines {lines})"


@dataclass(frozen=True)
class Reading:
    file: str
    columns: dict[str, str]
    stays: int
    seconds: float
    holding: float
    origin: str | None
    """For a log of dates: the day from whose start its seconds are counted."""
    set_aside: dict[str, CountedRows]
    amended: dict[str, CountedRows]
    """Rows that were kept, with another end."""
    disagreeing: CountedRows | None
    """Rows whose end was not their start plus their duration."""
    links: int
    """How many the column under `link` tells apart, or 1."""

    def of_link(self, trace: Trace) -> "Reading":
        """The same summary, with the figures of one of the log's links."""
        stays = len(trace.start)
        return replace(self, stays=stays, seconds=trace.seconds, holding=trace.holding, links=1)

    def summary(self) -> str:
        columns = ", ".join(f"{role} {name}" for role, name in self.columns.items())
        links = f" on {self.links:,} links" if self.links > 1 else ""
        origin = f" from {self.origin}" if self.origin else ""
        lines = [
            f"Read {self.stays:,} stays{links} from {self.file} (columns: {columns}), over "
            f"{format_duration(self.seconds)}{origin}; "
            f"the mean stay is {format_duration(self.holding)}.",
            *describe_set_aside(self.set_aside),
            *(_AMENDED[reason].format(rows) for reason, rows in self.amended.items()),
        ]
        start = self.columns.get("start", "")
        if "end" not in self.columns and re.fullmatch(r"\W*(timestamp|time|ts)\W*", start.lower()):
            lines.append(f"If {start} marks when a stay ended, name it as the end column.")
        return "\n".join(lines)


def describe_set_aside(set_aside: dict[str, CountedRows]) -> list[str]:
    return [f"Set aside {rows}: {_SET_ASIDE[reason]}." for reason, rows in set_aside.items()]
