"""The most load that any routing could carry, as a linear program.

A node sends one packet a tick, so the best routing is the one that least loads its busiest node.
Any routing is a mixture of trees, one to each destination. Written out in full, the program has a
variable for each destination and arc, a million on 500 nodes. So trees are added as they prove
useful (column generation): put a price on each node, find the cheapest trees at those prices, mix
all the trees so far as well as possible, and take new prices from that program's duals.

Every round is a proof on both sides. The mixture can be carried; and as prices sum to one, no
routing's busiest node does less work than the cheapest trees cost.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import csgraph

from headend.progress import Progress, silent
from headend.simulator.studies.routing.network import Floats, Ints, Network

_GROUPS = 16
"""Destinations share a mixture in groups, which keeps the program small."""
_SMOOTHING = 0.85
"""Dual smoothing: the weight of the best prices so far, since raw duals oscillate."""
_MAX_IDLE_ROUNDS = 6
"""The rounds for which an unused tree stays in the program."""


class LoadBound(NamedTuple):
    """Packets a tick. The first two agree unless the network is large."""

    load: float
    """No routing carries more."""
    reached: float
    """Some routing carries this much."""
    shortest_paths: float
    """Shortest paths saturate here."""


def load_bound(network: Network, demand: Floats | None, progress: Progress = silent) -> LoadBound:
    nodes = network.nodes
    if demand is None:
        demand = (1 - np.eye(nodes)) / (nodes * (nodes - 1))
    tolerance = 2e-8 * nodes**2
    rounds = int(np.clip(1e8 / (nodes * len(network.target)), 24, 400))
    rough_rounds = min(nodes // 8, rounds // 2)
    groups = np.arange(min(_GROUPS, nodes))
    members = groups[:, None] == np.arange(nodes) % _GROUPS

    fewest_hops = network.target[network.best_arcs(network.hops[:, network.target])]
    work = members @ _work(demand, fewest_hops, network.hops.astype(float))
    plain = upper = float(work.sum(axis=0).max())
    group, idle = groups, np.zeros(len(groups))
    lower, prices = 0.0, np.full(nodes, 1 / nodes)
    for turn in range(rounds):
        fresh = members @ _cheapest(network, demand, prices)
        total = fresh.sum(axis=0)
        if total @ prices > lower:
            lower, best_prices = float(total @ prices), prices
        kept = idle < _MAX_IDLE_ROUNDS
        work, group = np.vstack([work[kept], fresh]), np.r_[group[kept], groups]
        idle = np.r_[idle[kept] + 1, np.zeros(len(groups))]
        if turn < rough_rounds:  # a quick start: just raise the prices of busy nodes
            prices = prices * np.exp(total / total.max() / np.sqrt(1 + turn / 8))
            prices /= prices.sum()
        else:
            busiest, shares, duals = _mix(work / lower, groups[:, None] == group)
            upper = min(upper, busiest * lower)
            idle[shares > 0] = 0
            prices = _SMOOTHING * best_prices + (1 - _SMOOTHING) * duals
        if upper <= lower * (1 + tolerance):
            break
        progress(turn / rounds)
    return LoadBound(1 / min(lower, upper), 1 / upper, 1 / plain)


def _mix(work: Floats, belongs: Floats) -> tuple[float, Floats, Floats]:
    """The busiest node's least work, the share of each tree that gives it, and the node prices."""
    trees, nodes = work.shape
    solved = linprog(
        np.r_[np.zeros(trees), 1],
        A_ub=np.c_[work.T, -np.ones(nodes)],
        b_ub=np.zeros(nodes),
        A_eq=np.c_[belongs, np.zeros(len(belongs))],
        b_eq=np.ones(len(belongs)),
        options={"presolve": False},
    )
    duals = np.maximum(-solved.ineqlin.marginals, 0)
    return solved.fun, solved.x[:-1], duals / duals.sum()


def _cheapest(network: Network, demand: Floats, prices: Floats) -> Floats:
    # The search runs outward from the destination, so the sender is at the far end of each arc.
    graph = network.matrix(prices[network.target] + 1e-12)
    distance, next_hop = csgraph.dijkstra(graph, return_predecessors=True)
    return _work(demand, next_hop, distance)


def _work(demand: Floats, next_hop: Ints, distance: Floats) -> Floats:
    """By [destination, node], the packets that a node sends for each that enters the network."""
    work, destinations = demand.T.copy(), np.arange(len(demand))
    for farthest in np.argsort(-distance, axis=1).T[:-1]:
        work[destinations, next_hop[destinations, farthest]] += work[destinations, farthest]
    np.fill_diagonal(work, 0)
    return work
