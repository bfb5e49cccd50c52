"""The daemon's own decision functions, compiled into a loop over events."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from headend.compiled import kernel
from headend.policies import bucket, capacity, decision, estimate, levels, load_filter, table
from headend.policies.bucket import next_token_state, refilled
from headend.policies.builtin import estimator, grid, selection
from headend.policies.capacity import FULL, TROUGH, Capacity, after_report
from headend.policies.decision import decide, quiet_time
from headend.policies.estimate import (
    Estimate,
    after_arrival,
    after_departure,
    estimated_load,
    from_load,
    initial,
)
from headend.policies.levels import FALL
from headend.policies.rules import Rules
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
    estimate: Estimate
    capacity: Capacity
    decided_at: float


class Replay:
    """The daemon's own strategy."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self._state: _ReplayState | None = None

    def __call__(self, chunk: Events, loads: Floats = _OWN_ESTIMATE) -> Changes:
        """`loads`, one for each event, stand in for the load estimate of trained tables."""
        rules, now = self.rules, float(chunk.time[0])
        state = self._state or _ReplayState(
            0, rules.k_max, 0, float(rules.bucket), now, initial(rules, now), FULL, now
        )
        count, room = -1, len(chunk.time) + 64
        while count < 0:  # timers add changes, so there may be more of them than events
            changes = np.empty(room, CHANGE)
            count, self._state = _replay(rules, state, chunk, loads, changes)
            room *= 4
        return changes[:count]


_SHARED = decision, estimate, load_filter, levels, bucket, table, capacity
_BUILT_IN = estimator, grid, selection


# It allocates nothing, and counting references to the arrays in `rules` would double its time.
@kernel(*_SHARED, *_BUILT_IN, _nrt=False)
def _replay(
    rules: Rules, state: _ReplayState, chunk: Events, loads: Floats, changes: Changes
) -> tuple[int, _ReplayState]:
    """Fill `changes`, and return how many there are, or -1 if they don't fit."""
    users, channels, level, tokens, spent_at, estimate, capacity, now = state
    held = refilled(tokens, now - spent_at, rules.refill, rules.bucket)
    row = count = 0
    # With one table the estimate decides nothing, so it is skipped.
    switching = rules.built_in or len(rules.bank) > 1
    while row < len(chunk.time):
        # The daemon sets a timer after every decision. Here it is worked out only if it could fire.
        then, now = now, chunk.time[row]
        later = refilled(tokens, now - spent_at, rules.refill, rules.bucket)
        if (
            rules.built_in
            or capacity[TROUGH] < 1
            or later >= next_token_state(held, rules.bucket)
            or (switching and estimated_load(rules, estimate, now) < rules.thresholds[level, FALL])
        ):
            now = min(now, then + quiet_time(rules, held, level, estimate, capacity, then))
        if now == chunk.time[row]:
            if len(chunk.share):
                capacity = after_report(capacity, rules.refill, chunk.share[row], now)
            if not switching:
                estimate = from_load(rules.first_load, now)
            elif len(loads):
                estimate = from_load(loads[row], now)
            else:
                for _ in range(chunk.departures[row] if rules.built_in else 0):
                    estimate = after_departure(rules, estimate, users, now)
                for _ in range(chunk.arrivals[row]):
                    estimate = after_arrival(rules, estimate, users, now)
            users, row = chunk.users[row], row + 1
        held = refilled(tokens, now - spent_at, rules.refill, rules.bucket)
        wanted, chosen = decide(rules, users, 0, channels, held, level, estimate, capacity, now)
        if wanted != channels or chosen != level:
            if count == len(changes):
                return -1, state
            if wanted != channels:
                held -= 1
                tokens, spent_at = held, now
            channels, level = wanted, chosen
            change = changes[count]
            change.time, change.users, change.channels, change.level = now, users, channels, level
            count += 1
    return count, _ReplayState(users, channels, level, tokens, spent_at, estimate, capacity, now)
