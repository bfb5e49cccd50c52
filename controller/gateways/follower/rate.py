"""Which rate an end user should be sending at, given what it has heard. No I/O and no clock."""

import math

from msgspec.structs import replace

from headend.controller.mqtt.payloads import Update, read

_LONGEST_POLL = 10.0


class Follower:
    """Trusts the newest update until the controller has been away for `grace` seconds.

    The controller's status is asked for every `poll` seconds, so that a connection that has gone
    silent counts the same as one that has closed.
    """

    def __init__(self, grace: float, now: float) -> None:
        self.grace, self.poll = grace, min(max(grace / 2, 0.1), _LONGEST_POLL)
        self.trusted_until = now + grace
        self._newest: Update | None = None
        self._online_until = -math.inf
        self._caught_up = False
        """An update has come on this connection, so the newest is not one left from the last."""

    def hear_update(self, update: Update, retained: bool, now: float) -> None:
        newest, self._caught_up = self._newest, True
        self.trusted_until = max(self.trusted_until, self._online_until)
        if newest is None or update.epoch != newest.epoch or update.seq > newest.seq:
            self._newest = update
            if not retained:  # a sign of life, which comes before `online` does
                self.trusted_until = max(self.trusted_until, now + self.grace)

    def hear_status(self, online: bool, retained: bool, now: float) -> None:
        self._online_until = now + self.poll + self.grace if online else -math.inf
        if not online:
            # If it left before we came, that may have been long before.
            grace = 0.0 if retained and self._newest is None else self.grace
            self.trusted_until = min(self.trusted_until, now + grace)
        elif self._caught_up:
            self.trusted_until = self._online_until

    def lose_touch(self, now: float) -> None:
        self.hear_status(False, False, now)
        self._caught_up = False

    def wanted(self, now: float) -> Update | None:
        update = self._newest
        if not update or now < self.trusted_until or not 0 < update.min_rate_bps < update.rate_bps:
            return update
        k_max = round(update.channels * update.rate_bps / update.min_rate_bps)
        return replace(update, channels=k_max, rate_bps=update.min_rate_bps, reason="fallback")


def read_update(payload: bytes, link: str) -> Update | None:
    """The link's update, if the payload is one that can be put in a command's environment."""
    update = read(payload, Update)
    if update is None or update.link != link:
        return None
    text = update.epoch + update.reason
    sound = (
        0 < update.channels < 2**31
        and 1e-9 < update.rate_bps < 1e18
        and (not update.min_rate_bps or update.min_rate_bps > 1e-9)
        and len(text) < 1_000
        and text.isprintable()
    )
    return update if sound else None


def environment(update: Update) -> dict[str, str]:
    values = {
        # Whole, for shell arithmetic, and rounded down, so that the rates fit the link.
        "RATE_BPS": max(math.floor(update.rate_bps), 1),
        "CHANNELS": update.channels,
        "LINK": update.link,
        "USERS": update.users,
        "REASON": update.reason,
        "EPOCH": update.epoch,
        "SEQ": update.seq,
    }
    return {f"HEADEND_{name}": str(value) for name, value in values.items()}
