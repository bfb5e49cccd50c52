from typing import Annotated, Literal

import typer

from headend.options import ConfigFile, Holding, Json, LinkName, Load
from headend.output import print_json, progress
from headend.show import describe, print_description
from policies.errors import InputError


def train(
    config: ConfigFile,
    link: LinkName = None,
    load: Load = None,
    holding: Holding = None,
    levels: Annotated[
        int | None, typer.Option(min=1, max=256, help="Tables across the range.  [default: 12]")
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
    """Make a link's policy file."""
    from controller.config import read
    from policies import policy_file
    from policies.policy import Estimator
    from policies.training import spaced_loads, train_exact

    entry = read(config).pick(link)
    if load is None or holding is None:
        raise InputError("Give the traffic to train for, such as --load 18:84 --holding 180s.")
    given = {"memory": memory, "gain": gain, "hysteresis": hysteresis}
    try:
        estimator = Estimator(**{key: value for key, value in given.items() if value is not None})
    except ValueError as error:
        raise InputError(f"{error}.") from error
    with progress("Solving") as report:
        loads = spaced_loads(load.low, load.high, levels)
        policy = train_exact(entry.terms, holding, loads, estimator, objective, report)
    previous = policy_file.save(policy, entry.policy)
    if json:
        print_json({"policy": str(entry.policy), **describe(policy)})
    else:
        print_description(policy)
        print(f"\nWrote {entry.policy}" + (f"; the old file is {previous}" if previous else ""))
