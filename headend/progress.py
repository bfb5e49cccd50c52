"""How long jobs report to whoever started them."""

from collections.abc import Callable
from functools import partial

Progress = Callable[[float], None]
"""Called with the share of the job that is done, from 0 to 1."""

StageProgress = Callable[[str, float], None]
"""Called with the name of a job's present stage, and the share of that stage that is done."""


def silent(*_: object) -> None:
    """Reports nothing."""


def stage(progress: StageProgress, name: str) -> Progress:
    """Announce a stage, and return its report."""
    progress(name, 0.0)
    return partial(progress, name)


def part(progress: Progress, first: float, last: float) -> Progress:
    """The report of a step that takes its job from `first` to `last`."""
    return lambda done: progress(first + done * (last - first))
