"""The options that say what the traffic is. Commands take them through `options.grouped`."""

import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from headend.cli.options import Group, Holding, Load, Loads, Seed, duration, positive
from headend.errors import InputError

if TYPE_CHECKING:
    from headend.simulator.logs.reader import Reading
    from headend.simulator.traffic import Generated, Trace, Traffic

MAX_ARRIVALS, MAX_HOURS = 1e11, 1e6
_USUAL_DAYS, _USUAL_MOST = 3650, 2e7
"""By default, no more days than the first, and no more arrivals than the second."""

_LAYOUT = (
    *("start_column", "end_column", "duration_column"),
    *("date_format", "time_unit", "duration_unit", "time_zone"),
)
_Unit = Literal["ns", "us", "ms", "s", "min", "h", "d"]


def _column(role: str) -> Any:
    return typer.Option(metavar="NAME", help=f"The log's column of {role}: its name or number.")


@dataclass(frozen=True)
class Source(Group):
    """A load or a log."""

    load: Load = None
    holding: Holding = None
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A log of stays, instead of --load.")
    ] = None
    start_column: Annotated[str | None, _column("starts")] = None
    end_column: Annotated[str | None, _column("ends")] = None
    duration_column: Annotated[str | None, _column("durations")] = None
    date_format: Annotated[
        str | None,
        typer.Option(metavar="FORMAT", help="day-first, month-first, or like '%d/%m/%Y %H:%M'."),
    ] = None
    time_unit: Annotated[
        _Unit | None, typer.Option(help="Of starts and ends that are numbers.  [default: s]")
    ] = None
    duration_unit: Annotated[_Unit | None, typer.Option(help="Of durations.  [default: s]")] = None
    time_zone: Annotated[
        str | None,
        typer.Option(metavar="ZONE", help="The zone of the log's dates, such as Europe/Paris."),
    ] = None

    def read(self) -> "tuple[Trace, Reading]":
        """The log. What was read and set aside goes to stderr."""
        from headend.cli.output import progress
        from headend.simulator.logs.columns import Layout
        from headend.simulator.logs.reader import read_trace

        assert self.trace
        self._refuse("is for generated traffic, not for --trace", *self._generating())
        layout = Layout(**{name: getattr(self, name) for name in _LAYOUT})
        with progress("Reading"):
            trace, reading = read_trace(self.trace, layout)
        print(reading.summary(), file=sys.stderr)
        return trace, reading

    def stated(self, holding: float | None = None) -> tuple[Loads, float]:
        """The loads and the mean stay. `holding` stands in for a missing --holding."""
        self._refuse("describes a log, so it needs --trace", *_LAYOUT)
        if self.load is None:
            raise InputError("Give the traffic: --load 18:84 --holding 180s, or --trace FILE.")
        if not (holding := self.holding or holding):
            raise InputError("Give the mean stay as well, such as --holding 180s.")
        if not 1e-3 <= holding <= 1e8:
            raise InputError("Give a --holding from 1 ms to 1000 days.")
        return self.load, holding

    def _generating(self) -> tuple[str, ...]:
        return "load", "holding"

    def _refuse(self, reason: str, *names: str) -> None:
        for name in names:
            if getattr(self, name) != getattr(type(self), name):
                raise InputError(f"--{name.replace('_', '-')} {reason}. Leave it out.")


@dataclass(frozen=True)
class TrafficOptions(Source):
    """A log, or a load and the shape of the traffic to generate for it."""

    peaks_per_day: Annotated[
        float | None,
        typer.Option(min=0, max=1e5, help="How often a range of loads peaks.  [default: 2]"),
    ] = None
    stepped: Annotated[
        bool, typer.Option("--stepped", help="Change the load only on the hour.")
    ] = False
    bursts: Annotated[
        float | None,
        typer.Option(
            parser=positive,
            metavar="FACTOR",
            help="Add bursts of arrivals this many times as fast.",
        ),
    ] = None
    burst_length: Annotated[
        float | None,
        typer.Option(parser=duration, metavar="DURATION", help="[default: three mean stays]"),
    ] = None
    stays: Annotated[
        Literal["exponential", "lognormal", "pareto"],
        typer.Option(help="The distribution of the lengths of stay."),
    ] = "exponential"
    hours: Annotated[
        float | None,
        typer.Option(parser=positive, metavar="H", help="How much traffic to generate."),
    ] = None
    seed: Seed = 0

    def traffic(
        self, holding: float | None = None, seconds: float | None = None, arrivals: float = 2e6
    ) -> "tuple[Traffic, Reading | None]":
        """`holding` and `seconds` stand in for a missing --holding and --hours.

        With neither `seconds` nor --hours, it is whole days of about so many `arrivals`.
        """
        return self.read() if self.trace else (self._generate(holding, seconds, arrivals), None)

    def _generating(self) -> tuple[str, ...]:
        shape = "peaks_per_day", "stepped", "bursts", "burst_length", "stays", "hours"
        return *super()._generating(), *shape

    def _generate(
        self, holding: float | None, seconds: float | None, arrivals: float
    ) -> "Generated":
        from headend.simulator.traffic import DAY, HOUR, Generated

        load, holding = self.stated(holding)
        peaks = 2.0 if self.peaks_per_day is None else self.peaks_per_day
        if load.low < load.high and not peaks > 0:
            raise InputError("A range of loads needs --peaks-per-day above zero.")
        if load.low == load.high and (self.peaks_per_day or self.stepped):
            raise InputError("A load that peaks or steps needs a range, such as --load 18:84.")
        if self.bursts is None:
            self._refuse("needs --bursts", "burst_length")
        factor, length = self.bursts or 1.0, self.burst_length or 3 * holding
        if not 1 <= factor <= 1000 or length < holding / 100:
            raise InputError("Give --bursts from 1 to 1000, and bursts of 1% of a stay or longer.")
        rate = (load.low + load.high) / 2 / holding
        if self.hours:
            seconds = self.hours * HOUR
            if self.hours > MAX_HOURS or rate * seconds > MAX_ARRIVALS:
                most = min(MAX_HOURS, MAX_ARRIVALS / rate / HOUR)
                raise InputError(f"That is too much traffic. Give --hours up to {most:.3g}.")
        elif seconds is None:
            days = min(arrivals / rate / DAY, _USUAL_DAYS)
            seconds = min(DAY * math.ceil(days), _USUAL_MOST / rate)
        shape = peaks, self.stepped, factor, length, self.stays, self.seed
        return Generated(load.low, load.high, holding, seconds, *shape)
