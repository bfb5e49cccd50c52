"""How a node chooses a neighbour, and what it learns from the answer.

Q_x(d, y) is the time that node x expects a packet for d to take by way of neighbour y. With a
wait q and one tick on the link, y's report of its own best estimate shows an error of

    D = q + 1 + min_z Q_y(d, z) - Q_x(d, y)

    Q    Q += rate D
    CQ   the rate is max(C_y, 1 - C), for y's confidence C_y, which C then approaches at that rate
    PQ   Q += D; B = min(B, Q); R += BETA D / idle if D < 0, R *= GAMMA if D > 0;
         send to the least max(Q + idle R, B)

Here `idle` is the time since the entry's last update. The loop compiles these plain functions.
"""

import math

from headend.simulator.studies.routing.algorithms import Algorithm
from headend.simulator.studies.routing.tables import Indices, Tables

BETA = 0.7
GAMMA = 0.9
DECAY = 0.95
"""The share of its confidence that an entry keeps through an idle tick."""
INFINITY = 1e9
"""Where Bellman-Ford stops counting to infinity."""

_LOG_DECAY = math.log(DECAY)


def forward(
    tables: Tables,
    algorithm: Algorithm,
    lengths: Indices,
    destination: int,
    node: int,
    waited: int,
    now: int,
) -> int:
    """Pick the arc for a packet that has `waited` at `node`, and learn from the far end."""
    if algorithm.vectors:
        return nearest(tables, destination, node, now)
    if algorithm.predictive:
        arc = least_predicted(tables, destination, node, now)
    else:
        arc = tables.choice[destination, node]
    if algorithm.echo:
        for asked in range(tables.first[node], tables.first[node + 1]):
            if tables.up[asked]:
                wait = _wait(tables, algorithm, lengths, destination, asked, waited)
                learn(tables, algorithm, destination, asked, wait, now)
        choose(tables, destination, node)
        arc = tables.choice[destination, node]
    elif algorithm.rate:
        wait = _wait(tables, algorithm, lengths, destination, arc, waited)
        learn(tables, algorithm, destination, arc, wait, now)
        choose(tables, destination, node)
    return arc


def backward(
    tables: Tables, algorithm: Algorithm, lengths: Indices, source: int, arc: int, now: int
) -> None:
    """DRQ: a packet tells the node that it reaches about the way back to its source."""
    node, back = tables.target[arc], tables.reverse[arc]
    if node != source and tables.component[node] == tables.component[source]:
        wait = _wait(tables, algorithm, lengths, source, back, lengths[node])
        learn(tables, algorithm, source, back, wait, now)
        choose(tables, source, node)


def _wait(
    tables: Tables, algorithm: Algorithm, lengths: Indices, destination: int, arc: int, own: int
) -> int:
    """What a hop is charged: the sender's `own` wait, or the queue at the far end of `arc`."""
    if algorithm.sender_wait:
        return own
    neighbour = tables.target[arc]
    return int(lengths[neighbour]) * int(neighbour != destination)


def learn(
    tables: Tables, algorithm: Algorithm, destination: int, arc: int, wait: int, now: int
) -> None:
    """Update one estimate from the report of the neighbour at the end of `arc`."""
    entry = destination, arc
    neighbour = tables.target[arc]
    theirs = destination, tables.choice[destination, neighbour]
    error = wait + 1 + tables.estimate[theirs] - tables.estimate[entry]
    rate = algorithm.rate
    if algorithm.confident:
        own = _confidence(tables, entry, now)
        reported = 1.0 if neighbour == destination else _confidence(tables, theirs, now)
        trust = max(reported, 1 - own)
        tables.confidence[entry] = own + trust * (reported - own)
        tables.updated[entry] = now
        rate *= trust
    tables.estimate[entry] += rate * error
    if algorithm.predictive:
        tables.best_ever[entry] = min(tables.best_ever[entry], tables.estimate[entry])
        if error < 0:
            tables.recovery[entry] += BETA * error / max(now - tables.updated[entry], 1)
        elif error > 0:
            tables.recovery[entry] *= GAMMA
        tables.updated[entry] = now


def _confidence(tables: Tables, entry: tuple[int, int], now: int) -> float:
    idle = min(now - tables.updated[entry], 400)  # by then it is nil, and underflow is slow
    return max(float(tables.confidence[entry]) * math.exp(_LOG_DECAY * idle), 1e-12)


def choose(tables: Tables, destination: int, node: int) -> None:
    """Note the node's arc of least estimate, after one of its estimates has changed."""
    best = tables.first[node]
    least = tables.estimate[destination, best]
    for arc in range(best + 1, tables.first[node + 1]):
        estimate = tables.estimate[destination, arc]
        best = arc if estimate < least else best
        least = min(estimate, least)
    tables.choice[destination, node] = best


def least_predicted(tables: Tables, destination: int, node: int, now: int) -> int:
    """PQ's arc. An idle path looks better as time passes, and so gets tried again."""
    best, least = tables.first[node], math.inf
    for arc in range(tables.first[node], tables.first[node + 1]):
        entry = destination, arc
        recovered = tables.estimate[entry] + (now - tables.updated[entry]) * tables.recovery[entry]
        predicted = max(recovered, tables.best_ever[entry])
        if predicted < least:
            best, least = arc, predicted
    return int(best)


def exchange(tables: Tables, lengths: Indices, now: int) -> None:
    """A round of Bellman-Ford: each node adds its queue to the least distance received."""
    received, sent = tables.advertised[now % 2], tables.advertised[(now + 1) % 2]
    nodes = len(lengths)
    for node in range(nodes):
        for destination in range(nodes):
            sent[node, destination] = INFINITY
        for arc in range(tables.first[node], tables.first[node + 1]):
            if tables.up[arc]:
                neighbour, cost = tables.target[arc], received.dtype.type(lengths[node] + 1)
                for destination in range(nodes):
                    offer = received[neighbour, destination] + cost
                    sent[node, destination] = min(sent[node, destination], offer)
        sent[node, node] = 0


def nearest(tables: Tables, destination: int, node: int, now: int) -> int:
    """Bellman-Ford's arc: to the neighbour that has just advertised the least distance."""
    best, least = tables.first[node], math.inf
    for arc in range(tables.first[node], tables.first[node + 1]):
        distance = tables.advertised[(now + 1) % 2, tables.target[arc], destination]
        if tables.up[arc] and distance < least:
            best, least = arc, distance
    return int(best)
