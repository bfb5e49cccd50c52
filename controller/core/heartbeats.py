"""What a link's feed has shown of its heartbeats: their interval, and whether all users get them.

Silence means something only where heartbeats have come at a steady pace. The interval rises at once
with any longer gap, and falls slowly, since erring long only keeps room for a while.
"""

import math

from headend.controller.core.roster import Member

_SHORTEST = 0.25
"""A heartbeat sooner than this many seconds after the last is a repeat."""
_FALL = 5
"""The interval takes about this many of itself to fall."""
_MEMORY = 2_000


class Heartbeats:
    __slots__ = ("_ended", "_learned_at", "_missed", "_periodic", "interval", "last_at")

    def __init__(self, interval: float, now: float) -> None:
        self.interval, self._learned_at = interval, now
        self.last_at = -math.inf
        # Recent stays: with a steady pace, ended in good time, and ended after a long silence.
        self._periodic = self._ended = self._missed = 0.0

    def hear(self, member: Member, now: float, live: bool) -> None:
        """The gaps in a backlog are not the sender's, so only a `live` heartbeat is measured."""
        self.last_at = now
        gap = now - (member.since if member.heartbeat_at is None else member.heartbeat_at)
        if live:
            if gap < _SHORTEST or gap < member.heartbeat_gap / 4:
                return
            steady = gap / 2 < member.heartbeat_gap < 2 * gap
            if steady and not member.periodic:
                member.periodic, self._periodic = True, self._periodic + 1
            if steady or gap > self.interval > 0:
                fallen = min((now - self._learned_at) / (_FALL * (self.interval or gap)), 1)
                self.interval = max(gap, self.interval + fallen * (gap - self.interval))
                self._learned_at = now
            member.heartbeat_gap = gap
        member.heartbeat_at = now

    def hear_departure(self, silence: float) -> None:
        if silence > 2 * self.interval:
            self._missed += 1
        else:
            self._ended += 1
        if self._ended + self._missed > _MEMORY:
            self._periodic, self._ended, self._missed = (
                count / 2 for count in (self._periodic, self._ended, self._missed)
            )

    def hear_expired_user(self, silence: float, now: float) -> None:
        """One who was dropped for silence was there after all."""
        if self.interval and silence > self.interval:
            self.interval, self._learned_at = silence, now

    def cover_everyone(self, periodic: int, silent: int) -> bool:
        """Whether a user with no steady heartbeats of its own can be expected to get them.

        Of the present users, `periodic` have had them, and `silent` have missed their first.
        """
        confirmed = max(self._periodic, periodic)
        accounted_for = confirmed + self._ended
        return confirmed > 0 and 20 * self._missed <= confirmed and 4 * silent <= accounted_for
