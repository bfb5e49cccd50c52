"""Per-user sharing: a rate for each user, beside a channel count that stays at k_max."""

import math
from collections.abc import Mapping

from headend.controller.core.equal import EqualSharing
from headend.controller.core.profile import Profile
from headend.controller.core.records import LinkState
from headend.controller.core.roster import Grant, Labels, Member, Roster
from headend.controller.core.statistics import Statistics
from headend.policies.per_user.link import PerUserLink, SavedUser
from headend.policies.per_user.terms import PerUserRules
from headend.policies.terms import MAX_CHANNELS


class PerUserSharing(EqualSharing):
    """It follows the roster: whoever counts for Room has a rate.

    The channel count serves followers that know nothing of rates, and is left to `EqualSharing`.
    """

    __slots__ = ("_arrivals", "_departures", "_link", "_minimum", "_roster", "_unpublished")

    def __init__(
        self, state: LinkState, roster: Roster, statistics: Statistics, profile: Profile, now: float
    ) -> None:
        self._roster, self._arrivals, self._departures = roster, 0, 0
        self._unpublished: dict[str, str] = {}
        """Users whose rates changed outside a decision, each with the reason."""
        rules, classes = _rules(profile)
        if state.per_user is None:
            # Its users go to k_max's rate with the link's next token, and keep the rest as theirs.
            tokens, members = max(state.tokens_now(now) - 1, 0.0), roster.members()
            users = [
                (user, SavedUser(rules.minimum, tokens, now, member.user_class))
                for user, member in members.items()
            ]
            fresh = PerUserLink(rules, classes, now).saved()
            self._link = PerUserLink(rules, classes, now, fresh, users)
            for member in members.values():
                member.grant = Grant(rules.minimum, tokens, now)
            self._unpublished = dict.fromkeys(members, "reload")
        else:
            users = [
                (user, SavedUser(grant.rate, grant.tokens, grant.tokens_at, member.user_class))
                for user, member in roster.members().items()
                if (grant := member.grant)
            ]
            self._link = PerUserLink(rules, classes, now, state.per_user, users)
        self.profile = profile
        super().__init__(state, statistics, profile, now)

    def adopt(self, profile: Profile, now: float) -> None:
        if profile is not self.profile:
            self._link = self._link.reloaded(*_rules(profile), now)
        self._minimum = 0.0  # so that the next decision looks at every user
        super().adopt(profile, now)

    @property
    def users_that_fit(self) -> int:
        return int(self._link.capacity / self._link.minimum + 1e-9)

    def tokens(self, now: float) -> float:
        return self._link.spare_tokens

    def rate_of(self, user: str) -> float:
        return self._link.rate(user) if user in self._link else self._link.minimum

    def fair_share(self, user: str) -> float:
        return self._link.fair_share(user)

    def fairness(self, now: float) -> tuple[float, float]:
        return self._link.fairness(now)

    def count_arrival(self, users: int, now: float) -> None:
        super().count_arrival(users, now)
        self._arrivals += 1

    def count_departure(self, users: int, now: float) -> None:
        super().count_departure(users, now)
        self._departures += 1

    def count_correction(self, users: int, came: int, left: int, now: float) -> None:
        super().count_correction(users, came, left, now)
        self._arrivals += came
        self._departures += left

    def decide(
        self, users: int, floor: int, cause: str | None, now: float, ts: float, rises_only: bool
    ) -> float:
        state, link, due = self.state, self._link, math.inf
        cause = cause or ("capacity" if self._capacity_moved else None)
        if self._resizing or state.channels != state.k_max:
            due = super().decide(0, MAX_CHANNELS, "reload", now, ts, rises_only)
        self._save_estimate()
        relabelled = self._follow_roster(now)
        lost_at = state.state_lost_at
        earned = math.inf if lost_at is None else (now - lost_at) * state.refill
        changes, wake = link.decide(now, max(floor, users), rises_only, earned)
        if link.minimum != self._minimum:
            self._minimum, relabelled = link.minimum, self._roster.members()
        if self._unpublished:
            # These are at the minimum, so they go ahead of the raises that they make room for.
            changed = {change.user for change in changes}
            for user, reason in self._unpublished.items():
                if user in link and user not in changed:
                    self._grant(user, reason, ts)
            self._unpublished = {}
        for user, _, reason in changes:
            self._grant(user, reason if reason == "arrival" else cause or reason, ts)
        for user, member in relabelled.items():
            self._refresh(user, member, ts)
        self.limit, self._capacity_moved = link.limit, False
        state.per_user = link.saved()
        return min(due, wake)

    def measure(self, now: float) -> None:
        state, link, users = self.state, self._link, self.statistics.users
        usable = link.usable / state.capacity if users else 0.0
        fixed = users * link.minimum / state.capacity
        # Users in doubt have rates too, which are taken to lie idle.
        used = link.allocated / state.capacity * users / (len(link) or 1)
        self.statistics.measure(state, min(fixed, usable), min(used, usable), usable, now)

    def recover(self, now: float, ts: float) -> None:
        super().recover(now, ts)
        self._link.reset(now)
        self._unpublished = dict.fromkeys(self._roster.members(), "recovery")

    def forfeit_tokens(self, since: float, now: float) -> None:
        super().forfeit_tokens(since, now)
        if (now - since) * self.state.refill < self.state.bucket:
            self._link.reset(now)

    def _follow_capacity(self, now: float) -> None:
        super()._follow_capacity(now)
        if self._link.capacity != self.capacity_bps:
            self._link.set_capacity(self.capacity_bps, now)
        self.limit = self._link.limit

    def _follow_roster(self, now: float) -> dict[str, Member]:
        """Apply the roster's changes. Returns the users who have a rate already.

        Only those who come or go inform the estimates: a refused arrival causes no retune.
        """
        link, rated, newcomers = self._link, {}, 0
        for user, change in self._roster.changed.items():
            if not (isinstance(change, Member) and change.grant) and user in link:
                link.remove(user, now, departed=self._departures > 0)
                self._departures -= 1
                self._unpublished.pop(user, None)
                self._roster.clear_rate(user, now)
            if isinstance(change, Member):
                link.add(user, now, change.user_class)
                if change.grant:
                    rated[user] = change
                else:
                    newcomers += 1
        for _ in range(min(newcomers, self._arrivals)):
            link.count_arrival(now)
        self._arrivals = self._departures = 0
        return rated

    def _grant(self, user: str, reason: str, ts: float) -> None:
        state, member = self.state, self._roster.find(user)
        assert member
        rate, tokens, tokens_at, _ = self._link.user(user)
        old, state.rate_seq = member.grant, state.rate_seq + 1
        self.statistics.retunes += old is not None and old.rate != rate
        raised = old.raised_seq if old and rate <= old.rate else state.rate_seq
        labels = self._labels(user, member)
        member.grant = Grant(rate, tokens, tokens_at, state.rate_seq, raised, reason, ts, labels)
        self._roster.changed[user] = member
        self._roster.newly_granted.append(user)

    def _refresh(self, user: str, member: Member, ts: float) -> None:
        """Publish what has changed besides the rate, and save tokens that a reload carried over."""
        if grant := member.grant:
            _, tokens, tokens_at, _ = self._link.user(user)
            if grant.labels != self._labels(user, member):
                self._grant(user, "details", ts)
            elif (grant.tokens, grant.tokens_at) != (tokens, tokens_at):
                grant.tokens, grant.tokens_at = tokens, tokens_at
                self._roster.changed[user] = member

    def _labels(self, user: str, member: Member) -> Labels:
        link = self._link
        given = member.conn, member.address, member.via, member.context
        return link.minimum, link.ceiling(user), *given, link.weight(user)


def _rules(profile: Profile) -> tuple[PerUserRules, Mapping[str, int]]:
    assert profile.per_user
    return profile.per_user, profile.class_numbers
