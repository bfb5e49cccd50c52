"""The sending side of `control`."""

import asyncio
import time

from headend.controller import limits
from headend.controller.config.settings import Config
from headend.controller.core.inputs import Pin
from headend.controller.mqtt import client as mqtt
from headend.controller.mqtt.payloads import encode
from headend.controller.mqtt.topics import is_level
from headend.errors import InputError

_ECHO = 3.0


def send_pin(config: Config, link: str, channels: int | None, seconds: float | None) -> bool:
    """Returns whether the daemon is online."""
    entry = config.entry_for(link) if is_level(link) else None
    if entry is None:
        raise InputError(f"{config.path}: no entry under links matches {link!r}. Check the name.")
    if channels and channels > entry.terms.k_max:
        raise InputError(f"{link} has at most {entry.terms.k_max} channels. Pin it no higher.")
    if seconds and seconds > limits.PIN_SECONDS:
        raise InputError("A pin lasts a year at the most. Give a shorter `for=`.")
    try:
        return asyncio.run(_send(config, link, encode(Pin(channels, seconds))))
    except mqtt.Disconnected as error:
        raise InputError(
            f"Cannot use the broker at {config.broker.url} ({error}). "
            f"Check that it runs, and `broker` in {config.path}."
        ) from error


async def _send(config: Config, link: str, payload: bytes) -> bool:
    # A broker confirms even what its ACL discards, so wait to see the message come back.
    topic, status, online = config.topics.control(link), config.topics.status, False
    async with mqtt.connect(config.broker) as session:
        await session.subscribe(status, topic)
        await session.publish(topic, payload)
        deadline, echoed = time.monotonic() + _ECHO, False
        while not echoed and (wait := deadline - time.monotonic()) > 0:
            for message in await session.receive(wait):
                online |= (message.topic, message.payload) == (status, b"online")
                echoed |= (message.topic, message.payload) == (topic, payload)
    if not echoed:
        raise InputError(
            f"The pin did not come back. The ACL must let this user write and read {topic}."
        )
    return online
