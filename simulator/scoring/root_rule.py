"""The root rule: the strongest simple rival. It needs no solver, and keeps the three promises.

With e an estimate of the events in a token time, let s = sqrt(e) (bucket - 1) / (tokens - 1).
Move to n + `spare` s when the users n pass the channels, or when those pass n + `idle` s.
"""

import math
from typing import NamedTuple

import numpy as np

from headend.compiled import kernel
from headend.policies import bucket
from headend.policies.bucket import permit, refilled
from headend.policies.terms import Terms
from headend.simulator.events import Events
from headend.simulator.scoring.replay import CHANGE, Changes
from headend.simulator.scoring.sample import Sample
from headend.simulator.scoring.search import tuned
from headend.simulator.traffic import Floats

_SPARES = [0.2 * 1.2**power for power in range(-12, 13)]
_IDLES = [0.4 * 1.2**power for power in range(-12, 13)]
"""Above the spare. Each grid has the untuned setting in its middle."""
_MEMORIES = [3.0 * 1.5**power for power in range(-8, 9)]


class _Parameters(NamedTuple):
    k_min: int
    k_max: int
    bucket: int
    refill: float
    spare: float
    idle: float
    memory: float


class RootRule:
    def __init__(
        self, terms: Terms, spare: float = 0.2, idle: float = 0.6, memory: float = 3.0
    ) -> None:
        """`memory` is in token times."""
        link = terms.k_min, terms.k_max, terms.bucket, terms.refill
        self.parameters = _Parameters(*link, spare, idle, memory)
        self.state = np.array([np.nan, terms.bucket, 0, terms.k_max])
        """The time, the tokens, the estimate e, and the channels."""

    def __call__(self, chunk: Events) -> Changes:
        if np.isnan(self.state[0]):
            self.state[0] = chunk.time[0]
        changes = np.zeros(len(chunk.time), CHANGE)
        return changes[: _follow(self.parameters, self.state, chunk, changes)]


def tuned_root_rule(sample: Sample) -> RootRule:
    def make(spare: float, more: float, memory: float) -> RootRule:
        return RootRule(sample.terms, spare, spare + more, memory)

    return tuned(sample, make, _SPARES, _IDLES, _MEMORIES)


@kernel(bucket)
def _follow(parameters: _Parameters, state: Floats, chunk: Events, changes: Changes) -> int:
    k_min, k_max, full, refill, spare, idle, memory = parameters
    then, tokens, activity, channels = state[0], state[1], state[2], int(state[3])
    count = 0
    for row in range(len(chunk.time)):
        now, users, wanted = chunk.time[row], chunk.needed[row], channels
        age = (now - then) * (refill / memory)
        activity *= 1 / (1 + age + age * age / 2)  # nearly exp(-age), and quicker
        activity += (chunk.arrivals[row] + chunk.departures[row]) * (1 / memory)
        tokens, then = refilled(tokens, now - then, refill, full), now
        slack = (channels - users) * (tokens - 1)
        if tokens >= 2 and (slack < 0 or slack * slack > activity * (idle * (full - 1)) ** 2):
            wanted = users + int(spare * math.sqrt(activity) * (full - 1) / (tokens - 1) + 0.5)
        wanted = permit(wanted, channels, max(users, k_min), k_max, tokens)
        if wanted != channels:
            channels, tokens = wanted, tokens - 1
            change = changes[count]
            change.time, change.users, change.channels = now, users, channels
            count += 1
    state[0], state[1], state[2], state[3] = then, tokens, activity, channels
    return count
