"""Reads what the broker retains from earlier daemons, before this one takes control.

These connections have no session and no will, so they disturb no daemon that is running.
"""

import time
from dataclasses import dataclass, field

from headend.controller.config.settings import Config
from headend.controller.core.outputs import Update
from headend.controller.core.records import Metadata
from headend.controller.mqtt.client import Session
from headend.controller.mqtt.payloads import Message, encode, read
from headend.controller.mqtt.probe import PROBE_INTERVAL, Probe
from headend.errors import InputError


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


def second_daemon_error(config: Config) -> InputError:
    return InputError(
        f"Another headend daemon is running on the prefix {config.topics.out!r} at "
        f"{config.broker.url}. Stop it first, or give this one another prefix."
    )


async def read_retained(session: Session, config: Config, preconnect: Probe) -> Retained:
    """Raises `second_daemon_error` if another daemon is running."""
    topics, found = config.topics, Retained()
    online = echoed = False

    def hear(batch: list[Message]) -> None:
        nonlocal online, echoed
        for message in batch:
            if message.topic == topics.status and message.payload:
                found.used, online = True, message.payload == b"online"
            elif message.topic == topics.probe and (probe := read(message.payload, Probe)):
                if message.retained:
                    found.used, found.last_probe = True, probe
                elif probe.number > 0:
                    raise second_daemon_error(config)
                echoed |= probe == preconnect
            elif (update := read(message.payload, Update)) and (
                message.topic == topics.channels(update.link)
            ):
                found.used, found.published[update.link] = True, (update.epoch, update.seq)

    await session.fetch([topics.status, topics.probe, topics.channels("+")], topics.marker, hear)
    await session.publish(topics.probe, encode(preconnect))
    # `online` may be left from a power cut, so listen for long enough to hear a live daemon.
    deadline = time.monotonic() + 2.5 * PROBE_INTERVAL
    while (online or not echoed) and (wait := deadline - time.monotonic()) > 0:
        hear(await session.receive(wait))
    await session.flush()
    return found
