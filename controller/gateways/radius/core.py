"""The RADIUS gateway's logic. It is handed packets, rates and the time, and does no I/O.

One Start: `hear_request` checks it, and `SessionTable` makes it an arrival. The shell publishes
what `take_events` gives, and then answers. The user's rate comes to `hear_rates`, `_refresh` hands
it to `CoaSender`, and `poll` gives the packet.
"""

import math
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from headend.controller.config.settings import Entry
from headend.controller.core.inputs import FeedEvent
from headend.controller.core.outputs import RateCleared, RateUpdate
from headend.controller.gateways.liveness import STATUS_TIMEOUT
from headend.controller.gateways.radius import packets
from headend.controller.gateways.radius.accounting import (
    AcctStatus,
    RecordReader,
    coa_host,
)
from headend.controller.gateways.radius.coa import CoaSender, Endpoint
from headend.controller.gateways.radius.coa_request import DISCONNECT, Limit, RequestBuilder
from headend.controller.gateways.radius.packets import BadPacket
from headend.controller.gateways.radius.sessions import AcctSession, SessionTable
from headend.controller.gateways.radius.settings import RadiusClient, RadiusSettings
from headend.controller.gateways.rates import Key

DROPPED = (
    *("unknown_client", "malformed", "bad_authenticator", "not_accounting"),
    *("unexpected_answer", "backlog"),
)
"""Why a packet may go unanswered."""
IGNORED = ("duplicate", "other_status", "no_link", "no_user", "too_long")
"""Why an authentic request may say nothing. It is answered, since sending it again can't help."""

DUPLICATE_SECONDS = 30.0
_MOST_DUPLICATES = 200_000
_PROVISIONAL_SECONDS = 600.0
_RAISE_REASONS = ("arrival", "slack")


class _Provisional(NamedTuple):
    """The limit of a user who has no rate. It lapses, since the user's Stop may have been lost."""

    session: AcctSession
    limit: Limit
    until: float


class RadiusCore:
    def __init__(
        self,
        settings: RadiusSettings,
        secrets: Mapping[Path, bytes],
        rates: Mapping[Key, RateUpdate],
        warn: Callable[[str, str, str], None],
    ) -> None:
        """The caller keeps `rates` current. `warn` gets a reason, an address and a detail."""
        self.sessions = SessionTable()
        self.coa = CoaSender(RequestBuilder(settings.dictionary, secrets), warn)
        self.requests = Counter(dict.fromkeys(AcctStatus, 0))
        self.dropped = Counter(dict.fromkeys(DROPPED, 0))
        self.ignored = Counter(dict.fromkeys(IGNORED, 0))
        self.provisional: OrderedDict[Key, _Provisional] = OrderedDict()
        self._settings, self._secrets, self._rates = settings, secrets, rates
        self._reader, self._warn = RecordReader(settings), warn
        self._client_at = lru_cache(1 << 16)(settings.client_at)
        self._seen: OrderedDict[tuple[Endpoint, bytes], float] = OrderedDict()
        self._awaiting_rate: OrderedDict[Key, float] = OrderedDict()
        self._disagreeing: OrderedDict[Key, float] = OrderedDict()
        """Users who have a session or a rate, but not both. An event may have been lost."""
        self._incomplete_at, self._rates_trusted = math.inf, False
        config = settings.config
        self._shadow = config.topics.shadow
        named = (entry.name for entry in config.entries if not entry.is_glob)
        for link in *named, *settings.link.names.values():
            self.sessions.add_link(link)

    def hear_request(self, data: bytes, sender: Endpoint, now: float) -> bytes | None:
        """Returns the answer, to be sent once the broker has all the events so far."""
        try:
            if not (client := self._client_at(sender[0])):
                raise BadPacket("unknown_client", "add it to `clients` if it is yours")
            secret = self._secrets[client.secret_file]
            request = packets.read_request(data, secret, self._settings.dictionary)
        except BadPacket as error:
            self._reject(self.dropped, error, sender[0])
            return None
        if self._is_duplicate((sender, data[:20]), now):
            self.ignored["duplicate"] += 1
        elif packets.is_accounting(request):
            try:
                if record := self._reader.read(request, sender[0], client):
                    self.requests[record.status] += 1
                    self.sessions.apply(record, now)
                else:
                    self.ignored["other_status"] += 1
            except BadPacket as error:
                self._reject(self.ignored, error, sender[0])
        return packets.response_to(request)

    def take_events(self) -> dict[str, list[FeedEvent]]:
        events, self.sessions.events = self.sessions.events, {}
        return events

    def hear_rates(self, changes: Iterable[RateUpdate | RateCleared], now: float) -> None:
        """In the order of `RateTable.take_changes`."""
        restored, live = [], []
        for change in changes:
            if isinstance(change, RateCleared):
                self.sessions.hear_clear(change.link, change.user)
            elif change.via and self._client_at(coa_host(change.via)):
                self.sessions.hear_rate(change, change.via, now)
                session = self.sessions.counted(change.link, change.user)
                if session and session.began is None and not self.coa.knows(session):
                    restored.append((change, session))
                    continue
            live.append((change.link, change.user))
        # The latest are the likeliest to have been missed.
        restored.sort(key=lambda pair: (pair[0].reason in _RAISE_REASONS, -pair[0].ts))
        for rate, session in restored:
            if (client := self._coa_client(session)) and client.coa:
                limit = Limit(rate.rate_bps, rate.max_rate_bps)
                self.coa.restore(session, client, limit, rate.reason not in _RAISE_REASONS)
        for key in live:
            self._refresh(key, now)

    def hear_denial(self, link: str, user: str, now: float) -> None:
        """Call it after `hear_rates` has had all that was published before."""
        if (session := self.sessions.counted(link, user)) and (link, user) not in self._rates:
            session.decided = True
            self._limit_provisionally(session, self._settings.disconnect_denied, now)

    def hear_coa_answer(self, data: bytes, host: str) -> None:
        try:
            if gone := self.coa.hear(data, host):
                self.sessions.depart(gone)
        except BadPacket as error:
            self._reject(self.dropped, error, host)

    def poll(
        self, now: float, ts: float, rates_complete: bool
    ) -> tuple[list[tuple[bytes, Endpoint]], float]:
        """The CoA packets to send, and when to call again. Call it after anything is heard."""
        self.sessions.expire(now)
        changed, self.sessions.changed = self.sessions.changed, {}
        for key in changed:
            self._refresh(key, now)
        if not rates_complete or now < self._incomplete_at:
            self._incomplete_at = now
        elif now >= self._incomplete_at + STATUS_TIMEOUT:
            if not self._rates_trusted:
                self._rates_trusted = True
                self.sessions.trust_rates(self._per_user_entry)
            for key in _take_due(self._disagreeing, now):
                self.sessions.repeat(key, self._rates.get(key))
        for key in _take_due(self._awaiting_rate, now):
            if session := self.sessions.counted(*key):
                cure = "check that the daemon runs, and that the ACL lets us write events"
                self._warn("no_rate", session.via, f"{session.user} gets the minimum; {cure}")
                self._limit_provisionally(session, False, now)
        while self.provisional and next(iter(self.provisional.values())).until <= now:
            self.coa.drop(self.provisional.popitem(last=False)[0])
        datagrams, due = self.coa.poll(now, ts)
        return datagrams, min(due, next(iter(self._awaiting_rate.values()), math.inf))

    def _refresh(self, key: Key, now: float) -> None:
        """Decide what the user's session on that link should have."""
        session, rate = self.sessions.counted(*key), self._rates.get(key)
        if bool(rate) != bool(session and self._per_user_entry(session.link)):
            self._disagreeing.setdefault(key, now + STATUS_TIMEOUT)
        else:
            self._disagreeing.pop(key, None)
        if session and rate:
            session.decided = True
        client = self._coa_client(session) if session else None
        provisional = self.provisional.get(key)
        if session and client and provisional and provisional.session is session and not rate:
            self.coa.want(session, client, provisional.limit)
            return
        self.provisional.pop(key, None)
        if session and client and client.coa and rate:
            self.coa.want(session, client, Limit(rate.rate_bps, rate.max_rate_bps))
        else:
            self.coa.drop(key)
            if session and self._minimum(session):
                self._awaiting_rate.setdefault(key, now + STATUS_TIMEOUT)
                return
        self._awaiting_rate.pop(key, None)

    def _limit_provisionally(self, session: AcctSession, disconnect: bool, now: float) -> None:
        key, client = (session.link, session.user), self._coa_client(session)
        if client and (limit := DISCONNECT if disconnect else self._minimum(session)):
            self._awaiting_rate.pop(key, None)
            self.provisional.pop(key, None)
            self.provisional[key] = _Provisional(session, limit, now + _PROVISIONAL_SECONDS)
            self.coa.want(session, client, limit)

    def _minimum(self, session: AcctSession) -> Limit | None:
        """None unless the session should have a limit."""
        entry, client = self._per_user_entry(session.link), self._coa_client(session)
        if entry and client and client.coa:
            return Limit(entry.rates.min_rate, entry.rates.min_rate)
        return None

    def _per_user_entry(self, link: str) -> Entry | None:
        entry = self._settings.config.entry_for(link)
        return entry if entry and entry.per_user and not self._shadow else None

    def _coa_client(self, session: AcctSession) -> RadiusClient | None:
        """Shadow mode touches no equipment."""
        return None if self._shadow else self._client_at(coa_host(session.via))

    def _is_duplicate(self, key: tuple[Endpoint, bytes], now: float) -> bool:
        seen = self._seen
        while seen and (len(seen) >= _MOST_DUPLICATES or next(iter(seen.values())) <= now):
            seen.popitem(last=False)
        duplicate = seen.pop(key, None) is not None
        seen[key] = now + DUPLICATE_SECONDS
        return duplicate

    def _reject(self, counter: Counter[str], error: BadPacket, host: str) -> None:
        reason, detail = error.args
        counter[reason] += 1
        self._warn(reason, host, detail)


def _take_due(deadlines: OrderedDict[Key, float], now: float) -> Iterator[Key]:
    while deadlines and next(iter(deadlines.values())) <= now:
        yield deadlines.popitem(last=False)[0]
