"""The JSON payloads of the contract."""

from typing import TYPE_CHECKING, Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from headend.controller import limits
from headend.controller.mqtt.topics import is_topic
from headend.policies.terms import MAX_CHANNELS

T = TypeVar("T")

# An id may come as an integer, and is text from `__post_init__` on.
if TYPE_CHECKING:
    Id = str
    OptionalId = str
else:
    Id = Annotated[str, Meta(min_length=1, max_length=limits.ID_LENGTH)] | int
    OptionalId = Annotated[str, Meta(max_length=limits.ID_LENGTH)] | int


class Message(Struct, gc=False):
    topic: str
    payload: bytes
    retained: bool = False
    resent: bool = False
    """The broker may have sent this before."""
    id: int = 0
    """What `acknowledge` takes; 0 at QoS 0."""


class _Event(Struct, tag_field="event", tag=str.lower, omit_defaults=True, gc=False):
    pass


class _UserEvent(_Event):
    user: Id
    conn: OptionalId | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.user, str):
            self.user = _text(self.user)
        if self.conn is not None:
            self.conn = _text(self.conn)


class Arrival(_UserEvent):
    reply_to: OptionalId | None = None

    def __post_init__(self) -> None:
        _UserEvent.__post_init__(self)
        if self.reply_to is not None:
            self.reply_to = str(self.reply_to)
            if self.reply_to and not is_topic(self.reply_to):
                raise ValueError("reply_to cannot be part of a topic")


class Departure(_UserEvent):
    pass


class Heartbeat(_UserEvent):
    pass


class Snapshot(_Event):
    users: list[Id]

    def __post_init__(self) -> None:
        self.users = [_text(user) for user in self.users]


Event = Arrival | Departure | Heartbeat | Snapshot


def _text(name: object) -> str:
    if len(text := str(name)) > limits.ID_LENGTH:
        raise ValueError(f"an id is longer than {limits.ID_LENGTH} characters")
    return text


class Pin(Struct):
    pin: Annotated[int, Meta(ge=1, le=MAX_CHANNELS)] | None
    seconds: Annotated[float, Meta(gt=0, le=limits.PIN_SECONDS)] | None = None

    def __post_init__(self) -> None:
        if self.pin and not self.seconds:
            raise ValueError("a pin needs seconds")


class Update(Struct, gc=False):
    link: str
    epoch: str
    seq: int
    channels: int
    rate_bps: float
    users: int
    reason: str
    ts: float
    """When it was decided, in Unix seconds."""
    min_rate_bps: float = 0.0
    """The rate at k_max, which is safe however many users are present. 0 if not given."""


class Denial(Struct):
    user: str


class Reply(Struct):
    user: str
    admitted: bool


encode = msgspec.json.Encoder().encode
UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)
"""What decoding a payload can raise."""

_decode_events = msgspec.json.Decoder(list[Event] | Event).decode
_decode_event = msgspec.json.Decoder(Event).decode
_split = msgspec.json.Decoder(Annotated[list[msgspec.Raw], Meta(max_length=limits.EVENTS)]).decode


def read_events(payload: bytes) -> tuple[list[Event], list[Exception]]:
    """The good events in a payload, and an error for each bad one."""
    try:
        decoded = _decode_events(payload)
        return decoded if isinstance(decoded, list) else [decoded], []
    except UNREADABLE as error:
        try:
            parts = _split(payload)
        except UNREADABLE:
            return [], [error]
    events: list[Event] = []
    errors: list[Exception] = []
    for part in parts:
        try:
            events.append(_decode_event(part))
        except UNREADABLE as error:
            errors.append(error.with_traceback(None))
    return events, errors


def read(payload: bytes, kind: type[T]) -> T | None:
    """A payload of one kind, or None if it is anything else."""
    try:
        return msgspec.json.decode(payload, type=kind)
    except UNREADABLE:
        return None
