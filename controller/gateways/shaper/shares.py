"""What each user should get, and which addresses are its own. No I/O."""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec import Struct

from headend.controller.core.outputs import RateCleared, RateUpdate
from headend.controller.gateways.rates import Key
from headend.controller.gateways.shaper.addresses import Prefix, parse_prefixes
from headend.controller.gateways.shaper.settings import ShaperSettings
from headend.policies.per_user.terms import MAX_WEIGHT

_Claim = tuple[float, int, Key]
"""The `ts` and `seq` of the rate with which a user took an address."""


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

    def users(self) -> list[Key]:
        return list(self._claimed)

    def of(self, key: Key) -> Share | None:
        """None for a user who has left, or has no address of its own."""
        claimed = self._claimed.get(key, {})
        prefixes = [prefix for prefix in claimed if self._claims[prefix][-1][2] == key]
        if not prefixes:
            return None
        rate = self._links[key[0]][key[1]]
        ceiling = (
            rate.rate_bps if self._settings.hard_cap else max(rate.max_rate_bps, rate.rate_bps)
        )
        return Share(rate.rate_bps, ceiling, _weight(rate) / self._lightest[key[0]], prefixes)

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
        old = self._claimed.pop(key, {})
        self.unshaped.pop(key, None)
        new: dict[Prefix, _Claim] = {}
        if rate:
            try:
                prefixes = parse_prefixes(rate.address or "")
                new = {prefix: old.get(prefix, (rate.ts, rate.seq, key)) for prefix in prefixes}
                if not new:
                    self.unshaped[key] = "no_address"
            except ValueError:
                self.unshaped[key] = "bad_address"
            self._claimed[key] = new
        rivals = []
        for prefix in old.keys() ^ new.keys():
            claims = self._claims[prefix]
            rivals += claims[-1:]
            if prefix in new:
                insort(claims, new[prefix])
            else:
                claims.remove(old[prefix])
            rivals += claims[-1:]
            if not claims:
                del self._claims[prefix]
        for user in key, *(rival for _, _, rival in rivals):
            if claimed := self._claimed.get(user):
                if any(self._claims[prefix][-1][2] == user for prefix in claimed):
                    self.unshaped.pop(user, None)
                else:
                    self.unshaped[user] = "address_taken"
        return [rival for _, _, rival in rivals]


def _weight(rate: RateUpdate) -> float:
    return min(max(rate.weight, 1 / MAX_WEIGHT), MAX_WEIGHT)
