"""Keeps the devices in line with the feed's rates, and repairs those that change under it."""

import asyncio
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import structlog
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from pyroute2 import NetlinkError

from headend.controller.core.outputs import Update
from headend.controller.gateways.feed import Listener, RateFeed, now
from headend.controller.gateways.liveness import STATUS_TIMEOUT
from headend.controller.gateways.rates import Key
from headend.controller.gateways.shaper.kernel import Kernel
from headend.controller.gateways.shaper.plan import DevicePlan
from headend.controller.gateways.shaper.settings import ShaperSettings
from headend.controller.gateways.shaper.shares import Shares
from headend.controller.gateways.shaper.steps import Step
from headend.controller.mqtt import payloads
from headend.errors import InputError

Apply = Callable[[Sequence[Step]], Awaitable[list[str]]]

_USERS_AT_ONCE = 500
"""Planned between two turns of the event loop."""

log = structlog.get_logger()


@dataclass
class _Device:
    name: str
    plan: DevicePlan | None = None
    fingerprint: list[object] = field(default_factory=list)
    trouble: str | None = None
    """Until this is None the plan may be wrong, and each check reads the device again."""


class Shaper(Listener):
    def __init__(self, settings: ShaperSettings, devices: Iterable[str]) -> None:
        self.feed = RateFeed(settings.gateway, self)
        self._settings, self._shares = settings, Shares(settings)
        self._devices = [_Device(name) for name in devices]
        self._resized: set[str] = set()
        self._counts = Counter[str]()
        self._started = math.inf
        entries = settings.config.entries
        self._least_rate = min(entry.rates.min_rate for entry in entries if entry.per_user)

    def hear(self, message: payloads.Message, now: float) -> None:
        link, rest = self._settings.gateway.topics.split(message.topic)
        update = payloads.read(message.payload, Update) if rest == "channels" else None
        if update and update.capacity_bps is not None and 0 <= update.capacity_bps < 1e18:
            self._shares.capacities[link] = update.capacity_bps
            self._resized.add(link)

    async def start(self, kernel: Kernel, apply: Apply) -> None:
        """Nothing is changed unless every device can be shaped."""
        self._kernel, self._apply = kernel, apply
        for device in self._devices:
            await self._read(device)
        for device in self._devices:
            await self._sync(device, [], complete=False)
            if device.trouble:
                raise InputError(device.trouble)
            device.fingerprint = await kernel.fingerprint(device.name)
        self._started = now()

    async def step(self) -> bool:
        """Wait briefly for changes, and apply them. Returns whether the feed was complete."""
        changes, unshaped = await self.feed.changes(), self._shares.unshaped
        complete, before = self.feed.complete, len(unshaped)
        users = self._shares.hear(changes)
        if len(unshaped) > before:
            (link, user), reason = next(reversed(unshaped.items()))
            log.warning("user not shaped", link=link, user=user, reason=reason, all=len(unshaped))
        resized, self._resized = self._resized, set()
        for device in self._devices:
            for tree in device.plan.trees if device.plan else ():
                for link in resized:
                    tree.resize(link)
            await self._sync(device, users, complete)
        return complete

    async def check(self) -> None:
        """Start again on each device that has changed under the shaper, or refused a step."""
        for device in self._devices:
            try:
                fingerprint = await self._kernel.fingerprint(device.name)
                if device.trouble or fingerprint != device.fingerprint:
                    await self._repair(device)
            except (InputError, NetlinkError) as error:
                device.plan = None
                self._set_trouble(device, str(error))

    def trouble(self) -> str | None:
        if self._started == math.inf:
            return "reading the devices"
        return next(filter(None, (device.trouble for device in self._devices)), None)

    def metrics(self) -> Iterator[Metric]:
        reasons = Counter(dict.fromkeys(("no_address", "bad_address", "address_taken"), 0))
        reasons.update(self._shares.unshaped.values())
        trees = [tree for device in self._devices if device.plan for tree in device.plan.trees]
        reasons["no_class_id"] = max((len(tree.waiting) for tree in trees), default=0)
        meaning = "Users who have a rate but no class"
        unshaped = GaugeMetricFamily("headend_shape_unshaped_users", meaning, labels=["reason"])
        for reason, count in reasons.items():
            unshaped.add_metric([reason], count)
        yield unshaped
        for name, meaning in (
            ("steps", "Changes sent to the kernel"),
            ("failed_steps", "Those that it refused"),
            ("device_readings", "Times that a device was read: at the start, and for each repair"),
        ):
            yield CounterMetricFamily(f"headend_shape_{name}", meaning, self._counts[name])

    async def _read(self, device: _Device) -> None:
        found = await self._kernel.read(device.name)
        self._counts["device_readings"] += 1
        device.plan = DevicePlan(found, self._settings.directions, self._shares)

    async def _repair(self, device: _Device) -> None:
        await self._read(device)
        failed = self._counts["failed_steps"]
        await self._sync(device, [], complete=False)
        device.fingerprint = await self._kernel.fingerprint(device.name)
        await self._sync(device, self._shares.users(), complete=False)
        if self._counts["failed_steps"] == failed:
            device.trouble = None
            log.info("repaired", device=device.name)

    async def _sync(self, device: _Device, users: Sequence[Key], complete: bool) -> None:
        if not (plan := device.plan):
            return
        for start in range(0, len(users), _USERS_AT_ONCE):
            if start:
                await self._send(device, plan.take_steps())
                await asyncio.sleep(0)
            for tree in plan.trees:
                for key in users[start : start + _USERS_AT_ONCE]:
                    tree.update(key)
        # A leftover may be of a user whose rate is yet to be heard, so it keeps its class.
        for tree in plan.trees:
            if complete:
                tree.delete_leftovers()
            elif now() - self._started > STATUS_TIMEOUT + self._settings.gateway.grace:
                tree.lower_leftovers(self._least_rate, self._settings.hard_cap)
        await self._send(device, plan.take_steps())

    async def _send(self, device: _Device, steps: list[Step]) -> None:
        failures = await self._apply(steps)
        self._counts["steps"] += len(steps)
        self._counts["failed_steps"] += len(failures)
        if failures:
            self._set_trouble(device, failures[0])

    def _set_trouble(self, device: _Device, trouble: str) -> None:
        if not device.trouble and self._started < math.inf:
            log.error("not shaping as planned", device=device.name, cause=trouble)
        device.trouble = trouble
