"""Finds out how a broker drops messages, and which topics it can carry."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass

from headend.controller.config.settings import Config
from headend.controller.mqtt.client import Disconnected, connect
from headend.controller.topics import PROBE_LINK

USUAL_QUEUE_LIMIT = 1_000
_VERSION_TOPIC = "$SYS/broker/version"
_UNUSABLE_FOR = 900.0


@dataclass
class BrokerTraits:
    queue_limit: float = math.inf
    """A backlog this deep may have lost its oldest messages."""
    keeps_topics: bool = True
    """It is known to carry any topic as it is."""
    forbidden: str = ""
    """Characters for which it drops the connection."""
    _unusable: tuple[str, float] = ("", -math.inf)

    def allows(self, topic: str) -> bool:
        return not any(character in topic for character in self.forbidden)

    def note_unusable(self, topic: str) -> None:
        self._unusable = topic, time.monotonic()

    def trouble(self, names: list[str]) -> str | None:
        """`names` are the prefix and the configured links."""
        topic, at = self._unusable
        if time.monotonic() - at > _UNUSABLE_FOR:
            topic = next((name for name in names if self.forbidden and not self.allows(name)), "")
        return (
            f"the broker can't carry a dot or a space in a topic level, as in {topic!r}; "
            "leave them out of the prefix, links' names and reply_to"
            if topic
            else None
        )


async def identify(config: Config) -> BrokerTraits:
    """Mosquitto drops only its newest messages, which probes show. Others may drop any."""
    broker = config.broker
    if broker.embedded:
        return BrokerTraits()
    with suppress(Disconnected):  # some brokers end a connection that asks for their own topics
        async with connect(broker) as session:
            for _ in range(2):  # the second answer comes after the first one's retained message
                await session.subscribe(_VERSION_TOPIC, qos=0)
            if any(
                message.payload.startswith(b"mosquitto") for message in await session.receive(0)
            ):
                return BrokerTraits()
    trials = {mark: config.topics.events(f"{PROBE_LINK}{mark}x") for mark in ". "}
    async with connect(broker) as session:
        await session.subscribe(plain := config.topics.events(f"{PROBE_LINK}_x"), qos=0)
        await session.subscribe(*trials.values(), qos=0)
        refused = set() if plain in session.refused else session.refused
    forbidden = "".join(mark for mark, topic in trials.items() if topic in refused)
    return BrokerTraits(broker.queue_limit or USUAL_QUEUE_LIMIT, False, forbidden)
