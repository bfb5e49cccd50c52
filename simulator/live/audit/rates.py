"""The rates that a per-user link's users hold, and the budgets that their changes draw on."""

from collections.abc import Iterator

from msgspec import Struct

from headend.controller.core.outputs import RateUpdate
from headend.simulator.live.audit.budget import BudgetCheck, PoolCheck
from headend.simulator.live.audit.membership import ObservedMembership
from headend.simulator.live.audit.progress import DaemonProgress
from headend.simulator.live.audit.terms import ROUNDING, PossibleTerms
from headend.units import format_rate


class HeardRate(Struct, gc=False):
    update: RateUpdate
    budget: BudgetCheck
    retained: bool = True
    """False once the broker has died. The user goes on at that rate."""


class ObservedRates:
    def __init__(
        self, terms: PossibleTerms, membership: ObservedMembership, progress: DaemonProgress
    ) -> None:
        self._terms, self._membership, self._progress = terms, membership, progress
        self.held: dict[str, HeardRate] = {}
        self.total = 0.0
        self.retunes, self.user_seconds = 0, 0.0
        self._pool = PoolCheck(*terms.pool)
        self._withdrawn: dict[str, HeardRate] = {}
        """Those of users who are still there, for whom a first rate brings no new bucket."""
        self._epoch, self._seq = "", 0
        self._missed, self._missed_at = 0, 0
        """How many rates the link may have decided without our hearing, and our position then."""

    @property
    def any_above_minimum(self) -> bool:
        updates = (held.update for held in self.held.values())
        return any(each.rate_bps > each.min_rate_bps * ROUNDING for each in updates)

    def count_time(self) -> None:
        """Call this at each poll."""
        moment = self._progress.moment
        self.user_seconds += len(self.held) * (moment.now - moment.earliest)

    def rate_of(self, user: str) -> float:
        return held.update.rate_bps if (held := self.held.get(user)) else 0.0

    def reconfigure(self) -> None:
        self._pool.allow(*self._terms.pool)
        for heard in (*self.held.values(), *self._withdrawn.values()):
            heard.budget.allow(*self._terms.budget)

    def lose_broker(self) -> None:
        for user, held in list(self.held.items()):
            held.retained = False
            if not self._membership.has_stayed(user):  # its clear may have gone with the broker
                self.clear(user)

    def clear(self, user: str) -> None:
        if held := self.held.pop(user, None):
            self.total = self.total - held.update.rate_bps if self.held else 0.0
            if self._membership.has_stayed(user):
                self._withdrawn[user] = held

    def hear(self, update: RateUpdate) -> str | None:
        """Returns how it breaks the budget, if it does."""
        user, now = update.user, self._progress.moment.now
        in_order = self._follow_seq(update)
        if in_order:
            self._pool.advance(update.ts, now, self._missed)
        self.total += update.rate_bps - self.rate_of(user)
        last = self.held.get(user) or self._withdrawn.get(user)
        interrupted = self._withdrawn.pop(user, None) or self._missed
        if interrupted and not self._membership.has_stayed(user):
            last = None  # it may have left and come back
        budget = last.budget if last else BudgetCheck(*self._terms.budget)
        self.held[user] = HeardRate(update, budget)
        self._pool.users = len(self.held)
        if not last or last.update.rate_bps == update.rate_bps:
            return None
        self.retunes += 1
        within_bucket = budget.spend(1, update.ts, now)
        within_pool = not in_order or self._pool.retune()
        if update.epoch == last.update.epoch and update.seq <= last.update.seq:
            return f"a change for {user} came as seq {update.seq}, after {last.update.seq}"
        if not within_bucket:
            return f"retune {update.seq} came with the bucket of {user} empty"
        return None if within_pool else f"retune {update.seq} came with the pool empty"

    def disallowed(self, update: RateUpdate) -> str | None:
        if self._terms.allows(update, self._membership.class_of(update.user)):
            return None
        return f"{update.user} may not have {format_rate(update.rate_bps)}"

    def review(self) -> Iterator[str]:
        """What is wrong with the rates, given all that the daemon has surely read."""
        membership = self._membership
        self._withdrawn = {u: old for u, old in self._withdrawn.items() if membership.has_stayed(u)}
        for user, held in list(self.held.items()):
            if not held.retained:  # the daemon has since republished every rate in force
                self.clear(user)
            elif membership.is_gone(user) or not self._terms.may_be_per_user:
                yield f"the rate of {user} was not cleared"
            elif fault := self.disallowed(held.update):
                yield fault
        if not self._terms.may_be_equal:
            for user in membership.certain.keys() - self.held.keys():
                if membership.is_counted(user):
                    yield f"{user} has no rate"

    def _follow_seq(self, update: RateUpdate) -> bool:
        """Returns whether it is the newest. After an outage, rates come in another order."""
        progress = self._progress
        if progress.read > self._missed_at:
            self._missed = 0
        same = update.epoch == self._epoch
        if same:
            missed = update.seq - self._seq - 1
        elif self._epoch:  # the old one may have ended with a whole pool of retunes
            missed = self._terms.pool[0]
        else:
            missed = 0
        if missed > 0:
            self._missed, self._missed_at = self._missed + missed, progress.heard
        if same and update.seq <= self._seq:
            return False
        self._epoch, self._seq = update.epoch, update.seq
        return True
