"""Samples of long traffic, for jobs that run it many times.

An equal link's strategies read events, so a `Sample` keeps pieces of those, with their true counts
of users. A per-user link reads stays, so `condensed` makes shorter traffic.
"""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import replace

import numpy as np

from headend.policies.policy import Policy
from headend.policies.rules import Rules
from headend.policies.terms import Terms
from headend.simulator.events import Events, events
from headend.simulator.scoring.replay import Replay, Strategy
from headend.simulator.scoring.score import SUMS, USABLE, USED, empty_link, integrate
from headend.simulator.traffic import DAY, Classes, Generated, Traffic

_PIECES = 12
_GOLDEN = (5**0.5 - 1) / 2
_NEARLY_ALL = 0.9
_PARTS = 23
"""A prime number misses the daily rhythm."""
_FEWEST_STAYS = 40
"""The shortest condensed traffic, in mean stays."""


class Sample:
    """All of the traffic, or pieces spread over it that hold about `arrivals` arrivals.

    Generated traffic gets another seed, so that nothing is tuned on what it is scored on.
    """

    def __init__(self, traffic: Traffic, terms: Terms, arrivals: int = 60_000) -> None:
        if isinstance(traffic, Generated):
            seconds = max(arrivals / traffic.rate, min(traffic.cycle, traffic.seconds))
            seconds = traffic.seconds if traffic.capacity else seconds
            traffic = replace(traffic, seconds=seconds, seed=traffic.seed + 1)
        windows = _windows(traffic, arrivals)
        parts: list[list[Events]] = [[] for _ in windows]
        for chunk in events(traffic, terms.k_max):
            for part, window in zip(parts, windows, strict=True):
                rows = slice(*chunk.time.searchsorted(window))
                if rows.stop > rows.start:
                    part.append(_joined([chunk], rows))
        self.terms = terms
        self.pieces = [_joined(part) for part in parts if part]
        self.events = sum(len(piece.time) for piece in self.pieces)
        self.seconds = sum(float(piece.time[-1] - piece.time[0]) for piece in self.pieces)

    def at(self, terms: Terms) -> "Sample":
        """The same events, for a link of the same size with another budget."""
        other = copy(self)
        other.terms = terms
        return other

    def score(self, policy: Policy) -> float:
        """A policy's efficiency."""
        rules = Rules.of(policy)
        return self.efficiency(lambda: Replay(rules))

    def efficiency(self, make: Callable[[], Strategy]) -> float:
        """`make` gives a fresh strategy for each piece."""
        terms, sums = self.terms, np.zeros((1, SUMS))
        for piece in self.pieces:
            link = empty_link(piece.time[0], terms)
            integrate(piece, make()(piece), terms.k_min, terms.k_max, link, sums, math.inf)
        return float(sums[0, USED] / max(sums[0, USABLE], 1e-300))


def _windows(traffic: Traffic, arrivals: int) -> list[tuple[float, float]]:
    share = arrivals / max(traffic.rate * traffic.seconds, 1)
    if share >= _NEARLY_ALL:
        return [(-math.inf, math.inf)]
    # Irregular gaps keep the pieces from all falling at one time of day.
    places = np.arange(_PIECES) + np.arange(_PIECES) * _GOLDEN % 1 * (1 - share)
    step = traffic.seconds / _PIECES
    return [(first, first + share * step) for first in traffic.begin + places * step]


def _joined(chunks: list[Events], rows: slice = slice(None)) -> Events:
    """A copy of these rows of each chunk, which lets the chunks go. Refusals are not kept."""
    *columns, _ = zip(*chunks, strict=True)
    return Events._make([*(np.concatenate([each[rows] for each in c]) for c in columns), 0])


def condensed(traffic: Traffic, arrivals: float) -> Traffic:
    """Traffic with the same range of loads, cut down to about so many arrivals."""
    seconds = max(arrivals / traffic.rate, _FEWEST_STAYS * traffic.holding)
    if seconds > _NEARLY_ALL * traffic.seconds:
        return traffic
    if isinstance(traffic, Generated):
        cycles = max(round(seconds * traffic.peaks_per_day / DAY), 1)
        return replace(
            traffic, seconds=seconds, peaks_per_day=cycles * DAY / seconds, stepped=False
        )
    # The start of each of several equal parts, joined up.
    span, kept_span = traffic.seconds / _PARTS, seconds / _PARTS
    part, into = np.divmod(traffic.start - traffic.begin, span)
    kept = (into < kept_span) & (part < _PARTS)
    shift = part[kept] * (span - kept_span)
    classes = traffic.classes and Classes(traffic.classes.names, traffic.classes.codes[kept])
    start, end = traffic.start[kept] - shift, traffic.end[kept] - shift
    return replace(traffic, start=start, end=end, rows=None, classes=classes)
