"""All the links of one prefix: which exist, which need a decision, and what to save and publish."""

import heapq
import math
from collections.abc import Iterable
from itertools import chain, islice

from headend.controller import limits
from headend.controller.config.profiles import Profiles
from headend.controller.core.link import Link, State
from headend.controller.core.records import Record, Saved, new_id
from headend.controller.core.roster import Entries, Roster
from headend.controller.mqtt.payloads import Update

_REMIND_RELEASED = 600.0


class Hub:
    """No I/O and no clock. `now` is on the header's clock; `ts` is the time of day."""

    def __init__(self, saved: Saved, profiles: Profiles, ts: float) -> None:
        self.header = saved.header
        self.links: dict[str, Link] = {}
        self.retired = saved.retired
        """Links that no entry matches. Their `seq` and tokens are kept, in case they return."""
        self.users = 0
        self._touched: dict[str, Link] = {}
        self._put_off: set[str] = set()
        self.unsaved: list[Record] = []
        self._unpublished: dict[str, State] = {}
        self._timers: list[tuple[float, str]] = []
        now = self.header.clock
        for name, (state, roster) in saved.links.items():
            if profile := profiles.get(name):
                self.links[name] = Link(state, roster, profile, now)
                self.users += len(roster.present)
            else:
                self._retire(state, now, ts)
        self._serve(profiles, now, ts)

    def touch(self, name: str, now: float, ts: float) -> Link | None:
        """The link, marked for a decision, and made if it is new. None if there can't be one."""
        link = self.links.get(name) or self._open(name, now, ts)
        if link:
            self._touched[name] = link
        return link

    def touch_all(self) -> None:
        self._touched.update(self.links)

    def reload(self, profiles: Profiles, now: float, ts: float) -> None:
        self.header.clock = now
        for name, link in list(self.links.items()):
            if profile := profiles.get(name):
                link.adopt(profile, now)
            else:
                del self.links[name]
                self._touched.pop(name, None)
                self.users -= len(link.roster.present)
                self._retire(link.state, now, ts)
        self._serve(profiles, now, ts)

    def lose_track(self, now: float) -> None:
        for link in self.links.values():
            link.lose_track(now)
        self.touch_all()

    def recover(self, now: float, ts: float) -> None:
        """Start a new epoch, with every link at k_max and every bucket empty."""
        header = self.header
        header.former_epochs = (header.epoch, *header.former_epochs[:7])
        header.epoch, header.lost_at, header.clock = new_id(), now, now
        for name, link in self.links.items():
            link.recover(now, ts)
            self._unpublished[name] = link.state
        self.touch_all()

    def forget_users(self) -> None:
        for link in self.links.values():
            link.roster.expire(math.inf)
        self.users = 0
        self.touch_all()

    def decide(self, now: float, ts: float, hurried: bool) -> None:
        """Decide once for each link that was touched or whose timer is due.

        While `hurried`, only needed rises are made, and the full decision is put off.
        """
        self.header.clock, links = now, self.links
        touched, self._touched = self._touched, {}
        if hurried:
            self._put_off.update(touched)
        elif self._put_off:
            touched.update((name, links[name]) for name in self._put_off & links.keys())
            self._put_off.clear()
        while self._timers and self._timers[0][0] <= now and not hurried:
            wake, name = heapq.heappop(self._timers)
            if (link := links.get(name)) and link.timer == wake:
                link.timer, touched[name] = math.inf, link
        absences = min(limits.DEPARTURES_PER_LINK, limits.DEPARTURES // (len(links) or 1))
        for name, link in touched.items():
            state, roster = link.state, link.roster
            seq, users = state.seq, len(roster.present)
            wake = link.decide(now, ts, hurried)
            self.users += len(roster.present) - users
            if len(roster.absent) > absences:
                roster.trim(absences)
            if state.seq != seq:
                self._unpublished[name] = state
            if link.unsaved:
                link.unsaved = False
                self.unsaved.append(Record.of(state, roster.take_changes()))
            elif roster.changed:
                self.unsaved.append(Record(name, roster.take_changes(), state.load, state.load_at))
            if wake < link.timer:
                link.timer = wake
                heapq.heappush(self._timers, (wake, name))
        if len(self._timers) > 2 * len(links) + 1_000:  # timers that earlier ones replaced
            self._timers = sorted((link.timer, name) for name, link in links.items())

    @property
    def next_wake(self) -> float:
        return self._timers[0][0] if self._timers else math.inf

    def take_unsaved(self) -> list[Record]:
        records, self.unsaved = self.unsaved, []
        return records

    def whole_records(self, names: Iterable[str]) -> list[Record]:
        records = []
        for name in names:
            if link := self.links.get(name):
                entries: Entries = {**link.roster.absent, **link.roster.present}
                records.append(Record.of(link.state, entries, whole=True))
            elif name in self.retired:
                records.append(Record.of(self.retired[name], {}, retired=True))
        return records

    def take_updates(self) -> list[Update]:
        states, self._unpublished = self._unpublished.values(), {}
        return [self._update(state) for state in states]

    def all_updates(self, most: int | None = None) -> list[Update]:
        """The present values, and those of links so lately released that users may not know."""
        since = self.header.clock - _REMIND_RELEASED
        released = (state for state in self.retired.values() if state.tokens_at > since)
        states = chain((link.state for link in self.links.values()), () if most else released)
        return [self._update(state) for state in islice(states, most)]

    def _serve(self, profiles: Profiles, now: float, ts: float) -> None:
        """Open the links that the profiles name, and mark every link for a decision."""
        self.profiles = profiles
        for name in profiles.named:
            self.touch(name, now, ts)
        self.touch_all()

    def _update(self, state: State) -> Update:
        link = self.links.get(state.name)
        return Update(
            *(state.name, self.header.epoch, state.seq, state.channels),
            rate_bps=state.capacity / state.channels,
            users=len(link.roster.present) if link else 0,
            reason=state.reason,
            ts=state.ts,
            min_rate_bps=state.capacity / state.k_max,
        )

    def _open(self, name: str, now: float, ts: float) -> Link | None:
        profile = self.profiles.get(name)
        if profile is None or len(self.links) >= limits.LINKS:
            return None
        lost_at, rules = self.header.lost_at, profile.rules
        if name in self.retired:
            link = Link(self.retired.pop(name), Roster(), profile, now)
            link.lose_track(now)
        else:
            link = Link.new(name, profile, now, ts)
        if lost_at is not None and link.state.tokens_now(now) > (now - lost_at) * rules.refill:
            link.state.tokens, link.state.tokens_at = 0.0, lost_at
        self.links[name], self._unpublished[name] = link, link.state
        return link

    def _retire(self, state: State, now: float, ts: float) -> None:
        if state.channels != state.k_max:
            state.spend(state.k_max, "released", now, ts)
            self._unpublished[state.name] = state
        self.retired[state.name] = state
        self.unsaved.append(Record.of(state, {}, retired=True))
        if len(self.retired) > limits.LINKS:
            del self.retired[next(iter(self.retired))]
