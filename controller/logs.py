"""Logs go to stderr: JSON lines, or readable ones on a terminal."""

import logging
import os
import sys
import time
from contextlib import suppress

import msgspec
import structlog

from headend.policies.bucket import refilled

log = structlog.get_logger()
_BURST, _PER_SECOND, _LONGEST = 10, 1.0, 200


class _Stderr:
    """A log that can't be written, as on a full disk, must not stop the daemon."""

    def msg(self, line: str) -> None:
        with suppress(OSError):
            os.write(2, f"{line}\n".encode(errors="backslashreplace"))

    info = warning = error = msg


def _to_json(line: object, **_: object) -> str:
    return msgspec.json.encode(line, enc_hook=repr).decode()


def configure() -> None:
    shared: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    if sys.stderr.isatty():
        plain = structlog.dev.plain_traceback
        shared.append(
            structlog.dev.ConsoleRenderer(exception_formatter=plain, repr_native_str=True)
        )
    else:
        shared += [
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(_to_json),
        ]
    structlog.configure(
        shared,
        logger_factory=lambda *_: _Stderr(),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *shared]
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING)


class Complaints:
    """Logs refused input at a limited rate, so that a flood can't fill the disk."""

    def __init__(self) -> None:
        self._tokens, self._at, self._skipped = float(_BURST), time.monotonic(), 0

    def __call__(self, reason: str, topic: str, detail: str) -> None:
        now = time.monotonic()
        self._tokens, self._at = refilled(self._tokens, now - self._at, _PER_SECOND, _BURST), now
        if self._tokens < 1:
            self._skipped += 1
            return
        log.warning(
            "event refused",
            reason=reason,
            topic=topic[:_LONGEST],
            detail=detail[:_LONGEST],
            not_logged=self._skipped,
        )
        self._tokens, self._skipped = self._tokens - 1, 0
