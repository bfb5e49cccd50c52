"""Equal sharing: one channel count for all of a link's users."""

import math

from headend.controller.core.profile import Profile
from headend.controller.core.records import LinkState
from headend.controller.core.statistics import Statistics
from headend.policies import estimate
from headend.policies.capacity import FULL, SHARE, after_report, channels_needed, users_that_fit
from headend.policies.decision import adopted_level, decide, quiet_time


class EqualSharing:
    """Estimates the traffic and spends the tokens. It is told how many users to keep room for."""

    __slots__ = (
        *("_capacity_moved", "_estimate", "_quiet_until", "_resizing"),
        *("limit", "profile", "state", "statistics", "unsaved"),
    )

    def __init__(
        self, state: LinkState, statistics: Statistics, profile: Profile, now: float
    ) -> None:
        self.state, self.statistics = state, statistics
        self._estimate = (state.load, state.load_at, *state.traffic)
        self.unsaved = True
        """Whether `state` has changed, in more than its estimate, since it was last saved."""
        self.limit = 0
        """How many users may be admitted."""
        self.adopt(profile, now)
        self._capacity_moved = False

    def adopt(self, profile: Profile, now: float) -> None:
        """Run by a new profile. Tokens are carried over; a new size waits for `decide`."""
        state, rules = self.state, profile.rules
        if (state.refill, state.bucket) != (rules.refill, rules.bucket):
            state.tokens, state.tokens_at = min(state.tokens_now(now), rules.bucket), now
            state.refill, state.bucket = rules.refill, rules.bucket
        self.profile = profile
        wanted = profile.terms.capacity, rules.k_min, rules.k_max
        self._resizing = (state.capacity, state.k_min, state.k_max) != wanted
        self._estimate = estimate.adopted(rules, self._estimate)
        state.level = adopted_level(rules, state.level, self._estimate, now)
        self._follow_capacity(now)

    # Capacity

    @property
    def capacity_bps(self) -> float:
        """What the link carries now."""
        reported, configured = self.state.reported_bps, self.profile.terms.capacity
        return configured if reported is None else min(reported, configured)

    @property
    def users_that_fit(self) -> int:
        """At the minimum rate in force. With more, the link is overfull."""
        return users_that_fit(self.state.k_max, self.state.fade[SHARE])

    def report_capacity(self, bps: float, now: float) -> None:
        if bps != self.state.reported_bps:
            self.state.reported_bps = bps
            self._follow_capacity(now)

    # The estimate

    def load(self, now: float) -> float:
        return estimate.estimated_load(self.profile.rules, self._estimate, now)

    def count_arrival(self, users: int, now: float) -> None:
        """Here and below, `users` is the number before the event."""
        self._estimate = estimate.after_arrival(self.profile.rules, self._estimate, users, now)

    def count_departure(self, users: int, now: float) -> None:
        self._estimate = estimate.after_departure(self.profile.rules, self._estimate, users, now)

    def count_correction(self, users: int, came: int, left: int, now: float) -> None:
        rules = self.profile.rules
        self._estimate = estimate.after_correction(rules, self._estimate, users, came, left, now)

    def assume_load(self, users: int, now: float) -> None:
        """With little else to go on, the number present is a fair estimate of the load."""
        load = min(users, self.state.k_max)
        self._estimate = estimate.assuming_load(self.profile.rules, self._estimate, load, now)
        self.unsaved = True

    def _save_estimate(self) -> None:
        state, traffic = self.state, self._estimate
        state.load, state.load_at, state.traffic = traffic[0], traffic[1], traffic[2:]

    # What users get

    def tokens(self, now: float) -> float:
        return self.state.tokens_now(now)

    def rate_of(self, user: str) -> float:
        return self.state.capacity / self.state.channels

    def fairness(self, now: float) -> tuple[float, float]:
        """The two integrals of fair efficiency. They are kept only on a per-user link."""
        return 0.0, 0.0

    def measure(self, now: float) -> None:
        state, users, share = self.state, self.statistics.users, self.state.fade[SHARE]
        fixed, used, usable = users / state.k_max, users / state.channels, users / state.k_min
        self.statistics.measure(
            state,
            fixed if fixed < share else share,
            used if used < share else share,
            usable if usable < share else share,
            now,
        )

    # The count

    def decide(
        self, users: int, floor: int, cause: str | None, now: float, ts: float, rises_only: bool
    ) -> float:
        """Update the count if that is wise, and return when to decide again if nothing happens.

        `floor` is a count to hold whoever is present, or 0, and `cause` a reason to give.
        """
        state, traffic = self.state, self._estimate
        self._save_estimate()
        tokens = state.tokens_now(now)
        forced = self._resizing and not rises_only and self._resize(users, tokens, now)
        if rises_only or self._resizing:
            needed = max(channels_needed(users, state.fade[SHARE], state.k_max), floor)
            if state.channels < min(needed, state.k_max):
                self._update(state.k_max, cause or self._reason(state.k_max, tokens), now, ts)
            tokens = state.tokens_now(now)
            due = now + (1.000001 - tokens) / state.refill if tokens < 1 else math.inf
        else:
            rules, fade = self.profile.rules, state.fade
            channels, level = decide(
                rules, users, floor, state.channels, tokens, state.level, traffic, fade, now
            )
            if level != state.level:
                state.level, self._quiet_until, self.unsaved = level, now, True
                self.statistics.switches += 1
            if forced:
                self._update(channels if tokens >= 2 else state.k_max, "reload", now, ts)
            elif channels != state.channels:
                self._update(channels, cause or self._reason(channels, tokens), now, ts)
            # With trained tables, other events can only put that moment off.
            if rules.built_in or now >= self._quiet_until:
                wait = quiet_time(rules, state.tokens_now(now), level, traffic, fade, now)
                self._quiet_until = now + wait
            due = self._quiet_until
        self._capacity_moved = False
        return due

    def recover(self, now: float, ts: float) -> None:
        """The state can't be trusted: go to k_max, which the last token is kept for, with none."""
        if self.state.channels != self.state.k_max:
            self._update(self.state.k_max, "recovery", now, ts)
        self.state.tokens, self.state.tokens_at, self.state.state_lost_at = 0.0, now, now
        self._quiet_until, self.unsaved = now, True

    def forfeit_tokens(self, since: float, now: float) -> None:
        """Keep only the tokens that have been earned since then."""
        state = self.state
        state.state_lost_at = since
        if state.tokens_now(now) > (now - since) * state.refill:
            state.tokens, state.tokens_at = 0.0, since

    def _update(self, channels: int, reason: str, now: float, ts: float) -> None:
        state = self.state
        state.spend(channels, reason, now, ts)
        self._quiet_until, self.unsaved = now, True
        self.statistics.count_update(state, now)
        self.statistics.retunes += 0 if state.per_user else self.statistics.users

    def _reason(self, channels: int, tokens: float) -> str:
        if self._capacity_moved:
            return "capacity"
        if channels < self.state.channels:
            return "slack"
        return "growth" if tokens >= 2 else "last-token"

    def _follow_capacity(self, now: float) -> None:
        """A reload that lowers the capacity is a fade too, until the link has been resized."""
        state, terms, bps = self.state, self.profile.terms, self.capacity_bps
        state.fade = after_report(state.fade, state.refill, bps / state.capacity, now)
        self.limit = min(self.users_that_fit, users_that_fit(terms.k_max, bps / terms.capacity))
        self._quiet_until, self.unsaved, self._capacity_moved = now, True, True

    def _resize(self, users: int, tokens: float, now: float) -> bool:
        """Take on the profile's size if that can be done now. Returns whether it costs a token."""
        state, terms = self.state, self.profile.terms
        forced = (
            state.capacity != terms.capacity or not terms.k_min <= state.channels <= terms.k_max
        )
        paid = tokens >= 1 or (state.channels == terms.k_max and not forced)
        # A higher minimum rate must not overbook a link whose users fit at the old one.
        if not paid or self.limit < users <= self.users_that_fit:
            return False
        if state.capacity != terms.capacity:
            state.fade = FULL
        state.capacity, state.k_min, state.k_max = terms.capacity, terms.k_min, terms.k_max
        self._resizing = False
        self._follow_capacity(now)
        return forced
