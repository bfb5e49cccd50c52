"""The one error that users see, and checks that raise it."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")
_LISTED = 100
_PARAMETER = re.compile(r"`([a-z_]+)=([^`]*)`")


class InputError(Exception):
    """A fault that the user can mend. The message names the file, the place and the cure.

    It writes a parameter as a keyword argument in backticks, such as `holding=` or
    `method="exact"`, and never as a flag. The command line respells those.
    """

    def respelled(self, spell: Callable[[str, str], str]) -> str:
        """The message, with each parameter as `spell(name, value)`. The value may be empty."""
        return _PARAMETER.sub(lambda found: spell(*found.groups()), str(self))


def some_of(names: Sequence[str], most: int) -> str:
    """Users' names for a message: quoted, and with a count of any that are left out."""
    shown = ", ".join(repr(name[:64]) + ("..." if name[64:] else "") for name in names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def check_range(parameter: str, value: float | None, low: float, high: float) -> None:
    """Refuse a number outside the range. None stands for a default, and passes."""
    if value is not None and not low <= value <= high:
        raise InputError(f"Give `{parameter}=` from {low:.10g} to {high:.10g}, not {value:.10g}.")


def check_choice(parameter: str, value: str | None, choices: Collection[str]) -> None:
    """Refuse a name that is not among the choices. None stands for a default, and passes."""
    if value is not None and value not in choices:
        raise InputError(f"`{parameter}={value!r}` is unknown. Choose from {', '.join(choices)}.")


class Errors:
    """Gathers errors, so that one run can report them all."""

    def __init__(self) -> None:
        self._messages: dict[str, None] = {}

    def add(self, error: InputError) -> None:
        self._messages[str(error)] = None

    def attempt(self, work: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T | None:
        try:
            return work(*args, **kwargs)
        except InputError as error:
            self.add(error)
            return None

    def raise_any(self) -> None:
        messages = list(self._messages)
        if len(messages) == 1:
            raise InputError(messages[0])
        if messages:
            lines = [f"There are {len(messages):,} errors.", *messages[:_LISTED]]
            if len(messages) > _LISTED:
                lines.append(f"and {len(messages) - _LISTED:,} more.")
            raise InputError("\n  ".join(lines))
