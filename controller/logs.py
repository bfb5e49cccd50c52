"""Logs go to stderr: JSON lines, or readable ones on a terminal.

A thread does the writing, so a stalled reader or a full disk never blocks the process. Lines that
can't be queued or written are dropped and counted.
"""

import atexit
import io
import logging
import os
import select
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any

import msgspec
import structlog

from headend.policies.bucket import refilled

_QUEUE_BYTES, _WRITE_BYTES = 4 << 20, 64 << 10
_BATCH_SECONDS = 0.01
"""The thread waits this long for more lines, since waking it costs more than a line does."""
_EXIT_STALL_SECONDS, _EXIT_SECONDS = 2.0, 10.0
"""At exit, how long to wait for one write, and for all of them."""
_REFUSAL_BURST, _REFUSALS_PER_SECOND, _FIELD_LENGTH = 10, 1.0, 200

log = structlog.get_logger()


class _QueuedStderr(io.RawIOBase):
    """Standard error, behind a bounded queue."""

    def __init__(self) -> None:
        self.dropped = self._reported = self._queued_bytes = 0
        self._lines: deque[bytes] = deque()
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self.thread = threading.Thread(target=self._write_forever, name="logs", daemon=True)

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return os.isatty(2)

    def write(self, data: Any) -> int:
        line = bytes(data)
        with self._lock:
            # The thread's own report of dropped lines is never dropped.
            if self._queued_bytes > _QUEUE_BYTES and threading.current_thread() is not self.thread:
                self.dropped += line.count(b"\n")
                return len(line)
            if not self._lines:
                self._changed.notify_all()
            self._lines.append(line)
            self._queued_bytes += len(line)
        return len(line)

    def msg(self, line: str) -> None:
        """With its aliases, the interface of a structlog logger."""
        self.write(f"{line}\n".encode(errors="backslashreplace"))

    debug = info = warning = error = critical = msg

    def drain(self) -> None:
        """Wait for the queue to be written, unless the reader has stalled."""
        deadline = time.monotonic() + _EXIT_SECONDS
        with self._lock:
            while self._queued_bytes and time.monotonic() < deadline:
                if not self._changed.wait(_EXIT_STALL_SECONDS):
                    return

    def _write_forever(self) -> None:
        while True:
            batch = self._next_batch()
            unwritten = _write_all(batch)
            with self._lock:
                self.dropped += unwritten.count(b"\n")
                if self.dropped > self._reported and not unwritten:
                    count, self._reported = self.dropped - self._reported, self.dropped
                    log.warning("log lines dropped", count=count, total=self.dropped)
                self._queued_bytes -= len(batch)
                self._changed.notify_all()

    def _next_batch(self) -> bytes:
        with self._lock:
            self._changed.wait_for(lambda: self._lines)
        if self._queued_bytes < _WRITE_BYTES:
            time.sleep(_BATCH_SECONDS)
        batch = bytearray()
        with self._lock:
            while self._lines and len(batch) < _WRITE_BYTES:
                batch += self._lines.popleft()
        return bytes(batch)


def _write_all(data: bytes) -> bytes:
    """Write to stderr, however long that takes. Returns what an error left unwritten."""
    with suppress(OSError):
        while data:
            try:
                data = data[os.write(2, data) :]
            except BlockingIOError:  # the parent process made the pipe non-blocking
                select.select([], [2], [])
    return data


_stderr = _QueuedStderr()


def dropped_lines() -> int:
    """How many lines were not written since the process started."""
    return _stderr.dropped


def configure() -> None:
    """Send structlog, `logging`, warnings and `sys.stderr` through the queue."""
    if _stderr.thread.is_alive():
        return
    processors: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    if sys.stderr.isatty():
        plain = structlog.dev.plain_traceback
        processors.append(
            structlog.dev.ConsoleRenderer(exception_formatter=plain, repr_native_str=True)
        )
    else:
        processors += [
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(_to_json),
        ]
    structlog.configure(
        processors, logger_factory=lambda *_: _stderr, cache_logger_on_first_use=True
    )
    sys.stderr = io.TextIOWrapper(_stderr, "utf-8", "backslashreplace", line_buffering=True)
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *processors]
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.captureWarnings(True)
    _stderr.thread.start()
    atexit.register(_stderr.drain)


def _to_json(line: object, **_: object) -> str:
    return msgspec.json.encode(line, enc_hook=repr).decode()


class ThrottledLog:
    """Logs bad input at a limited rate, so that a flood can't fill the disk."""

    def __init__(self, event: str = "event refused", place: str = "topic") -> None:
        """These name the log line, and its field that says where the input came from."""
        self._event, self._place = event, place
        self.latest: dict[str, tuple[float, str, str]] = {}
        """For each reason: the Unix time, the topic and the detail."""
        self._tokens, self._refilled_at, self._skipped = float(_REFUSAL_BURST), time.monotonic(), 0

    def __call__(self, reason: str, topic: str, detail: str) -> None:
        topic, detail = topic[:_FIELD_LENGTH], detail[:_FIELD_LENGTH]
        self.latest[reason] = time.time(), topic, detail
        now = time.monotonic()
        elapsed, self._refilled_at = now - self._refilled_at, now
        self._tokens = refilled(self._tokens, elapsed, _REFUSALS_PER_SECOND, _REFUSAL_BURST)
        if self._tokens < 1:
            self._skipped += 1
            return
        place = {self._place: topic}
        log.warning(self._event, reason=reason, **place, detail=detail, not_logged=self._skipped)
        self._tokens, self._skipped = self._tokens - 1, 0
