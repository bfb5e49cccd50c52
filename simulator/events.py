"""Stays and capacity become arrays of (time, users), which every strategy and learner reads.

Admission depends on `k_max` and the capacity alone, so this is done once, ahead of any decision.
Whatever else changes with time belongs here too, as a column and the rows at which it changes.
"""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from headend.compiled import kernel
from headend.policies import capacity
from headend.policies.capacity import channels_needed, users_that_fit
from headend.simulator.capacity import Steps
from headend.simulator.traffic import Floats, Traffic

Counts = NDArray[np.int32]


class Events(NamedTuple):
    """A row for each instant of change. Capacity goes first, then departures, then arrivals."""

    time: Floats
    users: Counts
    """The number present from this instant to the next."""
    arrivals: Counts
    """How many arrived at this instant, refused or not."""
    departures: Counts
    needed: Counts
    """The fewest channels that give the users room, or `k_max` if none do."""
    share: Floats
    """Of the configured capacity. Empty if the capacity never changes."""
    denied: int
    """How many were refused in this whole chunk."""


def capacity_steps(traffic: Traffic) -> Iterator[Steps]:
    return traffic.capacity.steps(traffic.begin) if traffic.capacity else iter(())


class CapacityReader:
    """Hands out a traffic's changes of capacity as time goes on."""

    def __init__(self, traffic: Traffic) -> None:
        self._coming, self._unread = capacity_steps(traffic), Steps(np.empty(0), np.empty(0))
        self.share = 1.0
        """The share after the last change that was read."""

    def read(self, until: float) -> Steps:
        """The changes since the last call, up to and at `until`."""
        time, share = self._unread
        while not (len(time) and time[-1] > until) and (more := next(self._coming, None)):
            time, share = np.append(time, more.time), np.append(share, more.share)
        count = time.searchsorted(until, "right")
        self._unread = Steps(time[count:], share[count:])
        if count:
            self.share = share[count - 1]
        return Steps(time[:count], share[:count])


def events(traffic: Traffic, k_max: int) -> Iterator[Events]:
    """Chunks in order of time, from the first arrival, on an empty link, to the last arrival."""
    present, reader = np.empty(0), CapacityReader(traffic)
    for number, (start, end) in enumerate(traffic.stays()):
        if not number:
            reader.read(start[0])
        in_force, changes = reader.share, reader.read(start[-1])
        times = np.concatenate(([-np.inf], changes.time, [np.inf]))
        steps = Steps(times, np.append(in_force, changes.share))
        leaving = np.concatenate((present, end, [np.inf]))
        leaving.sort()
        time, counts, denied, present = _admit(start, end, leaving, len(present), k_max, steps)
        users, arrivals, departures = counts
        needed, share = users, np.empty(0)
        if traffic.capacity:
            share = steps.share[steps.time.searchsorted(time, "right") - 1]
            needed = _needed(users, share, k_max)
        yield Events(time, users, arrivals, departures, needed, share, denied)


@kernel(capacity)
def _needed(users: Counts, share: Floats, k_max: int) -> Counts:
    needed = np.empty_like(users)
    for row in range(len(users)):
        needed[row] = channels_needed(users[row], share[row], k_max)
    return needed


@kernel(capacity)
def _admit(
    start: Floats, end: Floats, leaving: Floats, count: int, k_max: int, steps: Steps
) -> tuple[Floats, tuple[Counts, Counts, Counts], int, Floats]:
    """Merge arrivals with the sorted ends and the steps. Also returns the ends of those present.

    Sorting every end at once is far quicker than a heap, so only the refused go on one, to be
    skipped when their ends come up.
    """
    size = len(start) + len(leaving) + len(steps.time)
    time, users = np.empty(size), np.empty(size, np.int32)
    arrivals, departures = np.empty(size, np.int32), np.empty(size, np.int32)
    refused, next_refused = [np.inf], np.inf
    step, step_at, limit = 1, steps.time[1], users_that_fit(k_max, steps.share[0])
    came = left = denied = 0  # the first two are places in `start` and `leaving`
    row, last, joined, parted = -1, -np.inf, 0, 0  # the latest row, its time and its two counts
    while came < len(start):
        arrives, now = int(start[came] < leaving[left]), min(start[came], leaving[left])
        leaves = 1 - arrives
        if now >= step_at:
            now, arrives, leaves = step_at, 0, 0
            limit = users_that_fit(k_max, steps.share[step])
            step, step_at = step + 1, steps.time[step + 1]
        elif now >= next_refused:
            heapq.heappop(refused)
            left, next_refused = left + 1, refused[0]
            continue
        count += arrives - leaves
        if count > limit and arrives:
            heapq.heappush(refused, end[came])
            count, denied, next_refused = count - 1, denied + 1, refused[0]
        # Whether a user comes or goes is unpredictable, so it is arithmetic here and not a branch.
        same = now == last
        joined, parted = arrives + joined * same, leaves + parted * same
        came, left = came + arrives, left + leaves
        row, last = row + 1 - same, now
        time[row], users[row], arrivals[row], departures[row] = now, count, joined, parted
    present, kept = np.empty(len(leaving) - left), 0
    for moment in leaving[left:-1]:
        if moment == refused[0]:
            heapq.heappop(refused)
        else:
            present[kept], kept = moment, kept + 1
    row += 1
    return time[:row], (users[:row], arrivals[:row], departures[:row]), denied, present[:kept]
