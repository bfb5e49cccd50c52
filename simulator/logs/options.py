"""What the user says about a log."""

from dataclasses import dataclass
from typing import get_args

from headend.errors import InputError, check_choice
from headend.units import TimeUnit


@dataclass(frozen=True)
class LogOptions:
    """Whatever is None is worked out from the file."""

    start_column: str | None = None
    end_column: str | None = None
    duration_column: str | None = None
    event_column: str | None = None
    user_column: str | None = None
    class_column: str | None = None
    link_column: str | None = None
    one_link: bool = False
    date_format: str | None = None
    time_unit: TimeUnit | None = None
    duration_unit: TimeUnit | None = None
    time_zone: str | None = None

    def __post_init__(self) -> None:
        check_choice("time_unit", self.time_unit, get_args(TimeUnit))
        check_choice("duration_unit", self.duration_unit, get_args(TimeUnit))
        if self.link_column is not None and self.one_link:
            raise InputError("Give either `link_column=` or `one_link=`.")

    @property
    def column_names(self) -> list[str]:
        given = (value for key, value in vars(self).items() if key.endswith("_column") and value)
        return [part for name in given for part in (name, *name.split("+"))]
