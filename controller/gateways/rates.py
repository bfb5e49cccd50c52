"""Which rate each user should have, given what a gateway has heard. No I/O and no clock.

A cut is always safe. A raise is safe only while the gateway is up to date: the daemon lives, and no
cut or clear can have been missed. Until then nobody rises, and a newcomer gets the minimum.
"""

from msgspec.structs import replace

from headend.controller.core.outputs import RateCleared, RateUpdate
from headend.controller.gateways.liveness import Liveness
from headend.controller.mqtt.payloads import read

Key = tuple[str, str]
"""A link and a user."""


class RateTable:
    def __init__(self, grace: float) -> None:
        self.rates: dict[Key, RateUpdate] = {}
        """What should be in force, as of the last `take_changes`."""
        self.liveness = Liveness(grace)
        self.missed = True
        """Messages may have been missed, so the retained rates need reading."""
        self._published: dict[Key, RateUpdate] = {}
        self._last_seq: dict[str, tuple[str, int]] = {}
        self._unseen: set[Key] = set()
        self._changed: dict[Key, None] = {}
        self._mode = False, False
        self._read = self._reading = self._ever_read = False

    def __len__(self) -> int:
        return len(self._published)

    def up_to_date(self, now: float) -> bool:
        return self._read and self.liveness.confirmed and self.liveness.trusted(now)

    def hear(self, rate: RateUpdate, retained: bool) -> None:
        key = rate.link, rate.user
        self._published[key], self._changed[key] = rate, None
        self._unseen.discard(key)
        if not retained:
            epoch, seq = self._last_seq.get(rate.link, ("", 0))
            if epoch != rate.epoch or rate.seq > seq:
                self._last_seq[rate.link] = rate.epoch, rate.seq
            if epoch == rate.epoch and rate.seq > seq + 1:
                self.missed, self._read = True, False

    def clear(self, key: Key) -> None:
        self._unseen.discard(key)
        if self._published.pop(key, None):
            self._changed[key] = None

    def hear_status(self, online: bool, retained: bool, now: float) -> None:
        if not online:
            self._last_seq.clear()  # the daemon restores rates in another order
            self.liveness.offline(now)
        elif not retained:
            self.liveness.confirm(now)

    def disconnected(self, now: float) -> None:
        self._last_seq.clear()
        self.missed, self._read = True, False
        self.liveness.disconnected(now)

    def begin_reading(self) -> None:
        self.missed, self._reading, self._unseen = False, True, set(self._published)

    def unseen(self) -> list[Key]:
        """Known users of whom nothing has come since `begin_reading`."""
        return list(self._unseen)

    def end_reading(self, now: float) -> None:
        self._read, self._reading = not self.missed, False
        self._ever_read |= self._read
        self.liveness.wait_for_daemon(now)

    def starting(self, now: float) -> bool:
        return self.liveness.starting(now) or not self._ever_read

    def has_changes(self, now: float) -> bool:
        if self.starting(now):
            return False
        mode = self._mode_at(now)
        gone = self._unseen and mode[1] and not self._reading
        return bool(self._changed or gone) or self._mode != mode

    def take_changes(self, now: float) -> list[RateUpdate | RateCleared]:
        """The newest for each user, with clears and cuts before first rates and raises."""
        if not self.has_changes(now):
            return []
        if self._mode != (mode := self._mode_at(now)):
            self._mode = mode
            self._changed.update(dict.fromkeys(self._published))
        trusted, up_to_date = mode
        if up_to_date and not self._reading:
            # Only now, since a broker that restarts has no rates until the daemon restores them.
            for key in self.unseen():
                self.clear(key)
        first: list[RateUpdate | RateCleared] = []
        then: list[RateUpdate] = []
        for key in self._changed:
            old, new = self.rates.get(key), self._published.get(key)
            if new is None:
                if self.rates.pop(key, None):
                    first.append(RateCleared(*key))
                continue
            most = new.min_rate_bps if not (old and trusted) else old.rate_bps
            if not up_to_date and new.rate_bps > most:
                reason = old.reason if old and old.rate_bps == most else "fallback"
                new = replace(new, rate_bps=most, reason=reason)
            if new != old:
                self.rates[key] = new
                (first if old and new.rate_bps <= old.rate_bps else then).append(new)
        self._changed = {}
        return first + then

    def _mode_at(self, now: float) -> tuple[bool, bool]:
        return self.liveness.trusted(now), self.up_to_date(now)


def read_rate(payload: bytes) -> RateUpdate | None:
    """The rate, if the payload is one that equipment can be given."""
    rate = read(payload, RateUpdate)
    valid = (
        rate
        and 1e-9 < rate.min_rate_bps < 1e18
        and 1e-9 < rate.rate_bps < 1e18
        and 1e-9 < rate.max_rate_bps < 1e18
        and len(text := rate.epoch + rate.reason) < 1_000
        and text.isprintable()
    )
    return rate if valid else None
