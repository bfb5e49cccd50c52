"""Topologies, demand and the notation of the command line, as people save and type them."""

import csv
import json
import re
from contextlib import suppress

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headend.errors import InputError
from headend.simulator.studies.routing.algorithms import select
from headend.simulator.studies.routing.demand import read_demand
from headend.simulator.studies.routing.export import write_next_hops
from headend.simulator.studies.routing.network import build, grid
from headend.simulator.studies.routing.notation import (
    parse_failure,
    parse_load,
    parse_schedule,
    parse_sweep,
)
from headend.simulator.studies.routing.topology import read_topology

GRID = grid()
LINE = build(["r1", "r2", "r10"], [(0, 1), (1, 2)])
PARALLEL = nx.MultiGraph([("r10", "r2"), ("r2", "r10"), ("r1", "r2"), ("r1", "r1")])
ZOO = """graph [
  node [ id 0 label "Zürich" Longitude 8.5 Latitude 47.4 ]
  node [ id 1 label "None" Longitude 7.4 Latitude 46.9 ]
  node [ id 2 label "None" Longitude 6.1 Latitude 46.2 ]
  edge [ source 0 target 1 ] edge [ source 0 target 1 ] edge [ source 1 target 2 ]
]"""


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    folder = tmp_path_factory.mktemp("routing")

    def write(content, name="file.csv"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    return write


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "source,target\nr1,r2\nr2,r10\n"),
        ("a.csv", "r10,r2\nr2,r10\nr2,r1\nr1,r1\n"),
        ("a.csv", "\ufeffOur network\r\n\r\nkm;TO;From\r\n1,5;r1;r2\r\n;;\r\n2,5; r2 ;r10\r\n"),
        ("a.txt", "# made by hand\nr1   r2\nr2 r10\n"),
        ("a.tsv", "r1\tr2\t3\nr2\tr10\t4\n"),
        ("a.edgelist", "r1 r2 {'weight': 1}\nr2 r10 {}\n"),
        ("a.edgelist", "r1 r2 {'km': 1, 'up': 2}\nr2 r10 {'km': 3, 'up': 4}\n"),
        ("a.GraphML", "\n".join(nx.generate_graphml(PARALLEL))),
        ("a.gml", "\n".join(nx.generate_gml(PARALLEL))),
        ("a.json", json.dumps(nx.node_link_data(PARALLEL, edges="links"))),
        ("a.json", "\ufeff" + json.dumps(nx.node_link_data(nx.DiGraph(PARALLEL), edges="edges"))),
    ],
)
def test_each_form_of_a_topology_gives_the_same_network(save, name, text):
    network = read_topology(save(text, name))
    assert network.names == LINE.names
    assert (network.origin.tolist(), network.target.tolist()) == ([0, 1, 1, 2], [1, 0, 2, 1])


def test_repeated_labels_and_undeclared_parallel_links_load(save):
    network = read_topology(save(ZOO, "zoo.gml"))
    assert (network.names, network.links) == (("None (1)", "None (2)", "Zürich"), 2)
    assert network.positions[2].tolist() == [8.5, 47.4]


def test_a_node_may_be_called_source(save):
    assert read_topology(save("source,a\na,b\nb,target\n")).links == 3


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "a,b\nb,c\nx,y\n", "2 disconnected parts: no path joins 'x', 'y'"),
        ("a.csv", "Router,Peer\na,b\nb,c\n", "name the columns source and target"),
        ("a.csv", "source,target\na,b\nc,\n", "line 3, column 'target': an empty cell"),
        ("a.csv", "Bern,Basel\nBERN,Chur\n", "Spell each node one way"),
        ("a.csv", "Zürich,Bern\n".encode("cp1252"), "not UTF-8"),
        ("a.csv", "a,a\n", "no links"),
        ("a.csv", "a\nb\n", "two nodes on each row"),
        pytest.param("a.csv", "".join(f"0,{n}\n" for n in range(2001)), "limits", id="large"),
        ("a.gml", "graph [ node [", "cannot read it as GML"),
        ("a.graphml", "<graphml>", "cannot read it as GraphML"),
        pytest.param("a.json", "[" * 100_000, "cannot read it as node-link JSON", id="deep"),
    ],
)
def test_a_bad_topology_names_its_cause(save, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{re.escape(message)}"):
        read_topology(save(content, name))


@pytest.mark.parametrize(
    "text",
    [
        ",r1,r2,r10\nr1,0,1.5,0\nr2,0,0,0\nr10,4.5,0,0\n",
        "\ufeffBusy hour\n\nfrom \\ to;R10;R2;R1\nR10;9;;4,5\n;;;\nR1;-;1,5;0\n",
        "0 1.5 0\n0 0 0\n4.5 0 0\n",
        "source,target,Mbps\nr1,r2,1\nr10,r1,4.5\nr1,r2,0.5\n",
        "Note;Demand;From;To\nx;1,5;r1;r2\ny;4,5;r10;r1\n",
    ],
)
def test_each_form_of_demand_gives_the_same_shares(save, text):
    assert read_demand(save(text), LINE).tolist() == [[0, 0.25, 0], [0, 0, 0], [0.75, 0, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,target,demand\nr1,r3,1\n", "line 2, column 'target': 'r3' is not a node"),
        ("source,target,demand\nr1,r2,-1\n", "'-1' is no amount"),
        ("source,target,demand\nr1,r2,nan\n", "'nan' is no amount"),
        ("source;target;demand\nr1;r2;1,234\n", "ambiguous"),
        ("source,target,demand\nr1,r1,1\n", "no node sends to another"),
        ("source,target\nr1,r2\n", "third column"),
        ("0,1\n1,0\n", "2 rows and 2 columns, for a network of 3 nodes"),
        (",r1,r2\nr1,0,1\nr1,1,0\n", "'r1' heads two rows"),
    ],
)
def test_bad_demand_names_its_cause(save, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_demand(save(text), LINE)


@settings(max_examples=60)
@given(st.lists(st.sampled_from(["r1", "r2", "r10", "source", "to", "1", "-", *',;\n\n "#'])))
def test_any_text_is_read_or_refused(save, words):
    path = save("".join(words))
    with suppress(InputError):
        assert read_topology(path).links > 0
    with suppress(InputError):
        assert read_demand(path, LINE).sum() == pytest.approx(1)


def test_notation():
    assert [parse_load(text, 4) for text in ("2.5", "50%")] == [2.5, 2]
    assert parse_sweep("0.1:0.3:0.1", 4) == parse_sweep("0.3, 0.1,5%", 4) == [0.1, 0.2, 0.3]
    assert parse_sweep("1:10", 4) == list(range(1, 11))
    assert parse_schedule("1,3,1", 4, 90) == ((0, 1), (30, 3), (60, 1))
    assert parse_schedule("1,3@10", 4, 90) == ((0, 1), (10, 3))
    assert parse_failure("20-21@5", GRID, 90) == (GRID.arc("20", "21"), 5, 90)
    hyphens = build(["core-1", "core-2"], [(0, 1)])
    assert parse_failure("CORE-2-core-1@5:9", hyphens, 90) == (1, 5, 9)
    assert list(select("Q, full_echo")) == ["q", "full-echo"]


@pytest.mark.parametrize(
    ("parse", "texts"),
    [
        (lambda text: parse_load(text, 4), ["", "0", "-1", "nan", "inf", "1e9", "1,2", "%"]),
        (lambda text: parse_sweep(text, 4), ["", "3:1", "1:1", "1:2:0", "1:2:1e-9", "1:2:3:4"]),
        (lambda text: parse_schedule(text, 4, 90), ["", "1@5", "1,2@90", "1,2@9,3", "1,2@x"]),
        (lambda text: parse_failure(text, GRID, 90), ["0-1", "0-2@5", "0-1@9:5", "0-1@90", "@5"]),
        (lambda text: select(text), ["", "ospf"]),
        (lambda text: select("q", float(text)), ["0", "nan", "2"]),
    ],
)
def test_bad_notation_names_its_option(parse, texts):
    for text in texts:
        with pytest.raises(InputError, match=r"^`\w+="):
            parse(text)


@given(st.text("0123.,:@%-e", max_size=10))
def test_any_notation_is_read_or_refused(text):
    with suppress(InputError):
        assert all(0 < load <= 400 for load in parse_sweep(text, 4))
    with suppress(InputError):
        assert parse_schedule(text, 4, 90)[0].start == 0
    with suppress(InputError):
        assert 0 <= parse_failure(text, GRID, 90).start < 90


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("-2+3", "'-2+3"),
        ("a;+1", "a;'+1"),
        ('Zürich, "old"-1', 'Zürich, "old"-1'),
    ],
)
def test_exported_names_stay_text(tmp_path, name, written):
    path = tmp_path / "hops.csv"
    write_next_hops(path, build([name, "b"], [(0, 1)]), np.array([[-1, 0], [-1, -1]]))
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file))[1:] == [[written, "b", ""], ["b", written, written]]


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ("0,1,0\n1,0,1\n0,1,0\n", "matrix"),
        (";x;y;z\nx;0;2,5;0\ny;2,5;0;7\nz;0;7;0\n", "matrix"),
        ("w x y z\n0 1 0 1\n1 0 1 0\n0 1 0 1\n1 0 1 0\n", "matrix"),
        (("0.0e+00 1.0e+00 " * 60 + "\n" + "1.0e+00 0.0e+00 " * 60 + "\n") * 60, "matrix"),
        ("hub north south\nnorth edge\nsouth edge\n", "list"),
        ("0 1 3\n1 0 2\n2 1 3\n3 0 2\n", "list"),
        ("hub: north, south\nnorth: edge\nsouth: edge\n", "list"),
        ("\n".join(nx.generate_adjlist(nx.petersen_graph())), "list"),
    ],
    ids=lambda text: text[:20],
)
def test_an_adjacency_matrix_or_list_is_named(save, text, form):
    with pytest.raises(InputError, match=f"looks like an adjacency {form}"):
        read_topology(save(text))


@pytest.mark.parametrize(
    "text", ["0 1 1\n1 2 1\n2 3 1\n3 0 1\n", "a,b,1G\nb,c,1G\nc,d,9G\nd,a,9G\n"]
)
def test_a_ring_with_a_third_column_is_an_edge_list(save, text):
    network = read_topology(save(text))
    assert (network.nodes, len(network.origin)) == (4, 8)


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_unicode_forms_of_a_name_are_one_node(save, suffix):
    pairs = [("Z\u00fcrich", "Bern"), ("Zu\u0308rich", "Chur")]
    graph = json.dumps(nx.node_link_data(nx.Graph(pairs), edges="links"))
    text = graph if suffix == "json" else "".join(f"{a},{b}\n" for a, b in pairs)
    assert list(read_topology(save(text, f"a.{suffix}")).names) == ["Bern", "Chur", "Z\u00fcrich"]
