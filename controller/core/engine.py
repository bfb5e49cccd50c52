"""The engine: all the links of one controller, stepped by ordered inputs. No I/O and no clock."""

import heapq
import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from headend.controller import limits
from headend.controller.core.inputs import (
    Arrival,
    BacklogEnds,
    BacklogStarts,
    ConfigurationChanged,
    Input,
    LinkEvents,
    MessagesLost,
    Outage,
    SavingFails,
    SavingWorks,
    StateLost,
)
from headend.controller.core.link import Link
from headend.controller.core.outputs import (
    Answer,
    KnownRates,
    Output,
    RateCleared,
    RateUpdate,
    Rejection,
    Update,
)
from headend.controller.core.profile import ProfileSource
from headend.controller.core.records import LinkState, Record, SavedState, new_id
from headend.controller.core.roster import Roster

_REPUBLISH_RELEASED = 600.0


class Engine:
    def __init__(self, profiles: ProfileSource, saved: SavedState | None = None) -> None:
        saved = saved or SavedState()
        self.metadata, self.profiles = saved.metadata, profiles
        self.links: dict[str, Link] = {}
        self.retired = saved.retired
        """Links that no entry matches. Their `seq` and tokens are kept, in case they return."""
        self.users = self.events = 0
        self._catching_up = self._saving_fails = self._started = False
        self._presence_complete = True
        self._touched: dict[str, Link] = {}
        self._postponed: set[str] = set()
        self._unpublished: dict[str, LinkState] = {}
        self._timers: list[tuple[float, str]] = []
        self._output, self._ts, self._outage_at = Output(), 0.0, -math.inf
        self._unmatched: list[tuple[LinkState, Roster]] = []
        for name, (state, roster) in saved.links.items():
            if profile := profiles.get(name):
                self.links[name] = Link(state, roster, profile, self.metadata.clock)
                self.users += len(roster.present)
            else:
                self._unmatched.append((state, roster))

    def step(self, inputs: Iterable[Input], now: float, ts: float | None = None) -> Output:
        """Apply the inputs in order, then decide once for each link that they touched or is due.

        `now` is in seconds, on any clock that starts at zero or later and never goes back. `ts` is
        the time of day to put on updates.
        """
        now = self.metadata.clock = max(now, self.metadata.clock)
        self._ts = now if ts is None else ts
        if not self._started:
            self._start(now)
        for item in inputs:
            if isinstance(item, LinkEvents):
                self._apply_events(item, now)
            else:
                self._apply(item, now)
        self._decide(now)
        output, self._output = self._output, Output()
        if self._unpublished:
            output.updates = [self._update(state) for state in self._unpublished.values()]
            self._unpublished.clear()
        self.fill_in_rates(output.answers)
        if self._timers and not self._rises_only:
            output.wake_at = self._timers[0][0]
        return output

    def current_updates(self, most: int | None = None) -> list[Update]:
        """The present values, and those of links so lately released that users may not know."""
        since = self.metadata.clock - _REPUBLISH_RELEASED
        released = (state for state in self.retired.values() if state.tokens_at > since)
        states = chain((link.state for link in self.links.values()), () if most else released)
        return [self._update(state) for state in islice(states, most)]

    def fill_in_rates(self, answers: Iterable[Answer]) -> None:
        for answer in answers:
            if answer.admitted and (link := self.links.get(answer.link)):
                answer.rate_bps = link.sharing.rate_of(answer.arrival.user)

    def rates_to_restore(self, known: KnownRates) -> list[RateUpdate | RateCleared]:
        """What to publish, in order, when the last rates published may not all have arrived.

        `known` holds what has arrived, for any users. Clears and cuts go first, and the rest in
        the order in which they last rose, so the rates in force fit at every point on the way.
        """
        epoch, rates = self.metadata.epoch, list[RateUpdate | RateCleared]()
        for name in self.links.keys() | known.keys():
            link, arrived = self.links.get(name), known.get(name, {})
            members = link.roster.members() if link and link.state.per_user else {}
            grants = {user: member.grant for user, member in members.items() if member.grant}
            gone = (arrived.keys() | (link.roster.cleared if link else ())) - grants.keys()
            rates += (RateCleared(name, user) for user in gone)
            due = []
            for user, grant in grants.items():
                old_epoch, seq, rate = arrived.get(user, ("", 0, 0.0))
                if (old_epoch, seq) != (epoch, grant.seq):
                    due.append((0 if rate > grant.rate else grant.raised_seq, user))
            if link:
                rates += (link.rate_update(user, epoch) for _, user in sorted(due))
        return rates

    def whole_records(self) -> Iterator[Record]:
        """A record for each link that makes its earlier ones needless. Each is made when taken."""
        for name in [*self.retired, *self.links]:
            if link := self.links.get(name):
                yield Record.of(
                    link.state, link.roster.everything(), link.roster.cleared or None, whole=True
                )
            elif name in self.retired:
                yield Record.of(self.retired[name], {}, retired=True)

    @property
    def _rises_only(self) -> bool:
        return self._catching_up or self._saving_fails

    # Inputs

    def _apply_events(self, batch: LinkEvents, now: float) -> None:
        name, output = batch.link, self._output
        link = self.links.get(name) or self._open(name, now)
        if link is None:
            if self.profiles.get(name) is None:
                output.invalid_events.append(Rejection(name, "unknown_link", len(batch.events)))
            else:
                output.invalid_events.append(Rejection(name, "too_many_links", len(batch.events)))
                arrivals = (event for event in batch.events if isinstance(event, Arrival))
                output.answers += (Answer(name, arrival, False) for arrival in arrivals)
            return
        self._touched[name], present = link, link.roster.present
        others = self.users - len(present)
        most = min(limits.USERS_PER_LINK, limits.USERS - others)
        reported = link.state.reported_bps
        self.events += link.apply(batch, most, now, not self._catching_up, output)
        if link.state.per_user and link.state.reported_bps != reported:
            self._unpublished[name] = link.state  # its count never moves, so this costs no token
        self.users = others + len(present)

    def _apply(self, item: Input, now: float) -> None:
        match item:
            case BacklogStarts():
                self._catching_up = True
            case BacklogEnds(presence_complete):
                if presence_complete != self._presence_complete:
                    self._touched.update(self.links)
                self._catching_up, self._presence_complete = False, presence_complete
            case MessagesLost():
                changed = (item for item in self.links.items() if item[1].note_loss(now))
                self._touched.update(changed)
            case Outage():
                self._outage_at = now
                for link in self._touch_all():
                    link.note_outage(now)
            case ConfigurationChanged(profiles):
                self._reconfigure(profiles, now)
            case StateLost(forget_users):
                self._recover(forget_users, now)
            case SavingFails():
                self._saving_fails = True
                self._recover(False, now)
            case SavingWorks():
                self._saving_fails = False
            case _:
                raise TypeError(f"{item!r} is not an input. Put events in LinkEvents(link, [...]).")

    def _start(self, now: float) -> None:
        self._started = True
        while self._unmatched:
            self._retire(*self._unmatched.pop(), now)
        self._open_named(now)

    def _reconfigure(self, profiles: ProfileSource, now: float) -> None:
        self.profiles = profiles
        for name, link in list(self.links.items()):
            if profile := profiles.get(name):
                link.adopt(profile, now)
            else:
                del self.links[name]
                self._touched.pop(name, None)
                self.users -= len(link.roster.present)
                self._retire(link.state, link.roster, now)
        self._open_named(now)

    def _recover(self, forget_users: bool, now: float) -> None:
        """Start a new epoch, with every link at k_max and every bucket empty."""
        metadata = self.metadata
        metadata.former_epochs = (metadata.epoch, *metadata.former_epochs[:7])
        metadata.epoch, metadata.lost_at = new_id(), now
        for link in self._touch_all():
            if forget_users:
                self.users -= len(link.roster.present)
                link.roster.clear()
            link.recover(now, self._ts)
            self._unpublished[link.state.name] = link.state

    # Links

    def _touch_all(self) -> Iterable[Link]:
        self._touched.update(self.links)
        return self.links.values()

    def _open_named(self, now: float) -> None:
        for name in self.profiles.named:
            if name not in self.links:
                self._open(name, now)
        self._touch_all()

    def _open(self, name: str, now: float) -> Link | None:
        profile = self.profiles.get(name)
        if profile is None or len(self.links) >= limits.LINKS:
            return None
        if name in self.retired:
            link = Link(self.retired.pop(name), Roster(), profile, now)
            link.members.mark_unconfirmed(now)
        else:
            link = Link.new(name, profile, now, self._ts)
        if self.metadata.lost_at is not None:
            link.sharing.forfeit_tokens(self.metadata.lost_at, now)
        link.outage_at = self._outage_at
        self.links[name], self._unpublished[name] = link, link.state
        return link

    def _retire(self, state: LinkState, roster: Roster, now: float) -> None:
        if state.per_user:
            users = [*roster.members(), *roster.changed, *roster.newly_cleared]
            self._output.rates += (RateCleared(state.name, user) for user in dict.fromkeys(users))
            state.end_per_user(now)
        if state.channels != state.k_max:
            state.spend(state.k_max, "released", now, self._ts)
            self._unpublished[state.name] = state
        self.retired[state.name] = state
        self._output.records.append(Record.of(state, {}, retired=True))
        if len(self.retired) > limits.LINKS:
            del self.retired[next(iter(self.retired))]

    # Decisions

    def _decide(self, now: float) -> None:
        links, timers, rises_only = self.links, self._timers, self._rises_only
        touched, self._touched = self._touched, {}
        if rises_only:
            self._postponed.update(touched)
        else:
            if self._postponed:
                touched.update((name, links[name]) for name in self._postponed & links.keys())
                self._postponed.clear()
            while timers and timers[0][0] <= now:
                wake, name = heapq.heappop(timers)
                if (link := links.get(name)) and link.timer == wake:
                    link.timer, touched[name] = math.inf, link
        absences = min(limits.DEPARTURES_PER_LINK, limits.DEPARTURES // (len(links) or 1))
        records, ts, presence_complete = self._output.records, self._ts, self._presence_complete
        for name, link in touched.items():
            state, roster = link.state, link.roster
            seq, users = state.seq, len(roster.present)
            wake = link.decide(now, ts, rises_only, presence_complete)
            self.users += len(roster.present) - users
            if len(roster.absent) > absences:
                roster.trim(absences)
            if state.seq != seq:
                self._unpublished[name] = state
            if record := link.take_record():
                records.append(record)
                if roster.newly_granted or roster.newly_cleared:
                    self._output.rates += link.take_rates(self.metadata.epoch)
            if wake < link.timer:
                link.timer = wake
                heapq.heappush(timers, (wake, name))
        if len(timers) > 2 * len(links) + 1_000:  # timers that earlier ones replaced
            self._timers = sorted((link.timer, name) for name, link in links.items())

    def _update(self, state: LinkState) -> Update:
        link = self.links.get(state.name)
        return Update(
            *(state.name, self.metadata.epoch, state.seq, state.channels),
            rate_bps=state.capacity / state.channels,
            users=len(link.roster.present) if link else 0,
            reason=state.reason,
            ts=state.ts,
            min_rate_bps=state.capacity / state.k_max,
            capacity_bps=link.sharing.capacity_bps if link else state.capacity,
        )
