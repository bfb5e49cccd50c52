"""The compiled loop, against closed forms and the figures that it must reach on the grid."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headend.simulator.studies.routing.algorithms import ALGORITHMS, select
from headend.simulator.studies.routing.network import build, grid
from headend.simulator.studies.routing.run import run
from headend.simulator.studies.routing.scenario import Failure, LoadStep, Scenario
from headend.simulator.studies.routing.scoring import settling_time
from headend.simulator.studies.routing.study import study
from headend.simulator.studies.routing.tables import next_hops

GRID = grid()


def figures(names, *loads, network=GRID, seeds=2, ticks=60_000, **scenario):
    schedule = tuple(LoadStep(i * ticks // len(loads), load) for i, load in enumerate(loads))
    results = study([Scenario(network, schedule, ticks, **scenario)], select(names), range(seeds))
    return [result.figures for result in results]


def test_one_link_is_a_slotted_queue_with_poisson_arrivals():
    (pair,) = figures("shortest-path", 1.2, network=build("ab", [(0, 1)]), ticks=200_000)
    busy = 0.6
    assert pair.mean_delivery_time == pytest.approx(1 + busy / (2 * (1 - busy)), rel=0.02)


def test_a_lone_packet_takes_a_tick_for_each_hop():
    demand = np.zeros((36, 36))
    demand[0, 35] = 1
    (lone,) = figures("shortest-path", 0.005, demand=demand)
    assert lone.mean_delivery_time == pytest.approx(10, abs=0.02)
    assert lone.p99_delivery_time == 10


def test_shortest_paths_saturate_where_they_should():
    (below,), (above,) = figures("shortest-path", 2.1), figures("shortest-path", 2.3)
    assert below.mean_delivery_time < 20 and below.dropped == 0
    assert above.mean_delivery_time > 200 and above.dropped > 0
    assert math.isnan(above.settling_time)


def test_every_adaptive_algorithm_carries_load_3():
    plain, *adaptive = figures("all", 3)
    assert plain.delivered_share < 0.9
    for one in adaptive:
        assert one.mean_delivery_time < 20 and one.delivered_share > 0.999
        assert one.created == plain.created


def test_drq_is_as_good_as_shortest_paths_when_idle_and_carries_95_percent_of_the_bound():
    plain, idle = figures("shortest-path,drq", 1)
    assert idle.mean_delivery_time < 1.02 * plain.mean_delivery_time
    (busy,) = figures("drq", 3.7)
    assert busy.mean_delivery_time < 25 and busy.delivered_share > 0.995


def test_cdrq_settles_sooner_than_q_and_full_echo_sooner_still():
    q, cdrq, echo = figures("q,cdrq,full-echo", 3, seeds=3)
    assert echo.settling_time < cdrq.settling_time < 0.75 * q.settling_time


def test_q_keeps_its_detours_when_load_falls_and_pq_gives_them_up():
    q, pq, cdrq = (
        one.phases[2].mean_delivery_time / one.phases[0].mean_delivery_time
        for one in figures("q,pq,cdrq", 1, 3, 1)
    )
    assert pq < 1.04 < cdrq < 1.1 < q


@pytest.mark.parametrize("sender_wait", [False, True])
def test_paths_can_be_learned_from_nothing(sender_wait):
    algorithms = select("cdrq", from_zeros=True, sender_wait=sender_wait)
    (result,) = study([Scenario(GRID, (LoadStep(0, 1),), 20_000)], algorithms, [0])
    assert np.nanmax(result.curves) > 30
    assert result.figures.mean_delivery_time < 6


@pytest.mark.parametrize("name", ALGORITHMS)
def test_traffic_goes_round_a_failed_link_and_comes_back(name):
    bridge = GRID.arc("20", "21")
    failures = (Failure(bridge, 1_000, 20_000),)
    for ticks, down in ((20_000, True), (40_000, False)):
        scenario = Scenario(GRID, (LoadStep(0, 1),), ticks, failures=failures)
        (result,) = study([scenario], select(name), [0])
        assert result.figures.delivered_share > 0.99
        crossing = result.traffic[[bridge, GRID.reverse[bridge]]]
        least = 0 if name in ("q", "cq") else 0.05  # these two keep most of their detours
        assert (crossing == 0).all() if down else (crossing > least).all()


def test_packets_with_no_way_through_are_dropped():
    failures = tuple(Failure(GRID.arc(*ends), 0, 10**6) for ends in (("20", "21"), ("32", "33")))
    for one in figures("all", 1, ticks=10_000, failures=failures):
        assert one.delivered_share == pytest.approx(17 / 35, abs=0.02)
        assert one.in_flight < 50


@st.composite
def scenarios(draw):
    nodes = draw(st.integers(2, 8))
    links = [(node, draw(st.integers(0, node - 1))) for node in range(1, nodes)]
    links += draw(st.lists(st.tuples(*[st.integers(0, nodes - 1)] * 2), max_size=8))
    network = build([str(node) for node in range(nodes)], links)
    tick, load = st.integers(1, 299), st.floats(0.01, 10)
    failure = st.builds(Failure, st.integers(0, 2 * network.links - 1), tick, st.integers(1, 400))
    return Scenario(
        network,
        (LoadStep(0, draw(load)), LoadStep(draw(tick), draw(load))),
        ticks=300,
        failures=tuple(draw(st.lists(failure, max_size=5))),
        queue_limit=draw(st.sampled_from([1, 3, 1000])),
    )


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=80)
@given(scenarios(), st.sampled_from(list(ALGORITHMS)), st.booleans(), st.booleans())
def test_every_packet_is_accounted_for_and_every_next_hop_arrives(scenario, name, zeros, sender):
    algorithm, network = select(name, None, zeros, sender)[name], scenario.network
    created, counters, in_flight, tables = run(scenario, algorithm, 0)
    assert created.sum() == counters.delivered.sum() + counters.dropped.sum() + in_flight
    assert counters.hops.max() <= network.nodes
    assert counters.histogram.sum() == counters.delivered[150:].sum()
    never_up = ~np.any([phase.up for phase in scenario.phases if phase.end > 150], axis=0)
    assert not counters.sent[never_up].any()
    assert np.isfinite(tables.estimate[:, tables.up]).all() or not algorithm.rate

    hops = next_hops(tables, network, algorithm, 300)
    for destination, node in np.ndindex(hops.shape):
        joined = tables.component[node] == tables.component[destination]
        for _ in range(network.nodes):
            if (hop := hops[destination, node]) >= 0:
                assert tables.up[network.arc(str(node), str(hop))]
                node = hop
        assert (node == destination) == joined


def test_next_hops_are_the_learned_ones_but_for_loops():
    tables = run(Scenario(GRID, (LoadStep(0, 3),), 20_000), ALGORITHMS["q"], 0).tables
    hops = next_hops(tables, GRID, ALGORITHMS["q"], 20_000)
    assert (hops == GRID.target[tables.choice])[hops >= 0].mean() > 0.99


@pytest.mark.parametrize(
    ("curve", "expected"),
    [
        (np.full(10_000, 5), 0),
        (np.r_[np.full(2_000, 1_000), np.full(8_000, 5)], 2_000),
        (np.r_[np.full(1_000, 5), np.full(2_000, 9_000), np.full(7_000, 5)], 3_000),
        (np.arange(10_000), math.inf),
    ],
    ids=["steady", "a slow start", "a quiet start", "ever growing"],
)
def test_settling_time(curve, expected):
    assert settling_time(np.ones(10_000, int), curve) == expected
