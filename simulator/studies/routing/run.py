"""One run: one algorithm, one scenario, one seed."""

from typing import NamedTuple

import numpy as np

from headend.progress import Progress, silent
from headend.simulator.studies.routing.algorithms import Algorithm
from headend.simulator.studies.routing.loop import Counters, advance, new_queues
from headend.simulator.studies.routing.network import Ints
from headend.simulator.studies.routing.scenario import Scenario
from headend.simulator.studies.routing.tables import Tables, new_tables, set_links


class Run(NamedTuple):
    created: Ints
    """By tick."""
    counters: Counters
    """Its histogram, and its count for each arc, cover the second half only."""
    in_flight: int
    """Counted in the queues at the end, not worked out from the other figures."""
    tables: Tables


def run(scenario: Scenario, algorithm: Algorithm, seed: int, progress: Progress = silent) -> Run:
    """Simulate. A seed gives every algorithm the same packets."""
    network, ticks = scenario.network, scenario.ticks
    random = np.random.default_rng(seed)
    tables = new_tables(network, algorithm)
    queues = new_queues(network.nodes, scenario.queue_limit)
    created, delivered, dropped, hops, time = np.zeros((5, ticks), np.int64)
    histogram, sent = np.zeros(ticks + 1, np.int64), np.zeros(len(network.target), np.int64)
    counters = Counters(delivered, dropped, hops, time, histogram, sent)
    for phase, start, end in scenario.chunks():
        if start == phase.start:
            set_links(tables, network, algorithm, phase.up)
        if start == ticks // 2:
            histogram[:] = sent[:] = 0
        created[start:end], pairs = scenario.draw(random, phase.load, end - start)
        advance(algorithm, tables, queues, counters, start, created[start:end], pairs)
        progress(end / ticks)
    return Run(created, counters, int(queues.lengths.sum()), tables)
