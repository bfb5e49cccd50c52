"""Each rule on one hop of the line a - b - c, uncompiled, against sums done on paper."""

import numpy as np
import pytest

from headend.simulator.studies.routing import rules
from headend.simulator.studies.routing.algorithms import ALGORITHMS
from headend.simulator.studies.routing.network import build
from headend.simulator.studies.routing.tables import new_tables

LINE = build("abc", [(0, 1), (1, 2)])
A, B, C = range(3)
AB, BA, BC, CB = range(4)
LENGTHS = np.array([2, 10, 7])


def send(name, node, destination, now=0, tables=None, lengths=LENGTHS, **settings):
    algorithm = ALGORITHMS[name]._replace(**settings)
    tables = tables or new_tables(LINE, algorithm)
    rules.forward(tables, algorithm, lengths, destination, node, 4, now)
    return tables


def test_q_moves_toward_the_neighbours_report():
    assert send("q", A, C).estimate[C, AB] == pytest.approx(2 + 0.7 * (10 + 1 + 1 - 2))
    assert send("q", A, C, sender_wait=True).estimate[C, AB] == pytest.approx(2 + 0.7 * 4)


def test_a_packet_does_not_queue_at_its_destination():
    assert send("q", B, C).estimate[C, BC] == 1


def test_only_full_echo_learns_about_the_arc_not_taken():
    assert send("q", B, C).estimate[C, BA] == 3
    assert send("full-echo", B, C).estimate[C, BA] == pytest.approx(3 + 0.7 * 2)


def test_drq_learns_the_way_back():
    tables = new_tables(LINE, ALGORITHMS["drq"])
    rules.backward(tables, ALGORITHMS["drq"], LENGTHS, A, BC, 0)
    assert tables.estimate[A, CB] == pytest.approx(2 + 0.8 * 10)


def test_cq_weighs_its_own_faded_confidence_against_the_neighbours():
    tables = new_tables(LINE, ALGORITHMS["cq"])
    tables.confidence[C, [AB, BC]] = 0.8, 0.1
    send("cq", A, C, now=2, tables=tables)
    own, reported = 0.8 * 0.95**2, 0.1 * 0.95**2
    assert tables.estimate[C, AB] == pytest.approx(2 + (1 - own) * 10)
    assert tables.confidence[C, AB] == pytest.approx(own + (1 - own) * (reported - own))


def test_pq_learns_how_fast_a_path_recovers():
    tables = send("pq", A, C, now=10)
    send("pq", A, C, now=15, tables=tables, lengths=np.array([0, 4, 0]))
    assert tables.recovery[C, AB] == pytest.approx(0.7 * -6 / 5)
    send("pq", A, C, now=16, tables=tables)
    assert tables.recovery[C, AB] == pytest.approx(0.9 * 0.7 * -6 / 5)
    assert (tables.estimate[C, AB], tables.best_ever[C, AB]) == (12, 2)


def test_pq_tries_a_path_again_once_it_should_have_recovered():
    tables = new_tables(LINE, ALGORITHMS["pq"])
    tables.estimate[C, BC], tables.recovery[C, BC] = 13, -1
    assert [rules.least_predicted(tables, C, B, now) for now in (9, 11)] == [BA, BC]


def test_bellman_ford_spreads_queue_lengths_one_hop_a_tick():
    tables = new_tables(LINE, ALGORITHMS["bellman-ford"])
    rules.exchange(tables, LENGTHS, 0)
    assert tables.advertised[1, :, C].tolist() == [4, 11, 0]
    rules.exchange(tables, LENGTHS, 1)
    assert tables.advertised[0, :, C].tolist() == [14, 11, 0]
