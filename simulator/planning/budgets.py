"""Scores the built-in tables, and tunes and scores their rivals, at each of several budgets."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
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
from headend.simulator.planning.sharing import SharingPoint, SharingTrials, worth_comparing
from headend.simulator.planning.sizing import Sizing, denied_share, size
from headend.simulator.scoring import rivals
from headend.simulator.scoring.bound import bounds
from headend.simulator.scoring.comparison import TUNERS
from headend.simulator.scoring.sample import Sample
from headend.simulator.scoring.score import Score, score, simulate
from headend.simulator.traffic import HOUR, Trace, Traffic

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
    """Both kinds of sharing, at the link's own budget and those asked for or worth comparing."""
    suits: str
    """`equal` or `per-user`: the better at the link's own budget, if users are told one by one."""
    sharing: str
    """The one that the link is configured for."""
    denied_share: float
    """Of all of the traffic's arrivals, at any budget."""


class _EqualTrials:
    """Rivals are tuned on a log's first half, and all are scored on its second, `unseen`."""

    def __init__(self, terms: Terms, traffic: Traffic) -> None:
        seen = self.unseen = traffic
        if isinstance(traffic, Trace):
            seen, self.unseen = halves(traffic)
        self.terms, self._sample = terms, Sample(seen, terms, _TUNING_ARRIVALS)
        self._scores: dict[float, Score] = {}
        self.svc = score(rivals.Ladder(range(terms.k_min, terms.k_max + 1)), terms, self.unseen)
        self.pvp = score(rivals.Ladder([terms.k_max]), terms, self.unseen)

    def product(self, budget: float) -> Score:
        if budget not in self._scores:
            self._scores[budget] = simulate(self._at(budget), self.unseen)
        return self._scores[budget]

    def points(self, budgets: Sequence[float], progress: Progress) -> list[BudgetPoint]:
        jobs: list[Callable[[Progress], Any]] = [partial(bounds, self.terms, budgets, self.unseen)]
        jobs += [partial(self._point, budget) for budget in budgets]
        limits, *points = in_parallel(lambda job, report: job(report), jobs, progress)
        for point, limit in zip(points, limits, strict=True):
            updates = min(point.budget, self.svc.updates_per_hour)
            point.rivals["bound"] = Point(limit, limit * self.svc.bandwidth_bps, updates)
        return points

    def _point(self, budget: float, _: Progress) -> BudgetPoint:
        terms = self._at(budget)
        tuned = {name: TUNERS[name](self._sample.at(terms)) for name in _RIVALS}
        others = {name: Point.of(score(each, terms, self.unseen)) for name, each in tuned.items()}
        return BudgetPoint(**vars(Point.of(self.product(budget))), budget=budget, rivals=others)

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
    equal = _EqualTrials(terms, traffic)
    own, lowest = terms.updates_per_hour, lowest_budget(traffic)
    sweep = _sweep(max(equal.svc.updates_per_hour, HOUR / traffic.holding))
    modest = [budget for budget in sweep if worth_comparing(traffic, budget)]
    compared = sorted({own, *(budgets or modest)})
    budgets = sorted(set(budgets or (own, *sweep)))
    if budgets[0] < lowest:
        raise InputError(
            f"A budget of {budgets[0]:g} is under one update in {_MOST_STAYS:,} mean stays. "
            f"Give `budgets=` above {lowest:.2g} an hour."
        )
    points = equal.points(budgets, part(progress, 0, 0.5))
    scenario = LinkTraffic(terms, rates or Rates.of(terms), equal.unseen, mix)
    both = SharingTrials(scenario, compared[-1])
    comparison = in_parallel(both.compare, compared, part(progress, 0.5, 0.8 if target else 1))

    def reached(budget: float) -> float:
        if per_user:
            return both.per_user(budget).fair_efficiency
        return equal.product(budget).efficiency

    least = None
    if target and target <= (both.fixed().fair_efficiency if per_user else equal.pvp.efficiency):
        least = 0.0
    elif target:
        most = float(f"{max(10 * equal.svc.peak_updates_per_hour, budgets[-1]):.1g}")
        tried = compared if per_user else budgets
        least = least_budget(reached, target, tried, lowest, most, part(progress, 0.8, 1))
    return Plan(
        terms=terms,
        budgets=points,
        svc=Point.of(equal.svc),
        pvp=Point.of(equal.pvp),
        target=target,
        least_budget=least,
        sizing=size(terms, traffic, blocking),
        hours=equal.svc.hours,
        comparison=comparison,
        suits=comparison[compared.index(own)].suits,
        sharing="per-user" if per_user else "equal",
        denied_share=denied_share(traffic, terms.k_max),
    )


def _sweep(every_event: float) -> list[float]:
    """Six steps of 1, 2, 5, the last of which about affords an update at every event."""
    steps = [float(f"{digit}e{power}") for power in range(-5, 9) for digit in (1, 2, 5)]
    return [step for step in steps if step <= 1.5 * every_event][-6:]
