"""The command that applies a rate: run to its end for each one, or kept running."""

import asyncio
import math
import os
import re
import signal
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from headend.controller.core.outputs import RateUpdate, Update

Rate = Update | RateUpdate

_PLACEHOLDER = re.compile(r"(?<!\$)\{rate_(k?)bps\}")
"""With a $ before it, it is a variable of the user's own shell script."""
_STOP_SECONDS = 3.0
_WATCHDOG = "trap '' TERM; echo; read -r _; kill -s KILL 0"
"""Kills its process group once its input closes, which it does however this process ends."""


@dataclass(frozen=True)
class Command:
    words: list[str]
    timeout: float
    password_env: str | None
    """An environment variable that the command must not see."""
    keeps_running: bool = False

    async def run(self, rate: Rate, stderr: int) -> str | None:
        """Returns what went wrong, if anything did. Cancelling it ends the command."""
        try:
            return await (self._supervise if self.keeps_running else self._run_once)(rate, stderr)
        except OSError as error:
            return str(error)

    async def _run_once(self, rate: Rate, stderr: int) -> str | None:
        process = await self._spawn(rate, stderr, start_new_session=True)
        try:
            async with asyncio.timeout(self.timeout):
                return f"exit status {status}" if (status := await process.wait()) else None
        except TimeoutError:
            return f"still running after {self.timeout:g} s; an encoder needs --restart"
        finally:
            if process.returncode is None:
                # Its children go too, or one of them could set an old rate later.
                _signal_group(process.pid, signal.SIGKILL)
                await process.wait()

    async def _supervise(self, rate: Rate, stderr: int) -> str:
        watchdog = await asyncio.create_subprocess_exec(
            "/bin/sh", "-c", _WATCHDOG, stdin=PIPE, stdout=PIPE, env={}, process_group=0
        )
        assert watchdog.stdin and watchdog.stdout
        process = None
        try:
            await watchdog.stdout.readline()  # it now ignores SIGTERM
            process = await self._spawn(rate, stderr, process_group=watchdog.pid)
            return f"it ended with exit status {await process.wait()}"
        finally:
            try:
                if process and process.returncode is None:
                    _signal_group(watchdog.pid, signal.SIGTERM)
                    with suppress(TimeoutError):
                        await asyncio.wait_for(process.wait(), _STOP_SECONDS)
            finally:
                watchdog.stdin.close()
                if process:
                    with suppress(ProcessLookupError):
                        process.kill()  # in case it has left the group
                    await process.wait()
                await watchdog.wait()

    async def _spawn(self, rate: Rate, stderr: int, **grouping: Any) -> Process:
        inherited = {name: value for name, value in os.environ.items() if name != self.password_env}
        return await asyncio.create_subprocess_exec(
            *arguments(self.words, rate),
            env=inherited | environment(rate),
            stdin=DEVNULL,
            stderr=stderr,
            **grouping,
        )


def arguments(words: list[str], rate: Rate) -> list[str]:
    def value(match: re.Match[str]) -> str:
        return str(_whole(rate.rate_bps / (1000 if match[1] else 1)))

    return [_PLACEHOLDER.sub(value, word) for word in words]


def environment(rate: Rate) -> dict[str, str]:
    values = {
        "RATE_BPS": _whole(rate.rate_bps),
        "LINK": rate.link,
        "REASON": rate.reason,
        "EPOCH": rate.epoch,
        "SEQ": rate.seq,
    }
    if isinstance(rate, Update):
        values |= {"CHANNELS": rate.channels, "USERS": rate.users}
    return {f"HEADEND_{name}": str(value) for name, value in values.items()}


def _whole(rate: float) -> int:
    """For shell arithmetic. Rounded down, so that the rates fit the link."""
    return max(math.floor(rate), 1)


def _signal_group(leader: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)
