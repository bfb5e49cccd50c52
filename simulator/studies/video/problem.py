"""The problem (thesis, 3.2). Time runs in slots, each long enough to send one packet.

Every `rates` slots the sender picks how many of the next `rates` slots to reserve. They are spread
evenly. In a slot it sends a packet if it may and has one; then packets arrive, and any that don't
fit in the buffer are lost.

The sender knows its queue, its rate and the source's *level*: how busy it has lately been. The
thesis's source has one level. A video needs more, since its scenes last.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

PACKETS, LEVEL = range(2)
Slots = NDArray[np.int64]
"""A row for each slot: the packets that arrive in it, and the source's level before they do."""

RatePolicy = NDArray[np.int64]
"""At [level, packets queued, present rate]: the next rate."""


class Problem(NamedTuple):
    rates: int = 1
    """How many rates there are above zero."""
    buffer: int = 20
    bandwidth_cost: float = 0.1
    """For each slot reserved."""
    setup_cost: float = 0.5
    """For each change of rate."""
    loss_cost: float = 1.0
    """For each packet lost."""


def sends(problem: Problem, rate: int, slot: int) -> int:
    """1 if this slot of an interval is reserved, else 0."""
    return int(slot * rate % problem.rates < rate)


def advance(
    problem: Problem, queued: int, rate: int, slots: Slots, first: int
) -> tuple[int, int, int]:
    """For the interval from slot `first`: the queue after it, slots unused, and packets lost."""
    unused = lost = 0
    for slot in range(min(problem.rates, len(slots) - first)):
        queued -= sends(problem, rate, slot)
        unused += queued < 0
        queued = max(queued, 0) + slots[first + slot, PACKETS]
        lost += max(queued - problem.buffer, 0)
        queued = min(queued, problem.buffer)
    return queued, unused, lost


def running_cost(problem: Problem, reserved: float, lost: float) -> float:
    return problem.bandwidth_cost * reserved + problem.loss_cost * lost


def as_policy(problem: Problem, choices: NDArray[np.int64]) -> RatePolicy:
    """From the number of the after-state that each state picks."""
    return choices.reshape(-1, problem.buffer + 1, problem.rates + 1) % (problem.rates + 1)
