"""The auditor of the three promises. No I/O and no clock: it is fed messages and times.

It judges by the order of messages, which a slow machine doesn't disturb.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from urllib.parse import unquote

from headend.controller import limits
from headend.controller.config.profiles import Profiles
from headend.controller.core.inputs import CapacityReport, Presence
from headend.controller.core.outputs import RateUpdate, Update
from headend.controller.mqtt.payloads import (
    Denial,
    Message,
    Reply,
    read,
    read_events,
    read_presence,
)
from headend.controller.mqtt.probe import Probe
from headend.controller.topics import PresenceTopic
from headend.simulator.live.audit.link import MAX_BREACHES, PROMISES, Breach, LinkAudit, Promise
from headend.simulator.live.audit.progress import DaemonProgress
from headend.simulator.live.audit.terms import Configuration


class Auditor:
    """Judges the named links. Any other is ignored."""

    def __init__(
        self, profiles: Profiles, heartbeats: Mapping[str, float], queue_limit: float = math.inf
    ) -> None:
        """`heartbeats` gives each link's seconds between a user's heartbeats, or infinity.

        `queue_limit` is how many messages the broker keeps for the daemon.
        """
        self.progress, self._topics = DaemonProgress(queue_limit), profiles.config.topics
        self.links = {
            name: LinkAudit(name, _configuration(profiles, name), seconds, self.progress)
            for name, seconds in heartbeats.items()
        }
        self.lost_arrivals = 0
        """Arrivals that were still unanswered when the broker or the state was lost."""
        self._presence: dict[PresenceTopic, list[str]] = dict(profiles.presence)
        self._online: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        """For each link and device, the topics on which it is online."""

    @property
    def filters(self) -> list[str]:
        """What to subscribe to, on one connection. A reload can't add a presence topic."""
        topics, link = self._topics, next(iter(self.links)) if len(self.links) == 1 else "+"
        inputs = topics.events(link), topics.control(link), *(t.filter for t in self._presence)
        outputs = topics.channels(link), topics.denied(link), topics.replies(link, "#")
        probes = [topics.probe] if link != "+" or topics.shadow else []
        return [topics.status, *probes, *inputs, *outputs, f"{topics.out}/links/{link}/rates/+"]

    def hear(self, messages: Iterable[Message], now: float) -> None:
        """Call this several times a second, with all that has come, if anything."""
        self.progress.advance(now)
        for link in self.links.values():
            link.advance()
        for message in messages:
            self._hear(message)
        for link in self.links.values():
            link.conclude_poll()

    def lose_broker(self) -> None:
        """The broker died, and with it the daemon's session and whatever was on its way."""
        self.progress.lose_session()
        self.lost_arrivals += self.unanswered
        for link in self.links.values():
            link.lose_broker()

    def lose_state(self) -> None:
        """The daemon is down, and will start again with no state and a new session."""
        self.progress.lose_session()
        self.lost_arrivals += self.unanswered
        for link in self.links.values():
            link.lose_state()

    def begin_reload(self, profiles: Profiles) -> None:
        """From now on, the daemon may run by either configuration."""
        for name, link in self.links.items():
            link.terms.begin_reload(_configuration(profiles, name))
            link.reconfigure()

    def end_reload(self) -> None:
        """The daemon has answered an arrival that was sent after it took the new configuration."""
        for link in self.links.values():
            link.terms.end_reload()
            link.reconfigure()

    @property
    def broken(self) -> dict[Promise, int]:
        return {name: sum(link.broken[name] for link in self.links.values()) for name in PROMISES}

    @property
    def breaches(self) -> list[Breach]:
        return [breach for link in self.links.values() for breach in link.breaches][:MAX_BREACHES]

    @property
    def longest_shortfall(self) -> float:
        return max(link.room.longest_shortfall for link in self.links.values())

    @property
    def unanswered(self) -> int:
        return sum(len(link.awaited) for link in self.links.values())

    def _hear(self, message: Message) -> None:
        topics, topic, payload = self._topics, message.topic, message.payload
        name, kind = topics.split(topic.replace(topics.out, topics.prefix, 1))
        link = self.links.get(name)
        if topic == topics.status:
            self.progress.hear_status(payload == b"online")
        elif topic == topics.probe:
            if not message.retained:
                probe = read(payload, Probe)
                self.progress.hear_message(probe is not None and probe.number > 0)
        elif kind in ("events", "control"):
            if not message.retained:
                self._hear_events(link, kind, payload)
        elif kind == "channels":
            if link and (update := read(payload, Update)):
                link.hear_update(update, message.retained)
        elif kind.startswith("rates/"):
            if link and not payload:
                link.rates.clear(unquote(kind.removeprefix("rates/")))
            elif link and (rate := read(payload, RateUpdate)):
                link.hear_rate(rate, message.retained)
        elif kind == "denied":
            if link and not message.retained and (denial := read(payload, Denial)):
                link.hear_answer(Reply(denial.user, admitted=False), None)
        elif kind.startswith("replies/"):
            if link and not message.retained and (reply := read(payload, Reply)):
                link.hear_answer(reply, kind.removeprefix("replies/"))
        else:
            self._hear_presence(message)

    def _hear_events(self, link: LinkAudit | None, kind: str, payload: bytes) -> None:
        self.progress.hear_message()
        if not link or len(payload) > limits.PAYLOAD_BYTES:
            return
        if kind == "events":
            link.hear_events(read_events(payload)[0])
        elif report := read(payload, CapacityReport):
            link.hear_events([report])

    def _hear_presence(self, message: Message) -> None:
        self.progress.hear_message()
        online = read_presence(message.payload) is not False
        for pattern, entries in self._presence.items():
            if found := pattern.match(message.topic):
                link, device = found
                for name in self.links.keys() & ([link] if link else entries):
                    topics = self._online[name, device]
                    if online:
                        topics.add(message.topic)
                    else:
                        topics.discard(message.topic)
                    self.links[name].hear_events([Presence(device, bool(topics))])


def _configuration(profiles: Profiles, link: str) -> Configuration:
    if entry := profiles.config.entry_for(link):
        return Configuration(profiles.by_entry[entry.name], entry.rates if entry.per_user else None)
    raise ValueError(f"no entry of the configuration matches {link!r}")
