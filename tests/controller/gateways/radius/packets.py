"""RADIUS packets made and read by hand, so that they share no code with the gateway."""

import hashlib
import hmac
import struct
from ipaddress import ip_address
from itertools import count

SECRET = b"not-for-the-logs"
START, STOP, INTERIM, ON, OFF = 1, 2, 3, 7, 8
CODES = {
    **{"name": 1, "nas_ip": 4, "port": 5, "ip": 8, "filter": 11, "plan": 25, "called": 30},
    **{"calling": 31, "nas_id": 32, "proxy_state": 33, "status": 40, "delay": 41, "session": 44},
    **{"age": 46, "timestamp": 55, "signature": 80, "port_id": 87, "nas_ip6": 95, "cause": 101},
    **{"ip6": 168, "vendor": 26},
}
VENDORS = {(14988, 8): "mikrotik", (14122, 7): "wispr_up", (14122, 8): "wispr_down"}
_identifiers = count()


def encode(**attributes):
    body = b""
    for key, values in attributes.items():
        for value in values if isinstance(values, list) else [] if values is None else [values]:
            if isinstance(value, int):
                value = value.to_bytes(4)
            elif isinstance(value, str):
                value = ip_address(value).packed if "ip" in key else value.encode()
            body += bytes([CODES[key], len(value) + 2]) + value
    return body


def signed(body, code=4, identifier=None, secret=SECRET, vector=bytes(16)):
    identifier = next(_identifiers) % 256 if identifier is None else identifier
    head = struct.pack("!BBH", code, identifier, 20 + len(body))
    return head + hashlib.md5(head + vector + body + secret).digest() + body


def with_message_authenticator(body, code=4, vector=bytes(16), secret=SECRET):
    head = struct.pack("!BBH", code, 9, 38 + len(body))
    mac = hmac.digest(secret, head + vector + body + encode(signature=bytes(16)), "md5")
    body += encode(signature=mac)
    return signed(body, code, 9) if code == 4 else head + vector + body


def request(status, user=None, link="sector-1", **more):
    usual = {"calling": user, "called": link, "session": f"{user}-1"} if user else {}
    return signed(encode(status=status, **usual | more))


def answer(to, cause=None, secret=SECRET):
    """An ACK, or a NAK with that cause. 0 gives a NAK with none."""
    code = to[0] + (1 if cause is None else 2)
    return signed(encode(cause=cause or None), code, to[1], secret, to[4:20])


def is_answer(data, to, secret=SECRET):
    return data == signed(data[20:], 5, to[1], secret, to[4:20])


def decode(data):
    """The last value of each attribute. Those of vendors are under their own names."""
    names, found, at = {code: key for key, code in CODES.items()}, {"code": data[0]}, 20
    while at < len(data):
        key, value = names[data[at]], data[at + 2 : at + data[at + 1]]
        if key == "vendor":
            key, value = VENDORS.get(struct.unpack("!IB", value[:5]), key), value[6:]
        found[key], at = value, at + data[at + 1]
    return found
