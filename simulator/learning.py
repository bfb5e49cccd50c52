"""Makes a link's tables by one of the thesis's methods, and measures them against exact ones.

The exact policy gives the levels and the estimator. A learner sees nothing else of it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from controller.decision import Rules
from policies.learning import link
from policies.learning.bands import learned_bank
from policies.learning.settings import Planner, Settings
from policies.model import Model
from policies.parallel import in_parallel
from policies.policy import Header, Level, Policy
from policies.progress import Progress, silent
from policies.table import Bank
from simulator.events import Events, events
from simulator.scoring.replay import Replay
from simulator.scoring.score import Score, simulate
from simulator.traffic import Floats, Generated, Trace, Traffic

ARRIVALS = 5_000_000
_SCORED_ARRIVALS = 1_000_000
_MAX_PASSES = 1_000
_CURVE_POINTS = 9


@dataclass(frozen=True)
class Training:
    policy: Policy
    arrivals: int
    """Those that each table, or all of a log's tables together, learned from."""
    score: Score
    exact: Score
    """The exact policy's score on the same traffic."""
    curve: dict[int, Score]
    """If it was asked for: the score after each number of arrivals."""

    @property
    def distance(self) -> float:
        """How far the policy falls short of the exact one, in efficiency."""
        return self.exact.efficiency - self.score.efficiency

    def figures(self) -> dict[str, object]:
        return {
            "arrivals": self.arrivals,
            "efficiency": self.score.efficiency,
            "exact_efficiency": self.exact.efficiency,
            "distance_from_exact": self.distance,
            "mean_channels": self.score.mean_channels,
            "exact_mean_channels": self.exact.mean_channels,
            "updates_per_hour": self.score.updates_per_hour,
        }


class Steps(NamedTuple):
    """Events to learn from. The first is the last of the steps before, or a fresh start."""

    time: Floats
    users: NDArray[np.int32]
    arrivals: NDArray[np.int32]
    levels: NDArray[np.int64]
    fresh: bool


def retrain(
    exact: Policy,
    traffic: Traffic,
    method: Planner | Settings,
    curve: bool = False,
    progress: Progress = silent,
) -> Training:
    """Generated traffic teaches each level at its own steady load. A log teaches all at once."""
    header = exact.header
    loads = [level.load for level in header.levels]
    if isinstance(method, Settings):
        header = structs.replace(header, assumed_stay=1.0)
        total = method.experience or ARRIVALS
        if isinstance(traffic, Trace):
            total = min(total, _MAX_PASSES * len(traffic.start))
            streams = [(_passes(header, traffic), len(loads))]
        else:
            streams = [(_steady(header, traffic, load, method.seed), 1) for load in loads]
        marks = sorted(
            {total >> halvings for halvings in range(_CURVE_POINTS if curve else 1)} - {0}
        )
        banks = in_parallel(
            lambda stream, part: list(learn(header, method, *stream, marks, part)),
            streams,
            progress,
        )
    else:
        from policies.learning.link_process import planned_table

        terms, stay = header.terms, header.assumed_stay
        models = [Model.of(terms, x * stay, header.holding * stay, header.objective) for x in loads]
        marks = [0]
        banks = in_parallel(lambda model, _: [planned_table(model, method)[None]], models, progress)
    name = method.rule if isinstance(method, Settings) else method
    header = structs.replace(header, method=name, levels=tuple(map(Level, loads)))
    policies = [Policy(header, np.concatenate(stage)) for stage in zip(*banks, strict=True)]
    test = _test_traffic(traffic)
    scores = {mark: simulate(policy, test) for mark, policy in zip(marks, policies, strict=True)}
    last = marks[-1]
    return Training(
        policies[-1], last, scores[last], simulate(exact, test), scores if curve else {}
    )


def learn(
    header: Header,
    settings: Settings,
    stream: Iterator[Steps],
    levels: int,
    marks: list[int],
    progress: Progress = silent,
) -> Iterator[Bank]:
    """The tables once each of `marks` arrivals has been seen."""
    terms, rng = header.terms, np.random.Generator(np.random.SFC64(settings.seed + 1))
    known, learner = link.begin(terms, header.objective, levels, settings)
    seen, waiting = 0, list(marks)
    for steps in stream:
        if steps.fresh:
            state = link.State(int(steps.levels[0]), int(steps.users[0]), terms.k_max, terms.bucket)
        counts, first = seen + steps.arrivals[1:].cumsum(), 0
        seen = int(counts[-1]) if len(counts) else seen
        while True:
            last = int(counts.searchsorted(waiting[0])) + 1
            part = (column[first : last + 1] for column in (steps.time, steps.users, steps.levels))
            state, first = link.learn_from(known, learner, state, *part, rng), last
            if seen < waiting[0]:
                break
            yield learned_bank(known, learner.values)
            waiting.pop(0)
            if not waiting:
                return
        progress(seen / marks[-1])


def _steady(header: Header, like: Generated, load: float, seed: int) -> Iterator[Steps]:
    traffic = replace(like, low=load, high=load, seconds=math.inf, seed=seed)
    chunks = events(traffic, header.terms.k_max)
    return _joined((chunk, np.zeros(len(chunk.time), np.int64)) for chunk in chunks)


def _passes(header: Header, trace: Trace) -> Iterator[Steps]:
    """The log over and over, each event at the level that the daemon would then be using."""
    replay = Replay(Rules.of(Policy(header, np.zeros(header.bank_shape, np.int32))))
    chunks, level = [], 0
    for chunk in events(trace, header.terms.k_max):
        changes = replay(chunk)
        levels = np.append(level, changes["level"])[
            changes["time"].searchsorted(chunk.time, "right")
        ]
        chunks.append((chunk, levels))
        level = int(levels[-1])
    for one_pass in repeat(list(_joined(iter(chunks)))):
        yield from one_pass


def _joined(chunks: Iterator[tuple[Events, NDArray[np.int64]]]) -> Iterator[Steps]:
    before = None
    for chunk, levels in chunks:
        columns = [chunk.time, chunk.users, chunk.arrivals, levels]
        if before:
            columns = [np.append(old[-1:], new) for old, new in zip(before, columns, strict=True)]
        yield Steps(*columns, not before)
        before = columns


def _test_traffic(traffic: Traffic) -> Traffic:
    """Generated traffic that no learner has seen, or the log."""
    if isinstance(traffic, Trace):
        return traffic
    seconds = _SCORED_ARRIVALS * traffic.holding / ((traffic.low + traffic.high) / 2)
    return replace(traffic, seconds=seconds, seed=2**32 + traffic.seed)


def draw_curve(training: Training, path: Path) -> None:
    from simulator.charts import chart

    header = training.policy.header
    name = "efficiency" if header.objective == "bandwidth" else "mean_channels"
    with chart(path, 7, 3.8) as figure:
        panel = figure.subplots()
        figures = [getattr(score, name) for score in training.curve.values()]
        panel.semilogx(list(training.curve), figures, "o-", label=header.method)
        panel.axhline(getattr(training.exact, name), color="k", ls=":", label="exact")
        panel.xaxis.set_major_formatter("{x:,.0f}")
        panel.set(
            title="Learning curve", xlabel="arrivals learned from", ylabel=name.replace("_", " ")
        )
        panel.legend()
