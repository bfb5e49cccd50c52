"""Step sizes that fall with experience (thesis, 2.5)."""

from typing import NamedTuple, get_args

from headend.policies.learning.settings import ScheduleName

SCHEDULES = get_args(ScheduleName)
CONSTANT, RECIPROCAL, DCM = range(3)


class Schedule(NamedTuple):
    kind: int
    start: float
    span: float
    """Well past this count, a falling schedule gives `start * span / count`."""


def size_at(schedule: Schedule, count: float) -> float:
    if schedule.kind == CONSTANT:
        return schedule.start
    if schedule.kind == RECIPROCAL:
        return schedule.start * schedule.span / (schedule.span + count)
    # Darken, Chang and Moody's (2.16), with c = start * span and tau = span ** 2.
    search = schedule.span * (schedule.span + count)
    return schedule.start * search / (search + count * count)
