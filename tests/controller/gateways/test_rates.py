"""The table of rates that every gateway keeps."""

import json

from hypothesis import given
from hypothesis import strategies as st
from msgspec import to_builtins

from headend.controller.core.outputs import RateCleared, RateUpdate
from headend.controller.gateways.rates import RateTable, read_rate

LIVE, RETAINED = False, True


def rate(user, bps, seq=1):
    return RateUpdate("a", user, "e", seq, bps, "slack", 0.0, 1.0, 100.0)


def read(table, now, **stored):
    table.begin_reading()
    for user, bps in stored.items():
        table.hear(rate(user, bps), RETAINED)
    table.end_reading(now)
    return table


def changes(table, now):
    return [(each.user, getattr(each, "rate_bps", None)) for each in table.take_changes(now)]


def following(**stored):
    table = read(RateTable(grace=60), 0, **stored)
    table.hear_status(True, LIVE, 0)
    assert changes(table, 0) == list(stored.items())
    return table


def test_at_the_start_stored_rates_wait_for_the_daemon_and_then_give_way_to_the_minimum():
    table = read(RateTable(grace=60), 0, x=40)
    table.hear_status(True, RETAINED, 0)
    assert changes(table, 4.9) == []
    assert changes(table, 5) == [("x", 1)]
    table.hear_status(True, LIVE, 6)
    assert changes(table, 6) == [("x", 40)]


def test_a_start_retunes_nobody_if_the_daemon_is_heard_while_rates_are_being_read():
    table = RateTable(grace=60)
    table.begin_reading()
    table.hear(rate("x", 40), RETAINED)
    table.hear_status(True, LIVE, 0)
    assert changes(table, 0) == []
    table.end_reading(0)
    assert changes(table, 0) == [("x", 40)]


def test_clears_and_cuts_come_first_and_only_the_newest():
    table = following(x=40, y=40, z=20)
    for seq, (user, bps) in enumerate([("z", 10), ("n", 10), ("z", 30), ("x", 30)]):
        table.hear(rate(user, bps, seq + 2), LIVE)
    table.clear(("a", "y"))
    assert changes(table, 1) == [("x", 30), ("y", None), ("z", 30), ("n", 10)]


def test_everyone_drops_to_the_minimum_after_the_grace():
    table = following(x=40, y=1)
    assert changes(table, 64.9) == []
    assert [(each.user, each.rate_bps, each.reason) for each in table.take_changes(65)] == [
        ("x", 1, "fallback")
    ]


def test_stale_rates_after_a_reconnection_only_cut():
    table = following(x=40, y=40, z=20)
    table.disconnected(1)
    read(table, 2, x=90, y=10, n=50).hear_status(True, RETAINED, 2)
    assert changes(table, 2) == [("y", 10), ("n", 1)]
    table.hear(rate("x", 40), LIVE)
    table.hear_status(True, LIVE, 3)
    assert changes(table, 3) == [("z", None), ("n", 50)]


def test_a_broker_that_lost_its_rates_clears_nobody_whom_the_daemon_restores():
    table = following(x=40)
    table.disconnected(1)
    assert changes(read(table, 2), 2) == []
    table.hear(rate("x", 40), LIVE)
    table.hear_status(True, LIVE, 3)
    assert changes(table, 3) == []


def test_a_gap_in_seq_holds_raises_until_the_rates_are_read_again():
    table = following(x=40, y=40)
    table.hear(rate("y", 40, 2), LIVE)
    table.hear(rate("y", 70, 4), LIVE)
    assert table.missed
    assert ("y", 70) not in changes(table, 1)
    assert changes(read(table, 2, x=10, y=70), 2) == [("x", 10), ("y", 70)]


def test_a_later_reading_clears_only_when_it_ends():
    table = following(x=40, y=40)
    table.begin_reading()
    table.hear(rate("x", 40), RETAINED)
    assert table.take_changes(1) == []
    table.end_reading(1)
    assert table.take_changes(1) == [RateCleared("a", "y")]


@given(
    st.dictionaries(
        st.sampled_from(RateUpdate.__struct_fields__),
        st.none() | st.floats() | st.integers() | st.text(),
        max_size=2,
    )
)
def test_whatever_is_read_as_a_rate_can_be_applied(fields):
    if found := read_rate(json.dumps(to_builtins(rate("x", 5)) | fields).encode()):
        assert 0 < min(found.rate_bps, found.min_rate_bps, found.max_rate_bps) < 2**63
        assert "\0" not in found.reason + found.epoch
