"""Sizes a link by Erlang B, which holds for stays of any distribution."""

from dataclasses import dataclass

import numpy as np

from headend.policies.solver.model import occupancy
from headend.policies.terms import Terms
from headend.simulator.events import events
from headend.simulator.traffic import HOUR, Generated, Trace, Traffic


@dataclass(frozen=True)
class Sizing:
    peak_load: float
    """In erlangs. For a log, the mean number present in its busiest hour."""
    blocking: float
    """The share of arrivals that the link as it is refuses at that load."""
    target_blocking: float
    channels_needed: int
    capacity_needed_bps: float
    """At the rate that the link gives a user when it is full."""


def size(terms: Terms, traffic: Traffic, target: float) -> Sizing:
    load = traffic.high if isinstance(traffic, Generated) else busiest_hour(traffic)
    channels = _erlang_channels(load, target)
    present = float(occupancy(terms.k_max, load)[-1])
    return Sizing(load, present, target, channels, channels * terms.capacity / terms.k_max)


def denied_share(traffic: Traffic, k_max: int) -> float:
    """The share of arrivals that a link refuses. No policy changes it."""
    counts = [(chunk.denied, chunk.arrivals.sum()) for chunk in events(traffic, k_max)]
    denied, arrivals = np.sum(counts, axis=0)
    return float(denied / arrivals)


def channels_for_log(trace: Trace, target: float) -> int:
    """Enough for the busiest hour by Erlang B, and also for the log's own bursts."""
    found = np.arange(len(trace.start)) - np.sort(trace.end).searchsorted(trace.start, "right")
    bursts = int(np.quantile(found, 1 - target, method="inverted_cdf")) + 1
    return max(_erlang_channels(busiest_hour(trace), target), bursts)


def _erlang_channels(load: float, target: float) -> int:
    channels, blocking = 0, 1.0
    while blocking > target:
        channels += 1
        blocking = load * blocking / (channels + load * blocking)
    return channels


def busiest_hour(trace: Trace) -> float:
    hour = min(HOUR, max(trace.seconds, trace.holding))
    edges = np.arange(0, trace.seconds + hour + 1e-9, hour / 4)

    def passed(times: np.ndarray) -> np.ndarray:
        """At each edge, the seconds since each earlier one of `times`, summed."""
        count = times.searchsorted(edges)
        return np.asarray(count * edges - np.append(0, times.cumsum())[count])

    stayed = passed(trace.start - trace.begin) - passed(np.sort(trace.end) - trace.begin)
    return float((stayed[4:] - stayed[:-4]).max() / hour)
