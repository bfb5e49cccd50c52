"""A user who announces itself, and whose last will takes it off the link. No I/O and no clock."""

import math
from dataclasses import dataclass

from headend.controller.core.inputs import Arrival, Departure, Heartbeat
from headend.controller.core.records import new_id
from headend.controller.gateways.liveness import STATUS_TIMEOUT
from headend.controller.mqtt.client import KEEPALIVE, Will
from headend.controller.mqtt.payloads import Message, Reply, encode, read
from headend.controller.topics import Topics

JOINED_GRACE = 1.5 * KEEPALIVE - STATUS_TIMEOUT
"""A user that is cut off then drops to the minimum as the broker sends its will."""
_REPEAT_SECONDS = 10.0


@dataclass(frozen=True)
class Joining:
    user_class: str | None = None
    presence: bool = False


class Announcer:
    def __init__(self, topics: Topics, link: str, user: str, joining: Joining) -> None:
        self._user, self._class, self.by_presence = user, joining.user_class, joining.presence
        self._topic = topics.presence(link, user) if joining.presence else topics.events(link)
        self._reply_to = self._conn = new_id()
        self.filters = [] if joining.presence else [topics.replies(link, self._reply_to)]
        self.admitted: bool | None = None
        """The latest answer, if there has been one."""
        self._answered, self._due = False, -math.inf

    def connect(self) -> Will:
        """Each connection has its own `conn`, so a late will doesn't end the next one."""
        self._conn, self._answered, self._due = new_id(), False, -math.inf
        if self.by_presence:
            return Will(self._topic, b"offline")
        return Will(self._topic, encode(Departure(self._user, self._conn)), retain=False)

    def hear_reply(self, payload: bytes) -> None:
        if (reply := read(payload, Reply)) and reply.user == self._user:
            self.admitted, self._answered = reply.admitted, True

    def due(self, now: float) -> Message | None:
        """It asks until it is admitted, and then sends heartbeats."""
        if now < self._due:
            return None
        self._due = now + _REPEAT_SECONDS
        if self.by_presence:
            return Message(self._topic, b"online", retained=True)
        user, conn, user_class = self._user, self._conn, self._class
        if self._answered and self.admitted:
            return Message(self._topic, encode(Heartbeat(user, conn, user_class=user_class)))
        arrival = Arrival(user, conn, self._reply_to, user_class=user_class)
        return Message(self._topic, encode(arrival))

    def hint(self) -> str:
        """What to check when no answer comes."""
        if self.by_presence:
            return "the link needs `sharing: per-user` and `presence: true`, and the ACL its topics"
        return f"check the link's name, that the daemon runs, and that the ACL allows {self._topic}"
