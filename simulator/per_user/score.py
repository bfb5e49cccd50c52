"""Scores a per-user link and its rivals, from the first arrival to the last.

With f a user's fair share and w its weight:

    fair efficiency = exp(integral of sum of w log(rate / f)  /  integral of sum of w)
    efficiency = integral of sum of rates  /  integral of sum of f
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from headend.errors import InputError
from headend.policies.per_user.terms import PerUserRules, Rates
from headend.policies.terms import Terms
from headend.progress import Progress, silent
from headend.simulator.per_user import replay, rivals
from headend.simulator.per_user.chunks import Chunk, Mix, chunks
from headend.simulator.per_user.replay import Decisions, PerUserReplay
from headend.simulator.per_user.rivals import Strategy
from headend.simulator.scoring import score as equal
from headend.simulator.scoring.comparison import split_names
from headend.simulator.scoring.sample import condensed
from headend.simulator.scoring.search import hill_climb
from headend.simulator.traffic import HOUR, Generated, Traffic

RIVALS = ("equal", "fixed", "hold")
_TUNING_ARRIVALS, _TUNING_ARRIVALS_OF_A_LOG = 30_000, 150_000
_HOLDS = [2 ** (power / 2) for power in range(-8, 9)]
"""In token times."""
_HEADROOMS = [0.0, 0.005, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.14, 0.2, 0.27, 0.35, 0.45, 0.6]

Observer = Callable[[Chunk, Decisions], None]
"""Called at least once for each chunk."""


@dataclass(frozen=True)
class PerUserScore:
    fair_efficiency: float
    retunes_per_stay: float
    """For each stay that was admitted."""
    under_half_share: float
    """The share of user-time spent at less than half of the fair share."""
    efficiency: float
    bandwidth_bps: float
    """The mean rate of a user."""
    retunes: int
    retunes_per_user_hour: float
    mean_users: float
    arrivals: int
    denied_share: float
    hours: float


@dataclass(frozen=True)
class LinkTraffic:
    """A link and its traffic."""

    terms: Terms
    rates: Rates
    traffic: Traffic
    mix: Mix | None = None

    @cached_property
    def rules(self) -> PerUserRules:
        return PerUserRules.of(self.terms, self.rates)

    def chunks(self) -> Iterator[Chunk]:
        return chunks(self.traffic, self.terms.capacity, self.rates, self.mix)


def score(
    scenario: LinkTraffic,
    strategy: Strategy | None = None,
    observers: Sequence[Observer] = (),
    progress: Progress = silent,
) -> PerUserScore:
    """Score the product, or a rival. Observers also see what follows the last arrival."""
    traffic, link, figures = scenario.traffic, None, None
    for chunk in scenario.chunks():
        link = link or PerUserReplay(scenario.rules, float(chunk.start[0]), strategy)
        if not len(chunk.start):  # the last chunk, in which users only leave
            figures = _figures(link)
            if not observers:
                break
        for decisions in link.run(chunk):
            for observe in observers:
                observe(chunk, decisions)
        progress(min((chunk.until - traffic.begin) / max(traffic.seconds, 1e-9), 1.0))
    if figures is None:
        raise InputError(equal.TOO_SHORT)
    return figures


def rival_names(asked: Iterable[str]) -> list[str]:
    names: list[str] = []
    for name in split_names(asked):
        if name not in (*RIVALS, "all"):
            known = ", ".join(RIVALS)
            raise InputError(f"A per-user link has no rival {name!r}. Choose from {known}, or all.")
        names += RIVALS if name == "all" else [name]
    return list(dict.fromkeys(names))


def score_rival(name: str, scenario: LinkTraffic, progress: Progress = silent) -> PerUserScore:
    if name == "fixed":  # only the minimum has room for everyone who must be admitted
        strategy = rivals.scheduled(scenario.rules.minimum, np.empty(0), np.empty(0))
    else:
        strategy = _equal_sharing(scenario) if name == "equal" else _tuned_hold(scenario)
    return score(scenario, strategy, progress=progress)


def _equal_sharing(scenario: LinkTraffic) -> Strategy:
    """The rates that equal sharing gives on the built-in tables, at the same budget."""
    terms, parts = scenario.terms, []
    equal.simulate(terms, scenario.traffic, [lambda _, changes: parts.append(changes.copy())])
    changes, first = np.concatenate(parts), terms.capacity / terms.k_max
    return rivals.scheduled(first, changes["time"], terms.capacity / changes["channels"])


def _tuned_hold(scenario: LinkTraffic) -> Strategy:
    """Tuned on the traffic that it is scored on, or on a sample if that is long."""
    traffic, token_time = scenario.traffic, 1 / scenario.terms.refill
    arrivals = _TUNING_ARRIVALS if isinstance(traffic, Generated) else _TUNING_ARRIVALS_OF_A_LOG
    sample = replace(scenario, traffic=condensed(traffic, arrivals))

    def fairness(hold: float, headroom: float) -> float:
        return score(sample, rivals.holding(hold, headroom)).fair_efficiency

    # Far more holds than arrivals would only take long.
    holds = sorted({max(hold * token_time, 0.1 / traffic.rate) for hold in _HOLDS})
    return rivals.holding(*hill_climb(fairness, holds, _HEADROOMS))


def _figures(link: PerUserReplay) -> PerUserScore:
    totals, seconds = link.totals.tolist(), link.seconds
    user_time = totals[replay.USER_TIME]
    admitted, denied = totals[replay.ADMITTED], totals[replay.DENIED]
    if not admitted:
        raise InputError(equal.NO_ROOM)
    if not user_time:
        raise InputError(equal.TOO_SHORT)
    return PerUserScore(
        fair_efficiency=link.fair_efficiency,
        retunes_per_stay=totals[replay.RETUNES] / admitted,
        under_half_share=totals[replay.UNDER_HALF_TIME] / user_time,
        efficiency=totals[replay.RATE_TIME] / totals[replay.SHARE_TIME],
        bandwidth_bps=totals[replay.RATE_TIME] / user_time,
        retunes=int(totals[replay.RETUNES]),
        retunes_per_user_hour=totals[replay.RETUNES] / user_time * HOUR,
        mean_users=user_time / seconds,
        arrivals=int(admitted + denied),
        denied_share=denied / (admitted + denied),
        hours=seconds / HOUR,
    )
