"""Who is on a link, and who has just left it."""

import math
from itertools import islice

from msgspec import Struct

LATE = 300.0
"""For this many seconds after a departure or a refusal, a heartbeat is taken to be a late one."""


class Stay(Struct, tag=1, array_like=True, gc=False):
    since: float
    heard: float
    """Infinite for a user from a presence topic, who never expires."""
    conn: str | None = None


class Absence(Struct, tag=2, array_like=True, gc=False):
    since: float
    refused: bool


Entries = dict[str, Stay | Absence | None]


class Roster:
    """A set of users, never a counter, so that a repeated event changes nothing."""

    __slots__ = ("absent", "changed", "present")

    def __init__(self) -> None:
        self.present: dict[str, Stay] = {}
        self.absent: dict[str, Absence] = {}
        self.changed: set[str] = set()
        """The users whose entries the store has yet to see."""

    def hear(self, user: str, conn: str | None, now: float, lasting: bool = False) -> None:
        """Count a user, or note that they are still here."""
        stay = self.present.get(user)
        if stay is None:
            self.present[user] = Stay(now, math.inf if lasting else now, conn)
            self.absent.pop(user, None)
        else:
            stay.heard = math.inf if lasting else max(stay.heard, now)
            stay.conn = conn or stay.conn
        self.changed.add(user)

    def leave(self, user: str, conn: str | None, now: float) -> None:
        stay = self.present.get(user)
        if stay is None:
            self.absent[user] = Absence(now, self.was_refused(user))
        elif conn and stay.conn and conn != stay.conn:
            return  # the end of an older connection
        else:
            del self.present[user]
            self.absent[user] = Absence(now, False)
        self.changed.add(user)

    def refuse(self, user: str, now: float) -> None:
        self.absent.pop(user, None)  # so that the newest are last
        self.absent[user] = Absence(now, True)
        self.changed.add(user)

    def was_refused(self, user: str) -> bool:
        return user in self.absent and self.absent[user].refused

    def just_left(self, user: str, now: float) -> bool:
        return user in self.absent and now - self.absent[user].since < LATE

    def replace(self, users: list[str], now: float) -> None:
        for user in self.present.keys() - users:
            self.leave(user, None, now)
        for user in users:
            self.hear(user, None, now)

    def expire(self, silent_since: float) -> int:
        """Drop the users not heard since then. A heartbeat brings one back."""
        silent = [user for user, stay in self.present.items() if stay.heard <= silent_since]
        for user in silent:
            del self.present[user]
        self.changed.update(silent)
        return len(silent)

    def doubt(self, now: float) -> None:
        """An `offline` may have been missed, so presence users expire unless they show again."""
        for user, stay in self.present.items():
            if stay.heard > now:
                stay.heard = now
                self.changed.add(user)

    def take_changes(self, whole: bool) -> Entries:
        """The entries that changed since the last call, or all of them."""
        present, absent = self.present, self.absent
        users = [*absent, *present] if whole else self.changed
        entries = {user: present.get(user) or absent.get(user) for user in users}
        self.changed.clear()
        return entries

    def apply(self, entries: Entries) -> None:
        for user, entry in entries.items():
            self.present.pop(user, None)
            self.absent.pop(user, None)
            if isinstance(entry, Stay):
                self.present[user] = entry
            elif entry:
                self.absent[user] = entry

    def trim(self, limit: int) -> None:
        """Forget the oldest absences, a quarter at a time, which keeps the cost even."""
        if len(self.absent) > limit:
            self.absent = dict(islice(self.absent.items(), len(self.absent) - limit * 3 // 4, None))
