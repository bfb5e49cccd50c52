"""Which packets are answered, and that no packet can stop the gateway."""

import hmac

import pytest

from tests.controller.gateways.radius.fuzz import fuzz
from tests.controller.gateways.radius.memory import Hotspot
from tests.controller.gateways.radius.packets import (
    SECRET,
    START,
    encode,
    is_answer,
    request,
    signed,
    with_message_authenticator,
)

BODY = encode(status=START, calling="u", called="sector-1", session="1")


@pytest.mark.parametrize(
    "data",
    [signed(BODY), signed(BODY) + bytes(7), with_message_authenticator(BODY)],
    ids=["plain", "padded", "with a Message-Authenticator"],
)
def test_an_authentic_request_is_answered(data):
    hotspot = Hotspot()
    assert is_answer(hotspot.hear(data), data)
    assert hotspot.users() == {"sector-1": {"u"}}


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (signed(BODY, secret=b"guess"), "bad_authenticator"),
        (with_message_authenticator(BODY, secret=b"guess"), "bad_authenticator"),
        (signed(b"", code=12), "bad_authenticator"),
        (signed(BODY, code=1), "not_accounting"),
        (b"", "malformed"),
        (signed(BODY)[:-1], "malformed"),
        (signed(BODY[:-1]), "malformed"),
        (signed(BODY + b"\x01\x00"), "malformed"),
        (signed(BODY + b"\x01"), "malformed"),
        (signed(BODY + encode(plan=[bytes(250)] * 17)), "malformed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_other_is_dropped_and_counted(data, reason):
    hotspot = Hotspot()
    assert hotspot.hear(data) is None
    assert (+hotspot.core.dropped, hotspot.events) == ({reason: 1}, [])


def test_only_clients_are_answered_and_the_narrowest_network_gives_the_secret():
    clients = [
        {"address": "10.0.0.0/8", "secret_file": "other"},
        {"address": "10.1.0.0/16", "secret_file": "secret"},
    ]
    hotspot = Hotspot(clients=clients)
    senders = "10.1.2.3", "10.2.2.3", "11.1.2.3", "2001:db8::1"
    assert [bool(hotspot.hear(signed(BODY), each)) for each in senders] == [1, 0, 0, 0]
    assert +hotspot.core.dropped == {"bad_authenticator": 1, "unknown_client": 2}


def test_proxy_states_come_back_in_order():
    data = request(START, "u", proxy_state=[b"\x00\xff", b"0x41"])
    assert Hotspot().hear(data)[20:] == encode(proxy_state=[b"\x00\xff", b"0x41"])


def test_status_server_is_answered():
    data = with_message_authenticator(b"", code=12, vector=bytes(range(16)))
    reply = Hotspot().hear(data)
    assert is_answer(reply, data)
    assert reply[22:] == hmac.digest(
        SECRET, reply[:4] + data[4:20] + reply[20:22] + bytes(16), "md5"
    )


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (request(START, "u", link=None), "no_link"),
        (request(START, "u", calling=" "), "no_user"),
        (request(START, "u", link="/" * 100), "too_long"),
        (request(15, "u"), "other_status"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_request_of_no_use_is_answered_so_that_it_stops_coming(data, reason):
    hotspot = Hotspot()
    assert is_answer(hotspot.hear(data), data)
    assert (+hotspot.core.ignored, hotspot.events) == ({reason: 1}, [])


def test_fuzzing():
    counts = fuzz(seed=1, packets=1_500)
    assert min(counts[key] for key in ("malformed", "bad_authenticator", "events", "ack")) > 10
