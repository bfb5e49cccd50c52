"""Plays crowds of users against a running daemon, while the auditor listens."""

import asyncio
import math
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from headend.controller.config.settings import Config
from headend.controller.mqtt import client as mqtt
from headend.controller.mqtt.payloads import Snapshot, encode
from headend.errors import InputError
from headend.simulator.live.audit import Auditor, Breach, Promise
from headend.simulator.live.census import GRACE
from headend.simulator.live.crowd import MAX_CONNECTIONS, Crowd, Visit
from headend.simulator.live.user import Tally, User
from headend.simulator.traffic import HOUR

_LOOK = 0.05


@dataclass(frozen=True)
class LinkReport:
    """Hours are the traffic's, not real ones."""

    link: str
    kind: str
    hours: float
    arrivals: int
    denied: int
    fades: int
    returns: int
    peak_users: int
    bandwidth_bps: float
    efficiency: float
    updates: int
    updates_allowed: int
    updates_per_hour: float
    retunes_per_stay: float
    admission_audited: bool
    """False if the link may have held users from before, so that any refusal could be right."""


@dataclass(frozen=True)
class Report:
    ok: bool
    error: str | None
    """Why the play could not go on, or be served."""
    seconds: float
    interrupted: bool
    links: list[LinkReport]
    broken: dict[Promise, int]
    breaches: list[Breach]
    unanswered: int
    longest_shortfall_seconds: float
    longest_delay_seconds: float
    """How far this process fell behind the traffic."""


class Play:
    def __init__(self, config: Config, crowds: Sequence[Crowd], seconds: float = math.inf) -> None:
        self.config, self.crowds = config, crowds
        self.seconds = min(seconds, max(crowd.seconds for crowd in crowds))
        self.auditor = Auditor(config.topics, {crowd.link: crowd.profile for crowd in crowds})
        terms = {crowd.link: crowd.profile.entry.terms for crowd in crowds}
        self.tallies = {link: Tally(own.capacity, own.k_min) for link, own in terms.items()}
        self.elapsed = self._began = self._delay = 0.0
        self._users: dict[asyncio.Task[None], User] = {}
        self._interrupted = False
        self._error: str | None = None
        self._failure: BaseException | None = None

    def run(self, show: Callable[["Play"], None] = lambda _: None) -> Report:
        """`show` is called many times a second. SIGINT or SIGTERM sends the users home early."""
        try:
            asyncio.run(self._run(show))
        except mqtt.Disconnected as error:
            self._error = (
                f"Cannot use the broker at {self.config.broker.url} ({error}). Check that it runs "
                "and takes a connection for each user. `headend run` starts an embedded one."
            )
            if not self._began:
                raise InputError(self._error) from error
        auditor = self.auditor
        unanswered = sum(tally.unanswered for tally in self.tallies.values())
        if unanswered and not self._error:
            self._error = f"{unanswered:,} arrivals got no answer. See the daemon's log."
        return Report(
            not (self._error or any(auditor.broken.values())),
            self._error,
            self.elapsed,
            self._interrupted,
            [self._report(crowd) for crowd in self.crowds],
            auditor.broken,
            auditor.breaches,
            unanswered,
            auditor.longest_shortfall,
            self._delay,
        )

    async def _run(self, show: Callable[["Play"], None]) -> None:
        deadline = time.monotonic() + GRACE
        while True:  # a daemon that was started a moment ago may not have its broker up yet
            try:
                async with mqtt.connect(self.config.broker) as tap:
                    await self._await_daemon(tap, deadline)
                    return await self._play(tap, show)
            except mqtt.Disconnected as error:
                if self._began or time.monotonic() > deadline or "refused" not in str(error):
                    raise
                await asyncio.sleep(2 * _LOOK)

    async def _await_daemon(self, tap: mqtt.Session, deadline: float) -> None:
        await tap.subscribe(*self.auditor.filters)
        while not self.auditor.online:
            if time.monotonic() > deadline:
                raise InputError(
                    f"No daemon is online at {self.config.topics.status} on "
                    f"{self.config.broker.url}. Start one with `headend run {self.config.path}`."
                )
            await self._look(tap)
        for crowd in self.crowds:
            if crowd.snapshot:
                await tap.publish(self.config.topics.events(crowd.link), encode(Snapshot([])))
        await tap.flush()

    async def _play(self, tap: mqtt.Session, show: Callable[["Play"], None]) -> None:
        for number in signal.SIGINT, signal.SIGTERM:
            asyncio.get_running_loop().add_signal_handler(number, self._interrupt)
        self._began = time.monotonic()
        doors = [asyncio.create_task(self._let_in(crowd)) for crowd in self.crowds]
        try:
            while self.elapsed < self.seconds and not (
                self._interrupted or self._failure or self._error
            ):
                await self._look(tap)
                self.elapsed = min(time.monotonic() - self._began, self.seconds)
                show(self)
        finally:
            for door in doors:
                door.cancel()
            for user in self._users.values():
                user.dismiss()
            with suppress(mqtt.Disconnected):
                deadline = time.monotonic() + (1.0 if self._interrupted else 3 * GRACE)
                while self._users and time.monotonic() < deadline:
                    await self._look(tap)
                await self._look(tap)
        if self._failure:
            raise self._failure

    async def _look(self, tap: mqtt.Session) -> None:
        self.auditor.hear(await tap.receive(_LOOK), time.monotonic())

    async def _let_in(self, crowd: Crowd) -> None:
        for visit in crowd.visits():
            due = self._began + visit.spells[0][0]
            await asyncio.sleep(due - time.monotonic())
            self._delay = max(self._delay, time.monotonic() - due)
            if len(self._users) >= MAX_CONNECTIONS:
                self._error = (
                    f"The users reached the limit of {MAX_CONNECTIONS} connections at once. "
                    "Lower the load or the speed-up."
                )
                return
            self._start(crowd, visit)

    def _start(self, crowd: Crowd, visit: Visit) -> None:
        user = User(self.config, crowd.link, crowd.profile, self.tallies[crowd.link])
        spells = [(self._began + begin, self._began + end) for begin, end in visit.spells]
        task = asyncio.create_task(user.stay(spells, visit.departs))
        self._users[task] = user
        task.add_done_callback(self._finish)

    def _finish(self, task: "asyncio.Task[None]") -> None:
        del self._users[task]
        if not task.cancelled() and (error := task.exception()):
            self._failure = self._failure or error

    def _interrupt(self) -> None:
        self._interrupted = True

    def _report(self, crowd: Crowd) -> LinkReport:
        tally, audit = self.tallies[crowd.link], self.auditor.links[crowd.link]
        rules = crowd.profile.rules
        hours, updates = self.elapsed * crowd.speed / HOUR, audit.counts["updates"]
        return LinkReport(
            *(crowd.link, crowd.kind, hours, tally.arrivals, tally.denied),
            *(tally.fades, tally.returns, tally.peak_users),
            bandwidth_bps=_ratio(tally.bits, tally.user_seconds),
            efficiency=_ratio(tally.bits, tally.ideal_bits),
            updates=updates,
            updates_allowed=int(rules.bucket + rules.refill * self.elapsed),
            updates_per_hour=_ratio(updates, hours),
            retunes_per_stay=_ratio(tally.retunes, tally.arrivals - tally.denied),
            admission_audited=not audit.census.blind,
        )


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole > 0 else math.nan
