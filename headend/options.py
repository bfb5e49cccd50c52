"""Arguments and options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

import typer

from policies.units import parse_duration


def duration(text: str) -> float:
    """A typer `parser` for a positive duration, in seconds."""
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from error
    if seconds <= 0:
        raise typer.BadParameter("give a duration above zero")
    return seconds


ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="The configuration file.")]
LinkName = Annotated[
    str | None,
    typer.Option("--link", metavar="NAME", help="Which entry of `links`, if there are several."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
Plot = Annotated[
    Path | None, typer.Option("--plot", metavar="FILE", help="Draw a chart: .png, .svg or .pdf.")
]
Seed = Annotated[int, typer.Option("--seed", min=0, max=2**31, help="Seeds the random numbers.")]
