"""The one compiled loop. On each tick new packets join their source's queue, then every node
sends the packet at the head of its queue, which a neighbour can pass on from the next tick.
"""

from typing import NamedTuple

import numpy as np

from headend.compiled import kernel
from headend.simulator.studies.routing import rules
from headend.simulator.studies.routing.algorithms import Algorithm
from headend.simulator.studies.routing.network import Ints
from headend.simulator.studies.routing.tables import Indices, Tables

SOURCE, DESTINATION, CREATED, QUEUED = range(4)


class Queues(NamedTuple):
    """A ring of packets for each node."""

    packets: Indices
    heads: Indices
    lengths: Indices
    senders: Indices
    """Room to list the nodes that send on one tick."""


class Counters(NamedTuple):
    """The first four are by tick."""

    delivered: Ints
    dropped: Ints
    hops: Ints
    time: Ints
    """The sum of the delivery times of the packets delivered on that tick."""
    histogram: Ints
    """Packets, by delivery time."""
    sent: Ints
    """Packets, by arc."""


def new_queues(nodes: int, limit: int) -> Queues:
    return Queues(np.zeros((nodes, limit, 4), np.uint32), *np.zeros((3, nodes), np.uint32))


# The loop allocates nothing, so it can do without reference counts, which would cost more than it.
@kernel(_nrt=False, forceinline=True)
def _enqueue(
    queues: Queues, node: int, source: int, destination: int, created: int, now: int
) -> bool:
    """Queue a packet if there is room."""
    limit = queues.packets.shape[1]
    if queues.lengths[node] == limit:
        return False
    place = np.int64(queues.heads[node]) + queues.lengths[node]
    packet = queues.packets[node, place - limit if place >= limit else place]
    packet[SOURCE], packet[DESTINATION], packet[CREATED] = source, destination, created
    packet[QUEUED] = now
    queues.lengths[node] += 1
    return True


@kernel(rules, _nrt=False)
def advance(
    algorithm: Algorithm,
    tables: Tables,
    queues: Queues,
    counters: Counters,
    start: int,
    counts: Ints,
    pairs: Indices,
) -> None:
    """Run a tick for each of `counts`, which says how many of the (source, destination) appear."""
    packets, heads, lengths, senders = queues
    taken = 0
    for now in range(start, start + len(counts)):
        for _ in range(counts[now - start]):
            source, destination = pairs[taken, 0], pairs[taken, 1]
            counters.dropped[now] += not _enqueue(queues, source, source, destination, now, now)
            taken += 1
        if algorithm.vectors:
            rules.exchange(tables, lengths, now)

        busy = 0
        for node in range(len(lengths)):  # without a branch, which would often be mispredicted
            senders[busy] = node
            busy += lengths[node] > 0

        for node in senders[:busy]:
            source, destination, created, queued = packets[node, heads[node]]
            lengths[node] -= 1
            # An emptied ring starts again from its front, which is in the processor's cache.
            ends = (heads[node] + 1 == packets.shape[1]) | (lengths[node] == 0)
            heads[node] = 0 if ends else heads[node] + 1
            if tables.component[node] != tables.component[destination]:
                counters.dropped[now] += 1
                continue

            arc = rules.forward(tables, algorithm, lengths, destination, node, now - queued, now)
            neighbour = tables.target[arc]
            if algorithm.backward:
                rules.backward(tables, algorithm, lengths, source, arc, now)
            counters.sent[arc] += 1
            counters.hops[now] += 1

            if neighbour == destination:
                counters.delivered[now] += 1
                counters.time[now] += now + 1 - created
                counters.histogram[now + 1 - created] += 1
            elif not _enqueue(queues, neighbour, source, destination, created, now + 1):
                counters.dropped[now] += 1
