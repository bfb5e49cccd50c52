"""Who is on a link, and who has just left it."""

import math
from itertools import islice

from msgspec import Struct

LATE = 300.0
"""For this many seconds after a departure or a refusal, a heartbeat is taken to be a late one."""


class Stay(Struct, array_like=True, gc=False):
    since: float
    heard: float
    """Infinite for a user from a presence topic, who never expires."""
    conn: str | None = None


Entries = dict[str, Stay | float | None]
"""For each user: their stay, or when they left or were refused, or None if they are forgotten."""


class Roster:
    """A set of users, never a counter, so that a repeated event changes nothing."""

    __slots__ = ("absent", "changed", "present")

    def __init__(self) -> None:
        self.present: dict[str, Stay] = {}
        self.absent: dict[str, float] = {}
        self.changed: Entries = {}
        """What the store has yet to see."""

    def hear(self, user: str, conn: str | None, now: float, lasting: bool = False) -> None:
        """Count a user, or note that they are still here."""
        stay = self.present.get(user)
        if stay is None:
            stay = self.present[user] = Stay(now, math.inf if lasting else now, conn)
            self.absent.pop(user, None)
        else:
            stay.heard = math.inf if lasting else max(stay.heard, now)
            stay.conn = conn or stay.conn
        self.changed[user] = stay

    def leave(self, user: str, conn: str | None, now: float) -> None:
        """Note that a user has gone, or was refused."""
        stay = self.present.get(user)
        if stay is None:
            self.absent.pop(user, None)  # so that the newest are last
        elif conn and stay.conn and conn != stay.conn:
            return  # the end of an older connection
        else:
            del self.present[user]
        self.changed[user] = self.absent[user] = now

    def just_left(self, user: str, now: float) -> bool:
        return now - self.absent.get(user, -math.inf) < LATE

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
        self.changed.update(dict.fromkeys(silent))
        return len(silent)

    def doubt(self, now: float) -> None:
        """An `offline` may have been missed, so presence users expire unless they show again."""
        for user, stay in self.present.items():
            if stay.heard > now:
                stay.heard = now
                self.changed[user] = stay

    def take_changes(self) -> Entries:
        changed, self.changed = self.changed, {}
        return changed

    def apply(self, entries: Entries) -> None:
        for user, entry in entries.items():
            self.present.pop(user, None)
            self.absent.pop(user, None)
            if isinstance(entry, Stay):
                self.present[user] = entry
            elif entry is not None:
                self.absent[user] = entry

    def trim(self, limit: int) -> None:
        """Forget the oldest absences, a quarter at a time, which keeps the cost even."""
        self.absent = dict(islice(self.absent.items(), len(self.absent) - limit * 3 // 4, None))
