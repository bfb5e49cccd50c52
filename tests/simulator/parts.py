"""Small helpers that the simulator's tests share."""

import numpy as np

from headend.simulator.capacity import RecordedCapacity, Steps
from headend.simulator.events import events
from headend.simulator.traffic import Trace


def trace_of(*stays):
    return Trace(*np.array(sorted(stays), float).T.copy())


def as_trace(traffic):
    return Trace(*map(np.concatenate, zip(*traffic.stays(), strict=True)))


def recorded_capacity(time, share):
    return RecordedCapacity(Steps(np.array(time, float), np.array(share, float)))


def changes_of(strategy, traffic, k_max):
    return np.concatenate([strategy(chunk) for chunk in events(traffic, k_max)])


def updates_of(strategy, traffic, k_max):
    changes = changes_of(strategy, traffic, k_max)
    return changes[np.diff(changes["channels"], prepend=k_max) != 0]


def assert_within_budget(updates, terms):
    """Over every span, from any update to any later one."""
    ahead = np.arange(len(updates)) - updates["time"] * terms.refill
    assert (ahead + 1 - np.minimum.accumulate(ahead) <= terms.bucket + 1e-6).all()
