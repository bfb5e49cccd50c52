"""A network as arrays: nodes, and an arc each way along every link."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_array

from headend.errors import InputError, some_of

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

MAX_NODES = 2_000
MAX_LINKS = 10_000


@dataclass(frozen=True, eq=False)
class Network:
    """Arcs are sorted, so node x sends along arcs `first[x]` up to `first[x + 1]`."""

    names: tuple[str, ...]
    origin: Ints
    target: Ints
    positions: Floats | None = None
    """Where to draw each node, if that is known."""

    @property
    def nodes(self) -> int:
        return len(self.names)

    @property
    def links(self) -> int:
        return len(self.origin) // 2

    @cached_property
    def first(self) -> Ints:
        return np.searchsorted(self.origin, np.arange(self.nodes + 1))

    @cached_property
    def reverse(self) -> Ints:
        """The arc that runs the other way."""
        return np.lexsort((self.origin, self.target))

    def node(self, name: str) -> int:
        """The node of this name, in any letter case if that leaves no doubt, or -1."""
        return self._indices.get(name, self._indices.get(folded(name), -1))

    def arc(self, origin: str, target: str) -> int:
        """The arc between the nodes of these names, or -1."""
        found = (self.origin == self.node(origin)) & (self.target == self.node(target))
        return int(found.argmax()) if found.any() else -1

    @cached_property
    def _indices(self) -> dict[str, int]:
        exact = {name: index for index, name in enumerate(self.names)}
        uses = Counter(map(folded, self.names))
        return {folded(n): i for n, i in exact.items() if uses[folded(n)] == 1} | exact

    def matrix(self, lengths: Floats | Mask) -> csr_array:
        """The arcs' lengths as scipy wants them. Arcs of no length are left out."""
        kept = lengths > 0
        ends = self.origin[kept], self.target[kept]
        return csr_array((lengths[kept].astype(float), ends), shape=(self.nodes, self.nodes))

    def components(self, up: Mask) -> Ints:
        """Each node's connected component, over the arcs that are up."""
        return np.asarray(csgraph.connected_components(self.matrix(up))[1], np.int64)

    @cached_property
    def hops(self) -> NDArray[np.float32]:
        return self.hops_over(np.ones(len(self.origin), bool))

    def hops_over(self, up: Mask) -> NDArray[np.float32]:
        """The fewest hops between each pair of nodes."""
        return np.asarray(csgraph.dijkstra(self.matrix(up), unweighted=True), np.float32)

    def best_arcs(self, values: NDArray[np.floating]) -> Ints:
        """From values by [destination, arc], each node's first arc of least value."""
        spans = pairwise(self.first)
        return np.column_stack([low + values[:, low:high].argmin(axis=1) for low, high in spans])


def folded(name: str) -> str:
    """The same for names that differ only in letter case, spacing or the encoding of accents."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")


def build(
    names: Sequence[str], links: Iterable[tuple[int, int]], positions: Floats | None = None
) -> Network:
    """Join nodes by their indices. Parallel links merge, since only nodes limit the flow."""
    arcs = sorted({arc for a, b in links if a != b for arc in ((a, b), (b, a))})
    if not arcs:
        raise InputError("it has no links. Join at least two nodes.")
    if len(names) > MAX_NODES or len(arcs) > 2 * MAX_LINKS:
        raise InputError(
            f"it has {len(names):,} nodes and {len(arcs) // 2:,} links, and the limits are "
            f"{MAX_NODES:,} and {MAX_LINKS:,}. Simulate a part of it."
        )
    origin, target = np.array(arcs).T.copy()
    network = Network(tuple(names), origin, target, positions)
    components = network.components(np.ones(len(arcs), bool))
    if components.any():
        largest = np.bincount(components).argmax()
        apart = [names[node] for node in np.flatnonzero(components != largest).tolist()]
        raise InputError(
            f"the network is in {components.max() + 1} disconnected parts: no path joins "
            f"{some_of(apart, 5)} to the largest. Link those nodes, or remove them."
        )
    return network


def grid() -> Network:
    """The irregular 6x6 grid of Boyan and Littman (1993), numbered row by row from the bottom.

    Two links, 20-21 and 32-33, join its halves.
    """
    lines = [
        *([0, 1, 2], [6, 7, 8], [12, 13, 14], [25, 26]),
        *([3, 4, 5], [9, 10, 11], [15, 16, 17], [27, 28]),
        *(range(18, 24), range(30, 36)),
        *(range(0, 36, 6), range(1, 26, 6), range(2, 27, 6)),
        *(range(3, 28, 6), range(4, 29, 6), range(5, 36, 6)),
    ]
    links = [link for line in lines for link in pairwise(line)]
    positions = np.array([(node % 6, node // 6) for node in range(36)], float)
    return build([str(node) for node in range(36)], links, positions)
