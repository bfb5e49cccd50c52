"""Arguments and options that mean the same in every command."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from headend.errors import InputError
from headend.files import check_chart_name
from headend.units import parse_duration, parse_number


def parsed(parse: Callable[[str], float], text: str) -> float:
    """Run one of `headend.units`' parsers, so that typer names the option in its error."""
    try:
        return parse(str(text).strip())
    except ValueError as error:
        raise typer.BadParameter(str(error)) from error


def duration(text: str) -> float:
    """A typer `parser` for a positive duration, in seconds."""
    if (seconds := parsed(parse_duration, text)) <= 0:
        raise typer.BadParameter("give a duration above zero")
    return seconds


def positive(text: str) -> float:
    """A typer `parser` for a finite number above zero."""
    if (number := parsed(parse_number, text)) <= 0:
        raise typer.BadParameter("give a number above zero")
    return number


def as_flag(parameter: str, value: str = "") -> str:
    """A parameter of the library, as the command line spells it."""
    return f"--{parameter.replace('_', '-')} {value}".strip()


class Group:
    """The base of a dataclass whose fields are options that several commands share."""


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a `Group` as one parameter, while typer sees each of its options."""
    parameters: list[inspect.Parameter] = []
    groups = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if inspect.isclass(kind := parameter.annotation) and issubclass(kind, Group):
            groups[name] = kind
            parameters += inspect.signature(kind).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def regroup(**values: Any) -> None:
        for name, kind in groups.items():
            values[name] = kind(*(values.pop(key) for key in inspect.signature(kind).parameters))
        command(**values)

    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    regroup.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    regroup.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return regroup


def chart_file(text: str) -> Path:
    check_chart_name(path := Path(text))
    return path


ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="The configuration file.")]
Link = Annotated[str, typer.Argument(metavar="LINK", help="The link's name.")]
ClassMix = Annotated[
    str | None,
    typer.Option(
        metavar="CLASS=PART,...", help="Draw users' classes at random, such as gold=1,basic=4."
    ),
]
LinkName = Annotated[
    str | None,
    typer.Option("--link", metavar="NAME", help="Which entry of `links`, if there are several."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
Plot = Annotated[
    Path | None,
    typer.Option(
        "--plot", parser=chart_file, metavar="FILE", help="Draw a chart: .png, .svg or .pdf."
    ),
]
Seed = Annotated[int, typer.Option("--seed", min=0, max=2**31, help="Seeds the random numbers.")]


@dataclass(frozen=True)
class Loads:
    low: float
    high: float


def _loads(text: str) -> Loads:
    try:
        loads = [parse_number(part.strip()) for part in text.split(":", 1)]
    except ValueError as error:
        raise typer.BadParameter(f"{error}; a range is written 18:84") from error
    return Loads(loads[0], loads[-1])


LoadRange = Annotated[
    Loads | None,
    typer.Option(parser=_loads, metavar="LOW[:HIGH]", help="The load in erlangs, or its range."),
]
Holding = Annotated[
    float | None,
    typer.Option(parser=duration, metavar="DURATION", help="The mean stay, such as 180s."),
]


def class_mix(text: str | None) -> dict[str, float] | None:
    """A class with no part has a part of 1."""
    if text is None:
        return None
    items = (item.partition("=") for item in text.split(","))
    try:
        return {name.strip(): parse_number(part.strip(" %") or "1") for name, _, part in items}
    except ValueError as error:
        raise InputError(f"--mix: write it like gold=1,basic=4, not {text!r}.") from error
