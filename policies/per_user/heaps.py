"""Binary min-heaps of numbered nodes, any of which can be moved or removed in logarithmic time.

A node is in at most one heap. The heaps are interleaved in one flat array, so that they grow by
appending and compile as they are.
"""

from array import array
from collections.abc import MutableSequence
from typing import NamedTuple

NONE = -1


class Heaps(NamedTuple):
    heap_count: int
    sizes: MutableSequence[int]
    nodes: MutableSequence[int]
    """Place `p` of heap `h` is at `p * heap_count + h`."""
    heap: MutableSequence[int]
    """For each node, like the rest: the heap that it is in, or `NONE`."""
    place: MutableSequence[int]
    key: MutableSequence[float]
    tie: MutableSequence[float]
    """Orders nodes whose keys are equal."""

    @staticmethod
    def empty(count: int) -> "Heaps":
        sizes = array("i", [0]) * count
        return Heaps(count, sizes, array("i"), array("i"), array("i"), array("d"), array("d"))

    def grow(self, nodes: int, places: int) -> None:
        """Make room for more nodes, and for more places in each heap."""
        self.nodes.extend(array("i", [0]) * (places * self.heap_count))
        self.heap.extend([NONE] * nodes)
        for column in (self.place, self.key, self.tie):
            column.extend([0] * nodes)


def top(heaps: Heaps, heap: int) -> int:
    return heaps.nodes[heap] if heaps.sizes[heap] else NONE


def put(heaps: Heaps, node: int, heap: int, key: float, tie: float) -> None:
    """Put a node in a heap, or in `NONE`, taking it out of the one that it was in."""
    sizes, old = heaps.sizes, heaps.heap[node]
    if old != heap:
        heaps.heap[node] = heap
        if old != NONE:
            sizes[old] -= 1
            last = heaps.nodes[sizes[old] * heaps.heap_count + old]
            if last != node:
                _sift(heaps, last, old, heaps.place[node])
        if heap != NONE:
            heaps.place[node] = sizes[heap]
            sizes[heap] += 1
    if heap != NONE:
        heaps.key[node], heaps.tie[node] = key, tie
        _sift(heaps, node, heap, heaps.place[node])


def count_below(heaps: Heaps, heap: int, key: float) -> int:
    """How many nodes have a smaller key. The walk visits only them and their children."""
    count, place = 0, 1  # counted from 1, so that the children of p are 2p and 2p + 1
    while place:
        index = (place - 1) * heaps.heap_count + heap
        if place <= heaps.sizes[heap] and heaps.key[heaps.nodes[index]] < key:
            count, place = count + 1, 2 * place
        else:
            while place & 1:  # climb until there is a right sibling, or past the root
                place >>= 1
            if place:
                place += 1
    return count


def _sift(heaps: Heaps, node: int, heap: int, place: int) -> None:
    """Move a node up or down from an empty place, to where it belongs."""
    nodes, places, keys, ties = heaps.nodes, heaps.place, heaps.key, heaps.tie
    stride, size, start = heaps.heap_count, heaps.sizes[heap], place
    key, tie = keys[node], ties[node]
    while place:
        above = (place - 1) >> 1
        other = nodes[above * stride + heap]
        if keys[other] < key or (keys[other] == key and ties[other] <= tie):
            break
        nodes[place * stride + heap], places[other], place = other, place, above
    while place >= start and 2 * place + 1 < size:
        below = 2 * place + 1
        other = nodes[below * stride + heap]
        if below + 1 < size:
            right = nodes[(below + 1) * stride + heap]
            if keys[right] < keys[other] or (
                keys[right] == keys[other] and ties[right] < ties[other]
            ):
                below, other = below + 1, right
        if key < keys[other] or (key == keys[other] and tie <= ties[other]):
            break
        nodes[place * stride + heap], places[other], place = other, place, below
    nodes[place * stride + heap], places[node] = node, place
