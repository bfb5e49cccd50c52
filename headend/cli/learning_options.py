"""The options that put a learner together. Commands take them through `options.grouped`."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any, cast, get_args

import typer

from headend.cli.options import Group, as_flag, positive
from headend.errors import InputError
from headend.policies.learning.settings import (
    MAX_EXPERIENCE,
    MIN_EXPERIENCE,
    Exploration,
    Form,
    LearnerSettings,
    Method,
    Planner,
    Rule,
    ScheduleName,
)


def amount(text: str) -> int:
    """A typer `parser` for how much traffic to learn from, such as 5e6."""
    if not MIN_EXPERIENCE <= (number := positive(text)) <= MAX_EXPERIENCE:
        raise typer.BadParameter(f"give a number from {MIN_EXPERIENCE} to {MAX_EXPERIENCE:.0e}")
    return int(number)


def _option(text: str, default: object, **more: Any) -> Any:
    return typer.Option(help=f"Learners: {text}.  [default: {default}]", **more)


@dataclass(frozen=True)
class LearningOptions(Group):
    schedule: Annotated[
        ScheduleName | None, _option("how steps shrink", LearnerSettings.schedule)
    ] = None
    step_size: Annotated[float | None, _option("the first step", "0.1, or 0.01 if constant")] = None
    exploration: Annotated[
        Exploration | None, _option("how to try other actions", LearnerSettings.exploration)
    ] = None
    epsilon: Annotated[float | None, _option("how much, at first", LearnerSettings.epsilon)] = None
    values: Annotated[Form | None, _option("how values are kept", "by the problem's size")] = None
    rehearsals: Annotated[
        int | None, _option("other states taught at each step", "1, or 4 on a log", min=0, max=100)
    ] = None

    def choose(self, method: Method, seed: int, **own: int | None) -> Planner | LearnerSettings:
        """The planner or learner to use. `own` holds a command's further options, by name."""
        given = {
            name: value for name, value in {**asdict(self), **own}.items() if value is not None
        }
        if method in get_args(Rule):
            given["experience"] = given.pop("arrivals", None) or given.pop("steps", None)
            return LearnerSettings(cast(Rule, method), seed=seed, **given)
        if given:
            raise InputError(
                f"{as_flag(next(iter(given)))} is for learners. "
                f"Leave it out, or choose --method from {', '.join(get_args(Rule))}."
            )
        return cast(Planner, method)
