"""Makes three policies for a log, each fitted more closely, and keeps the best on unseen days.

default    exact tables at the log's loads, with the default estimator
tuned      exact tables, with the estimator and the stay that they assume chosen on the log
adjusted   those tables, improved on the log itself
"""

from collections.abc import Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product

import numpy as np

from headend.errors import InputError
from headend.parallel import cores
from headend.policies.policy import Estimator, Policy
from headend.policies.solver.iteration import count_states
from headend.policies.solver.model import Model
from headend.policies.solver.training import DEFAULT_LEVELS, train_exact
from headend.policies.terms import Terms
from headend.progress import Progress, part, silent
from headend.simulator.fitting.adjustment import adjust
from headend.simulator.planning.sizing import denied_share
from headend.simulator.scoring.sample import Sample
from headend.simulator.scoring.score import simulate
from headend.simulator.traffic import DAY, Trace

STAGES = ("default", "tuned", "adjusted")
MIN_STAYS = 20

_ASSUMED_STAYS = (1.0, 0.25, 0.5)
_MEMORIES = (2.0, 1.0, 4.0, 0.5, 6.0, 0.25, 10.0, 0.12, 0.06)
_MARGINS = (1.0, 1.2, 1.45)
_HYSTERESES = (0.25, 1.0, 0.0)
"""Each starts with its default, which therefore wins a tie."""

_MOST_LEVELS = 36
_STATES = 4.5e6
"""The states to solve in all, about two seconds' worth, beyond which the search narrows."""

_SAMPLE_ARRIVALS = 36_000
_FEWEST_ROUNDS, _MOST_ROUNDS = 8, 60
_ADJUSTING_WORK = 2e6
"""The rounds times the events of one trial."""


@dataclass(frozen=True)
class HeldOut:
    """Each half of the log, scored under policies that were fitted to the other half."""

    efficiency: float
    """That of the stage that was kept."""
    kept: str
    stages: dict[str, float]
    days: tuple[float, float]
    """The length of each half."""
    built_in_efficiency: float
    """That of the built-in tables on the same halves."""
    denied_share: float
    """Of the whole log's arrivals, under any policy."""


def halves(trace: Trace) -> tuple[Trace, Trace]:
    """Cut at the middle arrival, or at the nearest whole day if there are several."""
    middle = float(trace.start[len(trace.start) // 2])
    for cut in (round(middle / DAY) * DAY, middle):
        first, second = trace.between(-np.inf, cut), trace.between(cut, np.inf)
        fewest = min(len(first.start), len(second.start))
        enough = fewest >= max(len(trace.start) // 4, MIN_STAYS // 2)
        if enough and first.seconds > 0 and second.seconds > 0:
            return first, second
    raise InputError(
        f"The log is too short to fit to: it needs {MIN_STAYS} stays or more, spread over time. "
        "Give a longer one, or give a `load=` and `holding=` instead."
    )


def fit(
    terms: Terms,
    trace: Trace,
    levels: int | None = None,
    fixed: Mapping[str, float] | None = None,
    progress: Progress = silent,
) -> tuple[Policy, HeldOut]:
    """The policy for the whole log. `fixed` holds any of the estimator's settings not to choose."""
    parts = halves(trace)
    fitter = Fitter(terms, trace, levels, fixed, part(progress, 0, 0.3))
    totals = np.zeros(len(STAGES))
    for index, (seen, unseen) in enumerate((parts, parts[::-1])):
        stages = fitter.stages(seen, part(progress, 0.3 + 0.2 * index, 0.5 + 0.2 * index))
        totals += [simulate(policy, unseen).efficiency * unseen.seconds for policy in stages]
    scores = dict(zip(STAGES, (totals / sum(p.seconds for p in parts)).tolist(), strict=True))
    kept = max(scores, key=scores.__getitem__)
    policy = fitter.stages(trace, part(progress, 0.7, 1), kept)[-1]
    days = parts[0].seconds / DAY, parts[1].seconds / DAY
    built_in = np.average([simulate(terms, half).efficiency for half in parts], weights=days)
    denied = denied_share(trace, terms.k_max)
    return policy, HeldOut(scores[kept], kept, scores, days, float(built_in), denied)


class Fitter:
    """Solves the tables once, for the loads and mean stay of a log, and then fits to its parts."""

    def __init__(
        self,
        terms: Terms,
        trace: Trace,
        levels: int | None = None,
        fixed: Mapping[str, float] | None = None,
        progress: Progress = silent,
    ) -> None:
        if not 1e-3 <= trace.holding <= 1e8:
            raise InputError(
                f"The log's mean stay is {trace.holding:.3g} s. Check `time_unit=` and its columns."
            )
        # A state takes longer to solve, the larger the bucket.
        states = count_states(Model.of(terms, 1, 1)) * max(terms.bucket / 10, 1)
        tables = int(_STATES / states)
        levels = levels or int(np.clip(tables // 3, DEFAULT_LEVELS, _MOST_LEVELS))
        stays = _ASSUMED_STAYS[: max(tables // levels, 1)]
        self.terms, self.fixed = terms, dict(fixed or {})
        self.exact = [
            train_exact(
                terms,
                trace.holding,
                _loads(terms, trace, levels, stay),
                Estimator(**self.fixed),
                progress=part(progress, index / len(stays), (index + 1) / len(stays)),
                assumed_stay=stay,
            )
            for index, stay in enumerate(stays)
        ]

    def stages(
        self, trace: Trace, progress: Progress = silent, last: str = STAGES[-1]
    ) -> list[Policy]:
        """The policy of each stage, up to `last`."""
        policies = [self.exact[0]]
        sample = Sample(trace, self.terms, _SAMPLE_ARRIVALS)
        with ThreadPoolExecutor(cores()) as pool:
            if last != "default":
                policies.append(self._tuned(sample, pool))
            if last == "adjusted":
                work = sample.events + policies[-1].bank.size / 16
                rounds = int(np.clip(_ADJUSTING_WORK / work, _FEWEST_ROUNDS, _MOST_ROUNDS))
                keep_memory = bool(self.fixed.keys() & {"memory", "gain"})
                policies.append(adjust(policies[-1], sample, rounds, keep_memory, pool, progress))
        return policies

    def _tuned(self, sample: Sample, pool: Executor) -> Policy:
        """Search a grid. Hysteresis matters least, so a mean over it steadies the rest."""
        memories = [self.fixed["memory"]] if "memory" in self.fixed else _MEMORIES
        widths = [self.fixed["hysteresis"]] if "hysteresis" in self.fixed else _HYSTERESES
        gain = self.fixed.get("gain", 0.0)
        candidates: list[Policy] = [
            exact.amended(estimator=Estimator(memory, gain, width, margin))
            for exact, memory, margin, width in product(
                self.exact, memories[:1] if gain else memories, _MARGINS, widths
            )
        ]
        scores = np.reshape(list(pool.map(sample.score, candidates)), (-1, len(widths)))
        best = int(scores.mean(axis=1).argmax())
        width = int(scores[best].argmax())
        return candidates[best * len(widths) + width]


def _loads(terms: Terms, trace: Trace, levels: int, stay: float) -> list[float]:
    """Levels that cover every load up to the log's highest, closest where it spends its time."""
    window = min(2 * stay * trace.holding, trace.seconds)

    def roots(times: np.ndarray) -> np.ndarray:
        count = trace.start.searchsorted(times, "right") - trace.start.searchsorted(times - window)
        return np.asarray(np.sqrt(count * (trace.holding / window)))

    at_arrivals = roots(trace.start[:: len(trace.start) // 5000 + 1])
    top = min(1.05 * np.quantile(at_arrivals, 0.995), (1.5 * terms.k_max / stay) ** 0.5)
    edges = np.linspace(0, top, 101)
    usual = np.histogram(np.minimum(at_arrivals, top), edges)[0] / len(at_arrivals)
    shares = np.append(0, np.cumsum(0.4 * usual + 0.6 / len(usual)))
    chosen = np.interp((np.arange(levels) + 0.5) / (levels - 0.25), shares, edges)
    return sorted({float(f"{root**2:.6g}") for root in chosen})
