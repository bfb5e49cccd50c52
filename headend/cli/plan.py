from typing import TYPE_CHECKING, Annotated, Any

import typer

from headend.cli.fleet import is_fleet, print_fleet
from headend.cli.options import (
    ClassMix,
    ConfigFile,
    Json,
    LinkName,
    Plot,
    class_mix,
    grouped,
    positive,
)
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
    mix: ClassMix = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Show what each budget would buy, beside the rivals and the bound, and size the link."""
    from headend.api import planning

    asked: dict[str, Any] = {"link": link, "budgets": _budgets(budgets), "mix": class_mix(mix)}
    asked |= {"target": target, "blocking": blocking}
    traffic = options.traffic(options.seed, link)
    if is_fleet(traffic):
        from headend.api.fleet import plan_fleet, refuse_single

        refuse_single(plot=plot)
        with stages() as report:
            fleet = plan_fleet(config, traffic, progress=report, **asked)
        print_fleet(fleet, traffic, json)
        return
    with stages() as report:
        result = planning.plan(config, traffic, plot=plot, progress=report, **asked)
    if json:
        print_json({**vars(result), "trace": traffic.reading})
        return
    if traffic.reading:
        print(
            "Rivals were tuned on the first half of the log, and all were scored on the second.\n"
        )
    if result.sharing == "equal":
        _print_budgets(result)
    _print_sharing(result)
    _print_advice(result)


def _print_budgets(plan: "Plan") -> None:
    rows = [
        (
            _marked(plan, point.budget),
            f"{point.updates_per_hour:,.2f}",
            format_rate(point.bandwidth_bps),
            f"{plan.denied_share:.2%}",
            *(f"{each.efficiency:.4f}" for each in (point, *point.rivals.values())),
        )
        for point in plan.budgets
    ]
    headings = "budget", "used", "bandwidth", "refused", "efficiency", *plan.budgets[0].rivals
    print_table(headings, rows)
    print(
        "\nBudgets are updates an hour; * marks the link's own. The last four are efficiencies.\n"
        f"No updates (PVP) give {format_rate(plan.pvp.bandwidth_bps)}. An update at every event "
        f"(SVC) gives {format_rate(plan.svc.bandwidth_bps)}, for "
        f"{plan.svc.updates_per_hour:,.1f} an hour.\n"
    )


def _print_sharing(plan: "Plan") -> None:
    rows = []
    for point in plan.comparison:
        row = [_marked(plan, point.budget), f"{plan.denied_share:.2%}"]
        for score in (point.equal, point.per_user):
            row += f"{score.fair_efficiency:.4f}", f"{score.retunes_per_stay:,.2f}"
        rows.append(row)
    print_table(
        ("budget", "refused", "equal", "retunes a stay", "per-user", "retunes a stay"), rows
    )
    print(
        "\nThese are the fair efficiencies of the two kinds of sharing. At the link's own budget,"
    )
    if plan.suits == "equal":
        print("equal sharing suits: per-user sharing would gain less than half a point.\n")
    else:
        print(
            "per-user sharing suits, if users are told their rates one at a time. Where one "
            "broadcast\nretunes everyone, equal sharing takes only one message an update.\n"
        )


def _marked(plan: "Plan", budget: float) -> str:
    mark = "* " if budget == plan.terms.updates_per_hour else ""
    return f"{mark}{budget:,.10g}"


def _print_advice(plan: "Plan") -> None:
    measure = "a fair efficiency" if plan.sharing == "per-user" else "an efficiency"
    if plan.least_budget is not None:
        least = f"{plan.least_budget:,.10g} updates an hour"
        print(f"{measure.capitalize()} of {plan.target:g} takes {least}.")
    elif plan.target:
        print(f"No budget that was tried reaches {measure} of {plan.target:g}.")
    sizing = plan.sizing
    print(
        f"At the peak of {sizing.peak_load:,.4g} erlangs, {plan.terms.k_max:,} channels refuse "
        f"{sizing.blocking:.2%} of arrivals (Erlang B).\nTo refuse at most "
        f"{100 * sizing.target_blocking:g}% takes {sizing.channels_needed:,} channels: "
        f"{format_rate(sizing.capacity_needed_bps)}."
    )
