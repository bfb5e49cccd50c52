"""The account of a log: what was read, and every row that wasn't taken as it stands."""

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
class Found:
    rows: int
    first_line: int
    lines: list[int]
    """The first few."""

    def __str__(self) -> str:
        more = f" and {self.rows - len(self.lines):,} more" * (self.rows > len(self.lines))
        rows = "1 row (line" if self.rows == 1 else f"{self.rows:,} rows (lines"
        return f"{rows} {', '.join(map(str, self.lines))}{more})"


@dataclass(frozen=True)
class Reading:
    file: str
    columns: dict[str, str]
    stays: int
    seconds: float
    holding: float
    origin: str | None
    """For a log of dates: the day from whose start its seconds are counted."""
    set_aside: dict[str, Found]
    amended: dict[str, Found]
    """Rows that were kept, with another end."""
    disagreeing: Found | None
    """Rows whose end was not their start plus their duration."""
    links: int
    """How many the column under `link` tells apart, or 1."""

    def of_link(self, trace: Trace) -> "Reading":
        """The same account, with the figures of one of the log's links."""
        stays = len(trace.start)
        return replace(self, stays=stays, seconds=trace.seconds, holding=trace.holding, links=1)

    def summary(self) -> str:
        columns = ", ".join(f"{role} {name}" for role, name in self.columns.items())
        lines = [
            f"Read {self.stays:,} stays{f' on {self.links:,} links' * (self.links > 1)} from "
            f"{self.file} (columns: {columns}), over {format_duration(self.seconds)}"
            f"{f' from {self.origin}' if self.origin else ''}; "
            f"the mean stay is {format_duration(self.holding)}.",
            *say_set_aside(self.set_aside),
            *(_AMENDED[reason].format(found) for reason, found in self.amended.items()),
        ]
        start = self.columns.get("start", "")
        if "end" not in self.columns and re.fullmatch(r"\W*(timestamp|time|ts)\W*", start.lower()):
            lines.append(f"If {start} marks when a stay ended, name it as the end column.")
        return "\n".join(lines)


def say_set_aside(set_aside: dict[str, Found]) -> list[str]:
    return [f"Set aside {found}: {_SET_ASIDE[reason]}." for reason, found in set_aside.items()]
