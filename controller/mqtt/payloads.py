"""The JSON payloads of the contract."""

from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from headend.controller import limits
from headend.controller.core.inputs import Arrival, FeedEvent
from headend.controller.topics import is_topic

T = TypeVar("T")


class Message(Struct, gc=False):
    topic: str
    payload: bytes
    retained: bool = False
    resent: bool = False
    """The broker may have sent this before."""
    id: int = 0
    """What `acknowledge` takes; 0 at QoS 0."""


class Denial(Struct):
    user: str


class Reply(Struct, omit_defaults=True):
    user: str
    admitted: bool
    rate_bps: float | None = None


class _PresenceReport(Struct):
    state: msgspec.Raw


_PRESENCE = dict.fromkeys((b"online", b"true", b"1"), True)
_PRESENCE |= dict.fromkeys((b"offline", b"false", b"0"), False)

encode = msgspec.json.Encoder().encode
UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)
"""What decoding a payload can raise."""

_decode_events = msgspec.json.Decoder(list[FeedEvent] | FeedEvent).decode
_decode_event = msgspec.json.Decoder(FeedEvent).decode
_split = msgspec.json.Decoder(Annotated[list[msgspec.Raw], Meta(max_length=limits.EVENTS)]).decode


def read_events(payload: bytes) -> tuple[list[FeedEvent], list[Exception]]:
    """The good events in a payload, and an error for each bad one."""
    try:
        decoded = _decode_events(payload)
        return [*map(_checked, decoded)] if isinstance(decoded, list) else [_checked(decoded)], []
    except UNREADABLE as error:
        try:
            parts = _split(payload)
        except UNREADABLE:
            return [], [error]
    events: list[FeedEvent] = []
    errors: list[Exception] = []
    for part in parts:
        try:
            events.append(_checked(_decode_event(part)))
        except UNREADABLE as error:
            errors.append(error.with_traceback(None))
    return events, errors


def _checked(event: FeedEvent) -> FeedEvent:
    if isinstance(event, Arrival) and event.reply_to and not is_topic(event.reply_to):
        raise msgspec.ValidationError("reply_to cannot be part of a topic")
    return event


def read_presence(payload: bytes) -> bool | None:
    """Whether a device says that it is online; None if that can't be told."""
    text = payload.strip().lower()
    if text.startswith(b"{"):
        report = read(text, _PresenceReport)
        text = bytes(report.state) if report else b"?"
    return _PRESENCE.get(text.strip(b'"')) if text else False


def read(payload: bytes, kind: type[T]) -> T | None:
    """A payload of one kind, or None if it is anything else."""
    try:
        return msgspec.json.decode(payload, type=kind)
    except UNREADABLE:
        return None
