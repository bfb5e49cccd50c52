"""Sets the routing study up from what a user states: files, loads and failures."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from headend.errors import InputError
from headend.progress import StageProgress, silent, stage
from headend.simulator.studies.routing import notation
from headend.simulator.studies.routing.algorithms import Algorithm
from headend.simulator.studies.routing.bound import LoadBound, load_bound
from headend.simulator.studies.routing.network import grid
from headend.simulator.studies.routing.scenario import LoadStep, Scenario, check_size
from headend.simulator.studies.routing.study import RoutingResult, study

DEFAULT_LOAD = "75%"


def run_experiment(
    algorithms: Mapping[str, Algorithm],
    *,
    topology: Path | None,
    demand: Path | None,
    load: str | None,
    sweep: str | None,
    schedule: str | None,
    fail: Sequence[str],
    ticks: int,
    seeds: Sequence[int],
    queue_limit: int,
    next_hops: bool,
    progress: StageProgress = silent,
) -> tuple[list[RoutingResult], LoadBound]:
    """A result for each algorithm and load. `notation` says how loads and failures are written."""
    if sum(given is not None for given in (load, sweep, schedule)) > 1:
        raise InputError("Give only one of `load=`, `sweep=` and `schedule=`.")
    if next_hops and (sweep or len(algorithms) > 1):
        raise InputError("`next_hops=` writes one table. Give one algorithm, and no `sweep=`.")
    network, shares = grid(), None
    if topology:  # the readers' libraries are slow to import
        from headend.simulator.studies.routing.topology import read_topology

        network = read_topology(topology)
    if demand:
        from headend.simulator.studies.routing.demand import read_demand

        shares = read_demand(demand, network)
    check_size(network, ticks, queue_limit)
    failures = tuple(notation.parse_failure(text, network, ticks) for text in fail)
    bound = load_bound(network, shares, stage(progress, "Finding the bound"))
    if schedule is not None:
        schedules = [notation.parse_schedule(schedule, bound.load, ticks)]
    elif sweep is not None:
        schedules = [(LoadStep(0, each),) for each in notation.parse_sweep(sweep, bound.load)]
    else:
        steady = notation.parse_load(DEFAULT_LOAD if load is None else load, bound.load)
        schedules = [(LoadStep(0, steady),)]
    scenarios = [Scenario(network, one, ticks, shares, failures, queue_limit) for one in schedules]
    return study(scenarios, algorithms, seeds, stage(progress, "Routing"), next_hops), bound
