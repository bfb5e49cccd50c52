"""Turns the values of a link's after-states into the bands that the daemon reads."""

from collections.abc import Callable

import numpy as np

from headend.policies.learning.link import LinkProblem
from headend.policies.learning.values import Floats, Values, row_of
from headend.policies.solver.model import Model
from headend.policies.table import FIELDS, KEEP_MAX, Bank, Table

_ENOUGH_VISITS = 30


def bands(terms: Model | LinkProblem, rows: range, values_for: Callable[[int], Floats]) -> Table:
    """The greedy table. `values_for(users)` is at [tokens, channels from the fewest that fit].

    Numbers of users outside `rows` keep the same slack as the nearest one inside.
    """
    table: Table = np.zeros((terms.k_max + 1, terms.bucket + 1, FIELDS), np.int32)
    for users in rows:
        values = values_for(users)
        slack, target = np.arange(values.shape[1]), values[1:-1].argmax(axis=1, keepdims=True)
        keep = values[2:] >= values[1:-1].max(axis=1, keepdims=True)
        low = np.where(~keep & (slack < target), slack + 1, 0).max(axis=1)
        high = np.where(~keep & (slack > target), slack - 1, slack[-1]).min(axis=1)
        table[users, 2:] = np.column_stack((low, high, target, keep[:, -1]))
    everyone = np.arange(terms.k_max + 1)
    table[:] = table[everyone.clip(rows[0], rows[-1])]
    table[: rows[0], :, KEEP_MAX] = 0
    floors = np.maximum(everyone, terms.k_min)[:, None, None]
    table[..., :KEEP_MAX] = np.minimum(table[..., :KEEP_MAX] + floors, terms.k_max)
    return table


def learned_bank(link: LinkProblem, values: Values) -> Bank:
    """A table for each level. One that traffic hardly reached borrows the nearest that it did."""
    layers = link.token_states + 1
    visits = values.visits.reshape(-1, layers, *values.visits.shape[1:]).sum(axis=(1, 3))
    room = link.k_max - np.maximum(values.rows.knots, link.k_min)
    visits = visits[:, :-1] / (layers * (values.columns.below[room] + 1))  # for each weight
    known = visits >= min(_ENOUGH_VISITS, visits.max())
    levels = np.flatnonzero(known.any(axis=1))
    token_states = np.arange(link.bucket + 1).clip(0, link.token_states)

    def table(level: int) -> Table:
        def values_for(users: int) -> Floats:
            row = row_of(values, level * layers + token_states, users)
            return np.column_stack((row[:, : link.k_max - max(users, link.k_min)], row[:, -1]))

        knots = values.rows.knots[known[level]]
        return bands(link, range(knots[0], knots[-1] + 1), values_for)

    tables = np.stack([table(level) for level in levels.tolist()])
    return tables[[np.abs(levels - level).argmin() for level in range(len(known))]]
