"""Who is on a link, as far as a listener to its events can tell.

A listener can't see the moment at which a silent user expires, nor whether a nearly full link took
an arrival until the answer comes. So there are two counts: the users who are `sure` to be counted,
and the `possible` ones. The daemon's own roster is not used, since it is what is being judged.
"""

import math
from collections import OrderedDict

from msgspec import Struct

from headend.controller.core.roster import LATE
from headend.controller.mqtt.payloads import Arrival, Departure, Heartbeat, Snapshot

GRACE = 10.0
"""The longest that a busy machine is taken to hold up a message, in seconds."""

_ANY_CONN = frozenset({None, "\0another"})


class Moment(Struct, frozen=True, gc=False):
    now: float
    earliest: float
    """What is heard now may have been waiting since then."""
    watched: float
    """Seconds for which the listener was awake and the daemon online."""


class Stay(Struct, gc=False):
    heard: Moment
    conns: frozenset[str | None]
    """The connections that the daemon may have on record."""
    doubtful: bool
    """It may have been refused or ended, which a heartbeat would not undo."""
    arrival: Arrival | None = None


class Census:
    def __init__(self, k_max: int, expire_after: float) -> None:
        self._k_max, self._expire_after = k_max, expire_after
        self.possible: OrderedDict[str, Stay] = OrderedDict()
        self.sure: OrderedDict[str, Stay] = OrderedDict()
        self.silenced = 0
        """How many users have stopped being sure through silence."""
        self.blind = True
        """There may be users whom we never heard of. A snapshot ends that."""
        self._left: OrderedDict[str, tuple[Moment, bool]] = OrderedDict()
        """When each user left or was refused, and whether the daemon is sure to know."""
        self._moment = self._sighted = Moment(-math.inf, -math.inf, 0.0)

    def advance(self, moment: Moment) -> None:
        self._moment = moment
        since = moment.now - self._expire_after / 2
        while self.sure and next(iter(self.sure.values())).heard.earliest < since:
            self.sure.popitem(last=False)
            self.silenced += 1
        since = moment.watched - 2 * self._expire_after - GRACE
        while self.possible and next(iter(self.possible.values())).heard.watched < since:
            self._remove(next(iter(self.possible)), known=False)
        since = moment.watched - 2 * LATE
        while self._left and next(iter(self._left.values()))[0].watched < since:
            self._left.popitem(last=False)

    def lose_sight(self) -> None:
        """The daemon and we may each have missed events. It must hold k_max, so `sure` stands."""
        self.blind = True

    def arrive(self, event: Arrival) -> tuple[bool, bool]:
        """Whether the daemon may admit the user, and whether it may refuse them."""
        user = event.user
        known = user in self.possible
        full = user not in self.sure and len(self.possible) - known >= self._k_max
        may_refuse = self.blind or full
        may_admit = self.blind or known or len(self.sure) < self._k_max
        if may_admit:
            stay = self._hear(user, None, doubtful=may_refuse)
            stay.arrival = event
            if event.conn:
                stay.conns = frozenset({event.conn})
        else:
            self._remove(user, known=True)
        return may_admit, may_refuse

    def settle(self, event: Arrival, admitted: bool) -> None:
        """Take the daemon's answer to an arrival, unless later news has overtaken it."""
        stay = self.possible.get(event.user)
        if stay and stay.doubtful and stay.arrival is event:
            if admitted:
                self._hear(event.user, event.conn, doubtful=False)
            else:
                self._remove(event.user, known=True)

    def depart(self, event: Departure) -> None:
        stay = self.possible.get(event.user)
        conns = stay.conns if stay else ()
        ends = [not (conn and event.conn) or conn == event.conn for conn in conns]
        if stay is None or all(ends):
            self._remove(event.user, known=True)
        elif any(ends) or event.user not in self.sure:
            stay.doubtful, stay.arrival = True, None
            self.sure.pop(event.user, None)

    def heartbeat(self, event: Heartbeat) -> None:
        now = self._moment.now
        if stay := self.possible.get(event.user):
            self._hear(event.user, event.conn, stay.doubtful)
        elif left := self._left.get(event.user):
            if self.blind or not left[1] or now - left[0].now > LATE / 2:
                self._hear(event.user, event.conn, doubtful=True)
        else:  # it counts, unless it trails a departure that we missed
            self._hear(event.user, event.conn, self.blind or now - self._sighted.now < GRACE)

    def snapshot(self, event: Snapshot, delivered: bool) -> None:
        """`delivered` says that the daemon is sure to get it."""
        for user in self.possible.keys() - event.users:
            self._remove(user, known=user in self.sure)
        for user in event.users:
            stay = self._hear(user, None, doubtful=False)
            if self.blind:
                stay.conns = _ANY_CONN
        if self.blind and delivered:
            self.blind, self._sighted = False, self._moment
            self._left.clear()

    def _hear(self, user: str, conn: str | None, doubtful: bool) -> Stay:
        stay = self.possible.pop(user, None) or Stay(self._moment, frozenset(), doubtful)
        if not self.sure.pop(user, None):
            stay.conns |= {conn}
        stay.heard, stay.doubtful, self.possible[user] = self._moment, doubtful, stay
        if not doubtful:
            self.sure[user] = stay
        self._left.pop(user, None)
        return stay

    def _remove(self, user: str, known: bool) -> None:
        for users in self.possible, self.sure, self._left:
            users.pop(user, None)
        self._left[user] = self._moment, known
