"""The sending side of `control`: pins and capacity reports."""

import asyncio
import time

from headend.controller import limits
from headend.controller.config.settings import Config, Entry
from headend.controller.core.inputs import CapacityReport, Pin
from headend.controller.mqtt import client
from headend.controller.mqtt.payloads import encode
from headend.controller.topics import is_level
from headend.errors import InputError
from headend.units import format_rate

_ECHO = 3.0


def send_pin(config: Config, link: str, channels: int | None, seconds: float | None) -> bool:
    """Returns whether the daemon is online."""
    k_max = _entry(config, link).terms.k_max
    if channels and channels > k_max:
        raise InputError(f"{link} has at most {k_max} channels. Pin it no higher.")
    if seconds and seconds > limits.PIN_SECONDS:
        raise InputError("A pin lasts a year at the most. Give a shorter `for=`.")
    return _send(config, link, Pin(channels, seconds))


def send_capacity(config: Config, link: str, bps: float) -> bool:
    """Returns whether the daemon is online."""
    most = _entry(config, link).terms.capacity
    if bps > most:
        raise InputError(
            f"{link} carries at most {format_rate(most)}. For more, raise its capacity in "
            f"{config.path} and reload."
        )
    return _send(config, link, CapacityReport(bps))


def _entry(config: Config, link: str) -> Entry:
    if "*" in link or any(each.is_glob and each.name == link for each in config.entries):
        raise InputError(f"{link!r} is a pattern. Give the name of one link.")
    if is_level(link) and (entry := config.entry_for(link)):
        return entry
    raise InputError(f"{config.path}: no entry under links matches {link!r}. Check the name.")


def _send(config: Config, link: str, request: Pin | CapacityReport) -> bool:
    try:
        return asyncio.run(_publish(config, config.topics.control(link), encode(request)))
    except client.Disconnected as error:
        raise InputError(
            f"Cannot use the broker at {config.broker.url} ({error}). "
            f"Check that it runs, and `broker` in {config.path}."
        ) from error


async def _publish(config: Config, topic: str, payload: bytes) -> bool:
    # A broker confirms even what its ACL discards, so wait to see the message come back.
    status, online = config.topics.status, False
    async with client.connect(config.broker) as session:
        await session.subscribe(status, topic)
        await session.publish(topic, payload)
        deadline, echoed = time.monotonic() + _ECHO, False
        while not echoed and (wait := deadline - time.monotonic()) > 0:
            for message in await session.receive(wait):
                online |= (message.topic, message.payload) == (status, b"online")
                echoed |= (message.topic, message.payload) == (topic, payload)
    if not echoed:
        raise InputError(
            f"The request did not come back. The ACL must let this user write and read {topic}."
        )
    return online
