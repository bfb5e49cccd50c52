"""Who counts as present, on ordinary and untidy feeds."""

import pytest

from headend.controller import limits
from headend.controller.core.inputs import BacklogEnds
from headend.controller.mqtt.payloads import Message
from headend.policies.terms import Terms
from tests.controller.harness import LARGE, Core, arrivals, event, heartbeats, presence, snapshot

STAY = 180  # seconds, on the small link


def test_the_departure_of_an_old_connection_is_ignored():
    core = Core()
    core.send(event("arrival", "u", conn=1), event("arrival", "u", conn=2))
    core.send(event("departure", "u", conn="1"))
    assert core.users == {"u"}
    core.send(event("departure", "u", conn="2"))
    assert core.users == set()


def test_repeats_and_strangers_change_nothing():
    core = Core()
    core.send(event("arrival", 7), event("arrival", "7"), event("departure", "nobody"))
    assert (core.users, core.link.statistics.arrivals) == ({"7"}, 1)
    core.send(*[event("departure", 7)] * 3, event("arrival", "next"))
    assert core.users == {"next"}


def test_a_heartbeat_counts_the_missed_but_not_the_departed_or_refused():
    core = Core()
    core.send(arrivals(range(11)), event("departure", 0))
    core.restart()
    core.send([event("heartbeat", user) for user in (0, 10, "missed")])
    assert core.users == {*map(str, range(1, 10)), "missed"}
    core.wait(301)
    core.send(event("heartbeat", 0))
    assert len(core.users) == 11
    assert core.channels == 10


@pytest.mark.parametrize(
    ("story", "present"),
    [
        ("arrival 1, arrival 2, departure 2, heartbeat 1", True),
        ("arrival 1, arrival 2, heartbeat 1, departure 2", True),
        ("arrival 1, arrival 2, heartbeat 1, departure 1", True),
        ("arrival 1, arrival 2, heartbeat 1, departure 2, departure 1", False),
        ("arrival 1, arrival 2, departure 2", False),
        ("arrival 1, arrival 2, departure 1, heartbeat 1, departure 2", False),
        ("arrival 1, arrival 2, departure 1, departure 2, heartbeat 1, heartbeat 2", False),
        ("arrival 1, arrival 2, departure 2, departure 1, heartbeat 1, heartbeat 2", False),
        ("arrival 1, heartbeat 2, departure 2", False),
        ("arrival 1, heartbeat 2, departure 1", True),
        ("arrival 1, departure 1, heartbeat 2", True),
        ("arrival 1, departure 1, heartbeat", False),
        ("arrival 1, departure, heartbeat 2", False),
        ("arrival, departure 5", False),
        ("departure 1, heartbeat 1", False),
        ("departure 1, heartbeat 2", True),
    ],
)
def test_a_user_with_several_connections(story, present):
    core = Core()
    for kind, *conn in map(str.split, story.split(", ")):
        core.send(event(kind, "u", conn=conn[0] if conn else None))
        core.restart()
    assert bool(core.users) == present


def test_a_user_who_reconnects_for_ever_takes_bounded_memory():
    core = Core()
    core.send([event("arrival", "u", conn=n) for n in (0, 1)], event("heartbeat", "u", conn=0))
    core.send([event("arrival", "u", conn=n) for n in range(2, 500)])
    assert len(core.link.roster.present["u"].older_conns) == 8
    core.send(event("departure", "u", conn=499))
    assert core.link.roster.present["u"].conn == "0"


def test_users_whom_an_old_snapshot_left_out_count_again_at_their_next_heartbeat():
    core = Core(LARGE)
    core.send(arrivals(range(10)), snapshot(["old"]), heartbeats(range(10)))
    assert (len(core.users), core.link.statistics.corrected) == (11, 21)


def test_only_presence_removes_a_presence_user():
    core = Core(LARGE, presence=True, expire_after=60)
    core.step(*map(presence, range(12)))
    core.send(snapshot(["other", 0]), event("departure", 1))
    assert len(core.users) == 13
    core.wait(100 * STAY)
    core.step(presence(0, b"Offline"), presence(1, b""), presence(2, b"sleeping"))
    assert (len(core.users), core.translator.invalid["invalid"]) == (10, 1)


@pytest.mark.parametrize("changed", [False, "devices/{link}/{user}"])
def test_presence_users_can_expire_once_a_reload_takes_their_topic_away(changed):
    core = Core(presence=True, expire_after=60)
    core.step(presence("silent"), presence("listed"))
    core.wait(1000)
    core.reload(presence=changed, expire_after=60)
    core.wait(59)
    core.send(event("heartbeat", "listed"))
    assert len(core.users) == 2
    core.restart()
    core.wait(5)
    assert core.users == {"listed"}


def test_retained_presence_is_not_a_surge_of_arrivals():
    core = Core(LARGE, presence=True)
    core.send(snapshot([]))
    load, seq = core.link.sharing.load(0), core.link.state.seq
    core.step(*(presence(user, b"ONLINE", retained=True) for user in range(500)))
    assert (len(core.users), core.channels) == (500, 100)
    assert (core.link.sharing.load(0), core.link.state.seq) == (load, seq + 1)


def test_a_link_whose_presence_cannot_be_read_holds_k_max():
    core = Core(presence=True)
    core.send(snapshot([]))
    core.step(BacklogEnds(presence_complete=False))
    core.send(snapshot([]))
    core.wait(100 * STAY)
    assert core.channels == 10
    core.step(BacklogEnds())
    assert core.channels == 4


def test_a_reset_removes_the_users_of_one_access_server():
    core = Core(presence=True)
    core.send(*(event("arrival", user, via="nas-1", conn=1) for user in "abc"))
    core.send(event("heartbeat", "c", via=2), event("arrival", "d"), event("reset", "", via="x"))
    core.step(presence("b"))
    core.send({"event": "reset", "via": "nas-1"})
    assert core.users == {"b", "c", "d"}
    core.restart()
    core.send({"event": "reset", "via": 2}, event("heartbeat", "a", via="nas-1", conn=2))
    assert core.users == {"a", "b", "d"}


@pytest.mark.parametrize(
    ("online", "offline"),
    [
        (b"Online\n", b'"OFFLINE"'),
        (b"true", b"False"),
        (b"1", b"0"),
        (b'{"state": "online"}', b'{"seen": 3, "State":"Offline"}'),
        (b'{"state": true}', b'{"state": 0}'),
    ],
)
def test_devices_report_in_their_own_words(online, offline):
    core = Core(presence=True)
    core.step(presence("a", online), presence("b", online), presence("a", offline))
    assert (core.users, core.translator.invalid["invalid"]) == ({"b"}, 0)


@pytest.mark.parametrize(
    "payload", [b"ready", b'{"state": "OFF"}', b"{}", b'{"state":""}', b"\xff"]
)
def test_an_unreadable_report_counts_the_device(payload):
    core = Core(presence=True)
    core.step(presence("a", payload))
    assert (core.users, core.translator.invalid["invalid"]) == ({"a"}, 1)


def test_a_device_under_spare_levels_stays_while_any_topic_is_online():
    core = Core(name="a", presence="+/+/{user}/online")
    core.step(Message("shop/door/cam/online", b"true"), Message("shop/yard/cam/online", b"false"))
    core.step(Message("shop/door/cam/status", b"false"), Message("x/y/bell/online", b"1"))
    assert core.users == {"cam", "bell"}
    core.step(Message("shop/door/cam/online", b"false"))
    assert core.users == {"bell"}


def test_a_repeated_online_is_neither_an_arrival_nor_a_departure():
    told_once, told_twice = (Core(Terms(1e7, 1, 10, 60, 10), presence=True) for _ in range(2))
    for core, repeats in (told_once, 1), (told_twice, 2):
        for number in range(repeats):
            core.step(presence("a", id=number + 1))
    assert told_twice.link.statistics.arrivals == 1
    assert told_twice.link.state.traffic == told_once.link.state.traffic


def test_a_device_can_leave_a_link_that_is_at_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "USERS_PER_LINK", 2)
    core = Core(presence=True)
    core.step(presence("a"), presence("b"), presence("c", b"offline"))
    assert (core.warming_up, core.translator.invalid["too_many_users"]) == (False, 0)
