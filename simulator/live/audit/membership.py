"""Who is on a link, as far as a subscriber to its events can tell.

A subscriber can't see when a silent user expires, nor whether a nearly full link took an arrival
until the answer comes. So there are two counts: the users who are `certain` to need room, and the
`possible` ones, who may stand in a newcomer's way. The daemon's own roster is not used, since it is
under audit.
"""

import math
from collections import OrderedDict

from msgspec import Struct

from headend.controller.core.inputs import Arrival, Departure, Heartbeat, Reset, Snapshot
from headend.controller.core.profile import Profile
from headend.simulator.live.audit.progress import GRACE, DaemonProgress, Moment

PROMPT = 0.5
"""An answer within this many seconds shows that the daemon was keeping up."""

_LATE = 300.0
"""For this many seconds after a departure, the protocol takes a heartbeat for a late one."""
_UNKNOWN_CONN = "\0"
_OVERDUE = 1.2
"""In heartbeat intervals. After a loss, the daemon need wait no longer for unknown users."""


class ObservedMember(Struct, gc=False):
    heard: Moment
    conns: set[str | None]
    """The connections that the daemon may take to be open. With None, it may know of none."""
    unconfirmed: bool
    """The stay may have been refused or ended, which a heartbeat would not undo."""
    arrival: Arrival | None = None
    arrived: int = -1
    """The position of its last arrival, if that was delivered."""
    since: int = 0
    """The position from which it has been certain."""
    user_class: tuple[str, int] | None = None
    """With the position from which it has had that class."""
    vias: frozenset[str] = frozenset()
    """The access servers that have reported it."""


class ObservedDeparture(Struct, gc=False):
    moment: Moment
    position: int
    conn: str | None
    known: bool
    """It ends the stay, whichever connections the daemon knew of, and the daemon notes that."""


class ObservedMembership:
    def __init__(self, profile: Profile, heartbeat: float, progress: DaemonProgress) -> None:
        """`heartbeat` is the seconds between a user's heartbeats, and infinite with none."""
        self._heartbeat, self._progress = heartbeat, progress
        self.possible: OrderedDict[str, ObservedMember] = OrderedDict()
        self.certain: OrderedDict[str, ObservedMember] = OrderedDict()
        self.devices: set[str] = set()
        """Those whose presence topic says `online`."""
        self.lapsed = 0
        """How many users have stopped being certain through silence."""
        self.incomplete = True
        """There may be users whom we never heard of. A snapshot ends that."""
        self._left: OrderedDict[str, ObservedDeparture] = OrderedDict()
        self._offline: dict[str, int] = {}
        """Where each device went offline, or -1 if its topic may not have been read."""
        self._complete_since = -math.inf
        self._lost, self._snapshot_at = 0, -1
        """The positions of this link's last possible loss, and of its last snapshot."""
        self._presence = {profile.presence}
        """The presence topic of each possible configuration, or None where it has none."""
        self.configure([profile])

    def configure(self, profiles: list[Profile]) -> None:
        """The daemon runs by one of these."""
        timeouts = [profile.expire_after or math.inf for profile in profiles]
        self._certain_for = min(_OVERDUE * self._heartbeat, min(timeouts) / 2)
        self._possible_for = 2 * max(timeouts) + GRACE
        presence = {profile.presence for profile in profiles}
        # Devices that left while nobody read their topics stay on until a snapshot.
        self.incomplete |= presence != self._presence
        self._presence = presence

    @property
    def fewest(self) -> int:
        """The users who need room."""
        if None in self._presence:
            return len(self.certain)
        return len(self.devices) + len(self.certain) - len(self.certain.keys() & self.devices)

    def most_ahead_of(self, newcomer: str) -> float:
        """The users who may stand in this one's way."""
        if self.incomplete:
            return math.inf
        if newcomer in self.certain and not self._in_doubt(self.certain[newcomer]):
            return -1
        return len(self.possible) - (newcomer in self.possible) + len(self.devices)

    def surely_fills(self, places: int, newcomer: str) -> bool:
        """Whether users who have no cause to give way take this many places."""
        if self.incomplete or newcomer in self.possible or len(self.certain) < places:
            return False
        left = self._left.get(newcomer)
        if left and self._lost >= max(left.position, self._snapshot_at):
            return False  # its departure may have been lost, and then it holds its place still
        return sum(not self._in_doubt(member) for member in self.certain.values()) >= places

    def has_stayed(self, user: str) -> bool:
        """Whether the user has been there throughout, wherever the daemon is in its backlog."""
        return user in self.certain and self.certain[user].since <= self._progress.read

    def is_counted(self, user: str) -> bool:
        """Whether the daemon must know that the user is there."""
        return user in self.certain and self._progress.has_applied(self.certain[user].since)

    def class_of(self, user: str) -> str | None:
        """None unless the daemon must know it."""
        given = self.certain[user].user_class if user in self.certain else None
        return given[0] if given and self._progress.has_applied(given[1]) else None

    def is_gone(self, user: str) -> bool:
        """Whether the daemon must know that the user is not there."""
        applied, left = self._progress.has_applied, self._left.get(user)
        if self.incomplete or user in self.possible or user in self.devices:
            return False
        if user in self._offline:
            return applied(self._offline[user])
        if left and left.position > self._snapshot_at:
            return left.known and applied(left.position)
        return applied(self._snapshot_at)

    def advance(self) -> None:
        moment = self._progress.moment
        since = moment.now - self._certain_for
        while self.certain and next(iter(self.certain.values())).heard.earliest < since:
            self.certain.popitem(last=False)
            self.lapsed += 1
        since = moment.online_seconds - self._possible_for
        while self.possible and next(iter(self.possible.values())).heard.online_seconds < since:
            self._remove(next(iter(self.possible)), known=False)
        since = moment.online_seconds - 2 * _LATE
        while self._left and next(iter(self._left.values())).moment.online_seconds < since:
            self._left.popitem(last=False)

    def note_loss(self) -> None:
        """The daemon may have missed events. Both counts stand, by the rule for users in doubt."""
        self._lost = self._progress.heard

    def arrive(self, event: Arrival, may_refuse: bool) -> None:
        member = self._hear(event.user, event.conn, unconfirmed=may_refuse)
        member.arrival = event
        self._note_labels(event)
        member.arrived = self._progress.heard if self._progress.delivered else -1
        if event.conn and len(member.conns - {event.conn, None}) <= 1:
            member.conns = {event.conn}  # it supersedes the last

    def apply_answer(self, event: Arrival, admitted: bool) -> None:
        """Take the daemon's answer to an arrival, which a later event may have superseded."""
        if not (member := self.possible.get(event.user)):
            return
        if member.arrival is not event:
            if not admitted:
                self._unconfirm(event.user)
        elif not admitted:
            self._remove(event.user, known=member.arrived > self._lost)
        elif member.unconfirmed and self._progress.moment.now - member.heard.now < PROMPT:
            self._hear(event.user, event.conn, unconfirmed=False)

    def depart(self, event: Departure) -> None:
        member = self.possible.get(event.user)
        if not (member and event.conn and member.conns - {event.conn, None}):  # no other is open
            left, lost = self._left.get(event.user), self._progress.lost
            if member:
                known = member.arrived > lost
            else:
                known = left is not None and left.known and left.position > lost
            self._remove(event.user, known or not event.conn, event.conn)
            return
        if member.conns & {event.conn, None} or member.arrived <= self._lost:
            self._unconfirm(event.user)
        member.conns.discard(event.conn)

    def heartbeat(self, event: Heartbeat) -> None:
        now = self._progress.moment.now
        if member := self.possible.get(event.user):
            self._hear(event.user, event.conn, member.unconfirmed)
        elif left := self._left.get(event.user):
            undisturbed = (
                left.position > self._lost and left.moment.now > self._progress.disturbed_at
            )
            trails = left.known and undisturbed and now - left.moment.now < _LATE / 2
            another = event.conn and left.conn and event.conn != left.conn
            if self.incomplete or another or not trails:
                self._hear(event.user, event.conn, unconfirmed=True)
        else:  # it counts, unless it trails a departure that we missed
            unconfirmed = self.incomplete or now - self._complete_since < GRACE
            self._hear(event.user, event.conn, unconfirmed)
        if event.user in self.possible:
            self._note_labels(event)

    def snapshot(self, event: Snapshot) -> None:
        self._snapshot_at = self._progress.heard
        for user in self.possible.keys() - event.users:
            self._remove(user, known=False)
        for user in event.users:
            member = self._hear(user, None, unconfirmed=False)
            member.arrival = None
            if self.incomplete or (self._lost and member.arrived <= self._lost):
                member.conns |= {_UNKNOWN_CONN, None}
        if self.incomplete and self._progress.delivered and len(self._presence) == 1:
            self.incomplete, self._complete_since = False, self._progress.moment.now

    def reset(self, event: Reset) -> None:
        for user, member in list(self.possible.items()):
            if member.vias == {event.via} and member.arrived > self._lost:
                self._remove(user, known=False)
            elif event.via in member.vias:
                self._unconfirm(user)

    def presence(self, user: str, online: bool) -> None:
        if online:
            self.devices.add(user)
        else:
            self.devices.discard(user)
        self._offline[user] = -1 if None in self._presence else self._progress.heard

    def _note_labels(self, event: Arrival | Heartbeat) -> None:
        if event.via:
            self.possible[event.user].vias |= {event.via}
        if event.user_class and (member := self.certain.get(event.user)):
            name, since = member.user_class or (None, 0)
            if name != event.user_class or since <= self._progress.lost:
                member.user_class = event.user_class, self._progress.heard

    def _in_doubt(self, member: ObservedMember) -> bool:
        return member.heard.now <= self._progress.disturbed_at

    def _hear(self, user: str, conn: str | None, unconfirmed: bool) -> ObservedMember:
        moment = self._progress.moment
        member = self.possible.pop(user, None) or ObservedMember(moment, set(), unconfirmed)
        was_certain = self.certain.pop(user, None)
        if not was_certain:
            member.since, member.user_class = self._progress.heard, None
        if conn or not was_certain:
            member.conns.add(conn)
        member.heard, member.unconfirmed = moment, unconfirmed
        self.possible[user] = member
        if not unconfirmed:
            self.certain[user] = member
        self._left.pop(user, None)
        return member

    def _unconfirm(self, user: str) -> None:
        member = self.possible[user]
        member.unconfirmed, member.arrival = True, None
        self.certain.pop(user, None)

    def _remove(self, user: str, known: bool, conn: str | None = None) -> None:
        for users in self.possible, self.certain, self._left:
            users.pop(user, None)
        progress = self._progress
        self._left[user] = ObservedDeparture(progress.moment, progress.heard, conn, known)
