"""Silence is evidence only where the feed has shown that it confirms users."""

import pytest

from headend.controller.core.inputs import BacklogEnds, BacklogStarts, MessagesLost
from tests.controller.harness import (
    LARGE,
    Core,
    arrivals,
    departures,
    event,
    heartbeats,
    message,
    presence,
    snapshot,
)

STAY = 180


def rounds(core, users, count, period=60):
    for _ in range(count):
        core.wait(period)
        core.send(heartbeats(users))


def test_with_no_heartbeats_nobody_expires():
    core = Core()
    core.send(arrivals(range(6)))
    core.wait(10_000 * STAY)
    assert (len(core.users), core.channels >= 6) == (6, True)


@pytest.mark.parametrize("period", [1, 60, 43_200])
def test_a_user_expires_after_four_missed_rounds_at_the_feeds_pace(period):
    core = Core()
    core.send(arrivals(range(8)))
    rounds(core, range(8), 3, period)
    core.restart()
    rounds(core, range(2), 3, period)
    assert len(core.users) == 8
    rounds(core, range(2), 2, period)
    assert (core.users, core.link.statistics.expired) == ({"0", "1"}, 6)
    core.wait(10 * 72 * (period > 1000))
    assert not core.link.roster.displaced


def test_lost_departures_expire_and_heartbeats_keep_a_long_stay():
    core = Core(LARGE)
    core.send(event("arrival", "long"))
    for user in range(300):
        core.send(event("arrival", user), event("heartbeat", "long"))
        core.wait(10)
        if user % 100:
            core.send(event("departure", user))
    assert (core.users, core.link.statistics.expired) == ({"long"}, 3)


def test_one_users_heartbeats_say_nothing_of_the_others():
    core = Core(LARGE)
    core.send(arrivals(range(20)))
    rounds(core, [0], 500)
    assert len(core.users) == 20


def test_departures_after_long_silences_show_that_not_everyone_is_confirmed():
    core = Core(LARGE)
    core.send(arrivals(range(30)))
    rounds(core, range(20), 3)
    core.send(departures(range(20, 29)))
    rounds(core, range(20), 50)
    assert "29" in core.users


@pytest.mark.parametrize("gaps", [[0, 0, 0], [0.01] * 20, [5], [3, 3000, 3]], ids=str)
def test_repeats_and_stray_heartbeats_are_not_a_pace(gaps):
    core = Core()
    core.send(arrivals(range(5)))
    for gap in gaps:
        rounds(core, range(5), 1, gap)
    core.wait(10_000)
    assert len(core.users) == 5


def test_a_backlog_of_heartbeats_is_not_a_pace():
    core = Core()
    core.step(message(arrivals(range(5))), BacklogStarts())
    rounds(core, range(5), 10, 1)
    core.step(BacklogEnds())
    core.wait(10_000)
    assert len(core.users) == 5


def test_when_the_whole_feed_stops_its_users_keep_their_room():
    core = Core()
    core.send(arrivals(range(8)))
    rounds(core, range(8), 3)
    core.wait(86400)
    assert (core.users, core.channels >= 8) == (set(), True)
    core.send(event("heartbeat", 0))
    core.wait(30)
    core.send(heartbeats(range(8)))
    assert (len(core.users), min(update.channels for update in core.updates)) == (8, 8)


def test_a_slower_pace_is_taken_at_once_and_a_faster_one_slowly():
    core = Core()
    core.send(arrivals(range(8)))
    rounds(core, range(8), 3)
    rounds(core, [0], 1, 200)
    assert core.link.members.heartbeats.interval == 200
    rounds(core, range(8), 3)
    assert 150 < core.link.members.heartbeats.interval < 260
    rounds(core, range(8), 60)
    assert core.link.members.heartbeats.interval == pytest.approx(60, abs=2)


def test_a_user_who_was_wrongly_expired_slows_the_pace():
    core = Core(LARGE)
    core.send(arrivals(range(21)))
    rounds(core, range(20), 30)
    assert "20" not in core.users
    core.send(event("heartbeat", 20))
    rounds(core, range(20), 30)
    assert "20" in core.users


@pytest.mark.parametrize("keeps", [snapshot(["kept"]), event("heartbeat", "kept")])
def test_an_explicit_expiry_is_exact_is_postponed_by_news_and_is_saved(keeps):
    core = Core(expire_after=100)
    core.send(event("arrival", "kept"))
    core.wait(90)
    core.send(keeps)
    core.wait(99)
    assert core.users == {"kept"}
    core.wait(7)
    assert core.users == set()
    assert core.saved().links["a"][1].present == {}


def test_users_who_return_under_new_ids_after_a_loss_are_admitted():
    core = Core(warmup=None)
    core.send(snapshot(range(9)))
    core.step(MessagesLost())
    core.send(event("heartbeat", 0), arrivals(f"new-{user}" for user in range(10)))
    assert (core.refused, "0" in core.users, len(core.users)) == (["new-9"], True, 10)
    assert core.link.statistics.displaced == 8


def test_a_long_silent_user_gives_way_but_keeps_its_room():
    core = Core()
    core.send(arrivals(range(5)))
    core.wait(25 * STAY)
    core.send(arrivals(range(5, 10)))
    core.wait(24 * STAY)
    core.send(event("arrival", "early"))
    core.wait(4 * STAY)
    core.send(event("heartbeat", 0), arrivals("abcde"))
    assert core.refused == ["early", "e"]
    core.restart()
    core.send(departures([0, *range(5, 10)]))
    core.wait(10 * STAY)
    assert (core.users, core.channels >= 8) == (set("abcd"), True)
    core.send(departures(range(1, 5)), departures("abcd"))
    core.wait(10 * STAY)
    assert core.channels == 4


def test_on_a_feed_with_heartbeats_a_user_gives_way_before_it_expires():
    core = Core()
    core.send(arrivals(range(10)))
    rounds(core, range(10), 3)
    rounds(core, range(9), 2)
    core.send(event("arrival", "early"))
    rounds(core, range(9), 1)
    core.send(event("arrival", "late"))
    assert (core.refused, set(core.link.roster.displaced)) == (["early"], {"9"})


@pytest.mark.parametrize(("again", "left"), [(3, 3), (1, 4)])
def test_devices_that_do_not_report_after_a_loss_expire_only_if_most_do(again, left):
    core = Core(presence=True)
    core.step(*map(presence, range(4)))
    core.wait(86400)
    core.step(MessagesLost())
    core.wait(5)
    core.step(*(presence(user, retained=True) for user in range(again)))
    core.wait(3000)
    assert len(core.users) == 4
    core.wait(86400)
    assert len(core.users) == left


def test_the_longest_silent_gives_way_first():
    core = Core()
    core.send(arrivals(range(10)))
    for user in 3, 7, 0, 1, 2, 4, 5, 6, 8, 9:
        core.wait(1)
        core.send(event("arrival", user))
    core.step(MessagesLost())
    core.send(arrivals("ab"))
    assert set(core.link.roster.displaced) == {"3", "7"}


def test_a_loss_puts_users_in_doubt_even_just_after_a_refusal():
    core = Core()
    core.send(arrivals(range(11)))
    core.step(MessagesLost())
    core.send(event("arrival", "late"))
    assert (core.refused, "late" in core.users) == (["10"], True)


def test_users_keep_their_room_if_the_feed_stops_within_a_round_of_them():
    core = Core()
    core.send(arrivals("ab"))
    rounds(core, "ab", 3)
    rounds(core, "b", 1)
    core.wait(3600)
    assert set(core.link.roster.members()) == {"a", "b"}


def test_an_explicit_expiry_needs_no_heartbeat_from_anyone():
    core = Core(expire_after=100)
    core.send(arrivals("ab"))
    core.wait(101)
    assert not core.link.roster.members()


def test_an_extra_heartbeat_does_not_hide_a_steady_pace():
    core = Core()
    core.send(arrivals("ab"))
    for _ in range(4):
        rounds(core, "ab", 1, period=55)
        rounds(core, "ab", 1, period=5)
    rounds(core, "b", 6)
    assert core.users == {"b"}


def test_a_user_who_left_long_ago_and_is_heard_again_leaves_the_pace_alone():
    core = Core()
    core.send(arrivals("ab"), departures("b"))
    rounds(core, "a", 20)
    core.send(heartbeats("b"))
    assert (core.users, core.link.state.heartbeat_interval) == ({"a", "b"}, 60)
