"""Makes a link's tables by one of the thesis's methods, and measures them against exact ones.

The exact policy gives the levels and the estimator. A learner sees nothing else of it.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from headend.parallel import in_parallel
from headend.policies.learning import link
from headend.policies.learning.bands import learned_bank
from headend.policies.learning.link_process import planned_table
from headend.policies.learning.settings import LearnerSettings, Planner
from headend.policies.policy import Header, Level, Policy
from headend.policies.rules import Rules
from headend.policies.solver.model import Model
from headend.policies.table import Bank, Table
from headend.progress import Progress, silent
from headend.simulator.events import Events, events
from headend.simulator.scoring.replay import Replay
from headend.simulator.scoring.score import Score, simulate
from headend.simulator.traffic import DAY, Floats, Generated, Trace, Traffic

ARRIVALS = 5_000_000
_LOG_ARRIVALS, _LOG_REHEARSALS = 15_000_000, 4
"""A log's steps are shared among all the levels, so it takes more."""
_SCORED_ARRIVALS = 1_000_000
_MAX_SCORED_DAYS = 40_000
_MAX_PASSES = 5_000
_CURVE_POINTS = 9


@dataclass(frozen=True)
class Training:
    policy: Policy
    arrivals: int
    """Those that each table, or all of a log's tables together, learned from."""
    score: Score
    exact: Score | None
    """The exact policy's score on the same traffic, unless the link is too large to solve."""
    curve: dict[int, Score]
    """The score after each number of arrivals."""

    def figures(self) -> dict[str, object]:
        names = "efficiency", "mean_channels", "updates_per_hour"
        figures = {name: getattr(self.score, name) for name in names}
        if self.exact:
            figures["exact"] = {name: getattr(self.exact, name) for name in names}
            figures["distance_from_exact"] = self.exact.efficiency - self.score.efficiency
        return {"arrivals": self.arrivals, **figures}


class Transitions(NamedTuple):
    """Events to learn from. The first is the last of the steps before, or a fresh start."""

    time: Floats
    users: NDArray[np.int64]
    arrivals: NDArray[np.int64]
    levels: NDArray[np.int64]
    fresh: bool


def retrain(
    exact: Policy | Header,
    traffic: Traffic,
    method: Planner | LearnerSettings,
    curve: bool = False,
    progress: Progress = silent,
) -> Training:
    """`curve` also scores the tables as they stood at points along the way."""
    header = exact.header if isinstance(exact, Policy) else exact
    if isinstance(method, LearnerSettings):
        header = structs.replace(header, method=method.rule, assumed_stay=1.0)
        banks = _learned(header, traffic, method, curve, progress)
    else:
        header = structs.replace(header, method=method)
        banks = {0: _planned(header, method, progress)}
    header = structs.replace(header, levels=tuple(Level(level.load) for level in header.levels))
    test, last = _test_traffic(traffic), max(banks)
    scores = {arrivals: simulate(Policy(header, bank), test) for arrivals, bank in banks.items()}
    best = simulate(exact, test) if isinstance(exact, Policy) else None
    return Training(Policy(header, banks[last]), last, scores[last], best, scores)


def _planned(header: Header, method: Planner, progress: Progress) -> Bank:
    def table(level: Level, _: Progress) -> Table:
        load, holding = level.load * header.assumed_stay, header.holding * header.assumed_stay
        return planned_table(Model.of(header.terms, load, holding, header.objective), method)

    return np.stack(in_parallel(table, header.levels, progress))


def _learned(
    header: Header, traffic: Traffic, settings: LearnerSettings, curve: bool, progress: Progress
) -> dict[int, Bank]:
    """Generated traffic teaches each level at its own steady load. A log teaches all at once."""
    if isinstance(traffic, Trace):
        total = min(settings.experience or _LOG_ARRIVALS, _MAX_PASSES * len(traffic.start))
        streams, levels = [_passes(header, traffic)], len(header.levels)
        if settings.rehearsals is None:
            settings = replace(settings, rehearsals=_LOG_REHEARSALS)
    else:
        total, levels = settings.experience or ARRIVALS, 1
        streams = [_steady(header, traffic, level.load, settings.seed) for level in header.levels]
    checkpoints = sorted(total >> halvings for halvings in range(_CURVE_POINTS))
    parts = in_parallel(
        lambda stream, part: _learn(header, settings, stream, levels, checkpoints, curve, part),
        streams,
        progress,
    )
    return {arrivals: np.concatenate([part[arrivals] for part in parts]) for arrivals in parts[0]}


def _learn(
    header: Header,
    settings: LearnerSettings,
    stream: Iterator[Transitions],
    levels: int,
    checkpoints: list[int],
    curve: bool,
    progress: Progress,
) -> dict[int, Bank]:
    """The tables after each of `checkpoints` arrivals, or unless `curve`, after the last."""
    terms, rng = header.terms, np.random.Generator(np.random.SFC64(settings.seed + 1))
    problem, learner = link.new_learner(terms, header.objective, levels, settings)
    wanted = checkpoints if curve else checkpoints[-1:]
    seen, banks = 0, {}
    while seen < checkpoints[-1]:
        steps = next(stream)
        if steps.fresh:
            level, users = int(steps.levels[0]), int(steps.users[0])
            state = link.AfterState(level, users, terms.k_max, terms.bucket)
        counts, first = seen + np.append(0, steps.arrivals[1:].cumsum()), 0
        # Learning pauses at every checkpoint, so that asking for the curve changes no result.
        due = [checkpoint for checkpoint in checkpoints if seen < checkpoint <= counts[-1]]
        for checkpoint in *due, math.inf:
            last = int(counts.searchsorted(checkpoint))
            rows, first = slice(first, last + 1), last
            part = steps.time[rows], steps.users[rows], steps.levels[rows]
            state = link.learn_from(problem, learner, state, *part, rng)
            if checkpoint in wanted:
                banks[int(checkpoint)] = learned_bank(problem, learner.values)
        seen = int(counts[-1])
        progress(min(seen / checkpoints[-1], 1))
    return banks


def _steady(header: Header, like: Generated, load: float, seed: int) -> Iterator[Transitions]:
    traffic = replace(like, low=load, high=load, seconds=math.inf, seed=seed)
    chunks = events(traffic, header.terms.k_max)
    return _joined((chunk, np.zeros(len(chunk.time), np.int64)) for chunk in chunks)


def _passes(header: Header, trace: Trace) -> Iterator[Transitions]:
    """The log over and over, each event at the level that the daemon would then be using."""
    replay = Replay(Rules.of(Policy(header, np.zeros(header.bank_shape, np.int32))))
    chunks, level = [], 0
    for chunk in events(trace, header.terms.k_max):
        changes = replay(chunk)
        latest = changes["time"].searchsorted(chunk.time, "right")
        levels = np.append(level, changes["level"])[latest]
        chunks.append((chunk, levels))
        level = int(levels[-1])
    return cycle(_joined(chunks))


def _joined(chunks: Iterable[tuple[Events, NDArray[np.int64]]]) -> Iterator[Transitions]:
    none = np.empty(0, np.int64)
    last = Transitions(np.empty(0), none, none, none, True)
    for chunk, levels in chunks:
        last = Transitions(
            np.append(last.time[-1:], chunk.time),
            np.append(last.users[-1:], chunk.users),
            np.append(last.arrivals[-1:], chunk.arrivals),
            np.append(last.levels[-1:], levels),
            fresh=not len(last.time),
        )
        yield last


def _test_traffic(traffic: Traffic) -> Traffic:
    """Generated traffic that no learner has seen, or the log."""
    if isinstance(traffic, Trace):
        return traffic
    seconds = _SCORED_ARRIVALS * traffic.holding / ((traffic.low + traffic.high) / 2)
    seconds = min(seconds, _MAX_SCORED_DAYS * DAY)
    peaks = max(traffic.peaks_per_day, DAY / seconds)  # so that it visits the whole range
    return replace(traffic, seconds=seconds, peaks_per_day=peaks, seed=2**32 + traffic.seed)


def draw_curve(training: Training, path: Path) -> None:
    from headend.simulator.charts import chart

    header = training.policy.header
    name = "efficiency" if header.objective == "bandwidth" else "mean_channels"
    with chart(path, 7, 3.8) as figure:
        panel = figure.subplots()
        figures = [getattr(score, name) for score in training.curve.values()]
        panel.semilogx(list(training.curve), figures, "o-", label=header.method)
        if training.exact:
            panel.axhline(getattr(training.exact, name), color="k", ls=":", label="exact")
        panel.xaxis.set_major_formatter("{x:,.0f}")
        panel.set(
            title="Learning curve", xlabel="arrivals learned from", ylabel=name.replace("_", " ")
        )
        panel.legend()
