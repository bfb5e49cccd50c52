"""Equal sharing: one channel count for all of a link's users."""

import math

from headend.controller.core.profile import Profile
from headend.controller.core.records import LinkState
from headend.controller.core.statistics import Decision, Statistics
from headend.policies.decision import decide, quiet_time
from headend.policies.estimator import load_after_arrival, load_now
from headend.policies.levels import switch_level


class EqualSharing:
    """Estimates the load and spends the tokens. It is told how many users to keep room for."""

    __slots__ = ("_quiet_until", "_resizing", "profile", "state", "statistics", "unsaved")

    def __init__(
        self, state: LinkState, statistics: Statistics, profile: Profile, now: float
    ) -> None:
        self.state, self.statistics = state, statistics
        self.unsaved = True
        """Whether `state` has changed, in more than its estimate, since it was last saved."""
        self.adopt(profile, now)

    def adopt(self, profile: Profile, now: float) -> None:
        """Run by a new profile. Tokens are carried over; a new size waits for `decide`."""
        state, rules, self.unsaved = self.state, profile.rules, True
        if (state.refill, state.bucket) != (rules.refill, rules.bucket):
            state.tokens, state.tokens_at = min(state.tokens_now(now), rules.bucket), now
            state.refill, state.bucket = rules.refill, rules.bucket
        self.profile, self._quiet_until = profile, now
        wanted = profile.terms.capacity, rules.k_min, rules.k_max
        self._resizing = (state.capacity, state.k_min, state.k_max) != wanted
        state.load = max(state.load, 1e-9)
        level = min(state.level, len(rules.thresholds) - 1)
        state.level = switch_level(rules.thresholds, level, self.load(now))

    @property
    def limit(self) -> int:
        """How many users may be admitted."""
        return min(self.state.k_max, self.profile.rules.k_max)

    def load(self, now: float) -> float:
        rules = self.profile.rules
        return load_now(self.state.load, now - self.state.load_at, rules.memory, rules.gain)

    def count_arrival(self, now: float) -> None:
        state, rules = self.state, self.profile.rules
        elapsed, state.load_at = now - state.load_at, now
        state.load = load_after_arrival(
            state.load, elapsed, rules.holding, rules.memory, rules.gain
        )

    def assume_load(self, users: int, now: float) -> None:
        """With little else to go on, the number present is a fair estimate of the load."""
        state = self.state
        state.load, state.load_at = max(self.load(now), min(users, state.k_max)), now

    def decide(
        self, users: int, floor: int, cause: str | None, now: float, ts: float, rises_only: bool
    ) -> float:
        """Update the count if that is wise, and return when to decide again if nothing happens.

        `floor` is a count to hold whoever is present, or 0, and `cause` a reason to give.
        """
        state = self.state
        tokens = state.tokens_now(now)
        forced = self._resizing and not rises_only and self._resize(users, tokens)
        if rises_only or self._resizing:
            if state.channels < min(max(users, floor), state.k_max):
                reason = cause or self._reason(state.k_max, tokens)
                self._update(state.k_max, users, reason, now, ts)
            tokens = state.tokens_now(now)
            due = now + (1.000001 - tokens) / state.refill if tokens < 1 else math.inf
        else:
            rules, elapsed = self.profile.rules, now - state.load_at
            channels, level = decide(
                rules, users, floor, state.channels, tokens, state.level, state.load, elapsed
            )
            if level != state.level:
                state.level, self._quiet_until, self.unsaved = level, now, True
                self.statistics.switches += 1
            if forced:
                self._update(channels if tokens >= 2 else state.k_max, users, "reload", now, ts)
            elif channels != state.channels:
                reason = cause or self._reason(channels, tokens)
                self._update(channels, users, reason, now, ts)
            if now >= self._quiet_until:  # other events can only put that moment off
                wait = quiet_time(rules, state.tokens_now(now), level, state.load, elapsed)
                self._quiet_until = now + wait
            due = self._quiet_until
        self.statistics.measure(users, state.channels, state.k_min, now)
        return due

    def recover(self, users: int, now: float, ts: float) -> None:
        """The state can't be trusted: go to k_max, which the last token is kept for, with none."""
        if self.state.channels != self.state.k_max:
            self._update(self.state.k_max, users, "recovery", now, ts)
        self.state.tokens, self.state.tokens_at = 0.0, now
        self._quiet_until, self.unsaved = now, True

    def _update(self, channels: int, users: int, reason: str, now: float, ts: float) -> None:
        state = self.state
        state.spend(channels, reason, now, ts)
        self._quiet_until, self.unsaved = now, True
        decision = Decision(ts, state.seq, channels, users, state.tokens, reason)
        self.statistics.count_update(decision, now, state.bucket / state.refill)

    def _reason(self, channels: int, tokens: float) -> str:
        if channels < self.state.channels:
            return "slack"
        return "growth" if tokens >= 2 else "last-token"

    def _resize(self, users: int, tokens: float) -> bool:
        """Take on the profile's size if that can be done now. Returns whether it costs a token."""
        state, terms = self.state, self.profile.terms
        forced = (
            state.capacity != terms.capacity or not terms.k_min <= state.channels <= terms.k_max
        )
        paid = tokens >= 1 or (state.channels == terms.k_max and not forced)
        if not paid or min(users, state.k_max) > terms.k_max:
            return False
        state.capacity, state.k_min, state.k_max = terms.capacity, terms.k_min, terms.k_max
        self._resizing, self.unsaved = False, True
        return forced
