"""Applies a link's events to its users: who is admitted, who has left, and who may be unknown."""

import math

from headend.controller.core.expiry import Expiry
from headend.controller.core.heartbeats import Heartbeats
from headend.controller.core.inputs import Arrival, Heartbeat
from headend.controller.core.profile import Profile
from headend.controller.core.records import LinkState
from headend.controller.core.roster import Absence, Member, Roster
from headend.controller.core.statistics import Statistics
from headend.controller.core.warmup import FEWEST_STAYS, HOLD_STAYS, Warmup

_FULL_ROUND = 1.25
"""In heartbeat intervals, with some leeway."""


class Membership:
    """It knows nothing of channels or rates, so every way of sharing can use it."""

    __slots__ = (
        *("_doubtful", "_doubtful_at", "_doubtful_until", "heartbeats", "profile", "reserve"),
        *("review_at", "roster", "state", "statistics", "unsaved"),
    )

    def __init__(
        self, state: LinkState, roster: Roster, statistics: Statistics, profile: Profile, now: float
    ) -> None:
        self.state, self.roster, self.statistics, self.profile = state, roster, statistics, profile
        self.heartbeats = Heartbeats(state.heartbeat_interval, now)
        self.reserve = 0
        """Room to keep for users who may be there unknown."""
        self.unsaved = False
        """Whether `state` has changed since it was last saved."""
        self._doubtful: list[str] = []
        self.review_at = self._doubtful_at = self._doubtful_until = now

    def adopt(self, profile: Profile, now: float) -> None:
        if not profile.presence or profile.presence != self.profile.presence:
            for user, member in self.roster.members().items():
                if member.presence:  # no `offline` will come now
                    member.presence, member.heard, self.roster.changed[user] = False, now, member
        if (warmup := self.state.warmup) and profile.warmup is not None:
            self.state.warmup, self.state.warm_at = None, warmup.since + profile.warmup
            self.reserve = 0
        self.profile, self.review_at, self._doubtful_until = profile, now, now

    # Events

    def admit(self, arrival: Arrival, limit: int, now: float) -> bool:
        """`limit` is how many users fit."""
        roster, user, conn = self.roster, arrival.user, arrival.conn
        full = len(roster.present) >= limit and user not in roster.present
        if full and not self._make_room(limit, now):
            roster.remove(user, now)
            self.statistics.denied, self.statistics.denied_at = self.statistics.denied + 1, now
            return False
        member = roster.confirm(user, now, self.state.losses)
        if conn:
            member.connect(conn)
        if arrival.user_class or arrival.address or arrival.via or arrival.context:
            _describe(member, arrival)
        return True

    def depart(self, user: str, conn: str | None, now: float) -> None:
        roster, warmup = self.roster, self.state.warmup
        member = roster.find(user)
        if member is None:
            self._depart_uncounted(user, conn, now)
            return
        if member.presence:
            return
        if conn and not member.disconnect(conn):
            roster.changed[user] = member
            return
        if self.heartbeats.interval:
            self.heartbeats.hear_departure(now - member.heard)
        if warmup:
            warmup.count_stay(member.since, now)
            if warmup.stays >= FEWEST_STAYS and self.state.warm_at == math.inf:
                self.review_at = now
            self.unsaved = True
        roster.remove(user, Absence(now, member.closed_connections() or (conn,)) if conn else now)

    def heartbeat(self, heartbeat: Heartbeat, now: float, live: bool) -> None:
        user, conn = heartbeat.user, heartbeat.conn
        roster, state, heartbeats = self.roster, self.state, self.heartbeats
        if not roster.find(user):
            if roster.just_left(user, conn, now, state.loss_at if state.losses else -1.0):
                return
            self._reveal(user, now)
        member = roster.confirm(user, now, state.losses)
        if conn and conn != member.conn:
            member.confirm_connection(conn)
        _describe(member, heartbeat)
        heartbeats.hear(member, now, live)
        if not 0.8 * heartbeats.interval <= state.heartbeat_interval <= 1.25 * heartbeats.interval:
            state.heartbeat_interval, self.unsaved = heartbeats.interval, True
            self.review_at = self._doubtful_until = now

    def snapshot(self, users: list[str], now: float) -> tuple[int, int]:
        """Returns how many users it added, and how many it removed."""
        roster, state, listed = self.roster, self.state, set(users)
        missing = [
            user
            for known in (roster.present, roster.displaced)
            for user in known.keys() - listed
            if not known[user].presence
        ]
        added = len(listed - roster.present.keys())
        if now >= state.warm_at:
            self.statistics.corrected += len(missing) + added
        for user in missing:
            # With no absence noted, a heartbeat counts one who came after the snapshot was taken.
            roster.remove(user, None)
        for user in users:
            if not ((member := roster.present.get(user)) and member.presence):
                roster.confirm(user, now, state.losses)
        self._end_warmup(now)
        return added, len(missing)

    def reset(self, via: str, heard_by: float) -> None:
        """Remove that access server's users, but for any who were heard after `heard_by`."""
        for user, member in self.roster.members().items():
            if member.via == via and member.heard <= heard_by and not member.presence:
                # No absence is noted, so a heartbeat on a new connection counts them at once.
                self.roster.remove(user, None)

    def report_presence(self, user: str, online: bool, now: float) -> None:
        if online:
            if (known := self.roster.find(user)) and known.losses < self.state.losses:
                self.review_at = min(self.review_at, now + 60)  # the others may now be overdue
            self.roster.confirm(user, now, self.state.losses).presence = True
        else:
            self.roster.remove(user, now)

    # Doubt

    def start_warmup(self, now: float) -> None:
        """There may be users whom no event has told of."""
        state, fixed = self.state, self.profile.warmup
        stay = self.profile.expected_stay or math.inf
        state.warmup = Warmup(now, now) if fixed is None else None
        state.warm_at = now + (HOLD_STAYS * stay if fixed is None else fixed)
        self.review_at, self.unsaved = min(self.review_at, state.warm_at), True

    def mark_unconfirmed(self, now: float) -> None:
        """Events may have been lost: there may be unknown users, and known ones may have left."""
        self.state.losses, self.state.loss_at = self.state.losses + 1, now
        self.start_warmup(now)
        self.review_at = self._doubtful_until = now

    def review(self, now: float) -> None:
        """Expire silent users, and weigh the evidence for unknown ones. Call it at `review_at`."""
        expiry = self._expiry(now)
        expired, self.review_at = expiry.apply()
        self.statistics.expired += expired
        state, interval = self.state, self.heartbeats.interval
        if (state.warmup or now < state.warm_at) and interval:
            began = state.warmup.revealed_at if state.warmup else state.loss_at
            round_ends = began + _FULL_ROUND * interval
            heard = self.heartbeats.last_at >= round_ends - interval / 2
            if now >= round_ends and heard and expiry.heartbeats_cover_everyone:
                self._end_warmup(now)
            else:
                self.review_at = min(self.review_at, max(round_ends, now + interval / 4))
        if state.warmup:
            self._assess_warmup(state.warmup, now)

    def _assess_warmup(self, warmup: Warmup, now: float) -> None:
        state = self.state
        arrivals = (one.since for one in self.roster.present.values() if not one.presence)
        stay = self.profile.expected_stay
        held_until, self.reserve = warmup.assess(arrivals, stay, state.k_max, now)
        due = warmup.next_assessment(now)
        if held_until > max(now, state.warm_at):
            state.warm_at, self.unsaved = max(held_until, due), True
        elif held_until < state.warm_at - (due - now):  # the mean stay has fallen
            state.warm_at, self.unsaved = held_until, True
        if now < state.warm_at:
            # The mean falls as more stays end, so look again well before then.
            soon = now + (now - warmup.since) / 2 if warmup.stays else math.inf
            self.review_at = min(self.review_at, state.warm_at, soon)
        elif self.reserve:
            self.review_at = min(self.review_at, due)
        else:
            self._end_warmup(now)

    def _end_warmup(self, now: float) -> None:
        state = self.state
        if state.warmup or now < state.warm_at:
            state.warmup, state.warm_at, self.unsaved = None, min(state.warm_at, now), True
        self.reserve = 0

    def _depart_uncounted(self, user: str, conn: str | None, now: float) -> None:
        absence, warmup = self.roster.absence(user), self.state.warmup
        if absence and absence.expired:
            self.heartbeats.hear_departure(now - absence.at)
            absence = None
        elif warmup and not absence:
            warmup.count_unknown_user(now)
            self.unsaved = True
        # After a refusal, or a departure with no `conn`, any heartbeat is a late one.
        if conn and (absence is None or absence.conns):
            self.roster.remove(user, Absence(now, (*(absence.conns[-7:] if absence else ()), conn)))
        else:
            self.roster.remove(user, now)

    def _reveal(self, user: str, now: float) -> None:
        """A heartbeat has come for a user who was not counted."""
        absence, warmup = self.roster.absence(user), self.state.warmup
        self.statistics.corrected += now >= self.state.warm_at
        if absence and absence.expired:
            self.heartbeats.hear_expired_user(now - absence.at, now)
        elif warmup:
            warmup.count_unknown_user(now)
            warmup.revealed_at, self.unsaved = now, True

    def _make_room(self, limit: int, now: float) -> bool:
        """Displace users in doubt, the longest silent first, until one more fits."""
        present, state = self.roster.present, self.state
        if now >= self._doubtful_until:
            self._doubtful, self._doubtful_until = self._expiry(now).doubtful(
                self.profile.long_silence
            )
            self._doubtful_at = now
        while self._doubtful and len(present) >= limit > 0:
            user = self._doubtful.pop()
            member = present.get(user)
            if member and (member.losses < state.losses or member.heard < self._doubtful_at):
                self.roster.displace(user, state.k_max)
                self.statistics.displaced += 1
        return len(present) < limit

    def _expiry(self, now: float) -> Expiry:
        return Expiry(self.state, self.roster, self.heartbeats, self.profile.expire_after, now)


def _describe(member: Member, event: Arrival | Heartbeat) -> None:
    """What an event leaves out stays as it was."""
    member.user_class = event.user_class or member.user_class
    member.address, member.via = event.address or member.address, event.via or member.via
    member.context = event.context or member.context
