"""How far the daemon is known to have read, from the order of the messages at the broker.

The broker gives a subscriber the events in the order in which the daemon gets them. An answer to an
arrival proves that the daemon has read that far, and has published what it decided.
"""

import math

from msgspec import Struct

GRACE = 10.0
"""The longest that a busy machine is taken to hold up a message, in seconds."""

_LONGEST_POLL = 1.0
"""A longer gap between polls means that the auditor itself was stalled."""


class Moment(Struct, frozen=True, gc=False):
    now: float
    earliest: float
    """What is heard now may have been waiting since then."""
    online_seconds: float
    """Seconds for which the auditor was polling and the daemon online."""


class DaemonProgress:
    """A position counts the messages for the daemon, over all links."""

    def __init__(self, queue_limit: float) -> None:
        self.moment = Moment(-math.inf, -math.inf, 0.0)
        self.online = self.subscribed = False
        self.state_at_risk = False
        """Set this while the daemon can't save its state, if it may then be killed."""
        self.heard = self.read = 0
        """The positions of the last message, and of the last that the daemon has surely applied."""
        self.delivered = True
        """Whether the daemon is sure to get the last message, and by then to know of any loss."""
        self.answered_at = 0.0
        """In online seconds."""
        self.disturbed_at = -math.inf
        """Until then, the daemon may have had cause to doubt its users."""
        self.lost = -1
        """The position of the last message that the daemon may have missed."""
        self._queue_limit, self._answered, self._probes_awaited = queue_limit, 0, 0

    @property
    def loss_unnoticed(self) -> bool:
        """The daemon may have missed messages, and may not yet have had the chance to find out."""
        return self.read <= self.lost

    def has_applied(self, position: int) -> bool:
        """Whether the daemon has surely applied that message, and missed none since."""
        return self.lost < position <= self.read

    def advance(self, now: float) -> None:
        last = self.moment
        waited = min(now - last.now, _LONGEST_POLL) if self.online else 0.0
        earliest = last.now if last.now > -math.inf else now
        self.moment = Moment(now, earliest, last.online_seconds + waited)
        if self.loss_unnoticed or not self.online:
            self.disturbed_at = now

    def hear_status(self, online: bool) -> None:
        self.online, self.subscribed = online, self.subscribed or online
        if not online:
            self.disturbed_at = self.moment.now

    def hear_message(self, probe: bool = False) -> None:
        """The daemon can learn of an overflow only from the next of its probes to get through.

        That may be the second. The first is sent before the acknowledgements that free the queue.
        """
        self.heard += 1
        # Half, since the daemon's queue also holds retained messages that it asked for.
        overflowing = self.heard - self._answered > self._queue_limit / 2
        self._probes_awaited = 2 if overflowing else max(self._probes_awaited - probe, 0)
        self.delivered = self.subscribed and not (self._probes_awaited or self.state_at_risk)
        if not self.delivered:
            self.lost = self.heard

    def hear_answer(self, position: int, delivered: bool) -> None:
        self._answered, self.answered_at = max(self._answered, position), self.moment.online_seconds
        if delivered:
            self.read = max(self.read, position)

    def lose_session(self) -> None:
        self.online = self.subscribed = False
        self.lost = self._answered = self.heard
