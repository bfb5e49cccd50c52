import math
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from headend.cli.options import (
    ClassMix,
    ConfigFile,
    Json,
    LinkName,
    class_mix,
    duration,
    grouped,
    positive,
)
from headend.cli.output import print_json, print_table
from headend.cli.traffic_options import TrafficOptions
from headend.units import format_duration, format_rate

if TYPE_CHECKING:
    from headend.simulator.live.runner import Report


@grouped
def users(
    config: ConfigFile,
    options: TrafficOptions,
    link: LinkName = None,
    kind: Annotated[
        Literal["hfc", "wireless"],
        typer.Option(help="Wireless users drop out and return, and their link has fades."),
    ] = "hfc",
    capacity: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Replay seconds,bps on the traffic's clock."),
    ] = None,
    mix: ClassMix = None,
    speed: Annotated[
        float | None,
        typer.Option(
            parser=positive, metavar="FACTOR", help="The speed-up.  [default: time_scale]"
        ),
    ] = None,
    seconds: Annotated[
        float | None,
        typer.Option(
            "--duration",
            parser=duration,
            metavar="DURATION",
            help="Real time to play for.  [default: --hours, the whole trace, or else 60s]",
        ),
    ] = None,
    snapshot: Annotated[
        bool | None,
        typer.Option(
            help="Begin by declaring the link empty.  [default: unless it may have real users]",
            show_default=False,
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Play end users against a running daemon, and audit its promises."""
    from headend.controller.config.profiles import Profiles
    from headend.simulator.live.runner import Runner
    from headend.simulator.live.view import view
    from headend.simulator.live.workload import workload_for

    profiles = Profiles.load(config)
    workload = workload_for(
        profiles,
        options.traffic(options.seed, link).traffic,
        link=link,
        kind=kind,
        speed=speed,
        seconds=seconds,
        snapshot=snapshot,
        capacity=capacity,
        mix=class_mix(mix),
        seed=options.seed,
    )
    runner, speed = Runner(profiles, [workload], seconds or math.inf), workload.speed
    length = format_duration(runner.seconds)
    say(f"Playing users on {workload.link} for {length}, at {speed:g} times speed.")
    if speed != profiles.config.time_scale:
        say(f"The daemon's budget is not sped up as much. For that, set `time_scale: {speed:g}`.")
    with view() as show:
        report = runner.run(show)
    conclude(report, json)


def say(text: str) -> None:
    print(text, file=sys.stderr)


def conclude(report: "Report", json: bool, **extra: str) -> None:
    """Print the report, and exit with 1 if the audit failed."""
    if json:
        print_json(asdict(report) | extra)
    else:
        _print_links(report)
        _print_audit(report)
    if not report.ok or report.interrupted:
        raise typer.Exit(130 if report.ok else 1)


def _print_links(report: "Report") -> None:
    columns = [
        {
            "sharing": link.sharing,
            "traffic played": format_duration(link.hours * 3600),
            "arrivals": f"{link.arrivals:,}",
            "refused": f"{link.denied:,}",
            "dropped out, came back": f"{link.fades:,}, {link.returns:,}",
            "changes of capacity": f"{link.capacity_changes:,}",
            "most users at once": link.peak_users,
            "mean bandwidth": format_rate(link.bandwidth_bps),
            "efficiency": f"{link.efficiency:.1%}",
            "fair efficiency": f"{link.fair_efficiency:.1%}",
            "updates": f"{link.updates:,} of {link.updates_allowed:,} allowed",
            "a user's updates an hour": f"{link.updates_per_hour:,.1f}",
            "retunes a stay": f"{link.retunes_per_stay:.1f}",
        }
        for link in report.links
    ]
    rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    print_table(
        ["as users saw it", *(f"{link.link} ({link.kind})" for link in report.links)],
        (["-" if str(cell).startswith("nan") else cell for cell in row] for row in rows),
    )


def _print_audit(report: "Report") -> None:
    print()
    for promise, count in report.broken.items():
        verdict = f"BROKEN {count:,} times" if count else "kept"
        if promise == "admission" and not all(link.admission_audited for link in report.links):
            verdict = "not audited; --snapshot would declare that the link has no other users"
        print(f"{promise.capitalize() + ':':11}{verdict}")
    for breach in report.breaches:
        print(f"  {breach.link}: {breach.detail}")
    if report.error:
        print(f"FAILED: {report.error}")
    elif report.ok:
        print("No promise was broken.")
    if report.longest_delay_seconds > 1:
        print(f"This machine fell up to {report.longest_delay_seconds:.1f} s behind the traffic.")
