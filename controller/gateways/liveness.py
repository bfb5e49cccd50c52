"""Whether a gateway may trust the daemon's values. No I/O and no clock.

Only a message that the daemon has just published shows that it lives. A retained one may be of any
age: a broker that restarts serves whatever it last saved.
"""

import math

from headend.controller.topics import STATUS_PERIOD

STATUS_TIMEOUT = 2.5 * STATUS_PERIOD
"""The daemon is absent after this much silence, which allows for one lost `online`."""


class Liveness:
    def __init__(self, grace: float) -> None:
        self._grace = grace
        self._trusted_until = -math.inf
        self._starting_until = math.inf
        self.confirmed = False
        """Whether the daemon has shown that it lives since the last sign that it may not."""

    def trusted(self, now: float) -> bool:
        """False once the daemon has been absent for the grace period."""
        return now < self._trusted_until

    def starting(self, now: float) -> bool:
        """A gateway that has just started applies nothing while it waits to hear the daemon."""
        return now < self._starting_until

    def wait_for_daemon(self, now: float) -> None:
        self._starting_until = min(self._starting_until, now + STATUS_TIMEOUT)

    def confirm(self, now: float) -> None:
        self.confirmed, self._starting_until = True, -math.inf
        self._trusted_until = now + STATUS_TIMEOUT + self._grace

    def offline(self, now: float) -> None:
        self._starting_until = -math.inf
        self.disconnected(now)

    def disconnected(self, now: float) -> None:
        self.confirmed = False
        self._trusted_until = min(self._trusted_until, now + self._grace)
