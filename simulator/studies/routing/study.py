"""Runs each algorithm in each scenario over several seeds, side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product

import numpy as np

from headend.parallel import in_parallel
from headend.progress import Progress, silent
from headend.simulator.studies.routing.algorithms import Algorithm
from headend.simulator.studies.routing.network import Floats, Ints
from headend.simulator.studies.routing.run import run
from headend.simulator.studies.routing.scenario import Scenario
from headend.simulator.studies.routing.scoring import Figures, Summary, figures, summarise
from headend.simulator.studies.routing.tables import next_hops

_MEMORY = 120 << 20
"""Runs go side by side only as far as they fit in this many bytes."""


@dataclass(frozen=True)
class RoutingResult:
    algorithm: str
    scenario: Scenario
    figures: Figures
    curves: Floats
    """Mean delivery time, by [seed, each of `curve_ticks`]."""
    traffic: Floats
    """Packets a tick along each arc, over the second half."""
    next_hops: Ints | None
    """As the first seed left them, if they were asked for."""


def study(
    scenarios: Sequence[Scenario],
    algorithms: Mapping[str, Algorithm],
    seeds: Sequence[int],
    progress: Progress = silent,
    keep_next_hops: bool = False,
) -> list[RoutingResult]:
    def simulate(job: tuple[str, Scenario, int], part: Progress) -> tuple[Summary, Ints | None]:
        name, scenario, seed = job
        ran, hops = run(scenario, algorithms[name], seed, part), None
        if keep_next_hops and seed == seeds[0]:
            hops = next_hops(ran.tables, scenario.network, algorithms[name], scenario.ticks)
        return summarise(scenario, ran), hops

    jobs = list(product(algorithms, scenarios, seeds))
    runs = iter(in_parallel(simulate, jobs, progress, _most_at_once(scenarios[0])))
    return [
        _result(name, scenario, list(islice(runs, len(seeds))))
        for name, scenario in product(algorithms, scenarios)
    ]


def _most_at_once(scenario: Scenario) -> int:
    network = scenario.network
    tables = 16 * network.nodes * len(network.target)
    run_bytes = tables + 16 * network.nodes * scenario.queue_limit + 120 * scenario.ticks
    return max(1, _MEMORY // run_bytes)


def _result(
    name: str, scenario: Scenario, runs: list[tuple[Summary, Ints | None]]
) -> RoutingResult:
    seeds, hops = [summary for summary, _ in runs], runs[0][1]
    with np.errstate(invalid="ignore"):
        curves = np.array([seed.curve[1] / seed.curve[0] for seed in seeds])
    scored = scenario.ticks - scenario.ticks // 2
    traffic = np.mean([seed.sent for seed in seeds], axis=0) / scored
    return RoutingResult(name, scenario, figures(scenario, seeds), curves, traffic, hops)
