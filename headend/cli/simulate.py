import math
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from headend.cli.fleet import is_fleet, print_fleet
from headend.cli.options import ClassMix, ConfigFile, Json, LinkName, Plot, class_mix, grouped
from headend.cli.output import print_json, print_table, stages
from headend.cli.traffic_options import TrafficOptions
from headend.errors import InputError
from headend.units import format_rate, parse_duration

if TYPE_CHECKING:
    from headend.simulator.capacity import Fades

_FIGURES = {
    "efficiency": ("efficiency", "{:.4f}".format),
    "denied_share": ("refused", "{:.3%}".format),
    "fair_efficiency": ("fair efficiency", "{:.4f}".format),
    "under_half_share": ("time under half of the fair share", "{:.3%}".format),
    "retunes_per_stay": ("retunes a stay", "{:,.2f}".format),
    "retunes_per_user_hour": ("retunes a user-hour", "{:,.2f}".format),
    "bandwidth_bps": ("bandwidth (AB)", format_rate),
    "updates_per_hour": ("updates an hour (AUR)", "{:,.2f}".format),
    "peak_updates_per_hour": ("in the busiest hour (MaxUR)", "{:,}".format),
    "updates_variance": ("their variance (VUR)", "{:,.1f}".format),
    "switches_per_hour": ("level switches an hour (APSR)", "{:,.2f}".format),
    "mean_users": ("mean users", "{:,.2f}".format),
    "mean_channels": ("mean channels", "{:,.2f}".format),
    "arrivals": ("arrivals", "{:,}".format),
    "overbooked_share": ("time overbooked", "{:.3%}".format),
    "overfull_share": ("time overfull", "{:.3%}".format),
    "hours": ("hours", "{:,.1f}".format),
}
_RIVAL_COLUMNS = {
    "efficiency": "efficiency",
    "denied_share": "refused",
    "fair_efficiency": "fair efficiency",
    "under_half_share": "under half",
    "retunes_per_stay": "retunes a stay",
    "bandwidth_bps": "bandwidth",
    "updates_per_hour": "AUR",
    "peak_updates_per_hour": "MaxUR",
    "updates_variance": "VUR",
    "switches_per_hour": "APSR",
}


@grouped
def simulate(
    config: ConfigFile,
    options: TrafficOptions,
    link: LinkName = None,
    capacity: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Replay seconds,bps on the traffic's clock."),
    ] = None,
    fades: Annotated[
        str | None,
        typer.Option(
            metavar="GAP:STEP",
            help="Generate fades: the mean time between them and at each step, such as 1h:5min.",
        ),
    ] = None,
    blind_at: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION", help="Start this long into the traffic, not knowing who is there."
        ),
    ] = None,
    span: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Score this long after --blind-at.")
    ] = None,
    mix: ClassMix = None,
    rival: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Score these too: svc, pvp, argiriou, root, headroom, auto-bandwidth, "
            "fixed-margin, 15-minute, cisco, bound, or all. On a per-user link: equal, fixed, "
            "hold, or all.",
        ),
    ] = None,
    decisions: Annotated[
        Path | None,
        typer.Option(
            metavar="OUT.csv",
            help="Write time,users,channels for each update, or on a per-user link "
            "time,user,rate_bps for each rate.",
        ),
    ] = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Score a link's policy, or the built-in tables, on generated traffic or on a log."""
    from headend.api import simulation

    if capacity and fades:
        raise InputError("Give either --capacity or --fades.")
    traffic = options.traffic(options.seed, link)
    asked: dict[str, Any] = {
        "link": link,
        "capacity": _fades(fades, options.seed) if fades else capacity,
        "blind_at": blind_at,
        "span": span,
        "mix": class_mix(mix),
        "rivals": rival or (),
        "decisions": decisions,
        "plot": plot,
    }
    if is_fleet(traffic):
        from headend.api.fleet import simulate_fleet

        with stages() as report:
            fleet = simulate_fleet(config, traffic, progress=report, **asked)
        print_fleet(fleet, traffic, json)
        return
    with stages() as report:
        result = simulation.simulate(config, traffic, progress=report, **asked)
    figures = asdict(result)
    if json:
        print_json({**figures, "trace": traffic.reading})
        return
    _print_figures(figures)
    if result.rivals:
        _print_rivals({"headend": figures, **figures["rivals"]})


def _fades(text: str, seed: int) -> "Fades":
    from headend.simulator.capacity import Fades

    try:
        gap, step = map(parse_duration, text.split(":"))
    except ValueError as error:
        raise InputError(f"--fades: write two durations, like 1h:5min, not {text!r}.") from error
    return Fades(gap, step, seed=seed)


def _print_figures(figures: dict[str, Any]) -> None:
    rows = []
    for key, (label, show) in _FIGURES.items():
        if key in figures:
            interval = " to ".join(map(show, figures.get("intervals", {}).get(key, ())))
            rows.append((label, _shown(figures, key), interval and f"95%: {interval}"))
    print_table(None, rows)


def _print_rivals(scores: dict[str, dict[str, Any]]) -> None:
    refused = {"denied_share": scores["headend"]["denied_share"]}  # for the bound, which has none
    scores = {name: refused | figures for name, figures in scores.items()}
    others = [figures for name, figures in scores.items() if name != "headend"]
    keys = [key for key in _RIVAL_COLUMNS if any(key in figures for figures in others)]
    rows = ((name, *(_shown(figures, key) for key in keys)) for name, figures in scores.items())
    print()
    print_table(("", *map(_RIVAL_COLUMNS.__getitem__, keys)), rows)


def _shown(figures: dict[str, Any], key: str) -> str:
    value, (_, show) = figures.get(key, math.nan), _FIGURES[key]
    return "-" if math.isnan(value) else show(value)
