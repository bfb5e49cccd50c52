"""Scores the built-in tables, and tunes and scores their rivals, at each of several budgets."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

from msgspec import structs

from headend.errors import InputError
from headend.parallel import in_parallel
from headend.policies.per_user.terms import Rates
from headend.policies.terms import Terms
from headend.progress import Progress, part, silent
from headend.simulator.fitting.fit import halves
from headend.simulator.per_user.chunks import Mix
from headend.simulator.per_user.score import LinkTraffic
from headend.simulator.planning.sharing import (
    MOST_TOKENS_A_STAY,
    SharingPoint,
    SharingTrials,
    condensed,
    tokens_a_stay,
)
from headend.simulator.planning.sizing import Sizing, denied_share, size
from headend.simulator.scoring import rivals
from headend.simulator.scoring.bound import bounds
from headend.simulator.scoring.comparison import TUNERS
from headend.simulator.scoring.sample import Sample
from headend.simulator.scoring.score import Score, score, simulate
from headend.simulator.traffic import HOUR, Generated, Traffic

_RIVALS = ("root", "headroom", "auto-bandwidth")
_TUNING_ARRIVALS = 20_000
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
    comparison: list[SharingPoint]
    """Both kinds of sharing: at the link's own budget, and those asked for or a sweep's lower."""
    suits: str
    """`equal` or `per-user`: the better at the link's own budget, if users are told one by one."""
    sharing: str
    """The one that the link is configured for."""
    denied_share: float
    """Of all of the traffic's arrivals, at any budget."""


class _Trials:
    """Rivals are tuned on `seen`, and all are scored on `unseen`: for a log, its two halves."""

    def __init__(self, terms: Terms, traffic: Traffic) -> None:
        self.terms, self.least = terms, lowest_budget(traffic)
        self.seen = self.unseen = traffic
        if not isinstance(traffic, Generated):
            self.seen, self.unseen = halves(traffic)
        self.sample = Sample(self.seen, terms, _TUNING_ARRIVALS)
        self.scores: dict[float, Score] = {}

    def product(self, budget: float) -> Score:
        if budget not in self.scores:
            self.scores[budget] = simulate(self._at(budget), self.unseen)
        return self.scores[budget]

    def compare(self, budget: float, _: Progress) -> dict[str, Point]:
        """Score the product, and return the rivals' scores."""
        self.product(budget)
        terms = self._at(budget)
        sample = self.sample.at(terms)
        tuned = {name: TUNERS[name](sample) for name in _RIVALS}
        return {name: Point.of(score(each, terms, self.unseen)) for name, each in tuned.items()}

    def _at(self, budget: float) -> Terms:
        return structs.replace(self.terms, updates_per_hour=budget)


def lowest_budget(traffic: Traffic) -> float:
    return HOUR / traffic.holding / _MOST_STAYS


def least_budget(
    reached: Callable[[float], float],
    target: float,
    tried: Collection[float],
    lowest: float,
    most: float,
    progress: Progress = silent,
) -> float | None:
    """Search the round numbers between the budgets already `tried`. More is taken as better."""
    high = min((budget for budget in tried if reached(budget) >= target), default=most)
    low = max((budget for budget in tried if budget < high), default=lowest)
    between = [budget for budget in _ROUND_BUDGETS if low < budget < high] + [high]
    steps = count()

    def reaches(budget: float) -> bool:
        progress(next(steps) / (len(between).bit_length() + 1))
        return reached(budget) >= target

    return between[bisect_left(between, True, key=reaches)] if reaches(high) else None


def plan(
    terms: Terms,
    traffic: Traffic,
    budgets: Sequence[float] = (),
    target: float | None = None,
    blocking: float = 0.01,
    progress: Progress = silent,
    rates: Rates | None = None,
    mix: Mix | None = None,
    per_user: bool = False,
) -> Plan:
    """With no `budgets`, sweep up to the rate of an update at every event, and the link's own.

    On a `per_user` link, `target` is the fair efficiency of per-user sharing.
    """
    trials = _Trials(terms, traffic)
    every = score(rivals.Ladder(range(terms.k_min, terms.k_max + 1)), terms, trials.unseen)
    svc, pvp = Point.of(every), Point.of(score(rivals.Ladder([terms.k_max]), terms, trials.unseen))
    sweep = _sweep(max(svc.updates_per_hour, HOUR / traffic.holding))
    modest = [each for each in sweep if tokens_a_stay(traffic, each) <= MOST_TOKENS_A_STAY]
    compared = sorted({*(budgets or modest), terms.updates_per_hour})
    budgets = sorted(set(budgets or (terms.updates_per_hour, *sweep)))
    if budgets[0] < trials.least:
        raise InputError(
            f"A budget of {budgets[0]:g} is under one update in {_MOST_STAYS:,} mean stays. "
            f"Give `budgets=` above {trials.least:.2g} an hour."
        )
    sweeping, points = part(progress, 0, 0.5), []
    jobs: list[Callable[[Progress], Any]] = [partial(bounds, terms, budgets, trials.unseen)]
    jobs += [partial(trials.compare, budget) for budget in budgets]
    limits, *others = in_parallel(lambda job, report: job(report), jobs, sweeping)
    for budget, tuned, limit in zip(budgets, others, limits, strict=True):
        bound = replace(svc, efficiency=limit, bandwidth_bps=limit * svc.bandwidth_bps)
        tuned["bound"] = replace(bound, updates_per_hour=min(budget, svc.updates_per_hour))
        points.append(
            BudgetPoint(**vars(Point.of(trials.product(budget))), budget=budget, rivals=tuned)
        )
    sample = condensed(trials.unseen, compared[-1])
    kinds = SharingTrials(LinkTraffic(terms, rates or Rates.of(terms), sample, mix))
    sharing = in_parallel(kinds.compare, compared, part(progress, 0.5, 0.8 if target else 1))

    def reached(budget: float) -> float:
        return (
            kinds.per_user(budget).fair_efficiency
            if per_user
            else trials.product(budget).efficiency
        )

    least = None
    if target and target <= (kinds.fixed().fair_efficiency if per_user else pvp.efficiency):
        least = 0.0
    elif target:
        most = float(f"{max(10 * every.peak_updates_per_hour, budgets[-1]):.1g}")
        tried = compared if per_user else budgets
        least = least_budget(reached, target, tried, trials.least, most, part(progress, 0.8, 1))
    sizing = size(terms, traffic, blocking)
    suits = sharing[compared.index(terms.updates_per_hour)].suits
    configured = "per-user" if per_user else "equal"
    rest = every.hours, sharing, suits, configured, denied_share(traffic, terms.k_max)
    return Plan(terms, points, svc, pvp, target, least, sizing, *rest)


def _sweep(every_event: float) -> list[float]:
    """Six steps of 1, 2, 5, the last of which about affords an update at every event."""
    steps = [float(f"{digit}e{power}") for power in range(-5, 9) for digit in (1, 2, 5)]
    return [step for step in steps if step <= 1.5 * every_event][-6:]
