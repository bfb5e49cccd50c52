"""The tables of benchmarks/routing.md that test the survey's claims: the grid, twenty seeds."""

import math

from headend.cli.output import print_table
from headend.simulator.studies.routing.algorithms import select
from headend.simulator.studies.routing.network import grid
from headend.simulator.studies.routing.scenario import LoadStep, Scenario
from headend.simulator.studies.routing.study import study

GRID = grid()


def figures(*loads, names="all", **settings):
    schedule = tuple(LoadStep(i * 60_000 // len(loads), load) for i, load in enumerate(loads))
    results = study([Scenario(GRID, schedule)], select(names, **settings), range(20))
    return {result.algorithm: result.figures for result in results}


def table(title, columns, cell):
    print(f"\n{title}")
    names = next(iter(columns.values()))
    rows = [[name, *(cell(column[name]) for column in columns.values())] for name in names]
    print_table(["", *map(str, columns)], rows)


def delivery(scored):
    if scored.delivered_share < 0.99:
        return "saturated"
    return f"{scored.mean_delivery_time:.2f} ({max(scored.mean_delivery_time_by_seed):.1f})"


def settling(scored):
    return "never" if math.isnan(scored.settling_time) else f"{scored.settling_time:,.0f}"


def main():
    loads = {load: figures(load) for load in (1, 2, 3, 3.5, 3.7)}
    table("Mean delivery time (and the worst seed's), by load", loads, delivery)
    sender = {load: figures(load, sender_wait=True) for load in (3, 3.7)}
    table("The same with --wait sender", sender, delivery)
    starts = {
        "defaults": loads[3],
        "--start zeros": figures(3, from_zeros=True),
        "--wait sender": sender[3],
    }
    table("Settling time at load 3", starts, settling)
    table(
        "Q at rate 0.5",
        {"load 3": figures(3, names="q", rate=0.5)},
        lambda q: f"{delivery(q)}, settles in {settling(q)}",
    )
    phases = {name: scored.phases for name, scored in figures(1, 3, 1).items()}
    table(
        "Delivery time (and hops) at load 1, before and after load 3",
        {when: {n: p[i] for n, p in phases.items()} for when, i in (("before", 0), ("after", 2))},
        lambda phase: f"{phase.mean_delivery_time:.2f} ({phase.hops_per_delivery:.2f})",
    )


if __name__ == "__main__":
    main()
