"""Puts accounting records in order, and turns them into events. No I/O and no clock.

Records come late, twice, out of order or never. A user is counted on the link of its newest session
only. While it isn't known which of two is newer, both links count the user, which is safe for Room.
"""

from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass

from headend.controller import limits
from headend.controller.core.inputs import Arrival, Departure, FeedEvent, Heartbeat, Reset
from headend.controller.core.outputs import RateUpdate
from headend.controller.core.roster import LATE
from headend.controller.gateways.radius.accounting import NO_SESSION_ID, AcctRecord, AcctStatus
from headend.controller.gateways.rates import Key

MOST_USERS = 500_000
"""Past this the longest silent are forgotten, as all are at a restart."""
_MOST_SESSIONS = 8
_ROUNDING = 1.5
"""RADIUS gives times in whole seconds."""
_JUST_STARTED = 60.0


@dataclass(slots=True, eq=False)
class AcctSession:
    link: str
    user: str
    via: str
    conn: str
    user_class: str | None = None
    address: str | None = None
    context: str | None = None
    began: float | None = None
    """None if only a rate has told of it."""
    heard: float | None = None
    """When its latest record was made. None if only its Stop or a rate has told of it."""
    stopped: float | None = None
    start_timestamp: int | None = None
    reuses_id: bool = False
    counted: bool = False
    """The daemon has been told that the user is on this link, by this session."""
    decided: bool = False
    """A rate or a refusal has shown that the daemon heard that."""


class SessionTable:
    def __init__(self) -> None:
        self.events: dict[str, list[FeedEvent]] = {}
        """What has yet to be published, by link."""
        self.changed: dict[Key, None] = {}
        """Users whose counted session is another now, or has other details."""
        self._users: OrderedDict[str, list[AcctSession]] = OrderedDict()
        self._by_via: dict[str, dict[AcctSession, None]] = {}
        self._stopped: deque[tuple[float, AcctSession]] = deque()
        self._links: set[str] = set()
        """Those that may count users whom we know nothing of."""
        self._fully_known: Callable[[str], object] = lambda _: False
        self._resets: OrderedDict[str, tuple[float, float]] = OrderedDict()
        """When each access server restarted lately, and when that was heard."""

    def __len__(self) -> int:
        return len(self._users)

    def counted(self, link: str, user: str) -> AcctSession | None:
        for session in self._users.get(user, ()):
            if session.counted and session.link == link:
                return session
        return None

    def apply(self, record: AcctRecord, now: float) -> None:
        self.expire(now)
        at = now - record.delay
        if record.status in (AcctStatus.ON, AcctStatus.OFF):
            self._reset(record, at, now)
            return
        self.add_link(record.link)
        known = self._find(record.link, record.user, record.via, record.conn)
        if record.status is AcctStatus.STOP:
            self._stop(record, known, at, now)
        elif known is None:
            self._open(record, at)
        elif record.status is AcctStatus.START and _starts_again(known, record, at):
            self._remove(known)
            self._open(record, at).reuses_id = True
        elif known.stopped is None and not _is_repeat(record, at, known.heard):
            self._update(known, record, at)

    def add_link(self, link: str) -> None:
        """A link that we learn of just after an Accounting-On still has that server's users."""
        links = self._links
        if link not in links and len(links) < limits.LINKS and not self._fully_known(link):
            self._links.add(link)
            for via in self._resets:
                self._emit(link, Reset(via))

    def trust_rates(self, has_rates: Callable[[str], object]) -> None:
        """All rates have been heard. On links that have them, we know each server's users."""
        self._fully_known = has_rates
        self._links = {link for link in self._links if not has_rates(link)}

    def hear_rate(self, rate: RateUpdate, via: str, now: float) -> None:
        """Learn of a session from before this process started."""
        self.add_link(rate.link)
        conn = rate.conn or NO_SESSION_ID
        # Since a restart of its access server, we have heard of every session that began.
        if via in self._resets or self._find(rate.link, rate.user, via, conn):
            return
        self.hear_clear(rate.link, rate.user)
        if self.counted(rate.link, rate.user):
            return
        roamed = any(
            each.counted and each.began is not None and now - each.began < _JUST_STARTED
            for each in self._users.get(rate.user, ())
        )
        session = AcctSession(rate.link, rate.user, via, conn, None, rate.address, rate.context)
        session.counted = True
        self._add(session)
        if roamed:
            self.depart(session)

    def hear_clear(self, link: str, user: str) -> None:
        """Forget a session that only a rate has told of."""
        for session in list(self._users.get(user, ())):
            if session.link == link and session.began is None:
                self._remove(session)

    def depart(self, session: AcctSession) -> None:
        """Stop counting it. If it is open after all, its next record counts it again."""
        session.counted, self.changed[session.link, session.user] = False, None
        successor = self.counted(session.link, session.user)
        if not (successor and successor.conn == session.conn):
            self._emit(session.link, Departure(session.user, session.conn))

    def repeat(self, key: Key, rate: RateUpdate | None) -> None:
        """Send again an arrival or a departure that the rates show to have been lost."""
        session = self.counted(*key)
        if session and not (rate or session.decided):
            self._emit(session.link, _describe(session, Arrival))
        elif rate and rate.via and not session:
            ended = self._find(*key, rate.via, rate.conn or NO_SESSION_ID)
            if ended or rate.via in self._resets:
                self._emit(rate.link, Departure(rate.user, rate.conn))

    def expire(self, now: float) -> None:
        while self._stopped and (
            self._stopped[0][0] <= now - LATE or len(self._stopped) > MOST_USERS
        ):
            self._remove(self._stopped.popleft()[1])
        while self._resets and next(iter(self._resets.values()))[1] <= now - LATE:
            self._resets.popitem(last=False)

    # Records

    def _open(self, record: AcctRecord, at: float) -> AcctSession:
        session = AcctSession(record.link, record.user, record.via, record.conn)
        self._add(session)
        self._update(session, record, at)
        return session

    def _update(self, session: AcctSession, record: AcctRecord, at: float) -> None:
        start, new = record.status is AcctStatus.START, session.heard is None
        if start:
            session.start_timestamp = record.timestamp
        if session.began is None:
            session.began = at if start else at - (record.age or 0)
        session.heard, session.context = at, record.context
        session.user_class = record.user_class or session.user_class
        session.address = record.address or session.address
        sessions = self._users[session.user]
        self._users.move_to_end(session.user)
        others = [each for each in sessions if each.counted and each is not session]
        if any(_is_newer(other, session) for other in others):
            if session.counted or new:  # the daemon may count it from before our start
                self.depart(session)
            return
        # A heartbeat can't be refused; but it doesn't bring back a user who has just left.
        returns = not session.counted and not (new and len(sessions) == 1)
        self._announce(session, Arrival if start or returns else Heartbeat)
        for other in others:
            if start or other.began is not None or other.link == session.link:
                self.depart(other)

    def _stop(self, record: AcctRecord, known: AcctSession | None, at: float, now: float) -> None:
        if known and known.reuses_id and at < (known.began or at) - _ROUNDING:
            return  # it ends the earlier session
        ended = [known] if known else []
        if not known:
            # The session may have moved to this link since its last record.
            sessions = self._users.get(record.user, ())
            ended = [one for one in sessions if (one.via, one.conn) == (record.via, record.conn)]
            ended.append(AcctSession(record.link, record.user, record.via, record.conn))
            self._add(ended[-1])
        for session in ended:
            if session.stopped is not None:
                continue
            if session.began is None:
                session.began = at - (record.age or 0)
            session.stopped = at
            self._stopped.append((now, session))
            if session.counted and (other := self._concurrent(session)):
                self._announce(other, Arrival)
            self.depart(session)

    def _reset(self, record: AcctRecord, at: float, now: float) -> None:
        via = record.via
        if via in self._resets and _is_repeat(record, at, self._resets[via][0]):
            return
        self._resets[via] = at, now
        self._resets.move_to_end(via)
        sessions = list(self._by_via.get(via, ()))
        for link in self._links | {session.link for session in sessions}:
            self._emit(link, Reset(via))
        for session in sessions:
            # Sessions can begin while a lost Accounting-On is being sent again.
            if not record.delay or session.began is None or session.began < at - _ROUNDING:
                self._remove(session)
            elif session.counted:
                self._announce(session, Arrival)

    # The table

    def _announce(self, session: AcctSession, kind: type[Arrival | Heartbeat]) -> None:
        session.counted, self.changed[session.link, session.user] = True, None
        self._emit(session.link, _describe(session, kind))

    def _emit(self, link: str, event: FeedEvent) -> None:
        self.events.setdefault(link, []).append(event)

    def _find(self, link: str, user: str, via: str, conn: str) -> AcctSession | None:
        for session in self._users.get(user, ()):
            if session.conn == conn and session.link == link and session.via == via:
                return session
        return None

    def _concurrent(self, session: AcctSession) -> AcctSession | None:
        """Another on its link, which has shown since this one began that it is open too."""
        for other in reversed(self._users.get(session.user, ())):
            if other.link != session.link or other.stopped is not None or other.heard is None:
                continue
            if session.began is not None and other.heard > session.began:
                return other
        return None

    def _add(self, session: AcctSession) -> None:
        sessions = self._users.setdefault(session.user, [])
        if len(sessions) >= _MOST_SESSIONS:
            self._remove(next((each for each in sessions if not each.counted), sessions[0]))
        sessions.append(session)
        self._by_via.setdefault(session.via, {})[session] = None
        if len(self._users) > MOST_USERS:
            for silent in list(next(iter(self._users.values()))):
                self._remove(silent)

    def _remove(self, session: AcctSession) -> None:
        if session not in (sessions := self._users.get(session.user, [])):
            return
        sessions.remove(session)
        del self._by_via[session.via][session]
        if not sessions:
            del self._users[session.user]
        if not self._by_via[session.via]:
            del self._by_via[session.via]
        if session.counted:
            self.changed[session.link, session.user] = None


def _describe(session: AcctSession, kind: type[Arrival | Heartbeat]) -> FeedEvent:
    return kind(
        session.user,
        session.conn,
        user_class=session.user_class,
        address=session.address,
        via=session.via,
        context=session.context,
    )


def _is_repeat(record: AcctRecord, at: float, last: float | None) -> bool:
    """Whether it was made no later than the last. Repeated heartbeats would show a false pace."""
    return record.delay > 0 and last is not None and at < last + _ROUNDING


def _starts_again(known: AcctSession, start: AcctRecord, at: float) -> bool:
    """Whether a Start reuses a session's id, and is not that session's own, come late or twice."""
    if start.timestamp and start.timestamp == known.start_timestamp:
        return False
    if known.stopped is None:
        return not _is_repeat(start, at, known.heard)
    overtaken = known.heard is None and known.began is not None and at - known.began < LATE
    return not (overtaken or _is_repeat(start, at, known.stopped))


def _is_newer(one: AcctSession, heard_now: AcctSession) -> bool:
    if one.began is None or heard_now.began is None:
        return False
    if one.conn == heard_now.conn and one.via == heard_now.via:  # one session, which has moved
        return (one.heard or 0) > (heard_now.heard or 0) + _ROUNDING
    return one.began > heard_now.began
