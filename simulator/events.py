"""Stays become arrays of (time, users), which every strategy and learner reads.

Admission depends on `k_max` alone, so this is done once, ahead of any decision.
"""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from headend.compiled import kernel
from headend.simulator.traffic import Floats, Traffic


class Events(NamedTuple):
    """A row for each instant at which someone arrives or leaves. Departures go first."""

    time: Floats
    users: NDArray[np.int32]
    """The number present from this instant to the next."""
    arrivals: NDArray[np.int32]
    """How many arrived at this instant, refused or not."""
    denied: int
    """How many were refused in this whole chunk."""


def events(traffic: Traffic, k_max: int) -> Iterator[Events]:
    """Chunks in order of time, from the first arrival, on an empty link, to the last arrival."""
    present = np.empty(0)
    for start, end in traffic.stays():
        leaving = np.concatenate((present, end, [np.inf]))
        leaving.sort()
        time, users, arrivals, denied, present = _admit(start, end, leaving, len(present), k_max)
        yield Events(time, users, arrivals, denied)


@kernel()
def _admit(
    start: Floats, end: Floats, leaving: Floats, count: int, k_max: int
) -> tuple[Floats, NDArray[np.int32], NDArray[np.int32], int, Floats]:
    """Merge arrivals with the sorted ends. Also returns the ends of those still present.

    Sorting every end at once is far quicker than a heap, so only the refused go on one, to be
    skipped when their ends come up.
    """
    size = len(start) + len(leaving)
    time, users, arrivals = np.empty(size), np.empty(size, np.int32), np.empty(size, np.int32)
    refused, next_refused = [np.inf], np.inf
    row, came, left, denied, last, together = -1, 0, 0, 0, -np.inf, 0
    while came < len(start):
        arrives, now = int(start[came] < leaving[left]), min(start[came], leaving[left])
        if now >= next_refused:
            heapq.heappop(refused)
            left, next_refused = left + 1, refused[0]
            continue
        count += 2 * arrives - 1
        if count > k_max:
            heapq.heappush(refused, end[came])
            count, denied, next_refused = k_max, denied + 1, refused[0]
        # Arrivals and departures alternate at random, so a branch would often be mispredicted.
        together = arrives + (together if now == last else 0)
        row, came, left, last = row + (now != last), came + arrives, left + 1 - arrives, now
        time[row], users[row], arrivals[row] = now, count, together
    present, kept = np.empty(len(leaving) - left), 0
    for moment in leaving[left:-1]:
        if moment == refused[0]:
            heapq.heappop(refused)
        else:
            present[kept], kept = moment, kept + 1
    return time[: row + 1], users[: row + 1], arrivals[: row + 1], denied, present[:kept]
