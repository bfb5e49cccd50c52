"""One link's state, and every way that it changes. No I/O, and no clock: callers pass `now`."""

import math

from msgspec import Struct

from headend.controller.config.profiles import Profile
from headend.controller.core.roster import Roster
from headend.controller.core.statistics import Change, Tally
from headend.policies.bucket import refilled
from headend.policies.decision import decide, quiet_time
from headend.policies.estimator import load_after_arrival, load_now
from headend.policies.levels import switch_level

_SWEEPS = 20
"""Silent users are looked for at most this many times in one `expire_after`."""


class State(Struct, array_like=True, gc=False):
    """What must survive a crash, besides the users. The store keeps it field by field, in order."""

    name: str
    # The geometry and budget in force, which a reload may have to wait to change.
    capacity: float
    k_min: int
    k_max: int
    refill: float
    bucket: int

    channels: int
    tokens: float
    tokens_at: float
    load: float
    load_at: float
    level: int = 0
    warm_at: float = 0.0
    pin: int = 0
    pin_ends: float = 0.0
    seq: int = 0
    reason: str = "start"
    ts: float = 0.0

    def tokens_now(self, now: float) -> float:
        return refilled(self.tokens, now - self.tokens_at, self.refill, self.bucket)

    def spend(self, channels: int, reason: str, now: float, ts: float) -> None:
        """The only way that the count changes."""
        self.tokens, self.tokens_at = self.tokens_now(now) - 1, now
        self.channels, self.seq, self.reason, self.ts = channels, self.seq + 1, reason, ts


class Link:
    __slots__ = (
        *("_quiet_until", "_reshaping", "_sweep_at"),
        *("profile", "roster", "state", "tally", "timer", "unsaved"),
    )

    def __init__(self, state: State, roster: Roster, profile: Profile, now: float) -> None:
        self.state, self.roster, self.tally = state, roster, Tally(((now, 0), (now, 0)))
        self.timer = math.inf
        """When the hub will next wake it."""
        self.unsaved = True
        """The state has changed, in more than its estimate, since the store last had it."""
        self.adopt(profile, now)

    @staticmethod
    def new(name: str, profile: Profile, now: float, ts: float) -> "Link":
        rules = profile.rules
        state = State(
            name,
            profile.entry.terms.capacity,
            rules.k_min,
            rules.k_max,
            rules.refill,
            rules.bucket,
            channels=rules.k_max,
            tokens=rules.bucket,
            tokens_at=now,
            load=rules.first_load,
            load_at=now,
            warm_at=now + profile.warmup,
            ts=ts,
        )
        return Link(state, Roster(), profile, now)

    def adopt(self, profile: Profile, now: float) -> None:
        """Run by a new profile. Tokens are carried over; the geometry waits for `decide`."""
        state, rules, self.unsaved = self.state, profile.rules, True
        if (state.refill, state.bucket) != (rules.refill, rules.bucket):
            state.tokens, state.tokens_at = min(state.tokens_now(now), rules.bucket), now
            state.refill, state.bucket = rules.refill, rules.bucket
        self.profile, self._sweep_at, self._quiet_until = profile, now, now
        wanted = profile.entry.terms.capacity, rules.k_min, rules.k_max
        self._reshaping = (state.capacity, state.k_min, state.k_max) != wanted
        state.load = max(state.load, 1e-9)
        level = min(state.level, len(rules.thresholds) - 1)
        state.level = switch_level(rules.thresholds, level, self.load(now))

    # What the feed tells of.

    def arrive(self, user: str, conn: str | None, now: float, live: bool = True) -> bool:
        """Returns whether the user is admitted. Only a `live` arrival informs the estimate."""
        present = self.roster.present
        if user not in present:
            self._count_arrival(now, live)
            if len(present) >= self.state.k_max or len(present) >= self.profile.rules.k_max:
                self.roster.leave(user, None, now)
                self.tally.denied += 1
                self.tally.denied_at = now
                return False
        self.roster.hear(user, conn, now)
        return True

    def heartbeat(self, user: str, conn: str | None, now: float) -> None:
        if user in self.roster.present:
            self.roster.hear(user, None, now)
        elif not self.roster.just_left(user, now):
            self.tally.corrected += now >= self.state.warm_at
            self.roster.hear(user, conn, now)

    def appear(self, user: str, now: float, live: bool) -> None:
        """A device says that it is online, which can't be refused."""
        if user not in self.roster.present:
            self._count_arrival(now, live)
        self.roster.hear(user, None, now, lasting=True)

    def snapshot(self, users: list[str], now: float) -> None:
        state, self.unsaved = self.state, True
        if now < state.warm_at:
            # With little else to go on, the number present is a fair estimate of the load.
            state.load, state.load_at = max(self.load(now), min(len(users), state.k_max)), now
            state.warm_at = now
        else:
            self.tally.corrected += len(self.roster.present.keys() ^ users)
        self.roster.replace(users, now)

    def pin(self, channels: int, until: float) -> None:
        self.state.pin, self.state.pin_ends, self.unsaved = channels, until, True

    def warm_up(self, now: float) -> None:
        self.state.warm_at, self.unsaved = now + self.profile.warmup, True

    def lose_track(self, now: float) -> None:
        """Events may have been missed, so hold k_max until a snapshot or the end of a warm-up."""
        self.warm_up(now)
        self.roster.doubt(now)
        self._sweep_at = self._quiet_until = now

    # What the link does about it.

    def decide(self, now: float, ts: float, hurried: bool = False) -> float:
        """Update the count if that is wise, and return when to decide again if nothing happens.

        While `hurried`, more news is on its way, so only a needed rise to k_max is made.
        """
        state = self.state
        if now >= self._sweep_at and not hurried:
            self._expire(now)
        users, tokens = len(self.roster.present), state.tokens_now(now)
        forced = self._reshaping and not hurried and self._reshape(users, tokens)
        if now < state.warm_at:
            floor, wake = state.k_max, min(self._sweep_at, state.warm_at)
        elif now < state.pin_ends and not hurried:
            floor, wake = state.pin, min(self._sweep_at, state.pin_ends)
        else:
            floor, wake = 0, self._sweep_at
        if hurried or self._reshaping:
            if state.channels < min(max(users, floor), state.k_max):
                self._update(state.k_max, self._reason(state.k_max, floor, now), now, ts)
            tokens = state.tokens_now(now)
            due = now + (1.000001 - tokens) / state.refill if tokens < 1 else math.inf
        else:
            rules, elapsed = self.profile.rules, now - state.load_at
            channels, level = decide(
                rules, users, floor, state.channels, tokens, state.level, state.load, elapsed
            )
            if level != state.level:
                state.level, self._quiet_until, self.unsaved = level, now, True
                self.tally.switches += 1
            if forced:
                self._update(channels if tokens >= 2 else state.k_max, "reload", now, ts)
            elif channels != state.channels:
                self._update(channels, self._reason(channels, floor, now), now, ts)
            if now >= self._quiet_until:  # other events can only put that moment off
                wait = quiet_time(rules, state.tokens_now(now), level, state.load, elapsed)
                self._quiet_until = now + wait
            due = self._quiet_until
        self.tally.measure(users, state.channels, state.k_min, now)
        return due if due < wake else wake

    def load(self, now: float) -> float:
        rules = self.profile.rules
        return load_now(self.state.load, now - self.state.load_at, rules.memory, rules.gain)

    def recover(self, now: float, ts: float) -> None:
        """The state can't be trusted: go to k_max, which the last token is kept for, with none."""
        if self.state.channels != self.state.k_max:
            self._update(self.state.k_max, "recovery", now, ts)
        self.state.tokens, self.state.tokens_at = 0.0, now
        self.lose_track(now)

    def _update(self, channels: int, reason: str, now: float, ts: float) -> None:
        state = self.state
        state.spend(channels, reason, now, ts)
        self._quiet_until, self.unsaved = now, True
        change = Change(ts, state.seq, channels, len(self.roster.present), state.tokens, reason)
        self.tally.count_update(change, now, state.bucket / state.refill)

    def _reason(self, channels: int, floor: int, now: float) -> str:
        if now < self.state.warm_at:
            return "warmup"
        if floor > len(self.roster.present):
            return "pin"
        if channels < self.state.channels:
            return "slack"
        return "growth" if self.state.tokens_now(now) >= 2 else "last-token"

    def _reshape(self, users: int, tokens: float) -> bool:
        """Take on the profile's geometry if it can be done now. Returns whether that costs."""
        state, terms = self.state, self.profile.entry.terms
        forced = (
            state.capacity != terms.capacity or not terms.k_min <= state.channels <= terms.k_max
        )
        paid = tokens >= 1 or (state.channels == terms.k_max and not forced)
        if not paid or min(users, state.k_max) > terms.k_max:
            return False
        state.capacity, state.k_min, state.k_max = terms.capacity, terms.k_min, terms.k_max
        self._reshaping, self.unsaved = False, True
        return forced

    def _count_arrival(self, now: float, live: bool) -> None:
        self.tally.arrivals += 1
        if live:
            state, rules = self.state, self.profile.rules
            elapsed = now - state.load_at
            state.load = load_after_arrival(
                state.load, elapsed, rules.holding, rules.memory, rules.gain
            )
            state.load_at = now

    def _expire(self, now: float) -> None:
        patience = self.profile.expire_after
        self.tally.expired += self.roster.expire(now - patience)
        oldest = min((stay.heard for stay in self.roster.present.values()), default=now)
        self._sweep_at = max(min(oldest, now) + patience, now + patience / _SWEEPS)
