"""What a user's silence means. In doubt, they count for Room and give way for Admission."""

import math

from headend.controller.core.heartbeats import Heartbeats
from headend.controller.core.records import LinkState
from headend.controller.core.roster import Absence, Member, Roster

MISSED_ROUNDS = 4
_DOUBTFUL_ROUNDS = 2.5
_PRESENCE_TIMEOUT = 3600.0
_CHECKS = 20
"""Silent users are looked for at most this many times in one timeout."""


class Expiry:
    """The timeouts of one link's users, at one moment. `fixed` is the configured `expire_after`."""

    def __init__(
        self,
        state: LinkState,
        roster: Roster,
        heartbeats: Heartbeats,
        fixed: float | None,
        now: float,
    ) -> None:
        self._state, self._roster, self._heartbeats = state, roster, heartbeats
        self._fixed, self._now = fixed, now
        periodic = silent = devices = reported = 0
        overdue = now - 2 * heartbeats.interval
        for member in roster.present.values():
            if member.presence:
                devices, reported = devices + 1, reported + (member.losses == state.losses)
            elif member.periodic:
                periodic += 1
            else:
                silent += member.heard < overdue
        self.heartbeats_cover_everyone = heartbeats.cover_everyone(periodic, silent)
        self._devices_report_again = 2 * reported >= devices

    def apply(self) -> tuple[int, float]:
        """Drop the silent. Returns how many stopped being present, and when to look again."""
        roster, now, before = self._roster, self._now, len(self._roster.present)
        shortest = self._fixed or MISSED_ROUNDS * self._heartbeats.interval or math.inf
        due = now + shortest
        for user, member in roster.members().items():
            timeout, since = self._timeout(member), self._silent_since(member)
            if since + timeout > now:
                due, shortest = min(due, since + timeout), min(shortest, timeout)
            elif self._fixed or member.presence or self._feed_went_on(since, timeout):
                roster.remove(user, Absence(member.heard, expired=True))
            elif not member.displaced:
                roster.displace(user, self._state.k_max)
        return before - len(roster.present), max(due, now + shortest / _CHECKS)

    def doubtful(self, long_silence: float) -> tuple[list[str], float]:
        """Those who would give way, the longest silent last, and until when that list holds."""
        state, now, present = self._state, self._now, self._roster.present

        def allowed_silence(member: Member) -> float:
            if self._fixed or member.presence:
                return math.inf
            timeout = self._timeout(member)
            return (
                long_silence if timeout == math.inf else timeout * _DOUBTFUL_ROUNDS / MISSED_ROUNDS
            )

        users = [
            user
            for user, member in present.items()
            if member.losses < state.losses or now - member.heard >= allowed_silence(member)
        ]
        users.sort(key=lambda user: present[user].heard, reverse=True)
        return users, now + min(long_silence, self._heartbeats.interval or math.inf) / _CHECKS

    def _timeout(self, member: Member) -> float:
        if member.presence:
            if member.losses == self._state.losses:
                return math.inf
            return self._fixed or (_PRESENCE_TIMEOUT if self._devices_report_again else math.inf)
        if self._fixed:
            return self._fixed
        if member.periodic or self.heartbeats_cover_everyone:
            return MISSED_ROUNDS * max(self._heartbeats.interval, member.heartbeat_gap)
        return math.inf

    def _silent_since(self, member: Member) -> float:
        if self._fixed and not member.presence:
            return member.heard
        return max(member.heard, self._state.loss_at)  # what confirmed it may have been lost

    def _feed_went_on(self, since: float, timeout: float) -> bool:
        """If nobody has been confirmed either, it may be the feed that has stopped."""
        return self._heartbeats.last_at - since > timeout * _DOUBTFUL_ROUNDS / MISSED_ROUNDS
