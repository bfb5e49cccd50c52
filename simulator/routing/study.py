"""Runs each algorithm in each scenario over several seeds, side by side."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Lock

import numpy as np

from policies.progress import Progress, silent
from simulator.routing.algorithms import Algorithm
from simulator.routing.network import Floats, Ints
from simulator.routing.run import run
from simulator.routing.scenario import Scenario
from simulator.routing.score import Figures, Summary, figures, summarise
from simulator.routing.tables import next_hops

_MEMORY = 120 << 20
"""Runs go side by side only as far as they fit in this many bytes."""


@dataclass(frozen=True)
class Result:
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
) -> list[Result]:
    total = len(algorithms) * len(seeds) * sum(scenario.ticks for scenario in scenarios)
    done, lock = 0, Lock()

    def count(ticks: int) -> None:
        nonlocal done
        with lock:
            done += ticks
            progress(done / total)

    def simulate(
        scenario: Scenario, algorithm: Algorithm, seed: int
    ) -> tuple[Summary, Ints | None]:
        ran, hops = run(scenario, algorithm, seed, count), None
        if keep_next_hops and seed == seeds[0]:
            hops = next_hops(ran.tables, scenario.network, algorithm, scenario.ticks)
        return summarise(scenario, ran), hops

    with ThreadPoolExecutor(_threads(scenarios[0])) as pool:
        jobs = [
            (name, scenario, [pool.submit(simulate, scenario, algorithm, seed) for seed in seeds])
            for name, algorithm in algorithms.items()
            for scenario in scenarios
        ]
        return [
            _result(name, scenario, [job.result()[0] for job in runs], runs[0].result()[1])
            for name, scenario, runs in jobs
        ]


def _threads(scenario: Scenario) -> int:
    network = scenario.network
    tables = 16 * network.nodes * len(network.target)
    run_bytes = tables + 16 * network.nodes * scenario.queue_limit + 120 * scenario.ticks
    return max(1, min(os.cpu_count() or 1, _MEMORY // run_bytes))


def _result(name: str, scenario: Scenario, seeds: list[Summary], hops: Ints | None) -> Result:
    with np.errstate(invalid="ignore"):
        curves = np.array([seed.curve[1] / seed.curve[0] for seed in seeds])
    scored = scenario.ticks - scenario.ticks // 2
    traffic = np.mean([seed.sent for seed in seeds], axis=0) / scored
    return Result(name, scenario, figures(scenario, seeds), curves, traffic, hops)
