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
    """0 while the daemon is only looking around."""


class News(enum.Enum):
    NONE = enum.auto()
    LOSS = enum.auto()
    YOUNGER_RIVAL = enum.auto()
    OLDER_RIVAL = enum.auto()


class Prober:
    def __init__(self, daemon: str, started: float) -> None:
        self.hello = Probe(daemon, started, 0)
        self.draining = True
        self.due = self._echoed_at = -math.inf
        self._sent = self._echoed = self._marker = 0
        self._ever_echoed = False

    def connected(self) -> None:
        self._echoed, self._echoed_at = self._sent, -math.inf
        self.drain()

    def drain(self) -> None:
        """Treat all that comes before the next probe as a backlog."""
        self.draining, self.due, self._marker = True, -math.inf, self._sent + 1

    def send(self, now: float) -> Probe:
        self._sent, self.due = self._sent + 1, now + PERIOD
        return Probe(self.hello.daemon, self.hello.started, self._sent)

    def hear(self, probe: Probe, now: float) -> News:
        own = self.hello
        if probe.daemon == own.daemon:
            if probe.number <= self._echoed:
                return News.NONE
            lost = probe.number > self._echoed + 1
            self._echoed, self._echoed_at, self._ever_echoed = probe.number, now, True
            self.draining &= probe.number < self._marker
            return News.LOSS if lost else News.NONE
        if not probe.number or not self._ever_echoed:
            return News.NONE  # what came before we started is history
        if (probe.started, probe.daemon) > (own.started, own.daemon):
            return News.YOUNGER_RIVAL
        return News.NONE if self.draining else News.OLDER_RIVAL

    def hears_itself(self, now: float) -> bool:
        return now - self._echoed_at < PATIENCE
