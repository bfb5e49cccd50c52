"""The links' time: monotonic, and standing still while the daemon is stopped or cut off."""

import time


class Clock:
    def __init__(self, reading: float) -> None:
        self._reading = reading
        self._since: float | None = None

    def now(self) -> float:
        return self._reading + (0.0 if self._since is None else time.monotonic() - self._since)

    def run_from(self, reading: float) -> None:
        self._reading, self._since = reading, time.monotonic()

    def stop_at(self, reading: float) -> None:
        self._reading, self._since = reading, None
