"""`headend route`: adaptive routing for the network behind the headend."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from headend.cli.options import Json, Plot, Seed, chart_file
from headend.cli.output import print_json, print_table, progress, stages
from headend.files import check_outputs

if TYPE_CHECKING:
    from headend.simulator.studies.routing.bound import LoadBound
    from headend.simulator.studies.routing.study import RoutingResult


def _option(metavar: str, text: str, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, **more)


def route(
    topology: Annotated[
        Path | None,
        _option("FILE", "An edge list, .graphml, .gml or node-link .json. [default: a 6x6 grid]"),
    ] = None,
    algorithm: Annotated[
        list[str] | None,
        _option(
            "NAMES",
            "shortest-path, bellman-ford, q, full-echo, pq, cq, drq or cdrq; "
            "several with commas; or all. [default: q]",
        ),
    ] = None,
    load: Annotated[
        str | None, _option("L", "Packets a tick, or a share of the bound. [default: 75%]")
    ] = None,
    sweep: Annotated[str | None, _option("LOADS", "A run at each: 1,2,3 or 0.5:3.5:0.5.")] = None,
    schedule: Annotated[
        str | None, _option("LOADS", "One after another: 1,3,1 or 1,3@10000,1@25000.")
    ] = None,
    demand: Annotated[
        Path | None, _option("FILE", "A matrix, or source,target,demand. [default: uniform]")
    ] = None,
    fail: Annotated[
        list[str] | None,
        _option("A-B@TICK[:TICK]", "Fail a link, and perhaps restore it. May be repeated."),
    ] = None,
    ticks: Annotated[int, _option("N", "The length of a run. Its second half is scored.")] = 60_000,
    seeds: Annotated[int, _option("N", "How many runs, from --seed up.", min=1, max=1000)] = 5,
    seed: Seed = 0,
    queue_limit: Annotated[int, _option("N", "A node drops packets beyond this many.")] = 1000,
    learning_rate: Annotated[
        float | None, _option("ETA", "[default: 0.7 for q and full-echo, 0.8 for drq, else 1]")
    ] = None,
    start: Annotated[
        Literal["hops", "zeros"], typer.Option(help="What learners' estimates start from.")
    ] = "hops",
    wait: Annotated[
        Literal["receiver", "sender"], typer.Option(help="Whose queue a hop is charged with.")
    ] = "receiver",
    plot: Plot = None,
    plot_traffic: Annotated[
        Path | None, _option("FILE", "Draw the traffic on the graph.", parser=chart_file)
    ] = None,
    next_hops: Annotated[Path | None, _option("FILE", "Write the next hops as CSV.")] = None,
    json: Json = False,
) -> None:
    """Route packets through a network by Q-routing and its family."""
    from headend.simulator.studies.routing.algorithms import select
    from headend.simulator.studies.routing.experiment import run_experiment
    from headend.simulator.studies.routing.export import write_next_hops

    names = ",".join(algorithm or ["q"])
    algorithms = select(names, learning_rate, start == "zeros", wait == "sender")
    check_outputs([plot, plot_traffic, next_hops], [topology, demand])
    with stages() as report:
        results, bound = run_experiment(
            algorithms,
            topology=topology,
            demand=demand,
            load=load,
            sweep=sweep,
            schedule=schedule,
            fail=fail or (),
            ticks=ticks,
            seeds=range(seed, seed + seeds),
            queue_limit=queue_limit,
            next_hops=bool(next_hops),
            progress=report,
        )
    if json:
        _print_json(results, bound, seeds)
    else:
        _print_tables(results, bound, seeds)
    if next_hops and results[0].next_hops is not None:
        write_next_hops(next_hops, results[0].scenario.network, results[0].next_hops)
    if plot or plot_traffic:
        with progress("Drawing"):
            from headend.simulator.studies.routing.charts import draw

            draw(results, bound, plot, plot_traffic)


def _print_json(results: Sequence["RoutingResult"], bound: "LoadBound", seeds: int) -> None:
    scenario = results[0].scenario
    rows = [
        {"algorithm": result.algorithm, "load": result.scenario.load, **asdict(result.figures)}
        for result in results
    ]
    print_json(
        {
            "nodes": scenario.network.nodes,
            "links": scenario.network.links,
            "ticks": scenario.ticks,
            "seeds": seeds,
            "load_bound": bound.load,
            "load_bound_reached": bound.reached,
            "shortest_path_saturation": bound.shortest_paths,
            **(rows[0] if len(rows) == 1 else {}),
            "results": rows,
        }
    )


def _print_tables(results: Sequence["RoutingResult"], bound: "LoadBound", seeds: int) -> None:
    scenario = results[0].scenario
    most, reached = f"{bound.load:.3g}", f"{bound.reached:.3g}"
    print(
        f"{scenario.network.nodes} nodes, {scenario.network.links} links. "
        f"Shortest paths saturate at {bound.shortest_paths:.3g} packets a tick.\n"
        f"No routing can carry more than {most}"
        f"{'' if reached == most else f', and the best carries at least {reached}'}.\n\n"
        f"Delivery time in ticks, over the second half of {scenario.ticks:,}; seeds: {seeds}"
    )
    times, counts, phases = [], [], []
    for result in results:
        name, scored = [result.algorithm, f"{result.scenario.load:.4g}"], result.figures
        by_seed = sorted(filter(math.isfinite, scored.mean_delivery_time_by_seed))
        times.append(
            [
                *name,
                _shown(scored.mean_delivery_time, ".2f"),
                f"{by_seed[0]:.1f}-{by_seed[-1]:.1f}" if by_seed else "-",
                _shown(scored.p99_delivery_time, ",.0f"),
                _shown(scored.delivered_share, ".2%"),
                _shown(scored.settling_time, ",.0f", "never"),
            ]
        )
        packets = scored.created, scored.delivered, scored.in_flight, scored.dropped
        counts.append([*name, *(f"{count:,}" for count in packets)])
        phases += [
            [
                *(result.algorithm, f"{phase.start:,}", f"{phase.load:g}", phase.links_down),
                _shown(phase.mean_delivery_time, ".2f"),
                _shown(phase.hops_per_delivery, ".2f"),
                _shown(phase.delivered_share, ".2%"),
                _shown(phase.settling_time, ",.0f", "never"),
            ]
            for phase in scored.phases
        ]
    print_table(("algorithm", "load", "mean", "by seed", "p99", "delivered", "settles in"), times)
    if len(scenario.phases) > 1:
        print("\nEach phase, over its second half")
        headings = "algorithm", "from", "load", "down", "mean", "hops", "delivered", "settles in"
        print_table(headings, phases)
    print("\nPackets, over all ticks and seeds")
    print_table(("algorithm", "load", "created", "delivered", "in flight", "dropped"), counts)


def _shown(figure: float, spec: str, otherwise: str = "-") -> str:
    return format(figure, spec) if math.isfinite(figure) else otherwise
