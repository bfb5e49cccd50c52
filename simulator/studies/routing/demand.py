"""Reads who sends to whom: a matrix, or rows of source, target and amount."""

from pathlib import Path

import numpy as np

from headend.errors import InputError
from headend.simulator.delimited import Cells, Sheet
from headend.simulator.studies.routing.network import Floats, Network
from headend.simulator.studies.routing.topology import end_columns, open_pairs

_AMOUNTS = ("demand", "weight", "traffic", "rate", "load", "packets", "amount", "value")


def read_demand(path: Path, network: Network) -> Floats:
    """Each pair's share, by [source, destination]. What a node sends to itself is ignored."""
    sheet = open_pairs(path)
    demand = _from_rows(sheet, network) if sheet.header else _from_matrix(sheet, network)
    np.fill_diagonal(demand, 0)
    if not demand.any():
        raise InputError(f"{path}: no node sends to another. Give some pair an amount above 0.")
    return demand / float(demand.sum())


def _from_rows(sheet: Sheet, network: Network) -> Floats:
    ends = end_columns(sheet)
    others = [column for column, name in enumerate(sheet.header) if name and column not in ends]
    amount = others[0] if len(others) == 1 else sheet.find(*_AMOUNTS)
    if amount is None:
        raise InputError(f"{sheet.path}: name a third column 'demand', for each pair's amount.")
    cells = sheet.read([*ends, amount])
    sources, targets = (_nodes(cells, column, network) for column in ends)
    demand = np.zeros((network.nodes, network.nodes))
    np.add.at(demand, (sources, targets), _amounts(cells, amount))
    return demand


def _from_matrix(sheet: Sheet, network: Network) -> Floats:
    cells = sheet.read()
    columns = [column for column in range(sheet.width) if cells.text(column).is_not_null().any()]
    if np.isfinite(cells.numbers(columns[0], strict=False)[0]):  # a number where labels would meet
        if not len(cells) == len(columns) == network.nodes:
            raise InputError(
                f"{sheet.path} has {len(cells)} rows and {len(columns)} columns, for a network of "
                f"{network.nodes} nodes. Name the nodes above and beside the matrix, with the "
                "corner empty, or list pairs under the header source,target,demand."
            )
        return np.column_stack([_amounts(cells, column) for column in columns])
    top, body = Cells(sheet, cells.frame[:1]), Cells(sheet, cells.frame[1:])
    sources = _nodes(body, columns[0], network)
    targets = [_nodes(top, column, network)[0] for column in columns[1:]]
    for nodes in (sources, targets):
        if len(set(nodes)) < len(nodes):
            twice = network.names[np.bincount(nodes).argmax()]
            raise InputError(f"{sheet.path}: {twice!r} heads two rows or columns. Keep one.")
    demand = np.zeros((network.nodes, network.nodes))
    for column, target in zip(columns[1:], targets, strict=True):
        demand[sources, target] = _amounts(body, column)
    return demand


def _nodes(cells: Cells, column: int, network: Network) -> list[int]:
    nodes = [network.node(name or "") for name in cells.text(column)]
    if -1 in nodes:
        examples = ", ".join(map(repr, network.names[:3]))
        complaint = f"is not a node of the network. Use its names, such as {examples}"
        raise cells.error(nodes.index(-1), column, complaint)
    return nodes


def _amounts(cells: Cells, column: int) -> Floats:
    amounts = np.where(cells.missing(column), 0, cells.numbers(column, strict=False))
    if not (valid := (amounts >= 0) & (amounts <= 1e100)).all():
        raise cells.error(int(valid.argmin()), column, "is no amount. Give a number, 0 or more")
    return amounts
