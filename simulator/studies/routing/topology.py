"""Reads a network from an edge list, GraphML, GML or node-link JSON."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

from headend.errors import InputError
from headend.simulator.delimited import Sheet, open_sheet
from headend.simulator.studies.routing.adjacency import other_form
from headend.simulator.studies.routing.network import Floats, Network, build, folded

MAX_BYTES = 20 << 20
_SOURCES = ("source", "src", "from", "origin", "node1", "node a", "a end")
_TARGETS = ("target", "dst", "to", "destination", "dest", "node2", "node b", "b end", "z end")


def read_topology(path: Path) -> Network:
    """Links work both ways and take one tick, whatever the file says of direction or weight."""
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB. Is it the right file?")
    suffix, hint = path.suffix.lower(), ""
    if suffix in _PARSERS:
        graph = _graph(path, *_PARSERS[suffix])
    else:
        sheet = open_pairs(path)
        graph = _edge_list(sheet)
        # The words of a header that was not recognised become nodes with one link.
        if not sheet.header and min(graph.degree(node) for node in list(graph)[:2]) == 1:
            hint = " If its first row is a header, name the columns source and target."
    graph = nx.relabel_nodes(graph, lambda node: _composed(node) if isinstance(node, str) else node)
    names = _names(graph)
    # Sorted, so that the order of a file's rows doesn't decide ties between paths.
    index = {node: i for i, node in enumerate(sorted(graph, key=lambda n: _natural(names[n])))}
    links = [(index[one], index[other]) for one, other in graph.edges()]
    positions = _positions(graph.nodes[node] for node in index)
    try:
        return build([names[node] for node in index], links, positions)
    except InputError as error:
        raise InputError(f"{path}: {error}{hint}") from None


def open_pairs(path: Path) -> Sheet:
    """A sheet that has a header only if that names both ends: a node may be called "source"."""
    sheet = open_sheet(path, _SOURCES + _TARGETS)
    named = sheet.find(*_SOURCES) is not None and sheet.find(*_TARGETS) is not None
    return sheet if named or not sheet.header else open_sheet(path)


def end_columns(sheet: Sheet) -> list[int]:
    """The columns of the source and the target, in a sheet from `open_pairs`."""
    return [sheet.find(*_SOURCES) or 0, sheet.find(*_TARGETS) or 0] if sheet.header else [0, 1]


def _edge_list(sheet: Sheet) -> "nx.Graph[Any]":
    if not sheet.header and (form := other_form(sheet.sample)):
        raise InputError(
            f"{sheet.path} looks like {form}. Write it as an edge list, with one link on each row. "
            "If it is one already, put the header source,target above it, with any other columns."
        )
    if sheet.width < 2:
        raise InputError(
            f"{sheet.path}: an edge list has two nodes on each row, like 'a,b'. "
            "For another format, end the file's name in .graphml, .gml or .json."
        )
    if re.search(r"\{.*\}$", " ".join(sheet.sample[0])):  # networkx's own, with attributes
        return _graph(sheet.path, "an edge list", _with_attributes)
    columns = end_columns(sheet)
    cells = sheet.read(columns)
    spellings: dict[str, str] = {}
    for column in columns:
        for row, name in enumerate(cells.text(column)):
            if name is None:
                raise cells.error(row, column, "names no node. Give both ends of the link")
            if "\ufffd" in name:
                raise cells.error(row, column, "is not UTF-8. Save the file in UTF-8")
            if (other := spellings.setdefault(folded(name), _composed(name))) != _composed(name):
                complaint = f"is {other!r} in another case or spacing. Spell each node one way"
                raise cells.error(row, column, complaint)
    return nx.Graph(list(zip(*map(cells.text, columns), strict=True)))


def _graph(path: Path, kind: str, parse: Callable[[bytes], Any]) -> "nx.Graph[Any]":
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check its name.")
    try:
        return parse(path.read_bytes())  # type: ignore[no-any-return]
    except Exception as error:  # networkx lets through whatever a malformed file provokes
        raise InputError(
            f"{path}: cannot read it as {kind} ({type(error).__name__}: {str(error)[:200]}). "
            "Mend it, or export it again in UTF-8."
        ) from error


def _with_attributes(content: bytes) -> Any:
    return nx.parse_edgelist(content.decode("utf-8-sig").splitlines(), data=False)


def _gml(content: bytes) -> Any:
    # Topology Zoo files repeat labels, and have parallel links without declaring a multigraph.
    text = re.sub(
        r"(?m)^\s*graph\s*\[", "graph [ multigraph 1 ", content.decode("utf-8-sig"), count=1
    )
    return nx.parse_gml(text, label="id")


def _node_link(content: bytes) -> Any:
    data = json.loads(content)
    return nx.node_link_graph(data, edges="links" if "links" in data else "edges")


_GRAPHML = "GraphML", nx.parse_graphml
_PARSERS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    ".graphml": _GRAPHML,
    ".xml": _GRAPHML,
    ".gml": ("GML", _gml),
    ".json": ("node-link JSON", _node_link),
}


def _names(graph: "nx.Graph[Any]") -> dict[Any, str]:
    """Each node's label, or else its id. Labels that repeat have the id added."""
    labels = {
        node: _composed(str(facts.get("label") or facts.get("name") or node))
        for node, facts in graph.nodes(data=True)
    }
    uses = Counter(labels.values())
    return {node: name if uses[name] == 1 else f"{name} ({node})" for node, name in labels.items()}


def _composed(name: str) -> str:
    return unicodedata.normalize("NFKC", name)


def _natural(name: str) -> list[tuple[int, str]]:
    """A key that puts r2 before r10."""
    parts = re.split(r"([0-9]+)", name)
    return [(len(part) if index % 2 else 0, part) for index, part in enumerate(parts)]


def _positions(nodes: Iterable[Mapping[str, Any]]) -> Floats | None:
    """Coordinates, if every node has them."""
    try:
        positions = np.array(
            [node.get("pos") or (node["Longitude"], node["Latitude"]) for node in nodes], float
        )
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    return positions if positions.shape[1:] == (2,) and np.isfinite(positions).all() else None
