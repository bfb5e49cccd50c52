from typing import TYPE_CHECKING, Annotated

import typer

from headend.cli.options import ConfigFile, Json, LinkName, Plot, check_outputs, grouped, positive
from headend.cli.output import print_json, print_table, progress
from headend.cli.traffic_options import TrafficOptions
from headend.errors import InputError
from headend.units import format_rate

if TYPE_CHECKING:
    from headend.policies.terms import Terms
    from headend.simulator.planning.budgets import Plan

_ARRIVALS = 300_000
_MAX_BUDGETS, _LEAST_BUDGET, _MOST_BUDGET = 50, 1e-3, 1e7


def _share(text: str) -> float:
    text = str(text).strip()
    share = positive(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 1e-12 <= share <= 1:
        raise typer.BadParameter("give a share up to 1, such as 0.98 or 98%")
    return share


def _budgets(text: str | None) -> list[float]:
    try:
        budgets = [positive(word) for word in (text or "").replace(",", " ").split()]
    except typer.BadParameter as error:
        raise InputError(f"--budgets: {error}. Write the list like 100,200,500.") from error
    if len(budgets) > _MAX_BUDGETS or not all(_LEAST_BUDGET <= b <= _MOST_BUDGET for b in budgets):
        raise InputError(
            f"Give --budgets up to {_MAX_BUDGETS} numbers, from {_LEAST_BUDGET} to "
            f"{_MOST_BUDGET:,.0f} updates an hour."
        )
    return budgets


@grouped
def plan(
    config: ConfigFile,
    options: TrafficOptions,
    link: LinkName = None,
    budgets: Annotated[
        str | None, typer.Option(metavar="N,N,...", help="The updates an hour to try.")
    ] = None,
    target: Annotated[
        float | None,
        typer.Option(
            parser=_share, metavar="EFFICIENCY", help="Find the least budget that reaches this."
        ),
    ] = None,
    blocking: Annotated[
        float,
        typer.Option(parser=_share, metavar="SHARE", help="Size the link to refuse this share."),
    ] = 0.01,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Show what each budget would buy, beside the rivals and the bound, and size the link."""
    from headend.controller.config.settings import read
    from headend.policies import policy_file
    from headend.simulator.planning import budgets as planner

    entry, asked = read(config).pick(link), _budgets(budgets)
    check_outputs([plot], (config, entry.policy, options.trace))
    holding = None
    if options.load and not options.holding and entry.policy.exists():
        holding = policy_file.load(entry.policy).header.holding
    traffic, reading = options.traffic(holding, arrivals=_ARRIVALS)
    with progress("Planning") as report:
        result = planner.plan(entry.terms, traffic, asked, target, blocking, report)
        if plot:
            from headend.simulator.planning.chart import draw_plan

            draw_plan(result, plot)
    if json:
        print_json({**vars(result), "trace": reading})
        return
    if reading:
        print("Each was tuned on the first half of the log, and scored on the second.\n")
    _print_offers(result, entry.terms)
    _print_advice(result, entry.terms)


def _print_offers(plan: "Plan", terms: "Terms") -> None:
    rows = [
        (
            f"{'* ' * (offer.budget == terms.updates_per_hour)}{offer.budget:,.10g}",
            f"{offer.updates_per_hour:,.2f}",
            format_rate(offer.bandwidth_bps),
            *(f"{point.efficiency:.4f}" for point in (offer, *offer.rivals.values())),
        )
        for offer in plan.budgets
    ]
    print_table(("budget", "used", "bandwidth", "efficiency", *plan.budgets[0].rivals), rows)
    print(
        "\nBudgets are updates an hour; * marks the link's own. The last three are efficiencies.\n"
        f"No updates (PVP) give {format_rate(plan.pvp.bandwidth_bps)}. An update at every event "
        f"(SVC) gives {format_rate(plan.svc.bandwidth_bps)}, for "
        f"{plan.svc.updates_per_hour:,.1f} an hour."
    )


def _print_advice(plan: "Plan", terms: "Terms") -> None:
    if plan.least_budget is not None:
        print(f"An efficiency of {plan.target:g} takes {plan.least_budget:,.10g} updates an hour.")
    elif plan.target:
        print(f"No budget that was tried reaches an efficiency of {plan.target:g}.")
    sizing = plan.sizing
    print(
        f"At the peak of {sizing.peak_load:,.4g} erlangs, {terms.k_max:,} channels refuse "
        f"{sizing.blocking:.2%} of arrivals (Erlang B).\nTo refuse at most "
        f"{100 * sizing.target_blocking:g}% takes {sizing.channels_needed:,} channels: "
        f"{format_rate(sizing.capacity_needed_bps)}."
    )
