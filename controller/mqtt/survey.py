"""A look at the broker before steering: is another daemon there, and what did the last leave?"""

import time
from dataclasses import dataclass, field

from headend.controller.config.settings import Config
from headend.controller.core.records import Header
from headend.controller.mqtt.client import Session
from headend.controller.mqtt.payloads import Update, encode, read
from headend.controller.mqtt.probe import PERIOD, Probe
from headend.errors import InputError


@dataclass
class Survey:
    used: bool = False
    """Some daemon has run on this prefix."""
    published: dict[str, tuple[str, int]] = field(default_factory=dict)
    """Each link's retained epoch and `seq`."""

    def contradicts(self, header: Header, seqs: dict[str, int]) -> bool:
        """Whether users were told something that the state doesn't know of."""
        epochs = header.epoch, *header.former_epochs
        return any(
            seq > seqs.get(name, -1)
            if epoch == header.epoch
            else name in seqs and epoch not in epochs
            for name, (epoch, seq) in self.published.items()
        )


def rival_error(config: Config) -> InputError:
    return InputError(
        f"Another headend daemon is running on the prefix {config.topics.out!r} at "
        f"{config.broker.url}. Stop it first, or give this one another prefix."
    )


async def survey(session: Session, config: Config, knock: Probe) -> Survey:
    topics, found = config.topics, Survey()
    await session.subscribe(topics.status, topics.probe, topics.channels("+"), qos=0)
    await session.publish(topics.probe, encode(knock))
    # `online` may be left from a power cut, so listen for long enough to hear a live daemon.
    deadline, online, echoed = time.monotonic() + 2.5 * PERIOD, False, False
    while (online or not echoed) and (wait := deadline - time.monotonic()) > 0:
        for message in await session.receive(wait):
            if message.topic == topics.status and message.payload:
                found.used, online = True, message.payload == b"online"
            elif message.topic == topics.probe:
                probe = read(message.payload, Probe)
                if probe and probe.number > 0 and not message.retained:
                    raise rival_error(config)
                echoed |= probe == knock
            elif (update := read(message.payload, Update)) and (
                message.topic == topics.channels(update.link)
            ):
                found.used, found.published[update.link] = True, (update.epoch, update.seq)
                deadline = max(deadline, time.monotonic() + PERIOD * message.retained)
    return found
