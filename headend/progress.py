"""How long jobs report to whoever started them."""

from collections.abc import Callable

Progress = Callable[[float], None]
"""Called with the share of the job that is done, from 0 to 1."""


def silent(done: float) -> None:
    """The progress report of a job that nobody watches."""


def part(progress: Progress, first: float, last: float) -> Progress:
    """The report of a step that takes its job from `first` to `last`."""
    return lambda done: progress(first + done * (last - first))
