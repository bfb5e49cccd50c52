"""What the shaper decides, with no kernel."""

import random
from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headend.controller.core.outputs import RateCleared
from headend.controller.gateways.shaper import tree
from headend.controller.gateways.shaper.addresses import parse_prefixes
from headend.controller.gateways.shaper.plan import DevicePlan, DeviceState
from headend.controller.gateways.shaper.shares import Shares
from headend.controller.gateways.shaper.steps import (
    HtbClass,
    Jump,
    LeafQdisc,
    Match,
    U32Node,
    address_offset,
)
from tests.controller.gateways.shaper.router import follow, rate, settings


class Planner:
    """It keeps the parts that the steps would leave in the kernel."""

    def __init__(self, parts=(), **shape):
        self.shares, self.parts = Shares(settings(**shape)), dict(parts)
        found = DeviceState("lan", mtu=1500, parts=list(self.parts.values()))
        self.plan = DevicePlan(found, ["download"], self.shares)

    def hear(self, *changes):
        return self.do(follow(self.plan, self.shares, changes))

    def do(self, steps):
        for step in steps:
            place = step.part.words()[:2]
            assert (self.parts.pop(place, None) is None) == (step.verb == "add")
            if step.verb != "del":
                self.parts[place] = step.part
            elif isinstance(step.part, HtbClass):
                self.parts.pop(LeafQdisc(step.part.id, 0, 0).words()[:2], None)
        return [f"{step.verb} {type(step.part).__name__}" for step in steps]

    def all(self, kind):
        return [part for part in self.parts.values() if isinstance(part, kind)]

    def class_of(self, address):
        (id,) = [m.class_id for m in self.all(Match) if m.prefix in parse_prefixes(address)]
        return next(each for each in self.all(HtbClass) if each.id == id)

    def mbps(self, address):
        return self.class_of(address).rate * 8e-6


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" 192.0.2.9 ", "192.0.2.9/32"),
        ("192.0.2.9/24", "192.0.2.9/32"),
        ("192.0.2.8/255.255.255.248", "192.0.2.8/29"),
        ("::FFFF:192.0.2.9, 192.0.2.9", "192.0.2.9/32"),
        ("192.0.2.9,2001:DB8:0:100::/56", "192.0.2.9/32 2001:db8:0:100::/56"),
        ("fe80::1%eth1", "fe80::1/128"),
    ],
)
def test_addresses_as_they_are_written(text, expected):
    assert " ".join(map(str, parse_prefixes(text))) == expected


@pytest.mark.parametrize(
    "text", ["0.0.0.0", "::/0", "10.0.0.0/8", "224.0.0.1", "010.0.0.1", "cm-42", "10.0.0.1; reboot"]
)
def test_a_user_with_a_bad_address_or_none_gets_no_class(text):
    planner = Planner()
    assert planner.hear(rate("a", text), rate("b", None)) == ["add RootQdisc"]
    assert planner.shares.unshaped == {("x", "a"): "bad_address", ("x", "b"): "no_address"}
    planner.hear(rate("a", "10.0.0.1"), RateCleared("x", "b"))
    assert (planner.mbps("10.0.0.1"), planner.shares.unshaped) == (2, {})


@given(st.text("0123456789abf:./%, ", max_size=30) | st.text() | st.ip_addresses().map(str))
def test_any_text_is_refused_or_prints_as_it_reads(text):
    try:
        prefixes = parse_prefixes(text)
    except ValueError:
        return
    assert parse_prefixes(" ".join(map(str, prefixes))) == prefixes


def test_a_retune_is_one_change_in_place_and_the_last_to_leave_takes_the_link():
    planner = Planner()
    planner.hear(rate("a", "10.0.0.1"))
    assert planner.hear(rate("a", "10.0.0.1", 8)) == ["change HtbClass"]
    assert planner.class_of("10.0.0.1") == HtbClass(2, 1, 1_000_000, 3_750_000, 1600)
    assert planner.hear(rate("a", "10.0.0.1", 8)) == []
    assert planner.hear(RateCleared("x", "a")) == ["del Match", "del HtbClass", "del HtbClass"]


def test_a_hard_cap_lends_nothing_and_other_links_are_left_out():
    planner = Planner(hard_cap=True, links=["north-*"])
    planner.hear(rate("a", "10.0.0.1", 8, "north-1"), rate("b", "10.0.0.1", 1, "south-1"))
    assert [(each.rate, each.ceil) for each in planner.all(HtbClass)[1:]] == [(10**6, 10**6)]


def test_lending_goes_by_weight_over_the_lightest_present():
    planner = Planner()
    planner.hear(rate("a", "10.0.0.1", weight=300), rate("b", "10.0.0.2", weight=100))
    assert planner.class_of("10.0.0.1").quantum == 3 * 1600
    planner.hear(rate("c", "10.0.0.3", weight=50))
    assert planner.class_of("10.0.0.1").quantum == 6 * 1600
    planner.hear(RateCleared("x", "c"), rate("d", "10.0.0.4", link="y", weight=0))
    assert planner.class_of("10.0.0.1").quantum == 3 * 1600


@pytest.mark.parametrize("link", ["x", "y"])
def test_an_address_is_its_latest_takers_until_that_one_leaves(link):
    planner = Planner()
    planner.hear(rate("old", "10.0.0.1", 2))
    assert "change Match" in planner.hear(rate("new", "10.0.0.1", 4, link))
    assert planner.hear(rate("old", "10.0.0.1", 8)) == []
    assert (planner.mbps("10.0.0.1"), len(planner.all(HtbClass))) == (4, 2)
    assert planner.shares.unshaped == {("x", "old"): "address_taken"}
    planner.hear(RateCleared(link, "new"))
    assert (planner.mbps("10.0.0.1"), planner.shares.unshaped) == (8, {})


def test_a_restart_changes_only_what_differs():
    before = Planner()
    before.hear(*(rate(str(n), f"10.0.0.{n}", link="xy"[n % 2]) for n in range(1, 6)))
    rates = [rate(str(n), f"10.0.0.{n}", 2 + (n == 3), "xy"[n % 2]) for n in (4, 3, 2, 1)]
    assert Planner(before.parts).hear(*rates) == ["change HtbClass", "del Match", "del HtbClass"]


@pytest.mark.parametrize(("hard_cap", "ceil"), [(False, 3_750_000), (True, 125_000)])
def test_leftovers_drop_to_the_minimum(hard_cap, ceil):
    before = Planner(hard_cap=hard_cap)
    before.hear(rate("a", "10.0.0.1", 8))
    after = Planner(before.parts)
    after.plan.trees[0].lower_leftovers(1e6, hard_cap)
    assert after.do(after.plan.take_steps()) == ["change HtbClass"]
    assert after.class_of("10.0.0.1") == HtbClass(2, 1, 125_000, ceil, 1600)


def test_users_wait_for_a_class_id(monkeypatch):
    monkeypatch.setattr(tree, "CLASS_IDS", range(0x4843, 0x4847))
    planner = Planner()
    planner.hear(*(rate(str(n), f"10.0.0.{n}", n) for n in (1, 2, 3)))
    assert [each.id for each in planner.all(HtbClass)] == [0x4843, 0x4844, 0x4846]
    assert list(planner.plan.trees[0].waiting) == [("x", "3")]
    planner.hear(RateCleared("x", "1"))
    assert (planner.mbps("10.0.0.3"), planner.plan.trees[0].waiting) == (3, {})


@pytest.mark.parametrize(
    "pattern",
    [
        lambda n, _: str(ip_address("100.64.0.0") + n),
        lambda n, _: str(ip_address("10.0.0.2") + 256 * n),
        lambda n, _: f"2001:db8:{n:x}::2",
        lambda n, _: f"2001:db8:{n >> 8:x}:{n & 255:x}00::/56",
        lambda _, rng: str(ip_address("2001:db8::") + rng.getrandbits(64)),
    ],
    ids=["pool", "subnets", "same-end", "delegated", "random"],
)
def test_a_packet_meets_few_filters_among_thousands(pattern):
    rng, shares, buckets = random.Random(1), Shares(settings()), {}
    plan = DevicePlan(DeviceState("lan", mtu=1500), ["download"], shares)
    steps = follow(plan, shares, [rate(str(n), pattern(n, rng)) for n in range(5000)])
    nodes = sorted((s.part for s in steps if isinstance(s.part, U32Node)), key=lambda n: n.node)
    for node in nodes:
        buckets.setdefault((node.table, node.bucket), []).append(node)

    def tried(match, place=(0, 0)):
        for number, node in enumerate(buckets[place], 1):
            if node is match:
                return number
            if isinstance(node, Jump):
                byte = match.prefix.packed[node.offset - address_offset(match.version, False)]
                return number + tried(match, (node.target, byte))
        pytest.fail("no filter matches")

    counts = [tried(node) for node in nodes if isinstance(node, Match)]
    assert len(counts) == 5000
    assert max(counts) <= 30
