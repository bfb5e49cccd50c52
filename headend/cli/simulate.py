from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from headend.cli.options import ConfigFile, Json, LinkName, Plot, grouped
from headend.cli.output import print_json, print_table, stages
from headend.cli.traffic_options import TrafficOptions
from headend.units import format_rate

_FIGURES = {
    "efficiency": ("efficiency", "{:.4f}".format),
    "bandwidth_bps": ("bandwidth (AB)", format_rate),
    "updates_per_hour": ("updates an hour (AUR)", "{:,.2f}".format),
    "peak_updates_per_hour": ("in the busiest hour (MaxUR)", "{:,}".format),
    "updates_variance": ("their variance (VUR)", "{:,.1f}".format),
    "switches_per_hour": ("level switches an hour (APSR)", "{:,.2f}".format),
    "mean_users": ("mean users", "{:,.2f}".format),
    "mean_channels": ("mean channels", "{:,.2f}".format),
    "arrivals": ("arrivals", "{:,}".format),
    "denied_share": ("refused", "{:.3%}".format),
    "hours": ("hours", "{:,.1f}".format),
}


@grouped
def simulate(
    config: ConfigFile,
    options: TrafficOptions,
    link: LinkName = None,
    rival: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Score these too: svc, pvp, argiriou, headroom, auto-bandwidth, 15-minute, "
            "cisco, bound, or all.",
        ),
    ] = None,
    decisions: Annotated[
        Path | None,
        typer.Option(metavar="OUT.csv", help="Write time,users,channels for each update."),
    ] = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Score a link's policy on generated traffic or on a log."""
    from headend.api import simulation

    traffic = options.traffic(options.seed)
    with stages() as report:
        result = simulation.simulate(
            config,
            traffic,
            link=link,
            rivals=rival or (),
            decisions=decisions,
            plot=plot,
            progress=report,
        )
    figures = asdict(result)
    if json:
        print_json({**figures, "trace": traffic.reading})
        return
    _print_figures(figures)
    if result.rivals:
        _print_rivals({"headend": figures, **figures["rivals"]})


def _print_figures(figures: dict[str, Any]) -> None:
    rows = []
    for key, (label, show) in _FIGURES.items():
        interval = " to ".join(map(show, figures["intervals"].get(key, ())))
        rows.append((label, _shown(figures, key), interval and f"95%: {interval}"))
    print_table(None, rows)


def _print_rivals(scores: dict[str, dict[str, Any]]) -> None:
    keys = list(_FIGURES)[:6]
    rows = ((name, *(_shown(figures, key) for key in keys)) for name, figures in scores.items())
    print()
    print_table(("", "efficiency", "AB", "AUR", "MaxUR", "VUR", "APSR"), rows)


def _shown(figures: dict[str, Any], key: str) -> str:
    return _FIGURES[key][1](figures[key]) if figures.get(key, -1) >= 0 else "-"
