"""Scores the rivals, by name, on the same traffic as a policy."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from headend.errors import InputError
from headend.policies.policy import Policy
from headend.policies.terms import Terms
from headend.progress import Progress, silent
from headend.simulator.scoring import rivals
from headend.simulator.scoring.bound import bounds
from headend.simulator.scoring.replay import Strategy
from headend.simulator.scoring.sample import Sample
from headend.simulator.scoring.score import Score, score
from headend.simulator.traffic import Traffic

_LADDERS = {f"argiriou-{number}": rungs for number, rungs in enumerate(rivals.ARGIRIOU, 1)}


@dataclass(frozen=True)
class OfflineBound:
    """No strategy that keeps the budget passes this, even if it knows the future."""

    efficiency: float


def rival_names(terms: Terms, asked: Iterable[str]) -> list[str]:
    """Check the names that were asked for. `all` and `argiriou` each stand for several."""
    ladders = list(_LADDERS) if (terms.k_min, terms.k_max) == (4, 10) else []
    known = ["svc", "pvp", *ladders, "headroom", "auto-bandwidth", "15-minute", "cisco", "bound"]
    names: list[str] = []
    for name in (part.strip().lower() for word in asked for part in word.split(",")):
        if name.startswith("argiriou") and not ladders:
            raise InputError("The Argiriou ladders exist only for a link of 4 to 10 channels.")
        if name not in (*known, "all", "argiriou"):
            raise InputError(f"No rival is named {name!r}. Choose from {', '.join(known)}, or all.")
        names += {"all": known, "argiriou": ladders}.get(name, [name])
    return list(dict.fromkeys(names))


def score_rival(
    name: str, policy: Policy, traffic: Traffic, progress: Progress = silent
) -> Score | OfflineBound:
    terms = policy.header.terms
    if name == "bound":
        return OfflineBound(bounds(terms, [terms.updates_per_hour], traffic, progress)[0])
    makers: dict[str, Callable[[], Strategy]] = {
        "svc": lambda: rivals.Ladder(range(terms.k_min, terms.k_max + 1)),
        "pvp": lambda: rivals.Ladder([terms.k_max]),
        "headroom": lambda: rivals.tuned_headroom(Sample(traffic, terms)),
        "auto-bandwidth": lambda: rivals.tuned_auto_bandwidth(Sample(traffic, terms)),
        "15-minute": lambda: rivals.ArrivalCounting(policy, 1),
        "cisco": lambda: rivals.ArrivalCounting(policy, 4),
    }
    strategy = rivals.Ladder(_LADDERS[name]) if name in _LADDERS else makers[name]()
    return score(strategy, terms, traffic, progress=progress)
