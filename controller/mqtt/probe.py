"""What the daemon learns from messages that it sends to itself through the broker.

A broker accepts a denied subscription or publication in silence, and drops what its queue can't
hold. A probe that comes back shows that the way is open, and that the backlog before it is drained.
A gap in the probes shows a loss, and a stranger's probe shows a second daemon. No I/O and no clock.
"""

import enum
import math

from msgspec import Struct

PERIOD = 1.0
PATIENCE = 5.0
"""Seconds without an echo before the daemon is not ready."""


class Probe(Struct, tag_field="event", tag="probe"):
    daemon: str
    started: float
    """In Unix seconds. Of two daemons on one prefix, the older stays."""
    number: int
    """Negative for a knock, from a daemon that is not steering yet."""


class News(enum.Enum):
    NONE = enum.auto()
    LOSS = enum.auto()
    YOUNGER_RIVAL = enum.auto()
    OLDER_RIVAL = enum.auto()


class Prober:
    def __init__(self, daemon: str, started: float) -> None:
        self._daemon, self._started = daemon, started
        self.draining = True
        self.losses = 0
        self.due = self._echoed_at = -math.inf
        self._sent = self._echoed = self._marker = self._knock = 0
        self._awaits_knock = self._ever_echoed = False

    def knock(self) -> Probe:
        """To send just before connecting. It joins the session's queue unless that is full."""
        self._knock -= 1
        return Probe(self._daemon, self._started, self._knock)

    def connected(self, resumed: bool) -> None:
        self._echoed, self._echoed_at, self._awaits_knock = self._sent, -math.inf, resumed
        self.drain()

    def drain(self) -> None:
        """Treat all that comes before the next probe as a backlog."""
        self.draining, self.due, self._marker = True, -math.inf, self._sent + 1

    def send(self, now: float) -> Probe:
        self._sent, self.due = self._sent + 1, now + PERIOD
        return Probe(self._daemon, self._started, self._sent)

    def hear(self, probe: Probe, now: float) -> News:
        if probe.daemon == self._daemon:
            return self._hear_own(probe.number, now)
        if probe.number < 0 or not self._ever_echoed:
            return News.NONE  # what came before we started is history
        if (probe.started, probe.daemon) > (self._started, self._daemon):
            return News.YOUNGER_RIVAL
        return News.NONE if self.draining else News.OLDER_RIVAL

    def hears_itself(self, now: float) -> bool:
        return now - self._echoed_at < PATIENCE

    def _hear_own(self, number: int, now: float) -> News:
        self._awaits_knock &= number != self._knock
        if number <= self._echoed:
            return News.NONE
        lost, self._awaits_knock = self._awaits_knock or number > self._echoed + 1, False
        self._echoed, self._echoed_at, self._ever_echoed = number, now, True
        self.draining &= number < self._marker
        self.losses += lost
        return News.LOSS if lost else News.NONE
