"""Other ways to set the channels. The tuned ones keep the same three promises as the product."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import NamedTuple

import numpy as np

from headend.compiled import kernel
from headend.policies import bucket
from headend.policies.bucket import permit, refilled
from headend.policies.policy import Estimator, Policy
from headend.policies.rules import Rules
from headend.policies.terms import MAX_CHANNELS, Terms
from headend.simulator.events import Events
from headend.simulator.scoring.replay import CHANGE, Changes, Replay
from headend.simulator.scoring.sample import Sample
from headend.simulator.scoring.search import tuned
from headend.simulator.traffic import Floats

ARGIRIOU = ((4, 6, 10), (4, 5, 8, 10), (4, 5, 7, 10), (4, 5, 6, 8, 10))
"""A reconstruction: the thesis doesn't give the ladders, but these match its update rates."""

_QUARTER = 900.0
_MARGINS = (0.0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.75)


class Ladder:
    """Rounds the users up to a rung, at any cost. SVC has every rung, and PVP only k_max."""

    def __init__(self, rungs: Sequence[int]) -> None:
        self.channels = rungs[-1]
        self.rung_for = np.array(rungs)[np.searchsorted(rungs, np.arange(rungs[-1] + 1))]

    def __call__(self, chunk: Events) -> Changes:
        channels = self.rung_for[chunk.needed]
        rows = np.flatnonzero(np.diff(channels, prepend=self.channels))
        self.channels = int(channels[-1])
        changes = np.zeros(len(rows), CHANGE)
        changes["time"], changes["users"] = chunk.time[rows], chunk.users[rows]
        changes["channels"] = channels[rows]
        return changes


class _SpareParameters(NamedTuple):
    k_min: int
    k_max: int
    bucket: int
    refill: float
    spare: int
    reserve: int
    idle: int
    interval: float
    margin: float


class SpareChannels:
    """Moves to users + `spare` whenever the users pass the channels.

    It comes down only while the bucket holds `reserve` tokens. *Headroom* does so when more than
    `idle` channels lie idle. *Auto-bandwidth*, after MPLS-TE, moves at each `interval` to that
    interval's peak + `spare`. In a fade, users count as the channels that they need. *Fixed
    margin* is headroom that leaves a `margin`, a share of the present capacity, unused.
    """

    def __init__(
        self,
        terms: Terms,
        spare: float,
        reserve: float,
        idle: float = MAX_CHANNELS,
        interval: float = np.inf,
        margin: float = 0.0,
    ) -> None:
        link = terms.k_min, terms.k_max, terms.bucket, terms.refill
        self.parameters = _SpareParameters(
            *link, int(spare), int(reserve), int(idle), float(interval), float(margin)
        )
        self.state = np.empty(0)
        """The time, the end of the interval, the tokens, the users, their peak, the channels."""

    def __call__(self, chunk: Events) -> Changes:
        parameters, now = self.parameters, chunk.time[0]
        if not len(self.state):
            self.state = np.array(
                [now, now + parameters.interval, parameters.bucket, 0, 0, parameters.k_max]
            )
        ticks = int((chunk.time[-1] - self.state[0]) / parameters.interval)
        changes = np.zeros(len(chunk.time) + 2 * ticks + 2, CHANGE)
        return changes[: _keep_spare(parameters, self.state, chunk, changes)]


def tuned_headroom(sample: Sample) -> SpareChannels:
    return _tuned_spare(sample, partial(_headroom, sample.terms), _counts(sample.terms.k_max))


def tuned_fixed_margin(sample: Sample) -> SpareChannels:
    """Tries every margin, with the other settings tuned for it."""
    makers = (partial(_headroom, sample.terms, margin=margin) for margin in _MARGINS)
    rivals = (_tuned_spare(sample, make, _counts(sample.terms.k_max)) for make in makers)
    return max(rivals, key=lambda rival: sample.efficiency(partial(copy, rival)))


def _headroom(
    terms: Terms, spare: float, reserve: float, more: float, margin: float = 0.0
) -> SpareChannels:
    return SpareChannels(terms, spare, reserve, idle=spare + more, margin=margin)


def tuned_auto_bandwidth(sample: Sample) -> SpareChannels:
    def make(spare: float, reserve: float, interval: float) -> SpareChannels:
        return SpareChannels(sample.terms, spare, reserve, interval=interval)

    usual = max(1 / sample.terms.refill, sample.seconds / max(sample.events, 1), 1e-3)
    return _tuned_spare(sample, make, (usual * 2 ** np.arange(-2, 4.1, 0.25)).tolist())


def _tuned_spare(
    sample: Sample, make: Callable[..., SpareChannels], last_grid: Sequence[float]
) -> SpareChannels:
    reserves = [2 + more for more in _counts(sample.terms.bucket - 2)]
    grids = _counts(sample.terms.k_max), reserves, last_grid
    return tuned(sample, make, *grids)


@kernel(bucket)
def _keep_spare(
    parameters: _SpareParameters, state: Floats, chunk: Events, changes: Changes
) -> int:
    then, tick, tokens = state[0], state[1], state[2]
    users, peak, channels = int(state[3]), int(state[4]), int(state[5])
    stretch, row, count = 1 / (1 - parameters.margin), 0, 0
    padded = math.ceil(users * stretch)
    while row < len(chunk.time):
        now, wanted = min(chunk.time[row], tick), channels
        tokens, then = refilled(tokens, now - then, parameters.refill, parameters.bucket), now
        if now == chunk.time[row]:
            users, row = chunk.needed[row], row + 1
            peak, padded = max(peak, users), math.ceil(users * stretch)
        if now == tick:
            wanted = peak + parameters.spare if tokens >= parameters.reserve else channels
            peak, tick = users, tick + parameters.interval
        if users > wanted or (wanted - padded > parameters.idle and tokens >= parameters.reserve):
            wanted = padded + parameters.spare
        wanted = permit(wanted, channels, max(users, parameters.k_min), parameters.k_max, tokens)
        if wanted != channels:
            channels, tokens = wanted, tokens - 1
            change = changes[count]
            change.time, change.users, change.channels = now, users, channels
            count += 1
    state[0], state[1], state[2] = then, tick, tokens
    state[3], state[4], state[5] = users, peak, channels
    return count


class ArrivalCounting:
    """The policy's tables, picked by counting each quarter of an hour's arrivals (thesis, 4.8.1).

    The busiest of every so many `quarters` sets the load for as many more: 1 is the thesis's
    15-minute estimator, and 4 its Cisco estimator. The nearest level is taken, at the next event.
    """

    def __init__(self, policy: Policy, quarters: int) -> None:
        self.replay = Replay(Rules.of(policy.amended(estimator=Estimator(gain=0.5, hysteresis=0))))
        self.quarters = quarters
        self.recent: Floats = np.zeros(2 * quarters)
        """The arrivals in each quarter of the last period and of the present one."""
        self.period = self.first_period = -np.inf

    def __call__(self, chunk: Events) -> Changes:
        rules, quarters = self.replay.rules, self.quarters
        quarter = np.floor(chunk.time / _QUARTER).astype(np.int64)
        if self.period == -np.inf:
            self.period = self.first_period = quarter[0] // quarters
        quarter -= (int(self.period) - 1) * quarters
        period = quarter // quarters
        counts = np.bincount(quarter, chunk.arrivals, (period[-1] + 1) * quarters).astype(float)
        counts[: 2 * quarters] += self.recent
        loads = counts.reshape(-1, quarters).max(axis=1) * (rules.holding / _QUARTER)
        if self.period == self.first_period:
            loads[0] = rules.first_load
        self.recent, self.period = counts[-2 * quarters :], self.period + period[-1] - 1
        return self.replay(chunk, loads[period - 1])


def _counts(most: int) -> list[int]:
    """From 0 to `most`: every count at first, and then in steps of a fifth."""
    return sorted({0, *(min(round(1.2**power), most) for power in range(50))})
