"""RADIUS packets, read strictly and built with pyrad."""

from collections.abc import Iterable
from typing import Any

from pyrad import packet as pyrad
from pyrad.dictionary import Dictionary

Packet = Any
"""pyrad has no annotations."""

MOST_BYTES = 4096
_HEADER_BYTES = 20
_ERROR_CAUSE = 101


class BadPacket(Exception):
    """Its arguments are a reason to count it under, and a detail for the log."""


def read_request(data: bytes, secret: bytes, dictionary: Dictionary) -> Packet:
    """An authentic Accounting-Request, or the Status-Server by which a proxy checks on us."""
    request = _decode(data, pyrad.AcctPacket, secret, dictionary)
    if request.code not in (pyrad.AccountingRequest, pyrad.StatusServer):
        raise BadPacket("not_accounting", f"code {request.code}; send only accounting to this port")
    if not request.VerifyAcctRequest() or (
        request.message_authenticator and not request.verify_message_authenticator()
    ):
        raise BadPacket("bad_authenticator", "check that both ends have the same secret")
    return request


def is_accounting(request: Packet) -> bool:
    return bool(request.code == pyrad.AccountingRequest)


def response_to(request: Packet) -> bytes:
    """It carries each Proxy-State back."""
    return bytes(request.CreateReply().ReplyPacket())


def coa_request(
    disconnect: bool,
    identifier: int,
    attributes: Iterable[tuple[str, object]],
    secret: bytes,
    dictionary: Dictionary,
    message_authenticator: bool,
) -> tuple[Packet, bytes]:
    code = pyrad.DisconnectRequest if disconnect else pyrad.CoARequest
    request = pyrad.CoAPacket(code, identifier, secret, dict=dictionary)
    for name, value in attributes:
        request.AddAttribute(name, value)
    request.message_authenticator = message_authenticator
    return request, request.RequestPacket()


def read_coa_answer(data: bytes, request: Packet) -> int | None:
    """None for an ACK. For a NAK its Error-Cause, or 0 if it gives none."""
    answer = _decode(data, pyrad.CoAPacket, request.secret, None)
    if not request.VerifyReply(answer):
        raise BadPacket("bad_authenticator", "a late answer to a CoA, or one with another secret")
    if answer.code == request.code + 1:
        return None
    if answer.code == request.code + 2:
        return int.from_bytes(answer.get(_ERROR_CAUSE, [b""])[0][:4])
    raise BadPacket("malformed", f"code {answer.code} does not answer a CoA")


def _decode(data: bytes, kind: Any, secret: bytes, dictionary: Dictionary | None) -> Packet:
    length, at = int.from_bytes(data[2:4]), _HEADER_BYTES
    if not _HEADER_BYTES <= length <= min(len(data), MOST_BYTES):
        raise BadPacket("malformed", "its length is wrong")
    while at + 1 < length and data[at + 1] >= 2:  # pyrad would take a last one that is cut short
        at += data[at + 1]
    if at != length:
        raise BadPacket("malformed", "an attribute's length is wrong")
    try:
        return kind(id=0, secret=secret, dict=dictionary, packet=data)
    except pyrad.PacketError as error:
        raise BadPacket("malformed", str(error)) from None
