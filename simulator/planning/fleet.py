"""One row of a fleet's report: a link's load, how it fares, and what to change."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np
from msgspec import structs

from headend.controller.config.settings import Entry
from headend.policies.policy import Policy
from headend.policies.rules import Rules
from headend.policies.terms import MAX_CHANNELS, Terms, channel_range
from headend.simulator.events import events
from headend.simulator.fitting.fit import HeldOut
from headend.simulator.per_user import score as per_user
from headend.simulator.per_user.chunks import Mix
from headend.simulator.per_user.score import PerUserScore
from headend.simulator.planning.budgets import least_budget, lowest_budget
from headend.simulator.planning.sizing import busiest_hour, channels_for_log
from headend.simulator.scoring.replay import Replay
from headend.simulator.scoring.score import Score, score
from headend.simulator.traffic import HOUR, Trace
from headend.units import format_rate

BLOCKING, EFFICIENCY = 0.01, 0.9
"""By default, a link needs a change if it refuses a larger share, or is less efficient."""


@dataclass(frozen=True)
class LinkRow:
    """One link of a fleet. A figure that couldn't be worked out is None, and `advice` says why."""

    link: str
    entry: str | None
    """The entry of `links` that it runs under."""
    stays: int
    mean_load: float
    peak_load: float
    """In erlangs: the mean number who want the link, over the log and in its own busiest hour."""
    denied_share: float | None = None
    efficiency: float | None = None
    fair_efficiency: float | None = None
    """On a per-user link, where it is the measure that advice goes by."""
    advice: list[str] = field(default_factory=list)
    """What to change. Empty if nothing."""
    capacity_needed_bps: float | None = None
    """If it refuses too many."""
    least_budget: float | None = None
    """From `plan_fleet`: the least that reaches the target, at the capacity that is needed."""
    budgets: dict[float, float] = field(default_factory=dict)
    """From `plan_fleet`: the measure at each budget that was asked for."""
    result: Score | PerUserScore | HeldOut | None = None
    """All that was measured."""
    policy: Policy | Path | None = None
    """From `train_fleet`: the file that was written, or else the policy itself."""

    def with_advice(self, advice: str) -> "LinkRow":
        return replace(self, advice=[*self.advice, advice])


def measure(result: Score | PerUserScore) -> float:
    """The efficiency that advice goes by."""
    return result.fair_efficiency if isinstance(result, PerUserScore) else result.efficiency


def load_row(link: str, entry: Entry | None, trace: Trace, whole: Trace) -> LinkRow:
    """A row with the load alone. `whole` is the log that the link's stays are a part of."""
    last = whole.begin + max(whole.seconds, 1.0)
    load = float((np.minimum(trace.end, last) - trace.start).sum()) / (last - whole.begin)
    name = entry.name if entry else None
    return LinkRow(link, name, len(trace.start), load, busiest_hour(trace))


def with_score(
    row: LinkRow, entry: Entry, trace: Trace, result: Score | PerUserScore, blocking: float
) -> LinkRow:
    fair = result.fair_efficiency if isinstance(result, PerUserScore) else None
    row = replace(row, efficiency=result.efficiency, fair_efficiency=fair, result=result)
    # Users who have long been silent give way to arrivals, so a link may fill and refuse nobody.
    overfull = result.overfull_share if isinstance(result, Score) else 0.0
    return with_refusals(row, entry, trace, result.denied_share, blocking, overfull)


def with_refusals(
    row: LinkRow, entry: Entry, trace: Trace, denied: float, blocking: float, overfull: float = 0.0
) -> LinkRow:
    """The row with its refusals and, if they are too many, the capacity that would cure them."""
    row = replace(row, denied_share=denied)
    if max(denied, overfull) <= blocking:
        return row
    channels = channels_for_log(trace, blocking)
    if channels <= entry.terms.k_max:
        return row.with_advice("lower min_rate, to have room in fades")
    needed = _rounded_up(channels * entry.rates.min_rate)
    row = replace(row, capacity_needed_bps=needed)
    return row.with_advice(f"raise capacity to {format_rate(needed)}")


def _rounded_up(value: float) -> float:
    """To three significant digits."""
    step = 10.0 ** (math.floor(math.log10(value)) - 2)
    return math.ceil(round(value / step, 6)) * step


def with_plan(
    row: LinkRow,
    entry: Entry,
    trace: Trace,
    budgets: Sequence[float],
    target: float | None,
    blocking: float,
    mix: Mix | None,
) -> LinkRow:
    """Score the built-in tables on the whole log. With no `target`, a good link is left alone."""
    own, score_at = entry.terms.updates_per_hour, _scorer(entry, trace, mix)

    def reached(budget: float) -> float:
        return measure(score_at(budget))

    row = with_score(row, entry, trace, score_at(own), blocking)
    row = replace(row, budgets={budget: reached(budget) for budget in budgets})
    if capacity := row.capacity_needed_bps:
        # A full link needs few updates, so the budget is chosen for the capacity that is advised.
        rates = entry.rates
        try:
            channels = channel_range(capacity, rates.min_rate, rates.max_rate, equal=False)
        except ValueError:
            return row.with_advice(f"split it, since a link has at most {MAX_CHANNELS:,} channels")
        terms = Terms(capacity, *channels, own, entry.terms.bucket)
        score_at = _scorer(replace(entry, terms=terms), trace, mix)
    wanted = target or EFFICIENCY
    if not target and reached(own) >= wanted:
        return row
    # Ten tokens for each arrival and departure of the busiest hour are more than can be used.
    busiest = np.bincount(((trace.start - trace.begin) / HOUR).astype(int)).max()
    most = max(float(f"{20 * busiest:.1g}"), own)
    least = least_budget(reached, wanted, [own, *budgets], lowest_budget(trace), most)
    if least is None:
        return row.with_advice(f"no budget reaches {wanted:g}")
    row = replace(row, least_budget=least)
    if reached(own) >= wanted:
        return row
    return row.with_advice(f"raise updates_per_hour to {least:.10g}")


def _scorer(entry: Entry, trace: Trace, mix: Mix | None) -> Callable[[float], Score | PerUserScore]:
    """The built-in tables' score at a budget."""
    chunks = [] if entry.per_user else list(events(trace, entry.terms.k_max))

    @cache
    def score_at(budget: float) -> Score | PerUserScore:
        terms = structs.replace(entry.terms, updates_per_hour=budget)
        if entry.per_user:
            return per_user.score(per_user.LinkTraffic(terms, entry.rates, trace, mix))
        return score(Replay(Rules.of(terms)), terms, trace, chunks=iter(chunks))

    return score_at
