import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import to_builtins
from msgspec.structs import replace

from headend.controller.core.outputs import Update
from headend.controller.gateways.follower.command import environment
from headend.controller.gateways.follower.rate import Follower, read_update

LIVE, RETAINED = False, True


def update(seq, channels=4, epoch="a", ts=0.0):
    return Update("x", epoch, seq, channels, 2e6 / channels, 3, "slack", ts, 2e5)


def connect(follower, retained, now, online=True):
    follower.hear_status(online, RETAINED, now)
    follower.hear_update(retained, RETAINED, now)
    return follower


def following(first):
    follower = connect(Follower(grace=60), first, 0)
    follower.hear_status(True, LIVE, 0)
    return follower


@given(st.lists(st.integers(0, 30), min_size=1))
def test_the_highest_seq_wins_in_any_order(seqs):
    follower = following(update(0))
    for seq in seqs:
        follower.hear_update(update(seq), False, 1)
    assert follower.wanted(1).seq == max(seqs)


def test_a_new_epoch_may_start_lower():
    follower = following(update(9))
    follower.hear_update(update(0, 10, "b"), False, 1)
    assert follower.wanted(1) == update(0, 10, "b")


def test_the_grace_runs_from_the_first_sign_of_absence():
    follower = following(update(1))
    follower.hear_status(False, LIVE, 1)
    follower.disconnected(30)
    connect(follower, update(1), 40, online=False)
    assert follower.wanted(60.9) == update(1)
    fallen = follower.wanted(61)
    assert (fallen.channels, fallen.rate_bps, fallen.reason) == (10, 2e5, "fallback")
    follower.hear_status(True, LIVE, 99)
    assert follower.wanted(99) == update(1)


def test_silence_is_absence():
    follower = following(update(1))
    assert follower.wanted(64.9) == update(1)
    assert follower.wanted(65).reason == "fallback"


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 10), st.sampled_from("ab"))))
def test_nothing_retained_raises_the_rate_or_extends_the_grace(retained):
    follower = following(update(5))
    for second, fields in enumerate(retained):
        before = follower.wanted(second).rate_bps
        follower.disconnected(second)
        connect(follower, update(*fields, ts=second), second)
        assert follower.wanted(second).rate_bps <= before
    assert follower.wanted(65).rate_bps == 2e5


def test_a_cut_that_was_missed_applies_at_once():
    follower = following(update(1))
    follower.disconnected(1)
    assert connect(follower, update(2, 8), 2).wanted(2) == update(2, 8)


def test_after_an_outage_the_old_rate_is_not_taken_up_before_the_new_one_comes():
    follower = following(update(1))
    follower.disconnected(0)
    follower.hear_status(True, LIVE, 500)
    assert follower.wanted(500).reason == "fallback"
    follower.hear_update(update(7, 8), LIVE, 500)
    assert follower.wanted(500) == update(7, 8)


def test_at_the_start_it_waits_to_hear_the_daemon():
    healthy, dead = (connect(Follower(grace=60), update(1), 0) for _ in range(2))
    assert healthy.wanted(2) is dead.wanted(4.9) is None
    healthy.hear_status(True, LIVE, 2)
    assert healthy.wanted(2) == update(1)
    assert dead.wanted(5).reason == "fallback"


def test_a_daemon_that_left_before_the_start_gets_no_grace():
    assert connect(Follower(grace=60), update(1), 0, online=False).wanted(0).rate_bps == 2e5


def test_an_old_retained_update_after_a_brokers_restart_retunes_nobody():
    follower = following(update(7, 8, ts=70))
    follower.disconnected(1)
    for stale in update(3, 4, ts=30), update(9, 9, "older", ts=9):
        assert connect(follower, stale, 2).wanted(2) == update(7, 8, ts=70)
    follower.hear_update(replace(update(7, 8, ts=70), users=5), LIVE, 3)
    assert follower.wanted(3) == update(7, 8, ts=70)


def test_an_update_decided_later_wins_although_its_seq_went_back():
    follower = following(update(9, ts=90))
    follower.hear_update(update(4, 8, ts=100), LIVE, 1)
    assert follower.wanted(1) == update(4, 8, ts=100)


@pytest.mark.parametrize("heard_as", [LIVE, RETAINED])
def test_a_daemon_restored_from_a_backup_is_followed(heard_as):
    follower = following(update(9, ts=90))
    follower.disconnected(1)
    follower.hear_update(update(3, 8, ts=30), heard_as, 2)
    follower.hear_status(True, LIVE, 3)
    assert follower.wanted(3) == update(3, 8, ts=30)


def test_a_user_at_the_minimum_is_not_retuned_to_it():
    assert following(update(1, 10)).wanted(1e6) == update(1, 10)


def test_the_rate_is_rounded_down():
    assert environment(update(1, 3))["HEADEND_RATE_BPS"] == "666666"


@given(
    st.dictionaries(
        st.sampled_from(Update.__struct_fields__),
        st.none() | st.integers() | st.floats() | st.text("a\0\n="),
        max_size=2,
    )
)
def test_whatever_is_read_as_an_update_can_be_applied(changes):
    heard = read_update(json.dumps(to_builtins(update(1)) | changes).encode(), "x")
    assert heard or changes
    for now in (0, 1e6) if heard else ():
        values = environment(following(heard).wanted(now))
        assert int(values["HEADEND_RATE_BPS"]) > 0 < int(values["HEADEND_CHANNELS"])
        assert "\0" not in "".join(values.values())
