"""Bandwidth against the budget, beside the rivals, and both kinds of sharing against retunes."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from headend.simulator.charts import chart
from headend.simulator.planning.budgets import Plan

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STYLES = {"root": "C4d-", "headroom": "C1s-", "auto-bandwidth": "C2^-", "bound": "k:"}


def draw_plan(plan: Plan, path: Path) -> None:
    with chart(path, 8 if plan.sharing == "per-user" else 12, 5) as figure:
        if plan.sharing == "per-user":
            right = figure.subplots()
        else:
            left, right = figure.subplots(1, 2, width_ratios=(3, 2))
            _plot_budgets(plan, left)
        _plot_sharing(plan, right)
        figure.suptitle(f"{plan.denied_share:.2%} of arrivals are refused", fontsize="medium")


def _plot_sharing(plan: Plan, axes: "Axes") -> None:
    for kind, style in (("per_user", "C3o-"), ("equal", "C0o-")):
        scores = [getattr(point, kind) for point in plan.comparison]
        retunes = [score.retunes_per_stay for score in scores]
        fairness = [score.fair_efficiency for score in scores]
        axes.plot(retunes, fairness, style, label=f"sharing: {kind.replace('_', '-')}")
    axes.set(xlabel="retunes a stay", ylabel="fair efficiency")
    axes.legend(loc="lower right")


def _plot_budgets(plan: Plan, axes: "Axes") -> None:
    budgets = [point.budget for point in plan.budgets]
    size, unit = (1e6, "Mbps") if plan.svc.bandwidth_bps >= 1e6 else (1e3, "kbps")
    best = plan.svc.bandwidth_bps / size
    axes.axhline(best, color="grey", lw=0.8, label="an update at every event (SVC)")
    axes.plot(budgets, [p.bandwidth_bps / size for p in plan.budgets], "C0o-", label="headend")
    for name, style in _STYLES.items():
        rates = [point.rivals[name].bandwidth_bps / size for point in plan.budgets]
        axes.plot(budgets, rates, style, lw=1.1, ms=4, zorder=1.9, label=name)
    if plan.target and plan.least_budget:
        label = f"{plan.target:g} takes {plan.least_budget:,.10g}"
        axes.plot(plan.least_budget, plan.target * best, "C3*", ms=12, label=label)
    axes.set(xscale="log", xlabel="budget, updates an hour", ylabel=f"bandwidth a user, {unit}")
    axes.set_xticks(budgets, [f"{budget:,.10g}" for budget in budgets])
    axes.minorticks_off()
    shares = axes.secondary_yaxis(
        "right", (partial(np.multiply, 1 / best), partial(np.multiply, best))
    )
    shares.set_ylabel("efficiency")
    axes.legend(loc="lower right")
