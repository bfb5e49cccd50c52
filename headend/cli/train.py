import math
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from headend.cli.learning_options import LearningOptions, amount
from headend.cli.options import ConfigFile, Json, LinkName, Plot, Seed, check_outputs, grouped
from headend.cli.output import print_json, print_table, progress
from headend.cli.show import describe, print_description
from headend.cli.traffic_options import Source
from headend.errors import InputError
from headend.policies.learning.settings import Method, Settings
from headend.units import format_duration

if TYPE_CHECKING:
    from headend.simulator.fitting.fit import HeldOut
    from headend.simulator.learning import Training


@grouped
def train(
    config: ConfigFile,
    *,
    source: Source,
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
    from headend.controller.config.settings import read
    from headend.policies import policy_file
    from headend.policies.policy import Estimator, Header, Level, Policy
    from headend.policies.solver.iteration import MAX_STATES, count_states
    from headend.policies.solver.model import Model
    from headend.policies.solver.training import spaced_loads, train_exact
    from headend.simulator.traffic import Generated, Traffic

    entry = read(config).pick(link)
    check_outputs([entry.policy, plot], (config, source.trace))
    chosen = learning.choose(method, seed, arrivals=arrivals, token_states=token_states)
    if plot and not isinstance(chosen, Settings):
        raise InputError("--plot draws a learning curve. To draw a table, use `headend show`.")
    given = {"memory": memory, "gain": gain, "hysteresis": hysteresis}
    fixed = {key: value for key, value in given.items() if value is not None}
    try:
        estimator = Estimator(**fixed)
    except ValueError as error:
        raise InputError(f"{error}.") from error
    held_out = reading = training = None
    traffic: Traffic
    policy: Policy | Header
    if source.trace:
        from headend.simulator.fitting.fit import fit

        if objective != "bandwidth":
            raise InputError("--trace fits tables for bandwidth. For channel time, give --load.")
        traffic, reading = source.read()
        with progress("Fitting") as report:
            policy, held_out = fit(entry.terms, traffic, levels, fixed, report)
    else:
        load, holding = source.stated()
        traffic = Generated(load.low, load.high, holding, math.inf, seed=seed)
        loads = spaced_loads(load.low, load.high, levels)
        if method != "exact" and count_states(Model.of(entry.terms, 1, 1)) > MAX_STATES:
            policy = Header(
                entry.terms, holding, tuple(map(Level, loads)), estimator, method, objective
            )
        else:
            with progress("Solving") as report:
                policy = train_exact(entry.terms, holding, loads, estimator, objective, report)
    if method != "exact" or isinstance(policy, Header):
        from headend.simulator.learning import draw_curve, retrain

        with progress("Training") as report:
            training = retrain(policy, traffic, chosen, bool(plot), report)
        policy, held_out = training.policy, None
    previous = policy_file.save(policy, entry.policy)
    if training and plot:
        draw_curve(training, plot)
    if json:
        fitting = {"held_out": held_out, "trace": reading} if held_out else {}
        learned = training.figures() if training else {}
        print_json({"policy": str(entry.policy), **describe(policy), **fitting, **learned})
    else:
        print_description(policy)
        if held_out:
            _print_held_out(held_out)
        if training:
            _print_training(training, "the log itself" if source.trace else "fresh traffic")
        print(f"\nWrote {entry.policy}" + (f"; the old file is {previous}" if previous else ""))


def _print_held_out(held_out: "HeldOut") -> None:
    first, second = (format_duration(days * 86400) for days in held_out.days)
    print(f"\nEach half of the log ({first} and {second}) was held out from a fit to the other.\n")
    rows = (
        (stage, f"{efficiency:.4f}", "kept" if stage == held_out.kept else "")
        for stage, efficiency in held_out.stages.items()
    )
    print_table(("fit", "held-out efficiency", ""), rows)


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
        (name, f"{s.efficiency:.4f}", f"{s.mean_channels:.2f}", f"{s.updates_per_hour:.4g}")
        for name, s in scores.items()
    )
    print_table(("", "efficiency", "mean channels", "updates an hour"), rows)
