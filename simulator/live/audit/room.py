"""Checks that the rates in force fit, wherever the daemon is in its backlog."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from headend.simulator.live.audit.membership import ObservedMembership
from headend.simulator.live.audit.progress import GRACE, DaemonProgress, Moment
from headend.simulator.live.audit.rates import ObservedRates
from headend.simulator.live.audit.terms import ROUNDING, PossibleTerms
from headend.units import format_rate


class RoomCheck:
    def __init__(
        self,
        terms: PossibleTerms,
        membership: ObservedMembership,
        rates: ObservedRates,
        progress: DaemonProgress,
        breach: Callable[[str], None],
    ) -> None:
        self._terms, self._membership, self._rates = terms, membership, rates
        self._progress, self._breach = progress, breach
        self.channel_rate = 0.0
        """That of users with no rate of their own. It is zero until an update is heard."""
        self.counts: Counter[str] = Counter()
        self.longest_shortfall = 0.0
        """The longest time for which the link was overbooked, outages included."""
        # The daemon is somewhere between the last message that it answered and the last that we
        # heard. This monotonic queue has the fewest users since then at its front. Each count
        # comes with the position at which it stopped being the latest.
        self._minima: deque[tuple[int, int]] = deque()
        self._offset = self._checked = 0
        self._short_since: Moment | None = None
        self._alarmed_at = 0.0

    def note_users(self) -> None:
        """Call this before each message of events is applied."""
        count = self._membership.fewest - self._offset
        while self._minima and self._minima[-1][1] >= count:
            self._minima.pop()
        self._minima.append((self._progress.heard, count))

    def forget_users(self) -> None:
        """None is held against the daemon until it has read past here."""
        self._minima.clear()
        self._minima.append((self._progress.heard + 1, -self._offset))

    @contextmanager
    def revising_users(self) -> Iterator[None]:
        """What changes in the block is taken to hold wherever the daemon is in its backlog."""
        before = self._membership.fewest
        yield
        self._offset += self._membership.fewest - before

    def check(self) -> None:
        """Call this when the daemon has published all the cuts that a decision needs."""
        progress, minima = self._progress, self._minima
        self._checked = progress.read
        while minima and minima[0][0] <= progress.read:
            minima.popleft()
        if progress.loss_unnoticed or not self.channel_rate:
            return
        users, capacity = self._membership.fewest, self._terms.most_capacity()
        users = min(users, minima[0][1] + self._offset) if minima else users
        self.counts["room_checks"] += 1
        if self._overbooked(users, capacity):
            self._breach(f"there were {self._describe(users, capacity)}")
        else:
            one_more = max(users, len(self._rates.held)) + 1
            self.counts["tight_room_checks"] += self._overbooked(one_more, capacity)

    def conclude_poll(self) -> None:
        """An answer on another link may have shown that the daemon has read this one's events."""
        if self._checked < self._progress.read:
            self.check()
        self._check_shortfall()

    def _check_shortfall(self) -> None:
        """Detects a daemon that has stopped publishing. One that only lags still answers."""
        moment, users = self._progress.moment, self._membership.fewest
        capacity = min(max(self._terms.reported()), self._terms.configured_capacity)
        if since := self._short_since:
            self.longest_shortfall = max(self.longest_shortfall, moment.now - since.now)
        if not self._overbooked(users, capacity):
            self._short_since = None
        elif not since:
            self._short_since = moment
        else:
            began = max(since.online_seconds, self._progress.answered_at, self._alarmed_at)
            if moment.online_seconds - began > GRACE:
                self._alarmed_at = moment.online_seconds
                self._breach(f"for {GRACE:g} s, there were {self._describe(users, capacity)}")

    def _overbooked(self, users: int, capacity: float) -> bool:
        """Every published rate counts, even if its user has left."""
        rates, terms = self._rates, self._terms
        others = max(users - len(rates.held), 0)
        wide = others > 0 and self.channel_rate > max(terms.narrowest_channels) * ROUNDING
        demand = rates.total + others * (self.channel_rate if wide else min(terms.min_rates))
        return demand > capacity * ROUNDING and (wide or rates.any_above_minimum)

    def _describe(self, users: int, capacity: float) -> str:
        if held := len(self._rates.held):
            total = format_rate(self._rates.total)
            return f"{users} users, and {held} rates of {total} in all, on {format_rate(capacity)}"
        return f"{users} users at {format_rate(self.channel_rate)} on {format_rate(capacity)}"
