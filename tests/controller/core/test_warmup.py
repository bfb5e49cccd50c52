"""A warm-up ends on evidence."""

import math

import pytest

from headend.controller.core.inputs import MessagesLost
from headend.controller.core.warmup import Warmup
from headend.policies.terms import Terms
from tests.controller.harness import LARGE, Core, arrivals, departures, event, snapshot

STAY = 180


@pytest.mark.parametrize("warmup", [None, 10 * STAY])
def test_it_holds_k_max_for_ten_mean_stays_or_until_a_snapshot(warmup):
    waited, told = Core(warmup=warmup), Core(warmup=warmup)
    for core in waited, told:
        core.send(event("arrival", 1))
        core.wait(STAY)
        core.send(event("departure", 1))
        core.restart()
        core.wait(9 * STAY - 1)
        assert {update.channels for update in core.updates} == {10}
    waited.wait(2)
    told.send(snapshot([1]))
    assert waited.channels == told.channels == 4


def pppoe(core, users, rounds):
    """Each user is confirmed once in five minutes, at its own moment."""
    for _ in range(rounds):
        for user in users:
            core.wait(300 / len(users))
            core.send(event("heartbeat", user))
            assert core.channels >= len(users)


@pytest.mark.parametrize("warmup", [None, "30 days"])
def test_a_full_round_of_heartbeats_ends_it(warmup):
    core = Core(LARGE.amended(holding=3 * 86400.0), warmup=warmup)
    pppoe(core, range(30), 3)
    assert core.channels < 60
    core.step(MessagesLost())
    pppoe(core, range(40), 1)
    assert core.channels == 100
    pppoe(core, range(40), 2)
    assert core.channels < 70


def test_a_round_in_which_nobody_is_heard_does_not():
    core = Core(LARGE, warmup="1 day")
    pppoe(core, range(30), 3)
    core.step(MessagesLost())
    core.wait(86000)
    assert core.channels == 100


def test_it_lasts_longer_when_the_stays_seen_are_longer_than_the_policys():
    core = Core(warmup=None)
    core.send(arrivals(range(3)))
    core.wait(1000 * STAY)
    assert core.channels == 10


def test_long_stays_keep_a_reserve_until_they_are_short_beside_the_time_passed():
    core = Core(LARGE, warmup=None)
    for user in range(200):
        core.send(event("arrival", user))
        core.wait(STAY / 10)
        core.send(event("departure", max(user - 9, 0)))
    core.send(departures(range(190, 200)))
    core.send(departures(f"unknown-{user}" for user in range(12)))
    core.wait(2 * STAY)
    core.restart()
    assert not core.warming_up
    assert core.channels >= core.link.members.reserve > 12
    core.wait(500 * STAY)
    assert (core.link.members.reserve, core.link.state.warmup, core.channels) == (0, None, 10)


def test_the_assessment_follows_its_formula():
    warmup = Warmup(since=100.0, revealed_at=100.0)
    warmup.count_stay(50, 150)  # began before
    warmup.count_stay(100, 600)
    warmup.count_unknown_user(1100)
    held_until, reserve = warmup.assess([0, 300], stay=10, k_max=400, now=1100)
    stay = (500 + 800 + 20 * 10) / 21
    assert held_until == pytest.approx(100 + 10 * stay)
    assert reserve == math.ceil(0.5**3 + 1 + 0.8**3 + 100 / (1 + 1000 / (50 * stay)) ** 2)


def test_a_quiet_night_leaves_room_for_those_who_came_before_it():
    core = Core(LARGE, warmup=None)
    core.send(event("arrival", 1), event("departure", 1))
    core.wait(50 * STAY)
    core.send(arrivals(range(20)))
    assert 20 + 6 <= core.channels < 50
    core.send(departures(range(20)))
    core.wait(500 * STAY)
    assert (core.link.members.reserve, core.link.state.warmup) == (0, None)


def test_a_reload_to_a_fixed_warm_up_gives_the_reserve_back():
    core = Core(LARGE, warmup=None)
    core.send(event("arrival", 1), event("departure", 1))
    core.wait(11 * STAY)
    assert core.channels > 15
    core.reload(LARGE, warmup=STAY)
    assert core.channels == 10


@pytest.mark.parametrize("stay", [20, 20_000])
def test_with_built_in_tables_it_waits_for_ten_stays_and_then_ten_times_their_mean(stay):
    core = Core(Terms(2e6, 4, 50, 50, 10), warmup=None)
    for user in range(40):
        core.send(event("arrival", user))
        core.wait(stay / 2)
        if user:
            core.send(event("departure", user - 1))
        core.restart()
        assert core.warming_up or user >= 18
    assert core.channels < 20


def test_with_built_in_tables_silence_alone_never_ends_it():
    core = Core(Terms(2e6, 4, 50, 50, 10), warmup=None)
    core.send(event("arrival", 1))
    core.wait(365 * 86400)
    assert core.channels == 50


@pytest.mark.parametrize(("conn", "counted"), [(None, True), ("2", True), ("1", False)])
def test_after_a_loss_a_heartbeat_counts_one_who_may_have_come_back(conn, counted):
    core = Core()
    core.send(event("arrival", "u", conn="1"), event("departure", "u", conn="1"))
    core.wait(1)
    core.step(MessagesLost())  # perhaps its next arrival
    core.wait(1)
    core.send(event("heartbeat", "u", conn=conn))
    assert ("u" in core.users) == counted
    core.send(event("departure", "u"), event("heartbeat", "u"))
    assert not core.users


def test_most_of_a_round_of_heartbeats_does_not_end_it():
    core = Core(LARGE, warmup="1 day")
    pppoe(core, range(30), 3)
    core.step(MessagesLost())
    pppoe(core, range(30), 1)
    core.wait(70)  # the round is 1.25 intervals
    core.reload(LARGE, warmup="1 day")  # which has it look at the evidence now
    assert core.warming_up
    core.wait(80)
    assert not core.warming_up


def test_the_snapshot_that_ends_it_sets_the_estimate_and_a_later_one_does_not():
    core = Core(LARGE, warmup=None)
    core.send(snapshot(range(60)))
    assert core.link.sharing.load(0) == pytest.approx(60)
    core.send(snapshot(range(5)))
    assert core.link.sharing.load(0) == pytest.approx(60)


def test_losses_in_a_burst_count_once_and_a_later_one_starts_it_again():
    core = Core(warmup=100)
    core.send(snapshot([]))
    core.wait(1000)
    for pause, losses in (0, 1), (0.5, 1), (2, 2):
        core.wait(pause)
        core.step(MessagesLost())
        assert core.link.state.losses == losses
