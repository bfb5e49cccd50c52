"""The process around a follower: the feed listens to the broker, and a task runs the command."""

import asyncio
import math
import os
import shutil
import sys
from collections.abc import Iterator

import structlog
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from headend.controller import limits, logs
from headend.controller.config.settings import is_glob
from headend.controller.gateways.feed import Listener, RateFeed, now
from headend.controller.gateways.follower.command import Command, Rate
from headend.controller.gateways.follower.joining import Announcer, Joining
from headend.controller.gateways.follower.rate import Follower, read_update
from headend.controller.gateways.liveness import STATUS_TIMEOUT
from headend.controller.gateways.service import run_gateway
from headend.controller.gateways.settings import Gateway
from headend.controller.mqtt import client
from headend.controller.mqtt.payloads import Message
from headend.controller.topics import is_level, is_topic
from headend.errors import InputError

_STEADY = 30.0
"""A command that ran this long is restarted at once."""

log = structlog.get_logger()


def follow(
    gateway: Gateway,
    link: str,
    command: Command,
    user: str | None = None,
    joining: Joining | None = None,
) -> None:
    """Apply the link's rate, or the user's own if it has one, until SIGTERM or SIGINT."""
    if not is_level(link):
        raise InputError(f"{link!r} is not a link's name. Give one name, without /, + or #.")
    if is_glob(link):
        raise InputError(f"{link!r} is a pattern. Give the name of the one link to follow.")
    if not is_topic(prefix := gateway.topics.prefix):
        raise InputError(f"{prefix!r} is not a prefix. Give the daemon's own, without + or #.")
    if user is not None and not (user.isprintable() and 0 < len(user) <= limits.ID_LENGTH):
        raise InputError(f"Give `user=` a name of 1 to {limits.ID_LENGTH} printable characters.")
    if joining and not user:
        raise InputError("Joining needs a name to announce. Give `user=`.")
    if joining and joining.presence and (joining.user_class or not is_level(user or "")):
        raise InputError("A presence topic carries no class, and no /, + or # in the user's name.")
    if not shutil.which(command.words[0]):
        raise InputError(
            f"Cannot run {command.words[0]!r}: no such program, or it is not executable. "
            "There is no shell in between; for one, write: -- sh -c '...'"
        )
    source = _RateSource(gateway, link, user, joining)
    runner = _CommandRunner(source, command, every_update=not (user or command.keeps_running))
    run_gateway(gateway, source.feed, [runner.run], runner.metrics, lambda: runner.error)


class _RateSource(Listener):
    def __init__(
        self, gateway: Gateway, link: str, user: str | None, joining: Joining | None
    ) -> None:
        self._link, self._user, self._follower = link, user, Follower(gateway.grace)
        self._announcer = joining and Announcer(gateway.topics, link, user or "", joining)
        self.filters = [gateway.topics.channels(link)]
        self.filters += self._announcer.filters if self._announcer else []
        self.feed = RateFeed(gateway, self, [(link, user)] if user else [])
        self._warn, self._warn_at = logs.ThrottledLog(), now() + 2 * STATUS_TIMEOUT

    def wanted(self) -> Rate | None:
        """With no rate of its own, a user has the link's. On a per-user link that is the least."""
        if not self._user:
            return self._follower.wanted(now())
        table, announcer = self.feed.table, self._announcer
        table.take_changes(now())
        own = table.rates.get((self._link, self._user))
        if announcer and own and announcer.by_presence:
            announcer.admitted = True  # presence gets no reply
        if (announcer and not announcer.admitted) or table.starting(now()):
            return None
        return own or self._follower.wanted(now())

    def will(self) -> client.Will | None:
        return self._announcer.connect() if self._announcer else None

    async def tick(self, session: client.Session, now: float) -> None:
        if not (announcer := self._announcer):
            return
        if message := announcer.due(now):
            await session.publish(message.topic, message.payload, message.retained)
        if announcer.admitted is None and now >= self._warn_at:
            self._warn_at = math.inf
            log.warning("waiting for a rate", cure=announcer.hint())

    def hear(self, message: Message, now: float) -> None:
        # Only the last level is compared, since RabbitMQ turns a dot into a slash.
        kind = message.topic.rpartition("/")[2]
        if kind == "status":
            self._follower.hear_status(message.payload == b"online", message.retained, now)
        elif kind != "channels" and self._announcer:
            self._announcer.hear_reply(message.payload)
            if self._announcer.admitted is False:
                log.warning("the link is full; asking again")
        elif update := read_update(message.payload, self._link):
            self._follower.hear_update(update, message.retained, now)
        elif message.payload:
            self._warn("invalid", message.topic, "not an update of this link")

    def disconnected(self, now: float) -> None:
        self._follower.disconnected(now)


class _CommandRunner:
    """Runs the command for the wanted rate, skipping those that came in between."""

    def __init__(self, source: _RateSource, command: Command, every_update: bool) -> None:
        self._source, self._command, self._every_update = source, command, every_update
        self.error: str | None = None
        self._applied: Rate | None = None
        self._runs = self._failures = 0

    async def run(self) -> None:
        # The command's stderr goes through the log's queue, so that it can't block either.
        reader, stderr = os.pipe()
        asyncio.get_running_loop().add_reader(
            reader, lambda: sys.stderr.buffer.write(os.read(reader, 1 << 16))
        )
        tried, retry_at, delays = None, math.inf, client.backoff()
        while True:
            wanted = self._source.wanted()
            if wanted is None or (self._same(wanted, tried) and now() < retry_at):
                await self._source.feed.changes()
                continue
            tried, began, self._runs = wanted, now(), self._runs + 1
            fields = {"seq": wanted.seq, "rate_bps": wanted.rate_bps, "reason": wanted.reason}
            if self._command.keeps_running:
                log.info("started", **fields)
                self.error = await self._keep_running(wanted, stderr)
                tried = wanted if self.error else None
            else:
                self.error = await self._command.run(wanted, stderr)
                if not self.error:
                    log.info("applied", **fields)
                    self._applied = wanted
            if not self.error or now() - began > _STEADY:
                retry_at, delays = math.inf, client.backoff()
            if self.error:
                retry_at, self._failures = now() + next(delays), self._failures + 1
                log.warning("the command failed, and will be run again", error=self.error, **fields)

    async def _keep_running(self, rate: Rate, stderr: int) -> str | None:
        """Returns None once another rate is wanted, or why the command ended before then."""
        running = asyncio.create_task(self._command.run(rate, stderr))
        self._applied, self.error = rate, None
        try:
            while not running.done() and self._same(rate, self._source.wanted()):
                await self._source.feed.changes()
            return running.result() if running.done() else None
        finally:
            self._applied = None
            running.cancel()
            await asyncio.wait([running])

    def _same(self, rate: Rate, other: Rate | None) -> bool:
        if other is None or self._every_update:
            return rate == other
        return rate.rate_bps == other.rate_bps

    def metrics(self) -> Iterator[Metric]:
        rate = self._applied.rate_bps if self._applied else 0
        yield GaugeMetricFamily("headend_follow_rate_bps", "The rate in force, or 0", rate)
        yield CounterMetricFamily("headend_follow_runs", "Starts of the command", self._runs)
        yield CounterMetricFamily("headend_follow_failures", "Runs that failed", self._failures)
