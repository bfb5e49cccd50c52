"""Plays traffic through the daemon's whole engine, for runs in which it may miscount the users.

The compiled loop takes the controller to know who is present. That fails after a blind start, and
once a silent user expires. Here the engine hears only arrivals, departures and capacity, and is
scored against the users who are really there. It is far slower.

On a full link, the daemon also lets a long-silent user give way. That is no reason to run it: a log
shows who was really there, and counting such newcomers as admitted would hide a link that is too
small.
"""

import heapq
import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from headend.controller.core.engine import Engine
from headend.controller.core.inputs import (
    Arrival,
    CapacityReport,
    Departure,
    Event,
    LinkEvents,
    Snapshot,
)
from headend.controller.core.profile import Profile
from headend.errors import InputError
from headend.policies.capacity import channels_needed
from headend.progress import Progress, silent
from headend.simulator.events import Events, capacity_steps
from headend.simulator.scoring.replay import CHANGE, Changes
from headend.simulator.scoring.score import Observer, Score, score, simulate
from headend.simulator.traffic import HOUR, Generated, Traffic

ENGINE_ARRIVALS = 2e5
"""The default length of generated traffic that needs the engine."""

_LINK = "link"
_ROWS = 4096
"""Instants in one chunk, which Ctrl-C has to wait for."""
_NEVER = math.inf, math.inf


@dataclass(frozen=True)
class LateStart:
    """The controller starts `after` seconds into the traffic, and is scored for `span` seconds."""

    after: float
    span: float = math.inf
    blind: bool = True
    """False has a snapshot tell it who is present, which shows what the warm-up costs."""


def simulate_link(
    profile: Profile,
    traffic: Traffic,
    start: LateStart | None = None,
    observers: Sequence[Observer] = (),
    progress: Progress = silent,
) -> Score:
    """Score a link as it is configured, in the compiled loop wherever that gives the same."""
    if start is None and not may_miscount(profile, traffic):
        return simulate(profile.policy, traffic, observers, progress)
    if start and start.after >= traffic.seconds:
        raise InputError(
            f"The traffic lasts {traffic.seconds / HOUR:,.1f} hours. Give an earlier `blind_at=`."
        )
    run = EngineRun(profile, traffic, start)

    def report(chunk: Events, _: Changes) -> None:
        progress((chunk.time[-1] - run.begin) / (run.end - run.begin))

    watching = [*observers, report]
    return score(run, profile.terms, traffic, watching, chunks=run.chunks(), batched=not start)


def may_miscount(profile: Profile, traffic: Traffic) -> bool:
    """Whether anyone stays until `expire_after`."""
    silence = profile.expire_after or math.inf
    if silence > traffic.seconds:
        return False
    if isinstance(traffic, Generated) and traffic.distribution == "exponential":
        expected = traffic.rate * traffic.seconds * math.exp(-silence / traffic.holding)
        if expected < 1e-9:  # which saves drawing every stay twice
            return False
    return any((end >= start + silence).any() for start, end in traffic.stays())


@dataclass(frozen=True)
class _OneLink:
    profile: Profile
    named = (_LINK,)

    def get(self, link: str) -> Profile:
        return self.profile


class _Instant(NamedTuple):
    time: float
    users: int
    arrivals: int
    departures: int
    share: float
    refused: int


class EngineRun:
    """`chunks` gives the real users. As a `Strategy`, it gives the engine's changes for each."""

    def __init__(self, profile: Profile, traffic: Traffic, start: LateStart | None = None) -> None:
        # A run from the first arrival starts on a link that is known to be empty.
        self._profile = replace(profile, presence=None, warmup=profile.warmup if start else 0.0)
        self._engine = Engine(_OneLink(self._profile))
        self._traffic, self._start = traffic, start
        self.begin = traffic.begin + (start.after if start else 0.0)
        span = start.span if start else math.inf
        self.end = min(self.begin + span, traffic.begin + traffic.seconds)
        self._leaving: list[tuple[float, str]] = []
        """A heap of the users who are really there, by the ends of their stays."""
        self._origin = min(self.begin, 0.0)  # the engine's clock is never below zero
        self._wake_at, self._setting = math.inf, (profile.terms.k_max, 0)
        self._changes: list[tuple[float, int, int, int]] = []
        self._finished: deque[Changes] = deque()

    def __call__(self, chunk: Events) -> Changes:
        return self._finished.popleft()

    def chunks(self) -> Iterator[Events]:
        instants = self._instants()
        while rows := list(islice(instants, _ROWS)):
            yield self._chunk(rows)

    def _instants(self) -> Iterator[_Instant]:
        traffic, leaving, terms = self._traffic, self._leaving, self._profile.terms
        stays = _rows(traffic.stays())
        steps = _rows(capacity_steps(traffic))
        (start, end), number = next(stays), 0
        (step_at, coming), share = next(steps), 1.0
        now = self.begin if self._start else start
        while start < now:
            if end > now and len(leaving) < terms.k_max:
                heapq.heappush(leaving, (end, str(number)))
            (start, end), number = next(stays), number + 1
        batch: list[Event] = []
        if self._start and not self._start.blind:
            batch.append(Snapshot([user for _, user in leaving]))
        while start < math.inf:
            while (due := self._wake_at) < now - self._origin:
                self._step([], due)
                self._note_change(min(due + self._origin, now))
            if step_at <= now:
                while step_at <= now:
                    share, (step_at, coming) = coming, next(steps)
                batch.append(CapacityReport(share * terms.capacity))
            before = len(leaving)
            while leaving and leaving[0][0] <= now:
                batch.append(Departure(heapq.heappop(leaving)[1]))
            left, asking = before - len(leaving), {}
            while start <= now:
                asking[str(number)] = end
                (start, end), number = next(stays), number + 1
            batch += map(Arrival, asking)
            refused = self._step(batch, now - self._origin)
            for user, until in asking.items():
                if user not in refused:
                    heapq.heappush(leaving, (until, user))
            self._note_change(now)
            yield _Instant(now, len(leaving), len(asking), left, share, len(refused))
            if now >= self.end:
                return
            next_departure = leaving[0][0] if leaving else math.inf
            now, batch = min(start, next_departure, step_at, self.end), []

    def _step(self, batch: list[Event], clock: float) -> set[str]:
        """Returns the users who were refused."""
        output = self._engine.step([LinkEvents(_LINK, batch)] if batch else [], clock)
        self._wake_at = output.wake_at
        return {answer.arrival.user for answer in output.answers}

    def _note_change(self, now: float) -> None:
        state = self._engine.links[_LINK].state
        if (setting := (state.channels, state.level)) != self._setting:
            self._setting = setting
            self._changes.append((now, len(self._leaving), *setting))

    def _chunk(self, rows: list[_Instant]) -> Events:
        self._finished.append(np.array(self._changes, CHANGE))
        self._changes.clear()
        time, users, came, left, share, denied = np.array(rows).T.copy()
        k_max = self._profile.terms.k_max
        needed = np.array([channels_needed(row.users, row.share, k_max) for row in rows])
        users, came, left, needed = (each.astype(np.int32) for each in (users, came, left, needed))
        share = share if self._traffic.capacity else np.empty(0)
        return Events(time, users, came, left, needed, share, int(denied.sum()))


def _rows(chunks: Iterator[tuple[np.ndarray, np.ndarray]]) -> Iterator[tuple[float, float]]:
    """Each row of two columns, and then one that never comes."""
    rows = (zip(first.tolist(), second.tolist(), strict=True) for first, second in chunks)
    return chain(chain.from_iterable(rows), [_NEVER])
