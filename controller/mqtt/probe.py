"""Detects message loss from numbered probes that the daemon sends to itself. No I/O and no clock.

A broker drops what its queue can't hold, and tells nobody. The daemon sends a probe ahead of every
group of acknowledgements, and so each way of losing messages leaves a trace:

    the broker                      the trace
    drops the newest message        The queue stays full until an acknowledgement, so the probe
                                    before that is dropped too, and leaves a gap.
    ... just before a crash or cut  Messages were acknowledged, yet no probe comes from after them.
    ... while the daemon is away    The pre-connect probe, sent just before connecting, is dropped.
    drops the oldest, or forgets    The newest probe is never acknowledged. It must come again
    or holds back what it had sent  after a reconnection.
    drops the oldest, at any time   A probe has waited behind as many messages as the queue holds.

A probe's echo also marks the end of a backlog, and a probe with another id shows a second daemon.
"""

import enum
import math
from collections import deque

from msgspec import Struct

PROBE_INTERVAL = 1.0
PROBE_TIMEOUT = 5.0
"""Seconds without an echo before the daemon is not ready."""


class Probe(Struct, tag_field="event", tag="probe"):
    daemon: str
    started: float
    """In Unix seconds. Of two daemons on one prefix, the older stays."""
    number: int
    """From 1. It is negative for a pre-connect probe, and 0 for one sent only to be retained."""
    echoed: int = 0
    """The probes up to this one were accounted for when it was sent."""
    store: str = ""
    clock: float = 0.0
    """The id of the sender's state, and the time of its last commit."""
    applied: int = 0
    """How many messages that state had taken in, probes aside. 0 until the session is checked."""


class Finding(enum.Flag):
    NONE = 0
    LOSS = enum.auto()
    BACKLOG_ENDED = enum.auto()
    NEWER_DAEMON = enum.auto()
    OLDER_DAEMON = enum.auto()


class LossDetector:
    def __init__(self, daemon: str, started: float, store: str, cursor: Probe | None) -> None:
        self._daemon, self._started, self._store = daemon, started, store
        self.cursor = cursor
        """The newest probe heard from this daemon, or from an earlier one with the same state."""
        self.must_save = False
        """The next probe doesn't account for `cursor`, so a crash would leave a false gap."""
        self.saved_clock, self.applied = 0.0, 0
        self.draining = True
        self.losses = 0
        self.cause = ""
        """Of the latest loss."""
        self._heard = {cursor.daemon: cursor.number} if cursor else {}
        self._sent = self._sent_earlier = self._echoed = self._backlog_probe = self._preconnect = 0
        self._echoed_at, self._queue_limit = -math.inf, math.inf
        self._positions: deque[tuple[int, int]] = deque(maxlen=100_000)
        self._awaits_preconnect = self._ever_echoed = self._checked = False
        self._acknowledged = 0
        self._awaits_resend: Probe | None = None

    def connected(self, resumed: bool, queue_limit: float) -> None:
        """`queue_limit` is infinite for a broker that is known never to drop its oldest."""
        self._echoed = self._sent_earlier = self._sent
        self._echoed_at, self._queue_limit = -math.inf, queue_limit
        self._awaits_preconnect, self._awaits_resend = resumed, self.cursor if resumed else None
        self._positions.clear()
        self._acknowledged, self._checked = 0, not resumed

    def count_resent(self, messages: int) -> None:
        """So many of the messages applied have come again. The broker had the rest acknowledged."""
        if self._awaits_resend and self._awaits_resend.applied < self.applied - messages:
            self._acknowledged = self.applied - messages

    def start_backlog(self) -> None:
        """Treat all that comes before the next probe as a backlog."""
        self.draining, self._backlog_probe = True, self._sent + 1

    def preconnect_probe(self) -> Probe:
        self._preconnect -= 1
        return self.make(self._preconnect)

    def next_probe(self, received: int) -> Probe:
        """`received` counts this connection's messages so far."""
        self._sent += 1
        self._positions.append((self._sent, received))
        return self.make(self._sent)

    def make(self, number: int) -> Probe:
        state = self._store, self.saved_clock, self.applied if self._checked else 0
        return Probe(self._daemon, self._started, number, self._echoed, *state)

    @property
    def outstanding(self) -> bool:
        return self._sent > self._echoed

    def hears_itself(self, now: float) -> bool:
        return now - self._echoed_at < PROBE_TIMEOUT

    def hear(self, probe: Probe, resent: bool, received: int, now: float) -> Finding:
        own = probe.daemon == self._daemon
        if probe.number <= 0:
            self._awaits_preconnect &= not (own and probe.number == self._preconnect)
            return Finding.NONE
        if not own and self._ever_echoed and not resent:
            if (probe.started, probe.daemon) > (self._started, self._daemon):
                return Finding.NEWER_DAEMON
            return Finding.NONE if self.draining else Finding.OLDER_DAEMON
        if probe.store != self._store or (not own and self._ever_echoed and not self.draining):
            return Finding.NONE
        cause, found = self._check_sequence(probe), Finding.NONE
        if not own or probe.number <= self._sent_earlier:
            self._hear_earlier(probe)
        elif probe.number > self._echoed:
            cause = self._check_echo(probe.number, received) or cause
            self._echoed, self._echoed_at, self._ever_echoed = probe.number, now, True
            if self.draining and probe.number >= self._backlog_probe:
                self.draining, found = False, Finding.BACKLOG_ENDED
        self.must_save |= self.outstanding
        if cause:
            self.losses, self.cause, found = self.losses + 1, cause, found | Finding.LOSS
        return found

    def _check_sequence(self, probe: Probe) -> str | None:
        heard = self._heard.get(probe.daemon, 0)
        if probe.number <= heard:
            return None
        self._heard[probe.daemon], self.cursor = probe.number, probe
        if probe.number > max(heard, probe.echoed) + 1:
            return "the broker's queue for the daemon overflowed"
        return None

    def _hear_earlier(self, probe: Probe) -> None:
        """An older one than was last heard would show that the broker's data went back."""
        if probe.applied >= self._acknowledged:
            self._acknowledged = 0
        if last := self._awaits_resend:
            same = probe.daemon == last.daemon
            if probe.number >= last.number if same else probe.clock >= last.clock:
                self._awaits_resend = None

    def _check_echo(self, number: int, received: int) -> str | None:
        depth = 0
        while self._positions and self._positions[0][0] <= number:
            depth = received - self._positions.popleft()[1]
        preconnect, resend, tail = self._awaits_preconnect, self._awaits_resend, self._acknowledged
        self._awaits_preconnect, self._awaits_resend, self._acknowledged = False, None, 0
        self._checked = True
        if resend and not preconnect:
            return "the broker did not at once send again what the daemon had not acknowledged"
        if preconnect:
            return "the broker's queue for the daemon overflowed while it was away"
        if tail:
            return "the last connection ended before its messages were known to be complete"
        if depth >= 0.9 * self._queue_limit:
            return f"a backlog of {depth:,} messages was near broker.queue_limit, or over it"
        return None
