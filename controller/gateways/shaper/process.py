"""The three things that `headend shape` does: a run, a dry run and a removal."""

import asyncio
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from headend.controller import logs
from headend.controller.gateways.feed import now
from headend.controller.gateways.liveness import STATUS_TIMEOUT
from headend.controller.gateways.service import run_gateway
from headend.controller.gateways.shaper.kernel import Kernel
from headend.controller.gateways.shaper.plan import removal_steps
from headend.controller.gateways.shaper.settings import ShaperSettings
from headend.controller.gateways.shaper.shaper import Shaper
from headend.controller.gateways.shaper.steps import Step
from headend.errors import InputError

_CHECK_PERIOD = 1.0
_DRY_RUN_TIMEOUT = 3 * STATUS_TIMEOUT


class Outcome(NamedTuple):
    steps: list[Step]
    notes: list[str]
    """What the user should know about them."""


def run(settings: ShaperSettings, devices: Sequence[str]) -> None:
    """When it stops, the classes stay as they are, so that a restart disturbs no traffic."""
    devices = _names(devices)
    shaper = Shaper(settings, devices)

    async def work() -> None:
        async with Kernel.open() as kernel:
            await shaper.start(kernel, kernel.apply)
            while True:
                check_at = now() + _CHECK_PERIOD
                while now() < check_at:
                    await shaper.step()
                await shaper.check()

    with _exclusive(devices):
        run_gateway(settings.gateway, shaper.feed, [work], shaper.metrics, shaper.trouble)


async def dry_run(settings: ShaperSettings, devices: Sequence[str]) -> Outcome:
    """The steps that `run` would take now. If their rates are the minimum, a note says why."""
    logs.configure()
    shaper, planned = Shaper(settings, _names(devices)), list[Step]()
    feed, liveness = shaper.feed, shaper.feed.table.liveness

    async def record(steps: Sequence[Step]) -> list[str]:
        planned.extend(steps)
        return []

    async with Kernel.open() as kernel:
        await shaper.start(kernel, record)
        listening, deadline = asyncio.create_task(feed.run()), now() + _DRY_RUN_TIMEOUT
        while not await shaper.step():
            if listening.done():
                listening.result()
            absent = feed.session and not (liveness.starting(now()) or liveness.confirmed)
            if absent or now() > deadline:
                await shaper.step()
                break
        trouble, connected = feed.trouble(), feed.session
        listening.cancel()
        await asyncio.wait([listening])
    if not connected:
        raise InputError(
            f"The broker at {settings.gateway.broker.url} gave no rates. Check that it runs, and "
            "the login."
        )
    return Outcome(planned, [f"Not up to date: {trouble}."] if trouble else [])


async def remove(devices: Sequence[str], dry: bool) -> Outcome:
    """Take away all that the shaper has made."""
    devices = _names(devices)
    async with Kernel.open() as kernel:
        with _exclusive([] if dry else devices):
            states = [await kernel.read(device) for device in devices]
            steps = [step for state in states for step in removal_steps(state)]
            if not dry and (failures := await kernel.apply(steps)):
                raise InputError(failures[0])
    missing = [state.name for state in states if not state.exists]
    return Outcome(steps, [f"There is no device {name!r}." for name in missing])


def _names(devices: Sequence[str]) -> list[str]:
    for name in devices:
        if not re.fullmatch(r"[!-~]{1,15}", name):
            raise InputError(f"{name!r} is not a device's name. `ip link` lists them.")
    return list(dict.fromkeys(devices))


@contextmanager
def _exclusive(devices: Sequence[str]) -> Iterator[None]:
    """An abstract socket's name belongs to one network namespace, and ends with its process."""
    with ExitStack() as stack:
        for name in devices:
            try:
                stack.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0headend-shape-{name}")
            except OSError:
                raise InputError(f"Another `headend shape` has {name}. Stop it first.") from None
        yield
