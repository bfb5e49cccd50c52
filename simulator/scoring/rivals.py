"""Other ways to set the channels. The tuned ones keep the same three promises as the product."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from controller.decision import Rules
from policies import bucket
from policies.bucket import permit, refilled
from policies.compiled import kernel
from policies.geometry import Terms
from policies.policy import Estimator, Header, Level, Policy
from policies.table import HIGH, LOW, TARGET
from simulator.events import Events
from simulator.scoring.replay import CHANGE, Changes, Replay
from simulator.scoring.sample import Sample, climb
from simulator.traffic import Floats

ARGIRIOU = ((4, 6, 10), (4, 5, 8, 10), (4, 5, 7, 10), (4, 5, 6, 8, 10))
"""A reconstruction: the thesis doesn't give the ladders, but these match its update rates."""

_QUARTER = 900.0


class Ladder:
    """Rounds the users up to a rung, at any cost. SVC has every rung, and PVP only k_max."""

    def __init__(self, rungs: Sequence[int]) -> None:
        self.channels = rungs[-1]
        self.rung_for = np.array(rungs)[np.searchsorted(rungs, np.arange(rungs[-1] + 1))]

    def __call__(self, chunk: Events) -> Changes:
        channels = self.rung_for[chunk.users]
        rows = np.flatnonzero(np.diff(channels, prepend=self.channels))
        self.channels = int(channels[-1])
        changes = np.zeros(len(rows), CHANGE)
        changes["time"], changes["users"] = chunk.time[rows], chunk.users[rows]
        changes["channels"] = channels[rows]
        return changes


def headroom(terms: Terms, spare: float, slack: float, reserve: float) -> Replay:
    """Move to users + `spare` when they pass the channels.

    Do so too when `slack` further channels lie idle, if the bucket holds `reserve` tokens.
    """
    header = Header(terms, 1.0, (Level(1.0),))
    bank, users = np.zeros(header.bank_shape, np.int32), np.arange(terms.k_max + 1)[:, None]
    idle = np.where(np.arange(terms.bucket + 1) >= reserve, spare + slack, terms.k_max)
    bank[0, :, :, HIGH], bank[0, :, :, TARGET] = users + idle, users + spare
    bank[0, :, :, LOW] = users
    return Replay(Rules.of(Policy(header, bank)))


def tuned_headroom(sample: Sample) -> Replay:
    terms = sample.terms
    spares, reserves = _counts(terms.k_max), _reserves(terms)
    knobs = climb(
        lambda *knobs: sample.efficiency(lambda: headroom(terms, *knobs)), spares, spares, reserves
    )
    return headroom(terms, *knobs)


class _Knobs(NamedTuple):
    k_min: int
    k_max: int
    bucket: int
    refill: float
    interval: float
    spare: int
    reserve: int


class AutoBandwidth:
    """After MPLS-TE: move to each interval's peak + `spare`, and on overflow to users + `spare`.

    An interval's move is skipped unless the bucket holds `reserve` tokens.
    """

    def __init__(self, terms: Terms, interval: float, spare: float, reserve: float) -> None:
        self.knobs = _Knobs(
            terms.k_min, terms.k_max, terms.bucket, terms.refill, interval, int(spare), int(reserve)
        )
        self.state = np.empty(0)

    def __call__(self, chunk: Events) -> Changes:
        knobs, now = self.knobs, chunk.time[0]
        if not len(self.state):
            self.state = np.array([now, now + knobs.interval, knobs.bucket, 0, 0, knobs.k_max])
        ticks = int((chunk.time[-1] - self.state[0]) / knobs.interval)
        changes = np.zeros(len(chunk.time) + 2 * ticks + 2, CHANGE)
        return changes[: _auto_bandwidth(knobs, self.state, chunk, changes)]


def tuned_auto_bandwidth(sample: Sample) -> AutoBandwidth:
    terms = sample.terms
    usual = max(1 / terms.refill, sample.seconds / max(sample.events, 1), 1e-3)
    knobs = climb(
        lambda *knobs: sample.efficiency(lambda: AutoBandwidth(terms, *knobs)),
        (usual * 2 ** np.arange(-2, 4.1, 0.25)).tolist(),
        _counts(terms.k_max),
        _reserves(terms),
    )
    return AutoBandwidth(terms, *knobs)


@kernel(bucket)
def _auto_bandwidth(knobs: _Knobs, state: Floats, chunk: Events, changes: Changes) -> int:
    then, tick, tokens = state[0], state[1], state[2]
    users, peak, channels = int(state[3]), int(state[4]), int(state[5])
    row = count = 0
    while row < len(chunk.time):
        now, wanted = min(chunk.time[row], tick), channels
        tokens, then = refilled(tokens, now - then, knobs.refill, knobs.bucket), now
        if now == chunk.time[row]:
            users, peak, row = chunk.users[row], max(peak, chunk.users[row]), row + 1
        if now == tick:
            wanted = peak + knobs.spare if tokens >= knobs.reserve else channels
            peak, tick = users, tick + knobs.interval
        if users > wanted:
            wanted = users + knobs.spare
        wanted = permit(wanted, channels, max(users, knobs.k_min), knobs.k_max, tokens)
        if wanted != channels:
            channels, tokens, change, count = wanted, tokens - 1, changes[count], count + 1
            change.time, change.users, change.channels = now, users, channels
    state[0], state[1], state[2] = then, tick, tokens
    state[3], state[4], state[5] = users, peak, channels
    return count


class Counted:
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


def _reserves(terms: Terms) -> list[int]:
    return [2 + more for more in _counts(terms.bucket - 2)]


def _counts(most: int) -> list[int]:
    """From 0 to `most`: every count at first, and then in steps of a fifth."""
    return sorted({0, *(min(round(1.2**power), most) for power in range(50))})
