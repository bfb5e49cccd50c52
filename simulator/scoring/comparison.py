"""Scores the rivals, by name, on the same traffic as a policy."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from headend.errors import InputError
from headend.policies.policy import Policy
from headend.policies.rules import terms_of
from headend.policies.terms import Terms
from headend.progress import Progress, silent
from headend.simulator.scoring import rivals
from headend.simulator.scoring.bound import bounds
from headend.simulator.scoring.replay import Strategy
from headend.simulator.scoring.root_rule import tuned_root_rule
from headend.simulator.scoring.sample import Sample
from headend.simulator.scoring.score import Score, score
from headend.simulator.traffic import Traffic

_LADDERS = {f"argiriou-{number}": rungs for number, rungs in enumerate(rivals.ARGIRIOU, 1)}
_QUARTERS = {"15-minute": 1, "cisco": 4}

TUNERS: dict[str, Callable[[Sample], Strategy]] = {
    "root": tuned_root_rule,
    "headroom": rivals.tuned_headroom,
    "auto-bandwidth": rivals.tuned_auto_bandwidth,
    "fixed-margin": rivals.tuned_fixed_margin,
}


@dataclass(frozen=True)
class OfflineBound:
    """No strategy that keeps the budget passes this, even if it knows the future."""

    efficiency: float


def split_names(asked: Iterable[str]) -> list[str]:
    """Each item may be a list with commas, in any letter case."""
    return [name.strip().lower() for item in asked for name in item.split(",")]


def rival_names(policy: Policy | Terms, fading: bool, asked: Iterable[str]) -> list[str]:
    """Check the names that were asked for. `all` and `argiriou` each stand for several."""
    terms = terms_of(policy)
    ladders = list(_LADDERS) if (terms.k_min, terms.k_max) == (4, 10) else []
    tuned = ["headroom", "auto-bandwidth", "root", *(["fixed-margin"] if fading else [])]
    counting = [] if isinstance(policy, Terms) else list(_QUARTERS)
    known = ["svc", "pvp", *ladders, *tuned, *counting, "bound"]
    names: list[str] = []
    for name in split_names(asked):
        if name.startswith("argiriou") and not ladders:
            raise InputError("The Argiriou ladders exist only for a link of 4 to 10 channels.")
        if name in _QUARTERS and not counting:
            raise InputError(
                f"The rival {name} picks among trained tables. Give the link a policy."
            )
        if name not in (*known, *TUNERS, "all", "argiriou"):
            raise InputError(f"No rival is named {name!r}. Choose from {', '.join(known)}, or all.")
        names += {"all": known, "argiriou": ladders}.get(name, [name])
    return list(dict.fromkeys(names))


def score_rival(
    name: str, policy: Policy | Terms, traffic: Traffic, progress: Progress = silent
) -> Score | OfflineBound:
    terms = terms_of(policy)
    if name == "bound":
        return OfflineBound(bounds(terms, [terms.updates_per_hour], traffic, progress)[0])
    strategy: Strategy
    if name in TUNERS:
        strategy = TUNERS[name](Sample(traffic, terms))
    elif isinstance(policy, Policy) and name in _QUARTERS:
        strategy = rivals.ArrivalCounting(policy, _QUARTERS[name])
    else:
        extremes = {"svc": range(terms.k_min, terms.k_max + 1), "pvp": [terms.k_max]}
        strategy = rivals.Ladder({**_LADDERS, **extremes}[name])
    return score(strategy, terms, traffic, progress=progress)
