"""How attributes name the link, the user, the class and the access server."""

from ipaddress import ip_address

import pytest

from tests.controller.gateways.radius.memory import LINKS, NAS, OTHER_NAS, SECTOR, Hotspot
from tests.controller.gateways.radius.packets import INTERIM, ON, START, STOP

MAC = "AA-BB-CC-00-11-2F"
SPELLINGS = [MAC, "aa:bb:cc:00:11:2f", "aabb.cc00.112f", "AABBCC00112F", "aabbcc-00112f\0"]


def test_a_start_is_an_arrival():
    hotspot = Hotspot()
    hotspot.account(START, "u", plan="gold", ip="10.0.0.9", session="81a")
    details = {"class": "gold", "address": "10.0.0.9", "via": NAS, "context": "ip=10.0.0.9&mac=u"}
    assert hotspot.events == [
        ("sector-1", {"event": "arrival", "user": "u", "conn": "81a", **details})
    ]


def test_every_spelling_of_a_mac_is_one_user_and_each_coa_has_its_own():
    hotspot = Hotspot()
    for number, spelling in enumerate(SPELLINGS):
        hotspot.account(START, spelling, session=str(number))
        assert hotspot.users() == {"sector-1": {MAC}}
        assert hotspot.settle()[-1]["calling"] == spelling.encode()


@pytest.mark.parametrize(
    ("called", "links", "link_map", "link"),
    [
        (f"{MAC}:sector-3", LINKS, {}, "sector-3"),
        (f"{MAC}:Guest", LINKS, {"aa:bb:cc:00:11:2f": "sector-4"}, "sector-4"),
        ("aa:bb:cc:00:11:2f:Guest", LINKS, {"Guest": "cell-1", f"{MAC}:Guest": "cell-2"}, "cell-2"),
        (f"{MAC}:Caf\xe9: upstairs", LINKS, {"Caf\xe9: upstairs": "cell-1"}, "cell-1"),
        ("aabbcc00112f:Guest", {"*": SECTOR}, {}, MAC),
        (f"{MAC}:Guest", {"aabb.cc00.112f": SECTOR}, {}, "aabb.cc00.112f"),
        ("ge-0/0/1#5+%", {"*": SECTOR}, {}, "ge-0%2F0%2F1%235%2B%25"),
        ("_probe", {"*": SECTOR}, {}, "%5Fprobe"),
    ],
)
def test_the_link(called, links, link_map, link):
    hotspot = Hotspot(links, link_map=link_map)
    hotspot.account(START, "u", called)
    assert hotspot.users() == {link: {"u"}}


def test_other_attributes_and_maps():
    hotspot = Hotspot(
        link_from="nas-port",
        link_map={"7": "sector-7"},
        user_from="User-Name",
        user_map={"bob@isp": "bob"},
        class_from="Filter-Id",
        class_map={"100M": "gold"},
    )
    hotspot.account(START, MAC, port=7, name="bob@isp", filter="100M")
    assert hotspot.retained["sector-7", "bob"].weight == 5


def test_the_known_class_is_found_among_others():
    hotspot = Hotspot()
    hotspot.account(START, "u", calling=None, name="bob", plan=[b"\x83\x01", "silver"])
    assert hotspot.retained["sector-1", "bob"].weight == 2


@pytest.mark.parametrize(
    ("attributes", "to", "named"),
    [
        ({"nas_ip": NAS, "nas_id": "x"}, NAS, {}),
        ({"nas_ip": OTHER_NAS, "proxy_state": b"1"}, OTHER_NAS, {}),
        ({"nas_ip": OTHER_NAS}, NAS, {"nas_ip": ip_address(OTHER_NAS).packed}),
        ({"nas_ip": "198.51.100.1", "proxy_state": b"1"}, NAS, {"nas_ip": b"\xc63d\x01"}),
        ({"nas_ip6": "2001:db8::1"}, NAS, {"nas_ip6": ip_address("2001:db8::1").packed}),
        ({"nas_ip": "127.0.0.1", "nas_id": "1.2.3.4"}, NAS, {"nas_id": b"1.2.3.4"}),
        ({"nas_id": "a@b%"}, NAS, {"nas_id": b"a@b%"}),
    ],
)
def test_coa_goes_only_to_a_client_and_names_the_server_behind_it(attributes, to, named):
    hotspot = Hotspot()
    hotspot.account(START, "u", **attributes)
    (coa,) = hotspot.settle()
    assert coa["to"] == (to, 3799)
    assert {key: value for key, value in coa.items() if key.startswith("nas")} == named


def test_accounting_on_through_a_proxy_clears_only_that_server():
    hotspot = Hotspot()
    hotspot.account(START, "a", nas_ip="10.0.0.1")
    hotspot.account(START, "b", nas_ip="10.0.0.2")
    hotspot.account(ON, nas_ip="10.0.0.1")
    assert hotspot.users() == {"sector-1": {"b"}}


@pytest.mark.parametrize("address", [{"ip": "10.0.0.9"}, {"ip6": "2001:db8::9"}])
def test_a_coa_names_the_session_as_before_after_a_restart(address):
    hotspot = Hotspot()
    sent = {"name": b"b\xf6b&mac=", "session": b"\x00%41\xff", "nas_id": b"ap 1"}
    hotspot.account(START, "aa:bb:cc:00:11:2f", **sent, **address)
    (before,) = hotspot.settle()
    hotspot.restart()
    (after,) = hotspot.settle()
    assert after | {"signature": 0} == before | {"signature": 0}
    packed = {key: ip_address(value).packed for key, value in address.items()}
    assert (sent | packed | {"calling": b"aa:bb:cc:00:11:2f"}).items() <= after.items()


def test_an_earlier_sessions_address_is_not_sent():
    hotspot = Hotspot()
    hotspot.account(START, "u", ip="10.0.0.9")
    hotspot.account(START, "u", ip="0.0.0.0", session="2")
    hotspot.take()
    hotspot.restart()
    assert [(coa["session"], coa.get("ip")) for coa in hotspot.settle()] == [(b"2", None)]


def test_a_server_that_sends_no_session_id():
    hotspot = Hotspot()
    hotspot.account(INTERIM, "u", session=None)
    assert ["session" in coa for coa in hotspot.settle()] == [False]
    hotspot.account(STOP, "u", session=None)
    assert hotspot.users() == {}
