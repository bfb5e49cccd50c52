"""Brings each session's limit to the one that is wanted, by CoA. No I/O and no clock.

A session has at most one request unanswered, and its next carries the newest limit.
"""

import heapq
import math
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from headend.controller.gateways.radius.accounting import coa_host
from headend.controller.gateways.radius.coa_request import (
    DISCONNECT,
    CoaRequest,
    Limit,
    RequestBuilder,
)
from headend.controller.gateways.radius.ordering import RaiseGate
from headend.controller.gateways.radius.packets import BadPacket, read_coa_answer
from headend.controller.gateways.radius.sessions import AcctSession
from headend.controller.gateways.radius.settings import RadiusClient
from headend.controller.gateways.rates import Key

Endpoint = tuple[str, int]

TRIES = 3
RESULTS = ("ack", "gone", "nak", "timeout")
BACKGROUND_SHARE = 0.25
"""Of the pace, for limits that are probably in force already, or that keep failing."""
_WINDOW = 128
"""Unanswered requests to one address, of the 256 that can be told apart."""
_BURST_SECONDS, _LONGEST_WAIT = 0.05, 60.0
_SESSION_NOT_FOUND = 503
_RETRANSMISSIONS, _CUTS, _RAISES, _BACKGROUND = range(4)


@dataclass(slots=True, eq=False)
class _Receiver:
    """An access server, or a proxy that passes CoA on."""

    client: RadiusClient
    endpoint: Endpoint
    queues: list[OrderedDict["_Target", None]] = field(
        default_factory=lambda: [OrderedDict() for _ in range(_BACKGROUND + 1)]
    )
    free_ids: deque[int] = field(default_factory=lambda: deque(range(256)))
    unanswered: dict[int, "_Target"] = field(default_factory=dict)
    next_at: float = -math.inf
    background_at: float = -math.inf

    def next_turn(self) -> tuple[float, int]:
        """When it may send next, and from which queue."""
        for number, queue in enumerate(self.queues):
            if queue and (number == _RETRANSMISSIONS or len(self.unanswered) < _WINDOW):
                slow = number == _BACKGROUND
                return max(self.next_at, self.background_at) if slow else self.next_at, number
        return math.inf, 0


@dataclass(slots=True, eq=False)
class _Target:
    session: AcctSession
    receiver: _Receiver
    wanted: Limit
    context: str | None
    highest: float = 0.0
    """The most that may be in force."""
    acknowledged: Limit | None = None
    request: CoaRequest | None = None
    background: bool = False
    queue: int | None = None
    tries: int = 0
    failures: int = 0
    timer: int = 0


class CoaSender:
    def __init__(self, builder: RequestBuilder, warn: Callable[[str, str, str], None]) -> None:
        self.results = Counter(dict.fromkeys(RESULTS, 0))
        self.sent = 0
        self.unsettled: set[Key] = set()
        """Users whose newest limit has not been acknowledged."""
        self._builder, self._warn = builder, warn
        self._targets: dict[Key, _Target] = {}
        self._receivers: dict[str, _Receiver] = {}
        self._busy: dict[_Receiver, None] = {}
        self._gates: defaultdict[str, RaiseGate] = defaultdict(RaiseGate)
        self._links_to_check: dict[str, None] = {}
        """Links on which a raise may be free to go."""
        self._background_cuts: defaultdict[str, list[_Target]] = defaultdict(list)
        self._timers: list[tuple[float, int, _Target]] = []
        self._timer_numbers = count(1)

    def want(self, session: AcctSession, client: RadiusClient, limit: Limit) -> None:
        """A first limit counts as a raise."""
        target = self._targets.get(key := (session.link, session.user))
        if target is None or target.session is not session:
            target = self._add(session, client, limit)
        elif limit == target.wanted:
            # New details, such as an address, may be what the access server was missing.
            if session.context == target.context or key not in self.unsettled:
                return
        elif limit.bps > target.wanted.bps:
            self._gates[session.link].relax(session.user)
            if target.highest == math.inf:  # a restored cut must not carry a raise with it
                target.highest = target.wanted.bps
        if target.failures:
            target.tries = target.failures = 0
        target.wanted, target.context, target.background = limit, session.context, False
        self._schedule(target)

    def restore(self, session: AcctSession, client: RadiusClient, limit: Limit, cut: bool) -> None:
        """Send in the background a limit from before our start, in case it was not applied."""
        target = self._add(session, client, limit)
        target.background, target.highest = True, math.inf if cut else limit.bps
        if cut:
            self._background_cuts[session.link].append(target)
        self._schedule(target)

    def knows(self, session: AcctSession) -> bool:
        target = self._targets.get((session.link, session.user))
        return target is not None and target.session is session

    def drop(self, key: Key) -> None:
        if target := self._targets.pop(key, None):
            self._end_request(target)
            self._settle(target)

    def hear(self, data: bytes, host: str) -> AcctSession | None:
        """Take an answer. Returns the session, if the access server no longer has it."""
        receiver = self._receivers.get(host)
        target = receiver.unanswered.get(data[1]) if receiver and len(data) > 1 else None
        if not (target and (request := target.request)):
            raise BadPacket("unexpected_answer", "no CoA is waiting for it; it may be late")
        cause, session = read_coa_answer(data, request.packet), target.session
        self._end_request(target)
        missing = cause == _SESSION_NOT_FOUND
        if missing and request.context == session.context:
            self.results["gone"] += 1
            self.drop((session.link, session.user))
            return session
        if cause is None:
            self.results["ack"] += 1
            target.acknowledged, target.highest = request.limit, request.limit.bps
            target.tries = target.failures = target.timer = 0
            self._schedule(target)
        else:  # its timer still runs, so it is tried again as if unanswered
            self.results["nak"] += 1
            self._warn("nak", host, f"Error-Cause {cause or 'absent'} for {session.user}")
            if not target.timer:
                self._schedule(target)
        return None

    def poll(self, now: float, ts: float) -> tuple[list[tuple[bytes, Endpoint]], float]:
        """What to send now, and when to call again. `ts` is the time of day."""
        while self._timers and self._timers[0][0] <= now:
            _, number, target = heapq.heappop(self._timers)
            if number == target.timer:
                self._time_out(target, now)
        self._release_raises()
        datagrams, due = [], math.inf
        for receiver in list(self._busy):
            while (turn := receiver.next_turn())[0] <= now:
                target = next(iter(receiver.queues[turn[1]]))
                datagrams.append((self._send(target, now, ts), receiver.endpoint))
            due = min(due, turn[0])
            if not any(receiver.queues):
                del self._busy[receiver]
        return datagrams, min(due, self._timers[0][0] if self._timers else math.inf)

    def _add(self, session: AcctSession, client: RadiusClient, limit: Limit) -> _Target:
        key, host = (session.link, session.user), coa_host(session.via)
        self.drop(key)
        if host not in self._receivers:
            self._receivers[host] = _Receiver(client, (host, client.coa_port))
        self._targets[key] = _Target(session, self._receivers[host], limit, session.context)
        return self._targets[key]

    def _schedule(self, target: _Target) -> None:
        """Queue a cut, or hold a raise back."""
        link, user, wanted = target.session.link, target.session.user, target.wanted
        if wanted == target.acknowledged and wanted.bps == target.highest and not target.request:
            self._settle(target)
            return
        self.unsettled.add((link, user))
        self._links_to_check[link] = None
        if not target.request:
            target.timer = 0
        if wanted.bps < target.highest:
            self._gates[link].add_cut(user)
        elif wanted != DISCONNECT:
            self._gates[link].add_raise(user)
            if not target.request:
                self._enqueue(target, None)
            if not target.background:
                self._promote_cuts(link)
            return
        if not target.request:
            self._enqueue(target, _BACKGROUND if target.background else _CUTS)

    def _promote_cuts(self, link: str) -> None:
        for target in self._background_cuts.pop(link, ()):
            if target.queue == _BACKGROUND:
                self._enqueue(target, _CUTS)

    def _release_raises(self) -> None:
        for link in self._links_to_check:
            for user in self._gates[link].release():
                if not (target := self._targets[link, user]).request:
                    self._enqueue(target, _BACKGROUND if target.background else _RAISES)
            if not self._gates[link]:
                del self._gates[link]
                self._background_cuts.pop(link, None)
        self._links_to_check.clear()

    def _send(self, target: _Target, now: float, ts: float) -> bytes:
        receiver, client, session = target.receiver, target.receiver.client, target.session
        gap = 1 / client.coa_per_second
        receiver.next_at = max(receiver.next_at, now - _BURST_SECONDS) + gap
        if target.queue == _BACKGROUND:
            earliest = max(receiver.background_at, now - _BURST_SECONDS)
            receiver.background_at = earliest + gap / BACKGROUND_SHARE
        self._enqueue(target, None)
        if not target.request:
            identifier = receiver.free_ids.popleft()
            target.request = self._builder.build(session, target.wanted, client, identifier, ts)
            receiver.unanswered[identifier] = target
            target.highest = max(target.highest, target.wanted.bps)
        target.tries, self.sent = target.tries + 1, self.sent + 1
        self._set_timer(target, now + client.coa_timeout)
        return target.request.data

    def _time_out(self, target: _Target, now: float) -> None:
        session, request, target.timer = target.session, target.request, 0
        outdated = request and (request.limit, request.context) != (target.wanted, session.context)
        if not target.tries:  # its pause is over, and it gets one try
            target.tries = TRIES - 1
            self._enqueue(target, _BACKGROUND)
        elif target.tries >= TRIES and not outdated:
            self._pause(target, now)
        elif request and not outdated:
            self._enqueue(target, _RETRANSMISSIONS)
        else:
            self._end_request(target)
            self._schedule(target)
            if target.tries >= TRIES:
                self._gates[session.link].end_cut(session.user)

    def _pause(self, target: _Target, now: float) -> None:
        """Let the raises go, and try again later."""
        session, receiver = target.session, target.receiver
        if target.request:
            self.results["timeout"] += 1
            cure = "no answer to a CoA; check coa_port, the secret, and that it accepts CoA from us"
            self._warn("timeout", receiver.endpoint[0], cure)
        self._end_request(target)
        self._gates[session.link].end_cut(session.user)
        self._links_to_check[session.link] = None
        target.tries, target.failures = 0, min(target.failures + 1, 16)
        wait = min(receiver.client.coa_timeout * 2**target.failures, _LONGEST_WAIT)
        self._set_timer(target, now + wait)

    def _settle(self, target: _Target) -> None:
        link, user = target.session.link, target.session.user
        self.unsettled.discard((link, user))
        self._gates[link].remove(user)
        self._links_to_check[link], target.timer, target.tries = None, 0, 0
        self._enqueue(target, None)

    def _end_request(self, target: _Target) -> None:
        if request := target.request:
            del target.receiver.unanswered[request.packet.id]
            target.receiver.free_ids.append(request.packet.id)
            target.request = None
            self._enqueue(target, None)

    def _enqueue(self, target: _Target, queue: int | None) -> None:
        if target.queue != queue:
            if target.queue is not None:
                del target.receiver.queues[target.queue][target]
            if queue is not None:
                target.receiver.queues[queue][target] = self._busy[target.receiver] = None
            target.queue = queue

    def _set_timer(self, target: _Target, at: float) -> None:
        target.timer = next(self._timer_numbers)
        heapq.heappush(self._timers, (at, target.timer, target))
