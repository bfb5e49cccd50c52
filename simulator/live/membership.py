"""Who is on a link, as far as a subscriber to its events can tell.

A subscriber can't see when a silent user expires, nor whether a nearly full link took an arrival
until the answer comes. So there are two counts: the users who are `certain` to be counted, and the
`possible` ones. The daemon's own roster is not used, since it is under audit.
"""

import math
from collections import OrderedDict

from msgspec import Struct

from headend.controller.core.inputs import Arrival, Departure, Heartbeat, Snapshot
from headend.controller.core.profile import Profile
from headend.controller.core.roster import LATE

GRACE = 10.0
"""The longest that a busy machine is taken to hold up a message, in seconds."""

_ANY_CONN = frozenset({None, "\0another"})


def heartbeat_period(profile: Profile) -> float:
    """How often simulated users say that they are still there."""
    return profile.expire_after / 4 if profile.expire_after else profile.rules.holding


class Moment(Struct, frozen=True, gc=False):
    now: float
    earliest: float
    """What is heard now may have been waiting since then."""
    online_seconds: float
    """Seconds for which the auditor was polling and the daemon online."""


class ObservedMember(Struct, gc=False):
    heard: Moment
    conns: frozenset[str | None]
    """The connections that the daemon may have on record."""
    unconfirmed: bool
    """The stay may have been refused or ended, which a heartbeat would not undo."""
    arrival: Arrival | None = None


class ObservedMembership:
    def __init__(self, k_max: int, profile: Profile) -> None:
        self._k_max, self._certain_for = k_max, 2 * heartbeat_period(profile)
        self._possible_for = 2 * (profile.expire_after or math.inf) + GRACE
        self.possible: OrderedDict[str, ObservedMember] = OrderedDict()
        self.certain: OrderedDict[str, ObservedMember] = OrderedDict()
        self.lapsed = 0
        """How many users have stopped being certain through silence."""
        self.incomplete = True
        """There may be users whom we never heard of. A snapshot ends that."""
        self._left: OrderedDict[str, tuple[Moment, bool]] = OrderedDict()
        """When each user left or was refused, and whether the daemon is sure to know."""
        self._moment = self._complete_since = Moment(-math.inf, -math.inf, 0.0)

    def advance(self, moment: Moment) -> None:
        self._moment = moment
        since = moment.now - self._certain_for
        while self.certain and next(iter(self.certain.values())).heard.earliest < since:
            self.certain.popitem(last=False)
            self.lapsed += 1
        since = moment.online_seconds - self._possible_for
        while self.possible and next(iter(self.possible.values())).heard.online_seconds < since:
            self._remove(next(iter(self.possible)), known=False)
        since = moment.online_seconds - 2 * LATE
        while self._left and next(iter(self._left.values()))[0].online_seconds < since:
            self._left.popitem(last=False)

    def mark_incomplete(self) -> None:
        """Both sides may have missed events. The daemon must hold k_max, so `certain` stands."""
        self.incomplete = True

    def arrive(self, event: Arrival) -> tuple[bool, bool]:
        """Whether the daemon may admit the user, and whether it may refuse them."""
        user = event.user
        known = user in self.possible
        full = user not in self.certain and len(self.possible) - known >= self._k_max
        may_refuse = self.incomplete or full
        may_admit = self.incomplete or known or len(self.certain) < self._k_max
        if may_admit:
            member = self._hear(user, None, unconfirmed=may_refuse)
            member.arrival = event
            if event.conn:
                member.conns = frozenset({event.conn})
        else:
            self._remove(user, known=True)
        return may_admit, may_refuse

    def apply_answer(self, event: Arrival, admitted: bool) -> None:
        """Take the daemon's answer to an arrival, unless a later event has superseded it."""
        member = self.possible.get(event.user)
        if member and member.unconfirmed and member.arrival is event:
            if admitted:
                self._hear(event.user, event.conn, unconfirmed=False)
            else:
                self._remove(event.user, known=True)

    def depart(self, event: Departure) -> None:
        member = self.possible.get(event.user)
        conns = member.conns if member else ()
        ends = [not (conn and event.conn) or conn == event.conn for conn in conns]
        if member is None or all(ends):
            self._remove(event.user, known=True)
        elif any(ends) or event.user not in self.certain:
            member.unconfirmed, member.arrival = True, None
            self.certain.pop(event.user, None)

    def heartbeat(self, event: Heartbeat) -> None:
        now = self._moment.now
        if member := self.possible.get(event.user):
            self._hear(event.user, event.conn, member.unconfirmed)
        elif left := self._left.get(event.user):
            if self.incomplete or not left[1] or now - left[0].now > LATE / 2:
                self._hear(event.user, event.conn, unconfirmed=True)
        else:  # it counts, unless it trails a departure that we missed
            self._hear(
                event.user, event.conn, self.incomplete or now - self._complete_since.now < GRACE
            )

    def snapshot(self, event: Snapshot, delivered: bool) -> None:
        """`delivered` says that the daemon is sure to get it."""
        for user in self.possible.keys() - event.users:
            self._remove(user, known=user in self.certain)
        for user in event.users:
            member = self._hear(user, None, unconfirmed=False)
            if self.incomplete:
                member.conns = _ANY_CONN
        if self.incomplete and delivered:
            self.incomplete, self._complete_since = False, self._moment
            self._left.clear()

    def _hear(self, user: str, conn: str | None, unconfirmed: bool) -> ObservedMember:
        member = self.possible.pop(user, None) or ObservedMember(
            self._moment, frozenset(), unconfirmed
        )
        if not self.certain.pop(user, None):
            member.conns |= {conn}
        member.heard, member.unconfirmed, self.possible[user] = self._moment, unconfirmed, member
        if not unconfirmed:
            self.certain[user] = member
        self._left.pop(user, None)
        return member

    def _remove(self, user: str, known: bool) -> None:
        for users in self.possible, self.certain, self._left:
            users.pop(user, None)
        self._left[user] = self._moment, known
