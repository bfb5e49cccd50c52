import json

from hypothesis import given
from hypothesis import strategies as st
from msgspec import to_builtins

from headend.controller.gateways.follower.rate import Follower, environment, read_update
from headend.controller.mqtt.payloads import Update


def update(seq, channels=4, epoch="a"):
    return Update("x", epoch, seq, channels, 2e6 / channels, 3, "slack", 0.0, 2e5)


def following(first):
    follower = Follower(grace=60, now=0)
    follower.hear_status(True, True, 0)
    follower.hear_update(first, True, 0)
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
    follower.hear_status(False, False, 5)
    follower.lose_touch(30)
    follower.hear_status(False, True, 40)
    follower.hear_update(update(1), True, 40)
    assert follower.wanted(64.9) == update(1)
    fallen = follower.wanted(65)
    assert (fallen.channels, fallen.rate_bps, fallen.reason) == (10, 2e5, "fallback")
    follower.hear_status(True, False, 99)
    assert follower.wanted(99) == update(1)


def test_after_a_cut_the_old_rate_is_not_taken_up_before_the_new_one_comes():
    follower = following(update(1))
    follower.lose_touch(0)
    follower.hear_status(True, True, 500)
    assert follower.wanted(500).reason == "fallback"
    follower.hear_update(update(7, 8), True, 500)
    assert follower.wanted(500) == update(7, 8)


def test_a_controller_that_left_before_we_came_gets_no_grace():
    follower = Follower(grace=60, now=0)
    follower.hear_status(False, True, 0)
    follower.hear_update(update(1), True, 0)
    assert follower.wanted(0).rate_bps == 2e5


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
