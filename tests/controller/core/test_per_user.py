"""Per-user links in the engine. The rule itself is tested under `policies/`."""

import math
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headend.controller.core.inputs import (
    BacklogEnds,
    BacklogStarts,
    MessagesLost,
    SavingFails,
    SavingWorks,
    StateLost,
)
from headend.controller.core.outputs import RateCleared
from headend.policies.terms import Terms
from tests.controller.harness import (
    Core,
    arrivals,
    capacity,
    departures,
    event,
    message,
    presence,
    snapshot,
)

LINK = Terms(12e6, 2, 12, 60, 4)
TOKEN = 60
CLASSES = {"gold": {"weight": 3}, "basic": {"max_rate": "1.5 Mbps"}}
STEPS = {"steps": ["1M", "2M", "3M", "6M"]}


def per_user(**settings):
    core = Core(LINK, sharing="per-user", **settings)
    core.send(snapshot([]))
    return core


def in_force(rates):
    wire = {}
    for rate in rates:
        wire.pop(rate.user, None)
        if not isinstance(rate, RateCleared):
            wire[rate.user] = rate.rate_bps
    return wire


def test_a_rate_is_in_the_reply_carries_the_users_details_and_ends_with_the_user():
    core = per_user(classes=CLASSES)
    details = {"conn": 7, "address": "192.0.2.9", "via": "nas-1", "class": "basic"}
    core.send(event("arrival", "u", reply_to="r", **details))
    (first,) = core.rates
    assert (first.conn, first.address, first.via) == ("7", "192.0.2.9", "nas-1")
    assert (first.reason, first.min_rate_bps, first.max_rate_bps) == ("arrival", 1e6, 1.5e6)
    assert core.answers[0][1] == {"user": "u", "admitted": True, "rate_bps": first.rate_bps}
    core.wait(20 * TOKEN)
    core.restart()
    count, retunes = len(core.rates), core.link.statistics.retunes
    core.send(event("heartbeat", "u"), event("heartbeat", "u", address="192.0.2.10"))
    (moved,) = core.rates[count:]
    assert (moved.address, moved.via, moved.rate_bps) == ("192.0.2.10", "nas-1", 1.5e6)
    assert (moved.seq, core.link.statistics.retunes) == (core.rates[-2].seq + 1, retunes)
    core.send(event("departure", "u"))
    assert core.rates[-1] == RateCleared("a", "u")
    assert {update.channels for update in core.updates} == {12}


@pytest.mark.parametrize("value", [{"a": 1}, [1], True, "", "x" * 300, 1.5])
def test_details_that_do_not_suit_are_ignored_and_the_user_is_counted(value):
    core = per_user()
    core.send(event("arrival", "u", address=value, via=value, **{"class": value}))
    assert [(rate.address, rate.via) for rate in core.rates] == [(None, None)]


def settled(core):
    core.wait(200 * TOKEN)
    return in_force(core.rates)


def test_shares_follow_weights_ceilings_and_a_reload_of_classes():
    core = per_user(classes=CLASSES)
    kinds = {"g": "gold", "b": "basic", "x": "unknown", "y": None, "z": None}
    core.send([event("arrival", user, **{"class": kind}) for user, kind in kinds.items()])
    shares = {"g": 5.25e6, "b": 1.5e6, "x": 1.75e6, "y": 1.75e6, "z": 1.75e6}
    assert settled(core) == pytest.approx(shares, rel=0.08)
    core.reload(LINK, sharing="per-user", classes={"gold": {"max_rate": "2 Mbps"}})
    assert in_force(core.rates)["g"] <= 2e6
    assert settled(core) == pytest.approx(dict.fromkeys("bxyz", 2.5e6) | {"g": 2e6}, rel=0.08)
    assert {rate.user: rate.max_rate_bps for rate in core.rates}["b"] == 6e6


def test_a_warm_up_is_the_minimum_and_a_pin_keeps_room_as_for_that_many_users():
    core = per_user(warmup=100, presence=True)
    core.step(message(arrivals("ab")), presence("device"))
    assert min(settled(core).values()) > 3.5e6
    core.step(message({"pin": 6, "seconds": 600}, kind="control"))
    assert sum(in_force(core.rates).values()) <= 6e6
    assert core.rates[-1].reason == "pin"
    assert min(settled(core).values()) > 3.5e6
    core.step(MessagesLost())
    assert in_force(core.rates) == dict.fromkeys(["a", "b", "device"], 1e6)
    assert core.rates[-1].reason == "warmup"


def test_a_reload_between_the_two_kinds_gives_and_takes_away_every_rate():
    core = Core(LINK)
    core.send(snapshot("abc"))
    core.reload(LINK, sharing="per-user")
    assert (core.channels, set(in_force(core.rates))) == (12, set("abc"))
    assert min(settled(core).values()) > 3.5e6
    core.restart()
    core.reload(LINK)
    assert (in_force(core.rates), core.channels) == ({}, 12)
    core.restart()
    assert set(core.engine.rates_to_restore({})) == set(core.rates[-3:])
    core.wait(20 * TOKEN)
    assert core.channels < 6


@pytest.mark.parametrize("running", [True, False])
def test_a_link_that_is_released_keeps_no_rates(running):
    core = per_user()
    core.send(arrivals("ab"))
    if running:
        core.reload(LINK, name="other")
    else:
        core.profiles = Core(LINK, name="other").profiles
        core.restart()
    assert in_force(core.rates) == {}


def test_a_link_first_seen_after_state_was_lost_has_an_empty_pool():
    core = Core(LINK, sharing="per-user")
    core.step(StateLost())
    core.send(arrivals("ab"))
    assert in_force(core.rates) == {"a": 1e6, "b": 1e6}


def test_rates_that_the_state_does_not_know_are_cleared_and_those_that_arrived_are_left():
    core = per_user()
    core.send(arrivals("ab"))
    sent = {rate.user: (rate.epoch, rate.seq, rate.rate_bps) for rate in core.rates}
    known = {"a": {"a": sent["a"], "stray": ("old", 1, 5e6)}, "gone": {"u": ("old", 1, 5e6)}}
    due = core.engine.rates_to_restore(known)
    assert {(rate.link, rate.user, isinstance(rate, RateCleared)) for rate in due} == {
        ("a", "stray", True),
        ("gone", "u", True),
        ("a", "b", False),
    }


USERS = st.integers(0, 14).map(str)
KINDS = st.sampled_from(["arrival", "arrival", "departure", "heartbeat"])
EVENTS = st.one_of(
    st.builds(
        lambda *e: event(*e[:2], **{"class": e[2]}), KINDS, USERS, st.sampled_from([None, *CLASSES])
    ),
    st.builds(lambda *e: event(*e), KINDS, USERS),
    st.builds(snapshot, st.sets(USERS, max_size=6)),
    st.builds(capacity, st.sampled_from([0, 4e6, 9.5e6, 12e6, 12e6])),
)
CONFIGS = st.sampled_from([{}, {"classes": CLASSES}, STEPS, STEPS | {"classes": CLASSES}])
INPUTS = [BacklogStarts(), BacklogEnds(), MessagesLost(), StateLost(), SavingFails(), SavingWorks()]
BATCH = st.tuples(st.just("events"), st.lists(EVENTS, min_size=1, max_size=4))
ACTIONS = st.one_of(
    *(BATCH, BATCH, BATCH),
    st.tuples(st.just("wait"), st.sampled_from([0.5, 60, 200, 1000])),
    st.tuples(st.just("input"), st.sampled_from([*INPUTS, BacklogEnds(), SavingWorks()])),
    st.tuples(st.just("reload"), CONFIGS),
    st.tuples(st.just("crash"), st.integers(0, 30)),
)


class Subscriber:
    """Holds every message that it hears to the promises."""

    def __init__(self):
        self.rates, self.known, self.retunes, self.bps = {}, {}, defaultdict(list), 12e6

    def hear(self, rate):
        if isinstance(rate, RateCleared):
            for held in self.rates, self.known, self.retunes:
                held.pop(rate.user, None)
            return
        old = self.rates.get(rate.user, 0)
        self.rates[rate.user] = rate.rate_bps
        self.known[rate.user] = rate.epoch, rate.seq, rate.rate_bps
        assert rate.min_rate_bps <= rate.rate_bps
        if rate.rate_bps > old:
            assert self.has_room()
        if old and old != rate.rate_bps:
            times = self.retunes[rate.user]
            times.append(rate.ts)
            for count, start in enumerate(reversed(times), 1):
                assert count <= LINK.bucket + (rate.ts - start) / TOKEN + 1e-6

    def has_room(self):
        return sum(self.rates.values()) <= self.bps or set(self.rates.values()) <= {1e6}


@settings(max_examples=200)
@given(CONFIGS, st.lists(ACTIONS, min_size=20, max_size=60))
def test_the_promises_hold_at_every_message(config, actions):
    core, wire = per_user(warmup=20, **config), Subscriber()
    for kind, detail in actions:
        heard = len(core.rates)
        if kind == "events":
            core.step(*map(message, detail))
            reports = [item["bps"] for item in detail if item["event"] == "capacity"]
            wire.bps = reports[-1] if reports else wire.bps
        elif kind == "wait":
            core.wait(detail)
        elif kind == "input":
            core.step(detail)
        elif kind == "reload":
            core.reload(LINK, sharing="per-user", warmup=20, **detail)
        else:
            core.restart()
        for rate in core.rates[heard:]:
            wire.hear(rate)
        assert wire.has_room()
        assert wire.rates.keys() == core.link.roster.members().keys()
        assert core.saved().links["a"][1].everything() == core.link.roster.everything()
        assert core.channels == 12
        # The last-token rule
        above = [m.grant for m in core.link.roster.members().values() if m.grant.rate > 1e6]
        assert all(g.tokens + (core.now - g.tokens_at) / TOKEN >= 1 - 1e-9 for g in above)
        assert core.link.sharing.tokens(core.now) >= -1e-9


@settings(max_examples=200)
@given(CONFIGS, st.lists(ACTIONS, min_size=20, max_size=40), st.floats(0, 1))
def test_rates_fit_all_the_way_back_from_a_crash_that_lost_any_tail(config, actions, arrived):
    core, wire = per_user(**config), Subscriber()
    for kind, detail in actions:
        if kind == "events":
            core.step(*(message(item) for item in detail if item["event"] != "capacity"))
        elif kind == "wait":
            core.wait(detail)
    for rate in core.rates[: math.floor(arrived * len(core.rates))]:
        wire.hear(rate)
    core.restart()
    wire.retunes.clear()
    for rate in core.engine.rates_to_restore({"a": dict(wire.known)}):
        wire.hear(rate)
    assert wire.rates == in_force(core.rates)


def test_without_a_look_at_the_broker_a_recent_clear_is_still_sent_again():
    core = per_user()
    core.send(arrivals("ab"), departures("a"))
    core.wait(500)
    core.send(arrivals("c"), departures("b"))
    core.restart()
    core.send(arrivals("d"), departures("d"))
    due = core.engine.rates_to_restore({})
    assert [sorted(rate.user for rate in due[:2]), due[2].user] == [["b", "d"], "c"]


def test_a_rate_carries_the_weight_and_the_feeds_context():
    core = per_user(classes=CLASSES)
    core.send(event("arrival", "u", context="Ann", **{"class": "gold"}), event("heartbeat", "u"))
    core.restart()
    rate = core.link.rate_update("u", "")
    assert (rate.context, rate.weight) == ("Ann", 3)


def test_a_new_capacity_is_published_under_the_same_seq():
    core = per_user()
    first = core.updates[-1]
    core.send(capacity(6e6))
    assert (core.updates[-1].seq, core.updates[-1].capacity_bps) == (first.seq, 6e6)


def test_a_user_who_turns_up_after_state_was_lost_gets_no_new_bucket():
    """It may have spent its tokens just before. The pool refills sooner, from the other users."""
    core = Core(LINK, sharing="per-user")
    core.step(StateLost())
    core.send(snapshot(range(6)))
    core.restart()
    core.wait(TOKEN)
    core.send(snapshot(range(7)))
    for bps in (12e6, 7e6) * 10:
        core.wait(TOKEN / 10)
        core.send(capacity(bps))
    retunes = [sum(rate.user == str(user) for rate in core.rates) - 1 for user in range(7)]
    assert 0 < max(retunes) <= core.now / TOKEN


def test_an_address_alone_is_kept():
    core = per_user()
    core.send(event("arrival", "u", address="192.0.2.9"))
    assert core.rates[-1].address == "192.0.2.9"


def test_a_user_who_leaves_and_returns_in_one_batch_gets_a_rate():
    core = per_user()
    core.send(arrivals("uv"), [event("departure", "u"), event("arrival", "u", conn=2)])
    last = [rate for rate in core.rates if rate.user == "u"][-1]
    assert (last.conn, last.reason) == ("2", "arrival")


def test_a_rate_that_was_just_cleared_is_cleared_again_after_a_crash():
    core = per_user()
    core.send(arrivals("uv"), departures("u"), departures("v"))
    assert {rate.user for rate in core.engine.rates_to_restore({})} == {"u", "v"}


def test_a_user_who_is_left_alone_after_a_fade_is_soon_raised():
    core = per_user()
    core.send(arrivals("uv"), capacity(8e6))
    assert core.rates[-1].reason == "capacity"
    core.send(departures("u"))
    core.wait(10 * TOKEN)
    assert (core.rates[-1].reason, core.link.sharing.users_that_fit) == ("slack", 8)


def test_a_reload_of_the_capacity_alone_reaches_the_count():
    core = per_user()
    core.reload(Terms(24e6, 2, 12, 60, 4), sharing="per-user")
    assert core.updates[-1].rate_bps == 2e6
