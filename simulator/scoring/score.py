"""Runs a strategy over traffic, a chunk at a time, and takes the thesis's measures (4.1.1).

efficiency = integral of users / channels  /  integral of users / max(needed, k_min)
bandwidth = capacity * integral of users / channels  /  integral of users

`needed` is the users, or more in a fade. An overfull or overbooked link delivers only what
it carries.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from headend.compiled import kernel
from headend.errors import InputError
from headend.parallel import cores
from headend.policies.policy import Policy
from headend.policies.rules import Rules, terms_of
from headend.policies.terms import Terms
from headend.progress import Progress, silent
from headend.simulator.events import Events, events
from headend.simulator.scoring.replay import Changes, Replay, Strategy
from headend.simulator.traffic import HOUR, Floats, Generated, Traffic

SUMS = 9
SECONDS, USED, USABLE, USERS, CHANNELS, UPDATES, SWITCHES, OVERBOOKED, OVERFULL = range(SUMS)
_BATCHES = 20
_STUDENT = 2.093
"""Student's t for 95% and `_BATCHES`."""

NO_ROOM = "The capacity never has room for one user. Check its units and times."
TOO_SHORT = "Scoring needs arrivals at two different times. Give more traffic."

Observer = Callable[[Events, Changes], None]


@dataclass(frozen=True)
class Score:
    efficiency: float
    bandwidth_bps: float
    """AB: the mean rate of a user."""
    updates_per_hour: float
    """AUR."""
    peak_updates_per_hour: int
    """MaxUR: the most in one hour, with hours counted from the first arrival."""
    updates_variance: float
    """VUR: the variance among whole hours."""
    switches_per_hour: float
    """APSR: changes of level."""
    mean_users: float
    mean_channels: float
    updates: int
    arrivals: int
    denied_share: float
    overbooked_share: float
    """Of the time: the users' rates pass the capacity, though they would fit at the minimum."""
    overfull_share: float
    """Of the time: they would not fit even at the minimum rate."""
    hours: float
    intervals: dict[str, tuple[float, float]]
    """95% confidence intervals, by the figure's name. Empty for a log or a very short run."""


def simulate(
    policy: Policy | Terms,
    traffic: Traffic,
    observers: Sequence[Observer] = (),
    progress: Progress = silent,
) -> Score:
    """Score a policy, or the built-in tables on a link of these terms, as the daemon runs them."""
    return score(Replay(Rules.of(policy)), terms_of(policy), traffic, observers, progress)


def score(
    strategy: Strategy,
    terms: Terms,
    traffic: Traffic,
    observers: Sequence[Observer] = (),
    progress: Progress = silent,
    chunks: Iterator[Events] | None = None,
    batched: bool = True,
) -> Score:
    """`chunks` stand in for the traffic's own events. Only a `batched` run has intervals."""
    batch = _batch_length(traffic) if batched else math.inf
    sums, hourly = np.zeros((_BATCHES + 1, SUMS)), _Hourly()
    link, first, arrivals, denied = None, 0.0, 0, 0
    for chunk in chunks or _prefetched(events(traffic, terms.k_max)):
        if link is None:
            first = chunk.time[0]
            link = empty_link(first, terms)
        changes = strategy(chunk)
        updates = integrate(chunk, changes, terms.k_min, terms.k_max, link, sums, batch)
        hourly.add(updates - first)
        arrivals, denied = arrivals + int(chunk.arrivals.sum()), denied + chunk.denied
        for observe in observers:
            observe(chunk, changes)
        progress((chunk.time[-1] - traffic.begin) / max(traffic.seconds, 1e-9))
    total = sums.sum(axis=0).tolist()
    if traffic.capacity and arrivals and not total[USABLE] and (denied or total[USERS]):
        raise InputError(NO_ROOM)
    if not total[USERS]:
        raise InputError(TOO_SHORT)
    ratios = {
        "efficiency": (USED, USABLE, 1.0),
        "bandwidth_bps": (USED, USERS, terms.capacity),
        "updates_per_hour": (UPDATES, SECONDS, HOUR),
        "switches_per_hour": (SWITCHES, SECONDS, HOUR),
        "mean_users": (USERS, SECONDS, 1.0),
        "mean_channels": (CHANNELS, SECONDS, 1.0),
    }
    figures, intervals = {}, {}
    for name, (top, bottom, scale) in ratios.items():
        figures[name] = mean = scale * total[top] / total[bottom]
        if batch < math.inf:
            errors = (scale * sums[:-1, top] - mean * sums[:-1, bottom]) / sums[:-1, bottom].mean()
            margin = _STUDENT * float(errors.std(ddof=1)) / _BATCHES**0.5
            intervals[name] = (mean - margin, mean + margin)
    peak, variance = hourly.finish(int(total[SECONDS] / HOUR))
    return Score(
        peak_updates_per_hour=peak,
        updates_variance=variance,
        updates=int(total[UPDATES]),
        arrivals=arrivals,
        denied_share=denied / max(arrivals, 1),
        overbooked_share=total[OVERBOOKED] / total[SECONDS],
        overfull_share=total[OVERFULL] / total[SECONDS],
        hours=total[SECONDS] / HOUR,
        intervals=intervals,
        **figures,
    )


def empty_link(now: float, terms: Terms) -> Floats:
    """The time, users, channels, level, and what else `_usage` gives, for `integrate`."""
    return np.array([now, 0, terms.k_max, 0, 0, 0, 1], float)


@kernel(inline="always")
def _usage(chunk: Events, row: int, k_min: int, k_max: int) -> tuple[float, float, float, float]:
    """The users, how many are served, their use of the link at the best count, and the share."""
    users = float(chunk.users[row])
    if not len(chunk.share):
        return users, users, min(users * (1 / k_min), 1.0), 1.0
    served = min(users, chunk.share[row] * k_max)
    return users, served, served / max(chunk.needed[row], k_min), chunk.share[row]


@kernel()
def integrate(
    chunk: Events,
    changes: Changes,
    k_min: int,
    k_max: int,
    link: Floats,
    sums: Floats,
    batch_length: float,
) -> Floats:
    """Add a chunk to `sums`, a row for each batch, and return the times of its updates.

    `link` carries the state from one chunk to the next.
    """
    then, users, channels, level = link[0], link[1], link[2], link[3]
    served, best, share = link[4], link[5], link[6]
    updates, count, row, index = np.empty(len(changes)), 0, 0, 0
    batch = min(int(max(then / batch_length, 0.0)), len(sums) - 1)
    while index < len(changes) or then < chunk.time[-1]:
        edge = (batch + 1) * batch_length if batch < len(sums) - 1 else np.inf
        until = min(changes[index].time if index < len(changes) else chunk.time[-1], edge)
        began, present, used, usable = then, 0.0, 0.0, 0.0
        while True:
            now = min(chunk.time[row], until)
            present += (now - then) * users
            used += (now - then) * served
            usable += (now - then) * best
            if users > channels * share + 1e-6:
                sums[batch, OVERFULL if users > k_max * share + 1e-6 else OVERBOOKED] += now - then
                used -= (now - then) * (served - channels * share)
            then = now
            if now == chunk.time[row]:
                users, served, best, share = _usage(chunk, row, k_min, k_max)
                row = min(row + 1, len(chunk.time) - 1)
            if now == until:
                break
        sums[batch, SECONDS] += until - began
        sums[batch, USED] += used / channels
        sums[batch, USABLE] += usable
        sums[batch, USERS] += present
        sums[batch, CHANNELS] += (until - began) * channels
        if until == edge:
            batch += 1
        elif index < len(changes):
            change, index = changes[index], index + 1
            sums[batch, UPDATES] += change.channels != channels
            sums[batch, SWITCHES] += change.level != level
            updates[count] = until
            count += change.channels != channels
            channels, level = change.channels, change.level
    link[0], link[2], link[3] = then, channels, level
    link[1], link[4], link[5], link[6] = _usage(chunk, len(chunk.time) - 1, k_min, k_max)
    return updates[:count]


class _Hourly:
    """The peak and variance of the hours' counts of updates, without keeping every hour."""

    def __init__(self) -> None:
        self.hour = self.count = self.peak = self.sum = self.squares = 0

    def add(self, times: Floats) -> None:
        if len(times):
            counts = np.bincount((times / HOUR).astype(np.int64) - self.hour)
            counts[0] += self.count
            self.hour, self.count = self.hour + len(counts) - 1, int(counts[-1])
            self.peak = max(self.peak, int(counts.max()))
            self.sum += int(counts[:-1].sum())
            self.squares += int(counts[:-1] @ counts[:-1])

    def finish(self, whole_hours: int) -> tuple[int, float]:
        if not whole_hours:
            return self.peak, math.nan
        last = self.count if self.hour < whole_hours else 0
        mean = (self.sum + last) / whole_hours
        return self.peak, (self.squares + last**2) / whole_hours - mean**2


def _batch_length(traffic: Traffic) -> float:
    """Batches many stays long are nearly independent. Whole cycles of the load make them alike."""
    length = traffic.seconds / _BATCHES
    if not isinstance(traffic, Generated) or length < 10 * traffic.holding:
        return math.inf
    return length - length % traffic.cycle if 0 < traffic.cycle <= length else length


def _prefetched(chunks: Iterator[Events]) -> Iterator[Events]:
    """Make the next chunk on another core while this one is used."""
    if cores() == 1:
        yield from chunks
        return
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, chunks, None)
        while chunk := coming.result():
            coming = pool.submit(next, chunks, None)
            yield chunk
