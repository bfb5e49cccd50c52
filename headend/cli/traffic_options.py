"""The options that say what the traffic is. Commands take them through `options.grouped`."""

import sys
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from headend.cli.options import Group, Holding, LoadRange, Seed, as_flag, duration, positive
from headend.cli.output import progress
from headend.errors import InputError
from headend.simulator.logs.options import LogOptions
from headend.units import TimeUnit

if TYPE_CHECKING:
    from headend.api.traffic import Load, Log

_LOG_OPTIONS = [field.name for field in fields(LogOptions)]
_LOAD_OPTIONS = "holding", "peaks_per_day", "stepped", "bursts", "burst_length", "stays", "hours"


def _column(role: str) -> Any:
    return typer.Option(metavar="NAME", help=f"The log's column of {role}: its name or number.")


@dataclass(frozen=True)
class TrafficSource(Group):
    """A load or a log."""

    load: LoadRange = None
    holding: Holding = None
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A log of stays, instead of --load.")
    ] = None
    start_column: Annotated[str | None, _column("starts")] = None
    end_column: Annotated[str | None, _column("ends")] = None
    duration_column: Annotated[str | None, _column("durations")] = None
    class_column: Annotated[str | None, _column("users' classes")] = None
    event_column: Annotated[str | None, _column("events, such as login and logout")] = None
    user_column: Annotated[str | None, _column("users, by which events are paired")] = None
    link_column: Annotated[str | None, _column("links, to work through each of them")] = None
    one_link: Annotated[
        bool, typer.Option("--one-link", help="Take a log that names several links as one link's.")
    ] = False
    date_format: Annotated[
        str | None,
        typer.Option(metavar="FORMAT", help="day-first, month-first, or like '%d/%m/%Y %H:%M'."),
    ] = None
    time_unit: Annotated[
        TimeUnit | None, typer.Option(help="Of starts and ends that are numbers.  [default: s]")
    ] = None
    duration_unit: Annotated[
        TimeUnit | None, typer.Option(help="Of durations that are numbers.  [default: s]")
    ] = None
    time_zone: Annotated[
        str | None,
        typer.Option(metavar="ZONE", help="The zone of the log's dates, such as Europe/Paris."),
    ] = None

    def traffic(self, seed: int, link: str | None = None) -> "Load | Log":
        """What the options describe. What was read from a log, and set aside, goes to stderr.

        If `link` is one of a log's links, that link's part stands for the log.
        """
        from headend.api.traffic import Load, read_log

        if self.trace:
            self._refuse("is for generated traffic, not for --trace", "load", *_LOAD_OPTIONS)
            with progress("Reading"):
                log = read_log(self.trace, **self._given(*_LOG_OPTIONS))
            print(log.reading.summary(), file=sys.stderr)
            return log.links.get(link or "", log)
        self._refuse("describes a log, so it needs --trace", *_LOG_OPTIONS)
        if self.load is None:
            raise InputError("Give the traffic: --load 18:84 --holding 180s, or --trace FILE.")
        return Load(self.load.low, self.load.high, seed=seed, **self._given(*_LOAD_OPTIONS))

    def _given(self, *names: str) -> dict[str, Any]:
        """Those of these options that are not at their defaults."""
        return {
            field.name: value
            for field in fields(self)
            if field.name in names and (value := getattr(self, field.name)) != field.default
        }

    def _refuse(self, reason: str, *names: str) -> None:
        if given := self._given(*names):
            raise InputError(f"{as_flag(next(iter(given)))} {reason}. Leave it out.")


@dataclass(frozen=True)
class TrafficOptions(TrafficSource):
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
