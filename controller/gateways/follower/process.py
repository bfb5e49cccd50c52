"""The process around a follower: one task listens to the broker, and another runs the command."""

import asyncio
import math
import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

import structlog

from headend.controller import logs
from headend.controller.config.broker import Broker
from headend.controller.core.outputs import Update
from headend.controller.gateways.follower.rate import (
    STATUS_TIMEOUT,
    Follower,
    environment,
    read_update,
)
from headend.controller.mqtt import client as mqtt
from headend.controller.mqtt.payloads import Message
from headend.controller.mqtt.topics import Topics, is_level, is_topic
from headend.errors import InputError

_TICK = 0.25
"""The longest wait. asyncio's timers stand still during a suspend, so none is set for longer."""
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
"""A clock that runs during a suspend. Linux's monotonic one does not."""
_UNHEARD = "nothing heard; check the names, the broker's ACL, and that it keeps retained messages"

log = structlog.get_logger()


@dataclass(frozen=True)
class Command:
    words: list[str]
    timeout: float
    password_env: str | None
    """An environment variable that the command must not see."""

    async def run(self, update: Update, stderr: int) -> str | None:
        """Returns what went wrong, if anything did."""
        inherited = {name: value for name, value in os.environ.items() if name != self.password_env}
        try:
            process = await asyncio.create_subprocess_exec(
                *self.words,
                env=inherited | environment(update),
                stdin=asyncio.subprocess.DEVNULL,
                stderr=stderr,
                start_new_session=True,
            )
        except OSError as error:
            return str(error)
        try:
            async with asyncio.timeout(self.timeout):
                return f"exit status {status}" if (status := await process.wait()) else None
        except TimeoutError:
            return f"still running after {self.timeout:g} s"
        finally:
            if process.returncode is None:
                # Its children go too, or one of them could set an old rate later.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()


def follow(broker: Broker, prefix: str, link: str, command: Command, grace: float) -> None:
    """Apply the link's updates until SIGTERM or SIGINT."""
    if not is_level(link):
        raise InputError(f"{link!r} is not a link's name. Give one name, without /, + or #.")
    if not is_topic(prefix):
        raise InputError(f"{prefix!r} is not a prefix. Give the daemon's own, without + or #.")
    if not shutil.which(command.words[0]):
        raise InputError(
            f"Cannot run {command.words[0]!r}: no such program, or it is not executable. "
            "There is no shell in between; for one, write: -- sh -c '...'"
        )
    broker.password()
    broker.tls_context()
    logs.configure()
    asyncio.run(_Process(broker, Topics(prefix), link, command, grace).run())


def _now() -> float:
    return time.clock_gettime(_CLOCK)


class _Process:
    def __init__(
        self, broker: Broker, topics: Topics, link: str, command: Command, grace: float
    ) -> None:
        self._broker, self._link, self._command = broker, link, command
        self._topics = {"status": topics.status, "channels": topics.channels(link)}
        self._follower, self._subscribed = Follower(grace), False
        self._changed, self._log_refusal = asyncio.Event(), logs.Complaints()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        # The command's stderr goes through the log's queue, so that it can't block either.
        reader, writer = os.pipe()
        loop.add_reader(reader, lambda: sys.stderr.buffer.write(os.read(reader, 1 << 16)))
        listening = mqtt.persist(self._broker, self._connect)
        tasks = [asyncio.create_task(work) for work in (listening, self._apply(writer))]
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, tasks[0].cancel)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(*tasks)

    async def _connect(self) -> None:
        try:
            async with mqtt.connect(self._broker) as session:
                await self._listen(session)
        except mqtt.Disconnected:
            self._follower.disconnected(_now())
            raise

    async def _subscribe(self, session: mqtt.Session) -> None:
        await session.subscribe(*self._topics.values())
        if session.refused:
            # Once a rate is applied, an exit would leave it in force for ever.
            error = mqtt.Disconnected if self._subscribed else InputError
            raise error(
                f"The broker at {self._broker.url} refused a subscription to "
                f"{' and '.join(sorted(session.refused))}. Allow it in the broker's ACL. "
                "NATS also refuses a name with a dot or a space."
            )
        self._subscribed = True

    async def _listen(self, session: mqtt.Session) -> None:
        read_at = _now()
        await self._subscribe(session)
        log.info("connected", broker=self._broker.url, topic=self._topics["channels"])
        unheard, warn_at = dict(self._topics), read_at + STATUS_TIMEOUT
        while True:
            messages, now = await session.receive(_TICK), _now()
            if now - read_at > STATUS_TIMEOUT:
                # What waited in the socket or the network would pass for fresh.
                raise mqtt.Disconnected("this process was suspended")
            read_at = now
            for message in messages:
                # Only the last level is compared, since RabbitMQ turns a dot into a slash.
                kind = message.topic.rpartition("/")[2]
                unheard.pop(kind, None)
                self._hear(kind, message, now)
            if now >= warn_at:
                warn_at = math.inf
                for topic in unheard.values():
                    log.warning(_UNHEARD, topic=topic)

    def _hear(self, kind: str, message: Message, now: float) -> None:
        if kind == "status":
            self._follower.hear_status(message.payload == b"online", message.retained, now)
        elif kind == "channels" and message.payload:
            if update := read_update(message.payload, self._link):
                self._follower.hear_update(update, message.retained, now)
            else:
                self._log_refusal("invalid", message.topic, "not an update of this link")
        self._changed.set()

    async def _apply(self, stderr: int) -> None:
        """Run the command for the wanted update, skipping those that came while it ran."""
        tried, retry_at, delays = None, math.inf, mqtt.backoff()
        while True:
            self._changed.clear()
            wanted = self._follower.wanted(now := _now())
            if wanted is None or (wanted == tried and now < retry_at):
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(retry_at - now, _TICK)):
                        await self._changed.wait()
                continue
            tried = wanted
            fields = {"seq": wanted.seq, "rate_bps": wanted.rate_bps, "reason": wanted.reason}
            if error := await self._command.run(wanted, stderr):
                retry_at = _now() + next(delays)
                log.warning("the command failed, and will be run again", error=error, **fields)
            else:
                retry_at, delays = math.inf, mqtt.backoff()
                log.info("applied", **fields)
