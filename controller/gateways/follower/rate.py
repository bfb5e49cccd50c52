"""Which update of a link an end user should apply, given what it has heard. No I/O, no clock."""

from msgspec.structs import replace

from headend.controller.core.outputs import Update
from headend.controller.gateways.liveness import Liveness
from headend.controller.mqtt.payloads import read


class Follower:
    """Uses the daemon's update until the daemon has been absent for `grace` seconds."""

    def __init__(self, grace: float) -> None:
        self._liveness = Liveness(grace)
        self._current: Update | None = None
        """The update to apply while the daemon is trusted."""
        self._received: Update | None = None
        """The newest update on this connection."""

    def hear_update(self, update: Update, retained: bool, now: float) -> None:
        # `seq` orders updates only while the daemon and the connection last. In between, the state
        # may have been restored from a backup.
        last = self._received if self._liveness.confirmed else None
        if last and update.epoch == last.epoch and not _is_newer(update, last):
            return
        self._received, self._liveness.confirmed = update, False
        if not retained:
            self._confirm(update, now)
        elif not self._current:
            self._current = update
            self._liveness.wait_for_daemon(now)
        elif _is_newer(update, self._current) and update.rate_bps < self._current.rate_bps:
            self._current = update  # a cut is safe without confirmation

    def hear_status(self, online: bool, retained: bool, now: float) -> None:
        if not online:
            self._liveness.offline(now)
        elif self._received and not retained:
            self._confirm(self._received, now)

    def disconnected(self, now: float) -> None:
        self._received = None
        self._liveness.disconnected(now)

    def wanted(self, now: float) -> Update | None:
        update = self._current
        if not update or self._liveness.starting(now):
            return None
        if self._liveness.trusted(now) or not 0 < update.min_rate_bps < update.rate_bps:
            return update
        k_max = round(update.channels * update.rate_bps / update.min_rate_bps)
        return replace(update, channels=k_max, rate_bps=update.min_rate_bps, reason="fallback")

    def _confirm(self, update: Update, now: float) -> None:
        if not self._current or _identity(update) != _identity(self._current):
            self._current = update
        self._liveness.confirm(now)


def _is_newer(update: Update, other: Update) -> bool:
    return update.ts > other.ts or (update.epoch == other.epoch and update.seq > other.seq)


def _identity(update: Update) -> tuple[str, int, float]:
    """What stays the same when the daemon publishes an update again."""
    return update.epoch, update.seq, update.rate_bps


def read_update(payload: bytes, link: str) -> Update | None:
    """The link's update, if the payload is one that can be put in a command's environment."""
    update = read(payload, Update)
    if update is None or update.link != link:
        return None
    text = update.epoch + update.reason
    valid = (
        0 < update.channels < 2**31
        and 1e-9 < update.rate_bps < 1e18
        and (not update.min_rate_bps or update.min_rate_bps > 1e-9)
        and len(text) < 1_000
        and text.isprintable()
    )
    return update if valid else None
