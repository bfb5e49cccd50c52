"""Equal and per-user sharing side by side, by fair efficiency and retunes."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from headend.progress import Progress
from headend.simulator.per_user.score import LinkTraffic, PerUserScore, score, score_rival
from headend.simulator.traffic import DAY, HOUR, Classes, Generated, Traffic

_WORTH_IT = 0.005
"""The least gain in fair efficiency for which per-user sharing is advised."""
MOST_TOKENS_A_STAY = 50
"""Past this both kinds are nearly perfect, so a sweep compares no higher budget."""
_RETUNES, _FEWEST_STAYS, _PIECES = 1e6, 40, 23


def tokens_a_stay(traffic: Traffic, budget: float) -> float:
    return budget * traffic.holding / HOUR


def condensed(traffic: Traffic, budget: float) -> Traffic:
    """A run costs as much as its retunes, so cut long traffic down, over its range of loads."""
    arrivals = _RETUNES / max(tokens_a_stay(traffic, budget), 10.0)
    seconds = max(arrivals / traffic.rate, _FEWEST_STAYS * traffic.holding)
    if seconds > 0.9 * traffic.seconds:
        return traffic
    if isinstance(traffic, Generated):
        cycles = max(round(seconds * traffic.peaks_per_day / DAY), 1)
        return replace(
            traffic, seconds=seconds, peaks_per_day=cycles * DAY / seconds, stepped=False
        )
    # The start of each of several equal parts, joined up. A prime number misses the daily rhythm.
    span, kept_span = traffic.seconds / _PIECES, seconds / _PIECES
    piece, into = np.divmod(traffic.start - traffic.begin, span)
    kept = (into < kept_span) & (piece < _PIECES)
    shift = piece[kept] * (span - kept_span)
    classes = traffic.classes and Classes(traffic.classes.names, traffic.classes.codes[kept])
    start, end = traffic.start[kept] - shift, traffic.end[kept] - shift
    return replace(traffic, start=start, end=end, rows=None, classes=classes)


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
