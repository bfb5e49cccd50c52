"""The two ways to state traffic: a load to generate, or a log of real stays."""

import math
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, get_args

from headend.errors import InputError, check_choice, check_range
from headend.files import AnyPath
from headend.simulator.traffic import DAY, HOUR, Distribution, Generated, Trace
from headend.units import TimeUnit, parse_duration

if TYPE_CHECKING:
    from headend.simulator.logs.summary import Reading
    from headend.simulator.scoring.engine_run import LateStart

MAX_ARRIVALS, MAX_HOURS = 1e11, 1e6
_DEFAULT_ARRIVALS = 2e6
_MOST_DEFAULT_DAYS, _MOST_DEFAULT_ARRIVALS = 3650, 2e7


@dataclass(frozen=True)
class Load:
    """Poisson arrivals at `low` erlangs, or at a load that swings from `low` to `high`.

    A duration is a number of seconds, or text such as "3 min".
    """

    low: float
    high: float | None = None
    _: KW_ONLY
    holding: float | str | None = None
    """The mean stay. By default, that of the link's policy."""
    peaks_per_day: float | None = None
    """How often a range of loads peaks. By default, twice."""
    stepped: bool = False
    """Change the load only on the hour."""
    bursts: float | None = None
    """Add bursts of arrivals this many times as fast."""
    burst_length: float | str | None = None
    """By default, three mean stays."""
    stays: Distribution = "exponential"
    """The distribution of the lengths of stay."""
    hours: float | None = None
    """How much traffic to generate. By default, enough whole days for a steady result."""
    seed: int = 0

    path: ClassVar[None] = None
    reading: ClassVar[None] = None

    def __post_init__(self) -> None:
        if not 1e-6 <= self.low <= self._peak <= 100_000:
            raise InputError("Give a load above 0 and up to 100000 erlangs, the lower first.")
        if self.low < self._peak and self.peaks_per_day == 0:
            raise InputError("A range of loads needs `peaks_per_day=` above zero.")
        if self.low == self._peak and (self.peaks_per_day or self.stepped):
            raise InputError("A `load=` that peaks or steps needs a range, from low to high.")
        if self.burst_length is not None and self.bursts is None:
            raise InputError("`burst_length=` needs `bursts=`. Leave it out.")
        if self.hours is not None and not self.hours > 0:
            raise InputError("Give `hours=` above zero.")
        check_range("peaks_per_day", self.peaks_per_day, 0, 1e5)
        check_range("bursts", self.bursts, 1, 1000)
        check_range("seed", self.seed, 0, 2**31)
        check_choice("stays", self.stays, get_args(Distribution))

    def traffic(
        self,
        holding: float | None = None,
        seconds: float | None = None,
        arrivals: float = _DEFAULT_ARRIVALS,
    ) -> Generated:
        """The stays. `holding` and `seconds` are the defaults for the mean stay and the length.

        With neither `seconds` nor `hours`, the length is whole days of about so many `arrivals`.
        """
        if (holding := _seconds("holding", self.holding, holding)) is None:
            raise InputError("Give the mean stay as well, such as `holding='180s'`.")
        if not 1e-3 <= holding <= 1e8:
            raise InputError("Give a `holding=` from 1 ms to 1000 days.")
        burst_length = _seconds("burst_length", self.burst_length, 3 * holding)
        if not burst_length or burst_length < holding / 100:
            raise InputError("Give a `burst_length=` of 1% of a mean stay, or longer.")
        rate = (self.low + self._peak) / 2 / holding
        if self.hours:
            seconds = self.hours * HOUR
            if self.hours > (most := min(MAX_HOURS, MAX_ARRIVALS / rate / HOUR)):
                raise InputError(f"That is too much traffic. Give `hours=` up to {most:.3g}.")
        elif seconds is None:
            days = min(arrivals / rate / DAY, _MOST_DEFAULT_DAYS)
            seconds = min(DAY * math.ceil(days), _MOST_DEFAULT_ARRIVALS / rate)
        return Generated(
            float(self.low),
            float(self._peak),
            holding,
            seconds,
            2.0 if self.peaks_per_day is None else self.peaks_per_day,
            self.stepped,
            self.bursts or 1.0,
            burst_length,
            self.stays,
            self.seed,
        )

    @property
    def _peak(self) -> float:
        return self.low if self.high is None else self.high


@dataclass(frozen=True)
class Log:
    """Recorded stays, as `read_log` returns them."""

    path: Path
    trace: Trace
    reading: "Reading"
    """The columns that were used and the rows that were set aside. See its `summary()`."""
    links: "dict[str, Log]" = field(default_factory=dict)
    """Each link's own part, if it was read with `link_column`."""

    def traffic(
        self, holding: float | None = None, seconds: float | None = None, arrivals: float = 0
    ) -> Trace:
        """The stays. A log needs none of the defaults that a `Load` takes."""
        count, column = self.reading.links, self.reading.columns.get("link")
        if self.links and count > 1:
            raise InputError(
                f"{self.path} holds {count:,} links. Choose one of them with `link=`. In Python, "
                "give one of the log's `links`, or call a function for fleets."
            )
        if count > 1:
            raise InputError(
                f"{self.path} holds {count:,} links, going by column {column}, so its stays "
                f"together are no one link's traffic. Give `link_column={column}` to work through "
                "each of them, or `one_link=` if they do all share one link."
            )
        return self.trace


def read_log(
    path: AnyPath,
    *,
    start_column: str | None = None,
    end_column: str | None = None,
    duration_column: str | None = None,
    date_format: str | None = None,
    time_unit: TimeUnit | None = None,
    duration_unit: TimeUnit | None = None,
    time_zone: str | None = None,
    class_column: str | None = None,
    event_column: str | None = None,
    user_column: str | None = None,
    link_column: str | None = None,
    one_link: bool = False,
) -> Log:
    """Read a log of stays or of events. Whatever is not given is worked out from the file."""
    # polars is slow to import, and generated traffic doesn't need it.
    from headend.simulator.logs.options import LogOptions
    from headend.simulator.logs.reader import read_stays

    options = LogOptions(
        start_column=start_column,
        end_column=end_column,
        duration_column=duration_column,
        event_column=event_column,
        user_column=user_column,
        class_column=class_column,
        link_column=link_column,
        one_link=one_link,
        date_format=date_format,
        time_unit=time_unit,
        duration_unit=duration_unit,
        time_zone=time_zone,
    )
    trace, reading, by_link = read_stays(Path(path), options)
    return with_links(Log(Path(path), trace, reading), by_link)


def with_links(log: Log, traces: dict[str, Trace]) -> Log:
    links = {name: Log(log.path, own, log.reading.of_link(own)) for name, own in traces.items()}
    return replace(log, links=links)


def late_start(
    blind_at: float | str | None, span: float | str | None, rivals: bool
) -> "LateStart | None":
    """The part of the traffic that a blind start plays, if one was asked for."""
    from headend.simulator.scoring.engine_run import LateStart  # numba is slow to import

    after, seconds = _seconds("blind_at", blind_at, None), _seconds("span", span, math.inf)
    if after is None:
        if span is not None:
            raise InputError("`span=` needs `blind_at=`. Leave it out.")
        return None
    if not seconds or seconds < 1:
        raise InputError("Give a `span=` of a second or longer.")
    if rivals:
        raise InputError("The rivals have no warm-up. Leave them out, or leave out `blind_at=`.")
    return LateStart(after, seconds)


def _seconds(parameter: str, duration: float | str | None, default: float | None) -> float | None:
    try:
        return default if duration is None else parse_duration(duration)
    except ValueError as error:
        raise InputError(f"`{parameter}=`: {error}.") from error
