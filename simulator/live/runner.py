"""Runs workloads against a running daemon, and feeds the auditor all that the broker carries."""

import asyncio
import math
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from headend.controller.config.profiles import Profiles
from headend.controller.core.inputs import CapacityReport, Snapshot
from headend.controller.mqtt import client as mqtt
from headend.controller.mqtt.payloads import encode
from headend.errors import InputError
from headend.simulator.live.audit.auditor import Auditor
from headend.simulator.live.audit.link import Breach, Promise
from headend.simulator.live.audit.progress import GRACE
from headend.simulator.live.meter import UsageMeter
from headend.simulator.live.user import User
from headend.simulator.live.workload import MAX_CONNECTIONS, ScheduledStay, Workload
from headend.simulator.traffic import HOUR

_POLL_SECONDS = 0.05
_QUEUE_LIMIT = 1_000
"""Mosquitto's default."""


@dataclass(frozen=True)
class LinkReport:
    """Hours are the traffic's, not real ones."""

    link: str
    kind: str
    sharing: str
    hours: float
    arrivals: int
    denied: int
    fades: int
    """Dropouts of a user's signal."""
    returns: int
    capacity_changes: int
    peak_users: int
    bandwidth_bps: float
    efficiency: float
    fair_efficiency: float
    updates: int
    """On a per-user link, these are all users' retunes."""
    updates_allowed: int
    updates_per_hour: float
    """On a per-user link, for each user."""
    retunes_per_stay: float
    admission_audited: bool
    """False if the link may have held users from before, so that any refusal could be right."""


@dataclass(frozen=True)
class Report:
    ok: bool
    error: str | None
    """Why the run ended early, or its users went unanswered."""
    seconds: float
    interrupted: bool
    links: list[LinkReport]
    broken: dict[Promise, int]
    breaches: list[Breach]
    unanswered: int
    longest_shortfall_seconds: float
    longest_delay_seconds: float
    """How far this process fell behind the traffic."""


class Runner:
    def __init__(
        self, profiles: Profiles, workloads: Sequence[Workload], seconds: float = math.inf
    ) -> None:
        self.config, self.workloads = profiles.config, workloads
        self.seconds = min(seconds, max(workload.seconds for workload in workloads))
        heartbeats = {workload.link: workload.heartbeat for workload in workloads}
        self.auditor = Auditor(profiles, heartbeats, self.config.broker.queue_limit or _QUEUE_LIMIT)
        self.meters = {workload.link: UsageMeter.of(workload.profile) for workload in workloads}
        self.elapsed = self._began = self._delay = 0.0
        self._users: dict[asyncio.Task[None], User] = {}
        self._interrupted = False
        self._error: str | None = None
        self._failure: BaseException | None = None

    def run(self, show: Callable[["Runner"], None] = lambda _: None) -> Report:
        """`show` is called many times a second. SIGINT or SIGTERM ends the run early."""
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
        unanswered = sum(meter.unanswered for meter in self.meters.values())
        if unanswered and not self._error:
            self._error = f"{unanswered:,} arrivals got no answer. See the daemon's log."
        return Report(
            ok=not (self._error or any(auditor.broken.values())),
            error=self._error,
            seconds=self.elapsed,
            interrupted=self._interrupted,
            links=[self._report(workload) for workload in self.workloads],
            broken=auditor.broken,
            breaches=auditor.breaches,
            unanswered=unanswered,
            longest_shortfall_seconds=auditor.longest_shortfall,
            longest_delay_seconds=self._delay,
        )

    async def _run(self, show: Callable[["Runner"], None]) -> None:
        deadline = time.monotonic() + GRACE
        while True:  # a daemon that was started a moment ago may not have its broker up yet
            try:
                async with mqtt.connect(self.config.broker) as session:
                    await self._await_daemon(session, deadline)
                    return await self._run_workloads(session, show)
            except mqtt.Disconnected as error:
                if self._began or time.monotonic() > deadline or "refused" not in str(error):
                    raise
                await asyncio.sleep(2 * _POLL_SECONDS)

    async def _await_daemon(self, session: mqtt.Session, deadline: float) -> None:
        await session.subscribe(*self.auditor.filters)
        while not self.auditor.progress.online:
            if time.monotonic() > deadline:
                raise InputError(
                    f"No daemon is online at {self.config.topics.status} on "
                    f"{self.config.broker.url}. Start one with `headend run {self.config.path}`."
                )
            await self._poll(session)
        for workload in self.workloads:
            if workload.snapshot:
                events = Snapshot([]), CapacityReport(workload.profile.terms.capacity)
                await session.publish(self.config.topics.events(workload.link), encode(events))
        await session.flush()

    async def _run_workloads(self, session: mqtt.Session, show: Callable[["Runner"], None]) -> None:
        for number in signal.SIGINT, signal.SIGTERM:
            asyncio.get_running_loop().add_signal_handler(number, self._interrupt)
        self._began = time.monotonic()
        generators = [
            asyncio.create_task(job)
            for workload in self.workloads
            for job in (self._generate_arrivals(workload), self._vary_capacity(session, workload))
        ]
        try:
            while self.elapsed < self.seconds and not (
                self._interrupted or self._failure or self._error
            ):
                await self._poll(session)
                self.elapsed = min(time.monotonic() - self._began, self.seconds)
                show(self)
        finally:
            for generator in generators:
                generator.cancel()
            for user in self._users.values():
                user.leave()
            with suppress(mqtt.Disconnected):
                deadline = time.monotonic() + (1.0 if self._interrupted else 3 * GRACE)
                while self._users and time.monotonic() < deadline:
                    await self._poll(session)
                for link, meter in self.meters.items():
                    await self._report_capacity(session, link, meter.rules.capacity)
                await session.flush()
                await self._poll(session)
        if self._failure:
            raise self._failure

    async def _poll(self, session: mqtt.Session) -> None:
        self.auditor.hear(await session.receive(_POLL_SECONDS), time.monotonic())

    async def _generate_arrivals(self, workload: Workload) -> None:
        for stay in workload.schedule():
            due = self._began + stay.connections[0][0]
            await asyncio.sleep(due - time.monotonic())
            self._delay = max(self._delay, time.monotonic() - due)
            if len(self._users) >= MAX_CONNECTIONS:
                self._error = (
                    f"The users reached the limit of {MAX_CONNECTIONS} connections at once. "
                    "Lower the load or the speed-up."
                )
                return
            self._start(workload, stay)

    async def _vary_capacity(self, session: mqtt.Session, workload: Workload) -> None:
        meter = self.meters[workload.link]
        with suppress(mqtt.Disconnected):  # which the next poll reports
            for seconds, bps in workload.capacities():
                await asyncio.sleep(self._began + seconds - time.monotonic())
                meter.capacity_changes += bps != meter.capacity
                await self._report_capacity(session, workload.link, bps)

    async def _report_capacity(self, session: mqtt.Session, link: str, bps: float) -> None:
        if bps != self.meters[link].capacity:
            self.meters[link].set_capacity(bps)
            await session.publish(self.config.topics.events(link), encode(CapacityReport(bps)))

    def _start(self, workload: Workload, stay: ScheduledStay) -> None:
        user = User(self.config, workload, self.meters[workload.link], stay.group)
        connections = [(self._began + begin, self._began + end) for begin, end in stay.connections]
        task = asyncio.create_task(user.stay(connections, stay.departs))
        self._users[task] = user
        task.add_done_callback(self._finish)

    def _finish(self, task: "asyncio.Task[None]") -> None:
        del self._users[task]
        if not task.cancelled() and (error := task.exception()):
            self._failure = self._failure or error

    def _interrupt(self) -> None:
        self._interrupted = True

    def _report(self, workload: Workload) -> LinkReport:
        meter, audit = self.meters[workload.link], self.auditor.links[workload.link]
        rules = workload.profile.rules
        if workload.profile.per_user:
            sharing, updates = "per-user", audit.counts["retunes"]
            burst, budget_seconds = rules.k_max + rules.bucket, audit.rates.user_seconds
        else:
            sharing, updates = "equal", audit.counts["updates"]
            burst, budget_seconds = rules.bucket, self.elapsed
        return LinkReport(
            link=workload.link,
            kind=workload.kind,
            sharing=sharing,
            hours=self.elapsed * workload.speed / HOUR,
            arrivals=meter.arrivals,
            denied=meter.denied,
            fades=meter.dropouts,
            returns=meter.returns,
            capacity_changes=meter.capacity_changes,
            peak_users=meter.peak_users,
            bandwidth_bps=_ratio(meter.bits, meter.user_seconds),
            efficiency=_ratio(meter.bits, meter.ideal_bits),
            fair_efficiency=math.exp(_ratio(meter.log_ratio_seconds, meter.weight_seconds)),
            updates=updates,
            updates_allowed=int(burst + rules.refill * budget_seconds),
            updates_per_hour=_ratio(updates, budget_seconds * workload.speed / HOUR),
            retunes_per_stay=_ratio(meter.retunes, meter.arrivals - meter.denied),
            admission_audited=not audit.membership.incomplete,
        )


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole > 0 else math.nan
