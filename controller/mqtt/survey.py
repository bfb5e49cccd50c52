"""Checks made before taking control: what kind of broker it is, and what it retains of the past.

These connections have no session and no will, so they disturb no daemon that is running.
"""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, field

from headend.controller.config.settings import Config
from headend.controller.core.engine import KnownRates
from headend.controller.core.outputs import RateUpdate, Update
from headend.controller.core.records import Metadata
from headend.controller.mqtt.client import Disconnected, Session, connect
from headend.controller.mqtt.payloads import encode, read
from headend.controller.mqtt.probe import PERIOD, Probe
from headend.controller.topics import PROBE_LINK, Topics
from headend.errors import InputError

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


@dataclass
class Retained:
    used: bool = False
    """Some daemon has run on this prefix."""
    published: dict[str, tuple[str, int]] = field(default_factory=dict)
    """Each link's epoch and `seq`."""
    last_probe: Probe | None = None

    def contradicts(self, metadata: Metadata, clock: float, seqs: dict[str, int]) -> bool:
        """Whether a daemon has gone on from this state, which was saved at `clock`."""
        if (probe := self.last_probe) and (probe.store != metadata.store or probe.clock > clock):
            return True
        epochs = metadata.epoch, *metadata.former_epochs
        return any(
            seq > seqs.get(name, -1)
            if epoch == metadata.epoch
            else name in seqs and epoch not in epochs
            for name, (epoch, seq) in self.published.items()
        )


def rival_error(config: Config) -> InputError:
    return InputError(
        f"Another headend daemon is running on the prefix {config.topics.out!r} at "
        f"{config.broker.url}. Stop it first, or give this one another prefix."
    )


async def survey(session: Session, config: Config, knock: Probe) -> Retained:
    """Raises `rival_error` if another daemon is running."""
    topics, found = config.topics, Retained()
    await session.subscribe(topics.status, topics.probe, topics.channels("+"), qos=0)
    await session.publish(topics.probe, encode(knock))
    # `online` may be left from a power cut, so listen for long enough to hear a live daemon.
    deadline, online, echoed = time.monotonic() + 2.5 * PERIOD, False, False
    while (online or not echoed) and (wait := deadline - time.monotonic()) > 0:
        for message in await session.receive(wait):
            if message.topic == topics.status and message.payload:
                found.used, online = True, message.payload == b"online"
            elif message.topic == topics.probe and (probe := read(message.payload, Probe)):
                if message.retained:
                    found.used, found.last_probe = True, probe
                elif probe.number > 0:
                    raise rival_error(config)
                echoed |= probe == knock
            elif (update := read(message.payload, Update)) and (
                message.topic == topics.channels(update.link)
            ):
                found.used, found.published[update.link] = True, (update.epoch, update.seq)
                deadline = max(deadline, time.monotonic() + PERIOD * message.retained)
    await session.flush()
    return found


async def read_rates(session: Session, topics: Topics) -> KnownRates:
    """Users' retained rates. A broker may leave some out, or all."""
    rates: dict[str, dict[str, tuple[str, int, float]]] = {}
    session.subscribe_nowait(topics.all_rates, qos=0)
    session.subscribe_nowait(topics.rates(PROBE_LINK, "end"), qos=0)  # answered after those
    while batch := await session.receive_until_subscribed():
        for message in batch:
            rate = read(message.payload, RateUpdate)
            if rate and message.topic == topics.rates(rate.link, rate.user):
                rates.setdefault(rate.link, {})[rate.user] = rate.epoch, rate.seq, rate.rate_bps
    return rates
