from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from headend.cli.fleet import is_fleet, print_fleet
from headend.cli.learning_options import LearningOptions, amount
from headend.cli.options import ConfigFile, Json, LinkName, Plot, Seed, grouped
from headend.cli.output import print_json, print_table, stages
from headend.cli.show import describe, print_description
from headend.cli.traffic_options import TrafficSource
from headend.policies.learning.settings import Method
from headend.units import format_duration

if TYPE_CHECKING:
    from headend.simulator.fitting.fit import HeldOut
    from headend.simulator.learning import Training


@grouped
def train(
    config: ConfigFile,
    *,
    source: TrafficSource,
    link: LinkName = None,
    levels: Annotated[
        int | None, typer.Option(min=1, max=256, help="Tables across the range of loads.")
    ] = None,
    method: Annotated[Method, typer.Option(help="How tables are made.")] = "exact",
    objective: Annotated[
        Literal["bandwidth", "channel-time"],
        typer.Option(help="Most bandwidth for users, or the thesis's least channel time."),
    ] = "bandwidth",
    memory: Annotated[
        float | None, typer.Option(help="The load estimate's memory, in mean stays.")
    ] = None,
    gain: Annotated[
        float | None, typer.Option(help="Use the thesis's fixed-gain estimate, such as 0.01.")
    ] = None,
    hysteresis: Annotated[
        float | None, typer.Option(help="0 takes the nearest level; 1 is the thesis's rule.")
    ] = None,
    arrivals: Annotated[
        int | None,
        typer.Option(
            parser=amount,
            metavar="N",
            help="Learners: how many.  [default: 5e6 a table, or 15e6 from a log]",
        ),
    ] = None,
    token_states: Annotated[
        int | None,
        typer.Option(min=2, max=1000, help="Learners: treat more tokens than this alike."),
    ] = None,
    learning: LearningOptions,
    seed: Seed = 0,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Make a link's policy file, for a load or fitted to a log."""
    from headend.api import training

    chosen = learning.choose(method, seed, arrivals=arrivals, token_states=token_states)
    traffic = source.traffic(seed, link)
    asked: dict[str, Any] = {
        "link": link,
        "levels": levels,
        "method": chosen,
        "objective": objective,
        "memory": memory,
        "gain": gain,
        "hysteresis": hysteresis,
        "plot": plot,
    }
    if is_fleet(traffic):
        from headend.api.fleet import train_fleet

        with stages() as report:
            fleet = train_fleet(config, traffic, save=True, progress=report, **asked)
        print_fleet(fleet, traffic, json)
        return
    with stages() as report:
        policy = training.train(config, traffic, save=True, progress=report, **asked)
    held_out, retraining = policy.held_out, policy.retraining
    if json:
        fitting = {"held_out": held_out, "trace": traffic.reading} if held_out else {}
        learned = retraining.figures() if retraining else {}
        if measured := held_out or (retraining and retraining.score):
            learned["denied_share"] = measured.denied_share
        print_json({"policy": str(policy.path), **describe(policy), **fitting, **learned})
        return
    print_description(policy)
    if held_out:
        _print_held_out(held_out)
    if retraining:
        _print_training(retraining, "the log itself" if source.trace else "fresh traffic")
    replaced = f"; the old file is {policy.previous}" if policy.previous else ""
    print(f"\nWrote {policy.path}{replaced}")


def _print_held_out(held_out: "HeldOut") -> None:
    first, second = (format_duration(days * 86400) for days in held_out.days)
    print(f"\nEach half of the log ({first} and {second}) was held out from a fit to the other.\n")
    refused = f"{held_out.denied_share:.2%}"
    rows = (
        (stage, f"{efficiency:.4f}", refused, "kept" if stage == held_out.kept else "")
        for stage, efficiency in held_out.stages.items()
    )
    built_in = "built-in tables", f"{held_out.built_in_efficiency:.4f}", refused, ""
    print_table(("fit", "held-out efficiency", "refused", ""), (built_in, *rows))
    points = 100 * (held_out.efficiency - held_out.built_in_efficiency)
    verdict = f"gains {points:.2f} points over" if points > 0 else f"loses {-points:.2f} points to"
    print(f"\nThe fit {verdict} the built-in tables, which a link with no `policy` runs on.")


def _print_training(training: "Training", traffic: str) -> None:
    scores = {training.policy.header.method: training.score}
    verdict = "The link is too large to solve exactly, so there is nothing to compare with."
    if training.exact:
        scores["exact"] = training.exact
        gap = 100 * (training.exact.efficiency - training.score.efficiency)
        side = "short of" if gap >= 0 else "ahead of"
        verdict = f"On {traffic}, it is {abs(gap):.2f} points {side} exact."
    seen = f"Learned from {training.arrivals:,} arrivals. " if training.arrivals else ""
    print(f"\n{seen}{verdict}\n")
    rows = (
        (
            name,
            f"{s.efficiency:.4f}",
            f"{s.denied_share:.2%}",
            f"{s.mean_channels:.2f}",
            f"{s.updates_per_hour:.4g}",
        )
        for name, s in scores.items()
    )
    print_table(("", "efficiency", "refused", "mean channels", "updates an hour"), rows)
