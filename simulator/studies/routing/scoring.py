"""Turns the counters of runs into figures. A figure that doesn't exist is NaN."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from headend.simulator.studies.routing.network import Floats, Ints
from headend.simulator.studies.routing.run import Run
from headend.simulator.studies.routing.scenario import Scenario

SETTLED_WITHIN = 0.1
SETTLED_FOR = 500
_CURVE_POINTS = 240


@dataclass(frozen=True)
class PhaseFigures:
    """Over the second half of the phase."""

    start: int
    end: int
    load: float
    links_down: int
    mean_delivery_time: float
    hops_per_delivery: float
    delivered_share: float
    settling_time: float


@dataclass(frozen=True)
class Figures:
    """Over the second half of the run, but for the counts, which cover all of it."""

    mean_delivery_time: float
    p99_delivery_time: float
    delivered_share: float
    settling_time: float
    """After the last change of load or links."""
    created: int
    delivered: int
    in_flight: int
    dropped: int
    hops: int
    mean_delivery_time_by_seed: list[float]
    phases: list[PhaseFigures]


@dataclass(frozen=True)
class Summary:
    """What is kept of one run. It is small, and all but `settling` adds up across seeds."""

    counts: Ints
    """Packets created, delivered, in flight and dropped, and hops."""
    windows: Ints
    """Packets present and delivered, their time, and hops: for the run, then for each phase."""
    settling: Floats
    histogram: Ints
    curve: Ints
    """Packets delivered and their time, from each of `curve_ticks`."""
    sent: Ints


def summarise(scenario: Scenario, run: Run) -> Summary:
    created, counters = run.created, run.counters
    spans = [(0, scenario.ticks), *((phase.start, phase.end) for phase in scenario.phases)]
    totals = created.sum(), counters.delivered.sum(), run.in_flight, counters.dropped.sum()
    starts = curve_ticks(scenario)
    return Summary(
        counts=np.array([*totals, counters.hops.sum()]),
        windows=np.array([_window(run, (start + end) // 2, end) for start, end in spans]),
        settling=np.array([_settling(run, start, end) for start, end in spans[1:]]),
        histogram=np.trim_zeros(counters.histogram, "b").copy(),
        curve=np.array(
            [np.add.reduceat(row, starts) for row in (counters.delivered, counters.time)]
        ),
        sent=counters.sent,
    )


def curve_ticks(scenario: Scenario) -> Ints:
    return np.arange(0, scenario.ticks, math.ceil(scenario.ticks / _CURVE_POINTS))


def figures(scenario: Scenario, seeds: Sequence[Summary]) -> Figures:
    """Pool the packets of all seeds. Settling time is their median."""
    windows = np.sum([seed.windows for seed in seeds], axis=0).tolist()
    medians = np.median([seed.settling for seed in seeds], axis=0)
    settling = np.where(np.isfinite(medians), medians, np.nan).tolist()
    phases = [
        PhaseFigures(
            phase.start,
            phase.end,
            phase.load,
            links_down=phase.links_down,
            mean_delivery_time=_ratio(time, delivered),
            hops_per_delivery=_ratio(hops, delivered),
            delivered_share=_ratio(delivered, present),
            settling_time=settled,
        )
        for phase, (present, delivered, time, hops), settled in zip(
            scenario.phases, windows[1:], settling, strict=True
        )
    ]
    histogram = np.zeros(max(len(seed.histogram) for seed in seeds), np.int64)
    for seed in seeds:
        histogram[: len(seed.histogram)] += seed.histogram
    present, delivered, time, _ = windows[0]
    created, arrived, in_flight, dropped, hops = np.sum([s.counts for s in seeds], 0).tolist()
    p99 = int(histogram.cumsum().searchsorted(0.99 * delivered)) if delivered else math.nan
    return Figures(
        mean_delivery_time=_ratio(time, delivered),
        p99_delivery_time=p99,
        delivered_share=_ratio(delivered, present),
        settling_time=settling[-1],
        created=created,
        delivered=arrived,
        in_flight=in_flight,
        dropped=dropped,
        hops=hops,
        mean_delivery_time_by_seed=[_ratio(s.windows[0, 2], s.windows[0, 1]) for s in seeds],
        phases=phases,
    )


def settling_time(delivered: Ints, time: Ints) -> float:
    """The first tick from which delivery time is close to its mean over the second half.

    It must be close both over the next few ticks and over all that remain. If that takes until
    the second half, the mean is itself still moving, and the answer is infinite.
    """
    half = len(delivered) // 2
    packets, times = np.r_[0, delivered.cumsum()], np.r_[0, time.cumsum()]
    ticks = np.arange(half)
    close = np.ones(half, bool)
    with np.errstate(invalid="ignore"):
        final = (times[-1] - times[half]) / (packets[-1] - packets[half])
        for ends in (ticks + min(SETTLED_FOR, half), -1):
            mean = (times[ends] - times[ticks]) / (packets[ends] - packets[ticks])
            close &= abs(mean / final - 1) <= SETTLED_WITHIN
    return float(close.argmax()) if close.any() else math.inf


def _settling(run: Run, start: int, end: int) -> float:
    if run.counters.dropped[(start + end) // 2 : end].any():  # full queues are steady, not settled
        return math.inf
    return settling_time(run.counters.delivered[start:end], run.counters.time[start:end])


def _window(run: Run, start: int, end: int) -> list[int]:
    counters = run.counters
    gone = counters.delivered[:start].sum() + counters.dropped[:start].sum()
    sums = [row[start:end].sum() for row in (counters.delivered, counters.time, counters.hops)]
    return [run.created[:end].sum() - gone, *sums]


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan
