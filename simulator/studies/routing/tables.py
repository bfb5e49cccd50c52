"""What the nodes know, how it starts, and how it changes when a link fails or returns."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph

from headend.simulator.studies.routing.algorithms import Algorithm
from headend.simulator.studies.routing.network import Ints, Mask, Network

Matrix = NDArray[np.float32]
Indices = NDArray[np.uint32]  # unsigned, so that compiled code skips the test for negative indices


class Tables(NamedTuple):
    """Each is by [destination, arc] unless it says otherwise. Those not in use stay untouched."""

    first: Indices
    target: Indices
    reverse: Indices
    up: Mask
    """By arc: the network, as in `Network`, and which arcs work."""
    component: Indices
    """By node: its connected component."""
    estimate: Matrix
    """Q. It is infinite on a failed arc, and zero on those that leave the destination."""
    choice: Indices
    """By [destination, node]: the arc of least estimate."""
    updated: Indices
    """The tick of the last update, for CQ and PQ."""
    confidence: Matrix
    best_ever: Matrix
    recovery: Matrix
    advertised: Matrix
    """By [tick's parity, node, destination]: Bellman-Ford's distance vectors."""


def new_tables(network: Network, algorithm: Algorithm) -> Tables:
    nodes, arcs = network.nodes, len(network.target)
    shape = nodes, arcs
    tables = Tables(
        first=network.first.astype(np.uint32),
        target=network.target.astype(np.uint32),
        reverse=network.reverse.astype(np.uint32),
        up=np.ones(arcs, bool),
        component=np.zeros(nodes, np.uint32),
        estimate=np.zeros(shape, np.float32),
        choice=np.zeros((nodes, nodes), np.uint32),
        updated=np.zeros(shape, np.uint32),
        confidence=np.zeros(shape, np.float32),
        best_ever=np.zeros(shape, np.float32),
        recovery=np.zeros(shape, np.float32),
        advertised=np.zeros((2, nodes, nodes), np.float32),
    )
    if not algorithm.from_zeros:
        np.take(1 + network.hops, network.target, axis=1, out=tables.estimate, mode="clip")
    if algorithm.vectors:
        tables.advertised[:] = network.hops
    _reset_choices(tables, network)
    if algorithm.predictive:
        tables.best_ever[:] = tables.estimate
    return tables


def set_links(tables: Tables, network: Network, algorithm: Algorithm, up: Mask) -> None:
    """Fail and restore arcs. Only their own ends notice, but shortest paths are recomputed."""
    if np.array_equal(up, tables.up):
        return
    if algorithm.rate:
        # A link that returns is judged by what its far end knows, so it gets tried at once.
        for arc in np.flatnonzero(up & ~tables.up):
            theirs = tables.choice[:, network.target[arc]]
            known = tables.estimate[np.arange(network.nodes), theirs]
            hops = network.hops[:, network.target[arc]]
            tables.estimate[:, arc] = 1 + np.where(np.isfinite(known), known, hops)
    elif not algorithm.vectors:
        tables.estimate[:] = (1 + network.hops_over(up))[:, network.target]
    tables.estimate[:, ~up] = np.inf
    tables.up[:] = up
    tables.component[:] = network.components(up)
    _reset_choices(tables, network)


def next_hops(tables: Tables, network: Network, algorithm: Algorithm, now: int) -> Ints:
    """By [destination, node], the neighbour of least estimate, or -1 where there is none.

    Live tables hold loops for a moment, until a packet shows them up. A frozen copy would keep
    them, so a node whose choice never arrives takes the way out that costs the least extra time.
    """
    estimate = tables.estimate
    if algorithm.vectors:
        estimate = np.where(tables.up, tables.advertised[now % 2, network.target].T, np.inf)
    hops = np.empty((network.nodes, network.nodes), np.int64)
    for destination, choice in enumerate(network.best_arcs(estimate)):
        own = estimate[destination].astype(float)
        usable = tables.up & (tables.component[network.origin] == tables.component[destination])
        extra = np.zeros(len(own))
        extra[usable] = 1e-3 + own[usable] - own[choice[network.origin[usable]]]
        extra[choice] = 1e-9
        outward = network.matrix((extra * usable)[network.reverse])
        _, hops[destination] = csgraph.dijkstra(
            outward, indices=destination, return_predecessors=True
        )
    return np.maximum(hops, -1)


def _reset_choices(tables: Tables, network: Network) -> None:
    tables.estimate[network.origin, np.arange(len(network.origin))] = 0
    tables.choice[:] = network.best_arcs(tables.estimate)
