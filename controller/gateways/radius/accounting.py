"""What an Accounting-Request says, in the contract's terms: link, user, class, `conn` and `via`.

The gateway stores nothing, so `via` and `context` hold all that a CoA needs, and come back to it
with each rate.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import quote, unquote_to_bytes

from msgspec import Struct

from headend.controller import limits
from headend.controller.gateways.radius.packets import BadPacket, Packet
from headend.controller.gateways.radius.settings import NameSource, RadiusClient, RadiusSettings
from headend.controller.gateways.radius.spelling import normal_spelling, split_station
from headend.controller.topics import PROBE_LINK, is_level

NO_SESSION_ID = "-"
_NAMED = "id:"
"""Marks a NAS-Identifier in `via`, since one may look like an address."""
_NOT_AN_ADDRESS = {"0.0.0.0", "255.255.255.254", "255.255.255.255", "::", "::/0"}
_NOT_A_SERVER = {*_NOT_AN_ADDRESS, "127.0.0.1", "::1"}
_CONTEXT = {"mac": "Calling-Station-Id", "name": "User-Name"}
_UNSAFE = re.compile(rb"[^ -$'-~]")
"""All but printable ASCII, and `%` and `&`."""
_LONGEST_DELAY = 86_400
"""A longer one comes from a clock that was set meanwhile."""
_PROXY_STATE, _STATUS, _DELAY, _SESSION_TIME, _TIMESTAMP = 33, 40, 41, 46, 55


class AcctStatus(IntEnum):
    START, STOP, INTERIM, ON, OFF = 1, 2, 3, 7, 8


class AcctRecord(Struct, gc=False):
    """Accounting-On and -Off have only the first three fields."""

    status: AcctStatus
    via: str
    delay: int = 0
    """For how many seconds the access server has been trying to send this."""
    link: str = ""
    user: str = ""
    conn: str = NO_SESSION_ID
    user_class: str | None = None
    address: str | None = None
    context: str | None = None
    age: int | None = None
    """For how many seconds the session had lasted."""
    timestamp: int | None = None


class RecordReader:
    def __init__(self, settings: RadiusSettings) -> None:
        self._settings, entries = settings, settings.config.entries
        named = {normal_spelling(each.name): each.name for each in entries if not each.is_glob}
        self._link_names = named | dict(settings.link.names)
        self._classes = {name for entry in entries for name in entry.rates.classes}
        self._link = lru_cache(limits.LINKS)(self.name_link)

    def read(self, request: Packet, sender: str, client: RadiusClient) -> AcctRecord | None:
        """None if it is of another kind. Raises `BadPacket` if it names no link or no user."""
        try:
            status = AcctStatus(_number(request, _STATUS) or 0)
        except ValueError:
            return None
        via, delay = self._via(request, sender, client), _number(request, _DELAY) or 0
        if delay > _LONGEST_DELAY:
            delay = 0
        if status in (AcctStatus.ON, AcctStatus.OFF):
            return AcctRecord(status, via, delay)
        settings = self._settings
        link = self._link(_name(request, settings.link, "link"))
        user = normal_spelling(_name(request, settings.user, "user"))
        user = settings.user.names.get(user, user)
        conn = _verbatim(request, "Acct-Session-Id") or NO_SESSION_ID
        if max(len(link), len(user), len(conn)) > limits.ID_LENGTH:
            raise BadPacket("too_long", f"a link, user or session id is over {limits.ID_LENGTH}")
        addresses = _texts(
            request, "Framed-IP-Address", "Framed-IPv6-Address", "Framed-IPv6-Prefix"
        )
        address = next((each for each in addresses if each not in _NOT_AN_ADDRESS), None)
        details = self._class(request), address, _context(request, address)
        times = _number(request, _SESSION_TIME), _number(request, _TIMESTAMP)
        return AcctRecord(status, via, delay, link, user, conn, *details, *times)

    def _via(self, request: Packet, sender: str, client: RadiusClient) -> str:
        """`SERVER@SENDER`, or only an address if CoA goes straight to the access server."""
        for server in _texts(request, "NAS-IP-Address", "NAS-IPv6-Address"):
            if server == sender:
                return sender
            if server not in _NOT_A_SERVER:
                proxied = client.proxy or _PROXY_STATE in request
                direct = proxied and self._settings.client_at(server)
                return server if direct else f"{server}@{sender}"
        via = f"{_NAMED}{name}@{sender}" if (name := _verbatim(request, "NAS-Identifier")) else ""
        return via if 0 < len(via) <= limits.ID_LENGTH else sender

    def name_link(self, value: str) -> str:
        """`MAC:SSID` may stand for a link as a whole, by its MAC address, or by its SSID."""
        parts = [part for part in split_station(value) or () if part]
        for key in normal_spelling(value), *parts:
            if key in self._link_names:
                return self._link_names[key]
        levels = [_topic_level(each) for each in (*parts, value)]
        # If none matches, the daemon reports that; or it has a newer configuration than ours.
        return next(filter(self._settings.config.entry_for, levels), levels[0])

    def _class(self, request: Packet) -> str | None:
        """A request may have many values of Class. One that the configuration knows comes first."""
        source = self._settings.user_class
        values = [
            source.names.get(normal_spelling(value), value)
            for value in _texts(request, *source.attributes)
        ]
        return next((each for each in values if each in self._classes), None) or (
            values[0][: limits.ID_LENGTH] if values else None
        )


def coa_host(via: str) -> str:
    return via.rpartition("@")[2]


def identification(via: str, conn: str, context: str | None) -> list[tuple[str, object]]:
    """The attributes by which an access server finds a session, spelled as it sent them."""
    attributes: list[tuple[str, object]] = []

    def add_text(name: str, escaped: str) -> None:
        if 0 < len(value := unquote_to_bytes(escaped)) <= 253:
            attributes.append((name, value))

    def add_address(text: str, version_4: str, version_6: str) -> None:
        with suppress(ValueError):
            address = ip_address(text)
            attributes.append((version_4 if address.version == 4 else version_6, str(address)))

    add_text("Acct-Session-Id", "" if conn == NO_SESSION_ID else conn)
    for key, _, value in (part.partition("=") for part in (context or "").split("&")[:3]):
        if key == "ip":
            add_address(value, "Framed-IP-Address", "Framed-IPv6-Address")
        elif key in _CONTEXT:
            add_text(_CONTEXT[key], value)
    if (server := via.rpartition("@")[0]).startswith(_NAMED):
        add_text("NAS-Identifier", server.removeprefix(_NAMED))
    elif server:
        add_address(server, "NAS-IP-Address", "NAS-IPv6-Address")
    return attributes


def _context(request: Packet, address: str | None) -> str | None:
    """It has the address too, since the rate's `address` may be that of an earlier session."""
    parts = [f"ip={address}"] if address else []
    for key, name in _CONTEXT.items():
        if value := _verbatim(request, name):
            parts.append(f"{key}={value}")
            if len("&".join(parts)) > limits.ID_LENGTH:
                parts.pop()
    return "&".join(parts) or "-"  # which replaces that of an earlier session


def _name(request: Packet, source: NameSource, what: str) -> str:
    if name := next(_texts(request, *source.attributes), None):
        return name
    raise BadPacket(f"no_{what}", f"no {' or '.join(source.attributes)}; set {what}_from")


def _texts(request: Packet, *names: str) -> Iterator[str]:
    """Each value that isn't blank. Some equipment pads them with NULs or spaces."""
    for name in names:
        try:
            values = request.get(name, ())
        except ValueError:  # its length doesn't suit its type
            continue
        for value in values:
            text = value.decode(errors="backslashreplace") if type(value) is bytes else str(value)
            if text := text.strip("\0 "):
                yield text


def _verbatim(request: Packet, name: str) -> str:
    """The first value, in a form that gives its bytes back."""
    values = request.get(request.dict[name].code)
    return _UNSAFE.sub(lambda byte: b"%%%02X" % byte[0][0], values[0]).decode() if values else ""


def _number(request: Packet, code: int) -> int | None:
    values = request.get(code)
    return int.from_bytes(values[0]) if values and len(values[0]) == 4 else None


def _topic_level(text: str) -> str:
    if text == PROBE_LINK:
        return text.replace("_", "%5F")
    return "".join(each if is_level(each) and each != "%" else quote(each, "") for each in text)
