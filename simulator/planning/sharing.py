"""Equal and per-user sharing side by side, by fair efficiency and retunes."""

from dataclasses import dataclass, replace

from msgspec import structs

from headend.progress import Progress
from headend.simulator.per_user.score import LinkTraffic, PerUserScore, score, score_rival
from headend.simulator.scoring.sample import condensed
from headend.simulator.traffic import HOUR, Traffic

_WORTH_IT = 0.005
"""The least gain in fair efficiency for which per-user sharing is advised."""
_MOST_TOKENS_A_STAY = 50
"""Past this both kinds are nearly perfect."""
_RETUNES = 1e6
"""A run costs as much as its retunes, so traffic is cut down to about so many."""


def worth_comparing(traffic: Traffic, budget: float) -> bool:
    return _tokens_a_stay(traffic, budget) <= _MOST_TOKENS_A_STAY


def _tokens_a_stay(traffic: Traffic, budget: float) -> float:
    return budget * traffic.holding / HOUR


@dataclass(frozen=True)
class SharingPoint:
    budget: float
    equal: PerUserScore
    per_user: PerUserScore

    @property
    def suits(self) -> str:
        gain = self.per_user.fair_efficiency - self.equal.fair_efficiency
        return "per-user" if gain >= _WORTH_IT else "equal"


class SharingTrials:
    def __init__(self, scenario: LinkTraffic, highest_budget: float) -> None:
        arrivals = _RETUNES / max(_tokens_a_stay(scenario.traffic, highest_budget), 10.0)
        self.scenario = replace(scenario, traffic=condensed(scenario.traffic, arrivals))
        self._scores: dict[float, PerUserScore] = {}

    def per_user(self, budget: float) -> PerUserScore:
        if budget not in self._scores:
            self._scores[budget] = score(self._at(budget))
        return self._scores[budget]

    def fixed(self) -> PerUserScore:
        return score_rival("fixed", self.scenario)

    def compare(self, budget: float, progress: Progress) -> SharingPoint:
        equal = score_rival("equal", self._at(budget), progress)
        return SharingPoint(budget, equal, self.per_user(budget))

    def _at(self, budget: float) -> LinkTraffic:
        terms = structs.replace(self.scenario.terms, updates_per_hour=budget)
        return replace(self.scenario, terms=terms)
