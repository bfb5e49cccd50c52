"""Equal and per-user sharing side by side, by fair efficiency and retunes."""

from dataclasses import dataclass, replace

from msgspec import structs

from headend.progress import Progress
from headend.simulator.per_user.score import LinkTraffic, PerUserScore, score, score_rival

_WORTH_IT = 0.005
"""The least gain in fair efficiency for which per-user sharing is advised."""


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
    def __init__(self, scenario: LinkTraffic) -> None:
        self.scenario = scenario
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
