"""Shows what each budget of updates would buy, and sizes the link."""

from collections.abc import Sequence
from pathlib import Path

from headend.api.traffic import Load, Log
from headend.controller.config.settings import ConfigSource, read
from headend.errors import InputError, check_range
from headend.files import AnyPath, check_chart_name, check_outputs
from headend.policies import policy_file
from headend.progress import StageProgress, silent, stage
from headend.simulator.per_user.chunks import Mix, check_mix
from headend.simulator.planning import budgets as planner
from headend.simulator.planning.budgets import Plan

_ARRIVALS = 300_000
_MAX_BUDGETS = 50


def plan(
    config: ConfigSource,
    traffic: Load | Log,
    *,
    link: str | None = None,
    budgets: Sequence[float] = (),
    target: float | None = None,
    blocking: float = 0.01,
    mix: Mix | None = None,
    plot: AnyPath | None = None,
    progress: StageProgress = silent,
) -> Plan:
    """Score the built-in tables at each budget, beside the rivals and the bound.

    Args:
        config: A configuration file, or a mapping with the same keys. It needs no policy file.
        traffic: A load, or a log: its first half is for tuning, and its second for scoring.
        link: Which entry of `links`, if there are several.
        budgets: The updates an hour to try. By default, the link's own and six more.
        target: An efficiency, to find the least budget that reaches it. On a per-user link, it
            is a fair efficiency.
        blocking: The share of arrivals that the link is sized to refuse.
        mix: On a per-user link, how common each class is, in place of the log's own classes.
        plot: A chart to draw, of bandwidth against the budget, and of both kinds of sharing.
        progress: Called with the name of each stage and the share of it that is done.
    """
    settings = read(config)
    entry = settings.pick(link)
    check_plan(budgets, target, blocking)
    check_mix(mix, entry.rates)
    check_chart_name(plot)
    check_outputs([plot], (settings.path, entry.policy, traffic.path))
    holding = None
    if isinstance(traffic, Load) and traffic.holding is None and entry.policy:
        if entry.policy in settings.policies:
            holding = settings.policies[entry.policy].header.holding
        elif entry.policy.exists():
            holding = policy_file.load(entry.policy).header.holding
    stays, asked = traffic.traffic(holding, arrivals=_ARRIVALS), list(map(float, budgets))
    report = stage(progress, "Planning")
    result = planner.plan(
        entry.terms, stays, asked, target, blocking, report, entry.rates, mix, entry.per_user
    )
    if plot:
        from headend.simulator.planning.chart import draw_plan

        draw_plan(result, Path(plot))
    return result


def check_plan(budgets: Sequence[float], target: float | None, blocking: float) -> None:
    if len(budgets) > _MAX_BUDGETS:
        raise InputError(f"Give `budgets=` up to {_MAX_BUDGETS} numbers.")
    for budget in budgets:
        check_range("budgets", budget, 1e-3, 1e7)
    check_range("target", target, 1e-12, 1)
    check_range("blocking", blocking, 1e-12, 1)
