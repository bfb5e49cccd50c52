"""The process around a follower: one task listens to the broker, and another runs the command."""

import asyncio
import math
import os
import shutil
import signal
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

import structlog

from headend.controller import logs
from headend.controller.config.broker import Broker
from headend.controller.gateways.follower.rate import Follower, environment, read_update
from headend.controller.mqtt import client as mqtt
from headend.controller.mqtt.payloads import Message, Update
from headend.controller.mqtt.topics import Topics, is_level, is_topic
from headend.errors import InputError

_QUIET = 5.0
"""After this long on a connection, an update is overdue."""

log = structlog.get_logger()


@dataclass(frozen=True)
class Command:
    words: list[str]
    timeout: float
    hidden: str | None
    """An environment variable that the command must not see."""

    async def run(self, update: Update) -> str | None:
        """Returns what went wrong, if anything did."""
        inherited = {name: value for name, value in os.environ.items() if name != self.hidden}
        try:
            process = await asyncio.create_subprocess_exec(
                *self.words,
                env=inherited | environment(update),
                stdin=asyncio.subprocess.DEVNULL,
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
    asyncio.run(_Following(broker, Topics(prefix), link, command, grace).run())


class _Following:
    def __init__(
        self, broker: Broker, topics: Topics, link: str, command: Command, grace: float
    ) -> None:
        self._broker, self._link, self._command = broker, link, command
        self._status, self._channels = topics.status, topics.channels(link)
        self._follower = Follower(grace, monotonic())
        self._news, self._complain = asyncio.Event(), logs.Complaints()

    async def run(self) -> None:
        listening = mqtt.persist(self._broker, self._connection)
        tasks = [asyncio.create_task(work) for work in (listening, self._apply())]
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, tasks[0].cancel)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(*tasks)

    async def _connection(self) -> None:
        try:
            async with mqtt.connect(self._broker) as session:
                await self._listen(session)
        except mqtt.Disconnected:
            self._follower.lose_touch(monotonic())
            self._news.set()
            raise

    async def _listen(self, session: mqtt.Session) -> None:
        # The status comes first, since it says whether the retained update can be trusted.
        await session.subscribe(self._status, self._channels)
        log.info("connected", broker=self._broker.url, topic=self._channels)
        unheard, overdue = {self._status, self._channels}, monotonic() + _QUIET
        ask_at = monotonic() + self._follower.poll
        while True:
            for message in await session.receive(min(ask_at, overdue) - monotonic()):
                unheard.discard(message.topic)
                self._hear(message)
            if monotonic() >= ask_at:
                ask_at = monotonic() + self._follower.poll
                session.ask_retained(self._status)
            if monotonic() >= overdue:
                overdue = math.inf
                for topic in unheard:
                    log.warning("nothing heard; check the names and the broker's ACL", topic=topic)

    def _hear(self, message: Message) -> None:
        if message.topic == self._status:
            self._follower.hear_status(message.payload == b"online", message.retained, monotonic())
        elif message.topic == self._channels and message.payload:
            if update := read_update(message.payload, self._link):
                self._follower.hear_update(update, message.retained, monotonic())
            else:
                self._complain("invalid", message.topic, "not an update of this link")
        self._news.set()

    async def _apply(self) -> None:
        """Runs the command for whatever is wanted when it is free, so only the newest gets run."""
        tried, retry_at, delays = None, math.inf, mqtt.backoff()
        while True:
            self._news.clear()
            now = monotonic()
            wanted = self._follower.wanted(now)
            if wanted is None or (wanted == tried and now < retry_at):
                trusted_until = self._follower.trusted_until
                wake = min(retry_at, trusted_until if trusted_until > now else math.inf)
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(wake - now, 3600)):
                        await self._news.wait()
                continue
            tried = wanted
            facts = {"seq": wanted.seq, "rate_bps": wanted.rate_bps, "reason": wanted.reason}
            if error := await self._command.run(wanted):
                retry_at = monotonic() + next(delays)
                log.warning("the command failed, and will be run again", error=error, **facts)
            else:
                retry_at, delays = math.inf, mqtt.backoff()
                log.info("applied", **facts)
