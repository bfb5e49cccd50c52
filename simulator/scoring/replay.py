"""The daemon's own decision functions, compiled into a loop over events."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from headend.compiled import kernel
from headend.policies import bucket, decision, estimator, levels, table
from headend.policies.bucket import next_token_state, refilled
from headend.policies.decision import Rules, decide, quiet_time
from headend.policies.estimator import load_after_arrival, load_now
from headend.policies.levels import FALL
from headend.simulator.events import Events
from headend.simulator.traffic import Floats

CHANGE = np.dtype(
    [("time", "f8"), ("users", "i4"), ("channels", "i4"), ("level", "i4")], align=True
)
Changes = NDArray[np.void]
"""A row of `CHANGE` for each moment at which the channels or the level changed."""

Strategy = Callable[[Events], Changes]
"""Sets the channels, for each chunk in turn. It starts at k_max, level 0 and a full bucket."""

_OWN_ESTIMATE = np.empty(0)


class _ReplayState(NamedTuple):
    users: int
    channels: int
    level: int
    tokens: float
    spent_at: float
    load: float
    arrived_at: float
    decided_at: float


class Replay:
    """The daemon's own strategy."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self._state: _ReplayState | None = None

    def __call__(self, chunk: Events, loads: Floats = _OWN_ESTIMATE) -> Changes:
        """`loads`, one for each event, stand in for the load estimate."""
        rules, now = self.rules, float(chunk.time[0])
        state = self._state or _ReplayState(
            0, rules.k_max, 0, float(rules.bucket), now, rules.first_load, now, now
        )
        count, room = -1, len(chunk.time) + 64
        while count < 0:
            changes, room = np.empty(room, CHANGE), 4 * room
            count, self._state = _replay(rules, state, chunk, loads, changes)
        return changes[:count]


@kernel(decision, estimator, levels, bucket, table)
def _replay(
    rules: Rules, state: _ReplayState, chunk: Events, loads: Floats, changes: Changes
) -> tuple[int, _ReplayState]:
    """Fill `changes`, and return how many there are, or -1 if they don't fit."""
    users, channels, level, tokens, spent_at, load, arrived_at, now = state
    held = refilled(tokens, now - spent_at, rules.refill, rules.bucket)
    row = count = 0
    switching = len(rules.bank) > 1  # with one table the estimate decides nothing, so it is skipped
    while row < len(chunk.time):
        # The daemon sets a timer after every decision. Here it is worked out only if it could fire.
        then, now = now, chunk.time[row]
        later = refilled(tokens, now - spent_at, rules.refill, rules.bucket)
        falls = switching and (
            load_now(load, now - arrived_at, rules.memory, rules.gain)
            < rules.thresholds[level, FALL]
        )
        if falls or later >= next_token_state(held, rules.bucket):
            now = min(now, then + quiet_time(rules, held, level, load, then - arrived_at))
        if now == chunk.time[row]:
            users = chunk.users[row]
            if not switching:
                arrived_at = now
            elif len(loads):
                load, arrived_at = loads[row], now
            else:
                for _ in range(chunk.arrivals[row]):
                    load = load_after_arrival(
                        load, now - arrived_at, rules.holding, rules.memory, rules.gain
                    )
                    arrived_at = now
            row += 1
        held = refilled(tokens, now - spent_at, rules.refill, rules.bucket)
        wanted, chosen = decide(rules, users, 0, channels, held, level, load, now - arrived_at)
        if wanted != channels or chosen != level:
            if count == len(changes):
                return -1, state
            if wanted != channels:
                held -= 1
                tokens, spent_at = held, now
            channels, level, change = wanted, chosen, changes[count]
            change.time, change.users, change.channels, change.level = now, users, channels, level
            count += 1
    return count, _ReplayState(users, channels, level, tokens, spent_at, load, arrived_at, now)
