from typing import TYPE_CHECKING, Annotated

import typer

from headend.cli.options import ConfigFile, Json, LinkName, Plot, grouped, positive
from headend.cli.output import print_json, print_table, stages
from headend.cli.traffic_options import TrafficOptions
from headend.errors import InputError
from headend.units import format_rate

if TYPE_CHECKING:
    from headend.simulator.planning.budgets import Plan


def _share(text: str) -> float:
    text = str(text).strip()
    share = positive(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 1e-12 <= share <= 1:
        raise typer.BadParameter("give a share up to 1, such as 0.98 or 98%")
    return share


def _budgets(text: str | None) -> list[float]:
    try:
        return [positive(word) for word in (text or "").replace(",", " ").split()]
    except typer.BadParameter as error:
        raise InputError(f"--budgets: {error}. Write the list like 100,200,500.") from error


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
    from headend.api import planning

    asked, traffic = _budgets(budgets), options.traffic(options.seed)
    with stages() as report:
        result = planning.plan(
            config,
            traffic,
            link=link,
            budgets=asked,
            target=target,
            blocking=blocking,
            plot=plot,
            progress=report,
        )
    if json:
        print_json({**vars(result), "trace": traffic.reading})
        return
    if traffic.reading:
        print(
            "Rivals were tuned on the first half of the log, and all were scored on the second.\n"
        )
    _print_budgets(result)
    _print_advice(result)


def _print_budgets(plan: "Plan") -> None:
    rows = [
        (
            f"{'* ' * (point.budget == plan.terms.updates_per_hour)}{point.budget:,.10g}",
            f"{point.updates_per_hour:,.2f}",
            format_rate(point.bandwidth_bps),
            *(f"{each.efficiency:.4f}" for each in (point, *point.rivals.values())),
        )
        for point in plan.budgets
    ]
    print_table(("budget", "used", "bandwidth", "efficiency", *plan.budgets[0].rivals), rows)
    print(
        "\nBudgets are updates an hour; * marks the link's own. The last four are efficiencies.\n"
        f"No updates (PVP) give {format_rate(plan.pvp.bandwidth_bps)}. An update at every event "
        f"(SVC) gives {format_rate(plan.svc.bandwidth_bps)}, for "
        f"{plan.svc.updates_per_hour:,.1f} an hour."
    )


def _print_advice(plan: "Plan") -> None:
    if plan.least_budget is not None:
        print(f"An efficiency of {plan.target:g} takes {plan.least_budget:,.10g} updates an hour.")
    elif plan.target:
        print(f"No budget that was tried reaches an efficiency of {plan.target:g}.")
    sizing = plan.sizing
    print(
        f"At the peak of {sizing.peak_load:,.4g} erlangs, {plan.terms.k_max:,} channels refuse "
        f"{sizing.blocking:.2%} of arrivals (Erlang B).\nTo refuse at most "
        f"{100 * sizing.target_blocking:g}% takes {sizing.channels_needed:,} channels: "
        f"{format_rate(sizing.capacity_needed_bps)}."
    )
