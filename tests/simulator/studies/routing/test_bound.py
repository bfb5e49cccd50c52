from itertools import combinations, pairwise

import numpy as np
import pytest
from scipy.optimize import linprog

from headend.simulator.studies.routing.bound import load_bound
from headend.simulator.studies.routing.network import build, grid


def test_the_grid():
    bound = load_bound(grid(), None)
    assert bound.load == pytest.approx(35 / 9, rel=1e-4)
    assert bound.reached == pytest.approx(35 / 9, rel=1e-4)
    assert bound.shortest_paths == pytest.approx(2.19, abs=0.005)


def test_a_full_mesh_carries_a_packet_a_tick_for_each_node():
    assert load_bound(build("abcde", combinations(range(5), 2)), None) == pytest.approx((5, 5, 5))


@pytest.mark.parametrize("seed", range(4))
def test_it_agrees_with_the_program_written_out_in_full(seed):
    random, nodes = np.random.default_rng(seed), 20
    links = [*pairwise(range(nodes)), *random.integers(nodes, size=(15, 2))]
    network = build([str(node) for node in range(nodes)], links)
    demand = random.random((nodes, nodes)) ** 8 * (1 - np.eye(nodes))
    demand /= demand.sum()

    # The variables are the flow to each destination on each arc, and then the load.
    leaves, enters = np.eye(nodes)[:, network.origin], np.eye(nodes)[:, network.target]
    supply = demand.T - np.diag(demand.sum(axis=0))
    balance = np.c_[np.kron(np.eye(nodes), leaves - enters), -supply.ravel()]
    work = np.c_[np.tile(leaves, nodes), np.zeros(nodes)]
    cost = np.r_[np.zeros(work.shape[1] - 1), -1]
    exact = -linprog(cost, work, np.ones(nodes), balance, np.zeros(nodes**2)).fun

    bound = load_bound(network, demand)
    assert bound[:2] == pytest.approx((exact, exact), rel=1e-4)
    assert bound.shortest_paths <= bound.reached
