"""Writes learned next hops as CSV."""

import csv
import io
import re
from pathlib import Path

from headend.files import atomic_write
from headend.simulator.studies.routing.network import Ints, Network


def write_next_hops(path: Path, network: Network, next_hops: Ints) -> None:
    """A row for each node and destination. The next hop is empty if failures leave no path."""
    names = [*map(_as_text, network.names), ""]
    with atomic_write(path) as file:
        text = io.TextIOWrapper(file, "utf-8", "replace", newline="")
        writer = csv.writer(text)
        writer.writerow(("node", "destination", "next_hop"))
        for node, hops in enumerate(next_hops.T):
            writer.writerows(
                (names[node], names[destination], names[hop])
                for destination, hop in enumerate(hops.tolist())
                if destination != node
            )
        text.detach()


def _as_text(name: str) -> str:
    """Put an apostrophe before whatever a spreadsheet could take for a formula.

    One that splits cells at semicolons or tabs finds the start of a cell inside a name, too.
    """
    return re.sub(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])", r"\1'", name)
