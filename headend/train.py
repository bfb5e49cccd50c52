from typing import TYPE_CHECKING, Annotated, Literal

import typer

from headend.options import ConfigFile, Json, LinkName, check_outputs, grouped
from headend.output import print_json, print_table, progress
from headend.show import describe, print_description
from headend.traffic_options import Source
from policies.errors import InputError
from policies.units import format_duration

if TYPE_CHECKING:
    from simulator.fitting.fit import HeldOut


@grouped
def train(
    config: ConfigFile,
    source: Source,
    link: LinkName = None,
    levels: Annotated[
        int | None, typer.Option(min=1, max=256, help="Tables across the range of loads.")
    ] = None,
    method: Annotated[Literal["exact"], typer.Option(help="How tables are made.")] = "exact",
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
    json: Json = False,
) -> None:
    """Make a link's policy file, for a load or fitted to a log."""
    from controller.config import read
    from policies import policy_file
    from policies.policy import Estimator
    from policies.training import spaced_loads, train_exact

    entry = read(config).pick(link)
    check_outputs([entry.policy], (config, source.trace))
    given = {"memory": memory, "gain": gain, "hysteresis": hysteresis}
    fixed = {key: value for key, value in given.items() if value is not None}
    try:
        estimator = Estimator(**fixed)
    except ValueError as error:
        raise InputError(f"{error}.") from error
    held_out = reading = None
    if source.trace:
        from simulator.fitting.fit import fit

        if (method, objective) != ("exact", "bandwidth"):
            raise InputError("--trace fits exact tables for bandwidth. For others, give --load.")
        trace, reading = source.read()
        with progress("Fitting") as report:
            policy, held_out = fit(entry.terms, trace, levels, fixed, report)
    else:
        load, holding = source.stated()
        loads = spaced_loads(load.low, load.high, levels)
        with progress("Solving") as report:
            policy = train_exact(entry.terms, holding, loads, estimator, objective, report)
    previous = policy_file.save(policy, entry.policy)
    if json:
        fitting = {"held_out": held_out, "trace": reading} if held_out else {}
        print_json({"policy": str(entry.policy), **describe(policy), **fitting})
    else:
        print_description(policy)
        if held_out:
            _print_held_out(held_out)
        print(f"\nWrote {entry.policy}" + (f"; the old file is {previous}" if previous else ""))


def _print_held_out(held_out: "HeldOut") -> None:
    first, second = (format_duration(days * 86400) for days in held_out.days)
    print(f"\nEach half of the log ({first} and {second}) was held out from a fit to the other.\n")
    rows = (
        (stage, f"{efficiency:.4f}", "kept" if stage == held_out.kept else "")
        for stage, efficiency in held_out.stages.items()
    )
    print_table(("fit", "held-out efficiency", ""), rows)
