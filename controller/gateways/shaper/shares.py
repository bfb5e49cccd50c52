"""What each user should get, and which addresses are its own. No I/O."""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from headend.controller.core.outputs import RateCleared, RateUpdate
from headend.controller.gateways.rates import Key
from headend.controller.gateways.shaper.addresses import Prefix, parse_prefixes
from headend.controller.gateways.shaper.settings import ShaperSettings
from headend.policies.per_user.terms import MAX_WEIGHT


class _Claim(NamedTuple):
    """A user took an address with the rate of this `ts` and `seq`."""

    ts: float
    seq: int
    key: Key


class Share(Struct, gc=False):
    rate_bps: float
    ceiling_bps: float
    weight: float
    """As a multiple of the least among the link's users."""
    prefixes: list[Prefix]


class Shares:
    """An address belongs to the user who took it last, and goes back when that one leaves."""

    def __init__(self, settings: ShaperSettings) -> None:
        self._settings = settings
        self.capacities: dict[str, float] = {}
        self.unshaped: dict[Key, str] = {}
        """Users who have no address of their own, each with the reason."""
        self._links: dict[str, dict[str, RateUpdate]] = defaultdict(dict)
        self._weights: dict[str, Counter[float]] = defaultdict(Counter)
        self._lightest: dict[str, float] = {}
        self._claimed: dict[Key, dict[Prefix, _Claim]] = {}
        self._claims: dict[Prefix, list[_Claim]] = defaultdict(list)
        """In order of time, so the owner's is last."""

    def users(self) -> list[Key]:
        return list(self._claimed)

    def of(self, key: Key) -> Share | None:
        """None for a user who has left, or has no address of its own."""
        if not (prefixes := self._owned(key)):
            return None
        link, user = key
        rate = self._links[link][user]
        ceiling = (
            rate.rate_bps if self._settings.hard_cap else max(rate.max_rate_bps, rate.rate_bps)
        )
        return Share(rate.rate_bps, ceiling, _weight(rate) / self._lightest[link], prefixes)

    def hear(self, changes: Iterable[RateUpdate | RateCleared]) -> list[Key]:
        """Returns the users whose shares may have changed, in the order of the changes."""
        touched: dict[Key, None] = {}
        for change in changes:
            if change.link in self._lightest or self._settings.covers(change.link):
                touched[change.link, change.user] = None
                touched.update(dict.fromkeys(self._note(change)))
        for link in {link for link, _ in touched}:
            lightest = min(+self._weights[link], default=1.0)
            if lightest != self._lightest.get(link):
                self._lightest[link] = lightest
                touched.update({(link, user): None for user in self._links[link]})
        return list(touched)

    def _note(self, change: RateUpdate | RateCleared) -> list[Key]:
        """Returns those who gain or lose an address by it."""
        link, user = key = change.link, change.user
        if old := self._links[link].pop(user, None):
            self._weights[link][_weight(old)] -= 1
        if isinstance(change, RateCleared):
            return self._readdress(key, None)
        self._links[link][user] = change
        self._weights[link][_weight(change)] += 1
        if link not in self.capacities:
            entry = self._settings.config.entry_for(link)
            self.capacities[link] = entry.terms.capacity if entry else change.max_rate_bps
        return [] if old and old.address == change.address else self._readdress(key, change)

    def _readdress(self, key: Key, rate: RateUpdate | None) -> list[Key]:
        """Returns the owners, before and after, of each address that the user takes or gives up."""
        old = self._claimed.pop(key, {})
        self.unshaped.pop(key, None)
        new: dict[Prefix, _Claim] = {}
        if rate:
            claim = _Claim(rate.ts, rate.seq, key)
            new = {prefix: old.get(prefix, claim) for prefix in self._parse(key, rate.address)}
            self._claimed[key] = new
        owners = []
        for prefix in old.keys() ^ new.keys():
            claims = self._claims[prefix]
            if claims:
                owners.append(claims[-1].key)
            if prefix in new:
                insort(claims, new[prefix])
            else:
                claims.remove(old[prefix])
            if claims:
                owners.append(claims[-1].key)
            else:
                del self._claims[prefix]
        for user in key, *owners:
            if self._owned(user):
                self.unshaped.pop(user, None)
            elif self._claimed.get(user):
                self.unshaped[user] = "address_taken"
        return owners

    def _parse(self, key: Key, address: str | None) -> tuple[Prefix, ...]:
        """If there are no prefixes, this records why."""
        try:
            prefixes = parse_prefixes(address or "")
        except ValueError:
            self.unshaped[key] = "bad_address"
            return ()
        if not prefixes:
            self.unshaped[key] = "no_address"
        return prefixes

    def _owned(self, key: Key) -> list[Prefix]:
        claimed = self._claimed.get(key, {})
        return [prefix for prefix in claimed if self._claims[prefix][-1].key == key]


def _weight(rate: RateUpdate) -> float:
    return min(max(rate.weight, 1 / MAX_WEIGHT), MAX_WEIGHT)
