"""Trains and scores the product, and tunes and scores its rivals, at each of several budgets."""

from bisect import bisect_left
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from msgspec import structs

from headend.errors import InputError
from headend.policies.policy import Estimator, Policy
from headend.policies.solver.iteration import count_states
from headend.policies.solver.model import Model
from headend.policies.solver.training import spaced_loads, train_exact
from headend.policies.terms import Terms
from headend.progress import Progress, part, silent
from headend.simulator.fitting.fit import Fitter, halves
from headend.simulator.planning.sizing import Sizing, size
from headend.simulator.scoring import rivals
from headend.simulator.scoring.bound import bounds
from headend.simulator.scoring.sample import Sample
from headend.simulator.scoring.score import Score, score, simulate
from headend.simulator.traffic import HOUR, Generated, Traffic

_FIT_EFFORT = 0.35
_LARGE_STATES, _FEW_LEVELS = 500_000, 4
"""Past about 300 channels the tables take all the time, and a few score nearly as well as many."""
_MOST_STAYS = 1000
"""The longest wait for a token that is worth planning for, in mean stays."""

_ROUND_BUDGETS = [
    float(f"{digits}e{power}")
    for power in range(-5, 8)
    for digits in (*range(10, 50), *range(50, 100, 2))
]


@dataclass(frozen=True)
class Point:
    efficiency: float
    bandwidth_bps: float
    updates_per_hour: float

    @staticmethod
    def of(score: Score) -> "Point":
        return Point(score.efficiency, score.bandwidth_bps, score.updates_per_hour)


@dataclass(frozen=True)
class BudgetPoint(Point):
    """What the product gets for a budget, in updates an hour, and what the rivals get."""

    budget: float
    rivals: dict[str, Point]


@dataclass(frozen=True)
class Plan:
    """What each budget buys, beside an update at every event (`svc`) and none (`pvp`)."""

    terms: Terms
    budgets: list[BudgetPoint]
    svc: Point
    pvp: Point
    target: float | None
    least_budget: float | None
    """The least round budget that reaches the target efficiency, if any does."""
    sizing: Sizing
    hours: float
    """Of the traffic that was scored."""


class _Trials:
    """Everything is tuned on `seen` and scored on `unseen`: for a log, its two halves."""

    def __init__(self, terms: Terms, traffic: Traffic) -> None:
        self.terms, self.least = terms, HOUR / traffic.holding / _MOST_STAYS
        self.seen = self.unseen = traffic
        if not isinstance(traffic, Generated):
            self.seen, self.unseen = halves(traffic)
        self.scores: dict[float, Score] = {}

    def product(self, budget: float) -> Score:
        if budget not in self.scores:
            self.scores[budget] = simulate(self._train(self._at(budget)), self.unseen)
        return self.scores[budget]

    def rivals(self, budget: float) -> dict[str, Point]:
        terms = self._at(budget)
        sample = Sample(self.seen, terms, 40_000)
        tuned = {
            "headroom": rivals.tuned_headroom(sample),
            "auto-bandwidth": rivals.tuned_auto_bandwidth(sample),
        }
        return {name: Point.of(score(each, terms, self.unseen)) for name, each in tuned.items()}

    def least_budget(self, target: float, most: float, progress: Progress) -> float | None:
        """Search the round numbers between the budgets already tried. More is taken as better."""
        enough = [budget for budget, got in self.scores.items() if got.efficiency >= target]
        high = min(enough, default=most)
        low = max((budget for budget in self.scores if budget < high), default=self.least)
        between = [budget for budget in _ROUND_BUDGETS if low < budget < high] + [high]
        before = len(self.scores)

        def reaches(budget: float) -> bool:
            progress((len(self.scores) - before) / (len(between).bit_length() + 1))
            return self.product(budget).efficiency >= target

        return between[bisect_left(between, True, key=reaches)] if reaches(high) else None

    def _at(self, budget: float) -> Terms:
        return structs.replace(self.terms, updates_per_hour=budget)

    def _train(self, terms: Terms) -> Policy:
        large = count_states(Model.of(terms, 1, 1)) > _LARGE_STATES
        seen, levels = self.seen, _FEW_LEVELS if large else None
        if isinstance(seen, Generated):
            loads = spaced_loads(seen.low, seen.high, levels)
            return train_exact(terms, seen.holding, loads, Estimator())
        return Fitter(terms, seen, levels, effort=_FIT_EFFORT).stages(seen)[-1]


def plan(
    terms: Terms,
    traffic: Traffic,
    budgets: Sequence[float] = (),
    target: float | None = None,
    blocking: float = 0.01,
    progress: Progress = silent,
) -> Plan:
    """With no `budgets`, sweep up to the rate of an update at every event, and the link's own."""
    trials = _Trials(terms, traffic)
    every = score(rivals.Ladder(range(terms.k_min, terms.k_max + 1)), terms, trials.unseen)
    svc, pvp = Point.of(every), Point.of(score(rivals.Ladder([terms.k_max]), terms, trials.unseen))
    sweep = _sweep(max(svc.updates_per_hour, HOUR / traffic.holding))
    budgets = sorted(set(budgets or (terms.updates_per_hour, *sweep)))
    if budgets[0] < trials.least:
        raise InputError(
            f"A budget of {budgets[0]:g} is under one update in {_MOST_STAYS:,} mean stays. "
            f"Give `budgets=` above {trials.least:.2g} an hour."
        )
    sweeping, points = part(progress, 0, 0.6 if target else 1), []
    with ThreadPoolExecutor(1) as pool:
        limits = pool.submit(bounds, terms, budgets, trials.unseen)
        others = pool.map(trials.rivals, budgets)
        for done, budget in enumerate(budgets):
            sweeping(done / len(budgets))
            trials.product(budget)
    for budget, tuned, limit in zip(budgets, others, limits.result(), strict=True):
        bound = replace(svc, efficiency=limit, bandwidth_bps=limit * svc.bandwidth_bps)
        tuned["bound"] = replace(bound, updates_per_hour=min(budget, svc.updates_per_hour))
        points.append(
            BudgetPoint(**vars(Point.of(trials.product(budget))), budget=budget, rivals=tuned)
        )
    least = None
    if target and target <= pvp.efficiency:
        least = 0.0
    elif target:
        most = float(f"{max(10 * every.peak_updates_per_hour, budgets[-1]):.1g}")
        least = trials.least_budget(target, most, part(progress, 0.6, 1))
    sizing = size(terms, traffic, blocking)
    return Plan(terms, points, svc, pvp, target, least, sizing, every.hours)


def _sweep(every_event: float) -> list[float]:
    """Six steps of 1, 2, 5, the last of which about affords an update at every event."""
    steps = [float(f"{digit}e{power}") for power in range(-5, 9) for digit in (1, 2, 5)]
    return [step for step in steps if step <= 1.5 * every_event][-6:]
