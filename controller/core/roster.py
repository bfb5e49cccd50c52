"""Who is on a link, who may be, and who has just left it."""

from dataclasses import dataclass
from itertools import islice

from msgspec import Struct

LATE = 300.0
"""For this many seconds after a departure or a refusal, a heartbeat is taken to be a late one."""

_OPEN, _SUPERSEDED, _CLOSED = range(3)
_REMEMBERED_CONNECTIONS = 8
_CLEARS_KEPT = 60.0
"""For this many seconds, a withdrawn rate may not have reached the broker's disk."""


Labels = tuple[float, float, str | None, str | None, str | None, str | None, float]
"""A user's least and greatest rate, its `conn`, `address`, `via` and `context`, and its weight."""


class Grant(Struct, array_like=True, gc=False):
    """A user's own rate and bucket, and the rest of what it was last told."""

    rate: float
    tokens: float
    tokens_at: float
    seq: int = 0
    raised_seq: int = 0
    """That of its first rate, or of its latest raise."""
    reason: str = ""
    ts: float = 0.0
    labels: Labels = (0.0, 0.0, None, None, None, None, 1.0)


class Member(Struct, array_like=True, omit_defaults=True, gc=False):
    """A user on the link."""

    since: float
    heard: float
    conn: str | None = None
    """The newest connection."""
    losses: int = 0
    """The link's count of losses when this user was last heard."""
    heartbeat_at: float | None = None
    heartbeat_gap: float = 0.0
    periodic: bool = False
    """Its heartbeats have come at a steady pace."""
    presence: bool = False
    displaced: bool = False
    older_conns: dict[str, int] | None = None
    user_class: str | None = None
    address: str | None = None
    via: str | None = None
    grant: Grant | None = None
    context: str | None = None

    def connect(self, conn: str) -> None:
        """A new connection supersedes the last, until a heartbeat shows that one to be open too."""
        if self.conn and conn != self.conn:
            self._note(self.conn, _SUPERSEDED).pop(conn, None)
        self.conn = conn

    def confirm_connection(self, conn: str) -> None:
        status = (self.older_conns or {}).get(conn)
        if status is None:
            self.connect(conn)  # its arrival was missed
        elif status == _SUPERSEDED:
            self._note(conn, _OPEN)

    def disconnect(self, conn: str) -> bool:
        """Returns whether that was the user's last connection."""
        if not self.conn or (conn == self.conn and not self.older_conns):
            return True
        older = self._note(conn, _CLOSED)
        if conn != self.conn:
            return False
        still_open = [other for other, status in older.items() if status == _OPEN]
        if still_open:
            self.conn = still_open[-1]
            del older[self.conn]
        return not still_open

    def closed_connections(self) -> tuple[str, ...]:
        return tuple(conn for conn, was in (self.older_conns or {}).items() if was == _CLOSED)

    def _note(self, conn: str, status: int) -> dict[str, int]:
        older = self.older_conns = self.older_conns or {}
        older[conn] = status
        if len(older) > _REMEMBERED_CONNECTIONS:
            del older[next((c for c, was in older.items() if was != _OPEN), next(iter(older)))]
        return older


@dataclass(slots=True)  # since msgspec can't tell two untagged structs apart
class Absence:
    at: float
    conns: tuple[str, ...] = ()
    """The connections that are known to have ended."""
    expired: bool = False
    """The user was dropped for silence, and `at` is when it was last heard."""


RosterChanges = dict[str, Member | Absence | float | None]
"""A bare time is an `Absence` with nothing else to say. None forgets the user."""


class Roster:
    """A set of users, never a counter, so that a repeated event changes nothing."""

    __slots__ = (
        *("absent", "changed", "cleared", "displaced"),
        *("newly_cleared", "newly_granted", "present"),
    )

    def __init__(self) -> None:
        self.present: dict[str, Member] = {}
        self.displaced: dict[str, Member] = {}
        """Users in doubt: they count for Room, but not for Admission."""
        self.absent: dict[str, Absence | float] = {}
        self.changed: RosterChanges = {}
        """What has yet to be saved."""
        self.cleared: dict[str, float] = {}
        """Users whose own rates were withdrawn lately, and when. The newest are last."""
        self.newly_cleared: dict[str, float] = {}
        self.newly_granted: list[str] = []
        """These two have yet to be published, in this order."""

    def members(self) -> dict[str, Member]:
        """All who count for Room."""
        return self.present | self.displaced

    def clear_rate(self, user: str, now: float) -> None:
        self.cleared.pop(user, None)
        self.cleared[user] = self.newly_cleared[user] = now
        if next(iter(self.cleared.values())) < now - 2 * _CLEARS_KEPT:
            self.cleared = {
                name: at for name, at in self.cleared.items() if at > now - _CLEARS_KEPT
            }

    def clear_all_rates(self, now: float) -> None:
        for user, member in self.members().items():
            member.grant, self.changed[user] = None, member
            self.clear_rate(user, now)

    def find(self, user: str) -> Member | None:
        return self.present.get(user) or self.displaced.get(user)

    def confirm(self, user: str, now: float, losses: int) -> Member:
        """Count a user, or note that they are still here."""
        member = self.present.get(user)
        if member is None:
            member = self.displaced.pop(user) if user in self.displaced else Member(now, now)
            member.displaced, self.present[user] = False, member
            self.absent.pop(user, None)
        member.heard, member.losses = now, losses
        self.changed[user] = member
        return member

    def remove(self, user: str, absence: Absence | float | None) -> None:
        if self.present.pop(user, None) is None:
            self.displaced.pop(user, None)
            self.absent.pop(user, None)  # so that the newest are last
        if absence is not None:
            self.absent[user] = absence
        self.changed[user] = absence

    def displace(self, user: str, most: int) -> None:
        """More than `most` of them could not add to the room that is kept."""
        member = self.displaced[user] = self.changed[user] = self.present.pop(user)
        member.displaced = True
        if len(self.displaced) > most:
            self.remove(next(iter(self.displaced)), None)

    def clear(self) -> None:
        for user in self.members():
            self.remove(user, None)

    def absence(self, user: str) -> Absence | None:
        absence = self.absent.get(user)
        return absence if absence is None or isinstance(absence, Absence) else Absence(absence)

    def just_left(self, user: str, conn: str | None, now: float, loss_at: float = -1.0) -> bool:
        """Whether a heartbeat on this connection only trails a departure or a refusal.

        If messages have been lost since then, the user's return may have been among them.
        """
        absence = self.absence(user)
        if absence is None or absence.expired or now - absence.at >= LATE:
            return False
        return conn in absence.conns if conn and absence.conns else absence.at > loss_at

    def take_changes(self) -> RosterChanges:
        changed, self.changed = self.changed, {}
        return changed

    def everything(self) -> RosterChanges:
        return {**self.absent, **self.displaced, **self.present}

    def apply(self, changes: RosterChanges) -> None:
        for user, change in changes.items():
            for users in self.present, self.displaced, self.absent:
                users.pop(user, None)
            if isinstance(change, Member):
                (self.displaced if change.displaced else self.present)[user] = change
            elif change is not None:
                self.absent[user] = change

    def trim(self, limit: int) -> None:
        """Forget the oldest absences, a quarter at a time, which keeps the cost even."""
        self.absent = dict(islice(self.absent.items(), len(self.absent) - limit * 3 // 4, None))
