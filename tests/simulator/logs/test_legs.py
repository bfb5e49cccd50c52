"""Several rows that are one stay."""

import pytest

from tests.simulator.logs.exports import counts, known_stays, stamp, table

STAYS = known_stays()


def legs(start, end):
    """Two phones ring in vain, and after a pause a third answers and transfers the call."""
    return (start, start + 5), (start, start + 5), (start + 8, start + 15), (start + 15, end)


@pytest.mark.parametrize("more", [0, 2, 5])
def test_the_legs_of_an_asterisk_call_are_one_stay(read, more):
    rows = (
        (
            f",anonymous,600,in,,SIP/t-{n},,Queue,,{stamp(a)},,{stamp(b)}",
            *(b - a, 0, f"LEG {leg}", "BILLING"),
            *(f"17.{n}{leg * (more > 2):02}", "", "", f"17.{n}", leg)[:more],
        )
        for n, stay in enumerate(STAYS)
        for leg, (a, b) in enumerate(legs(*stay))
    )
    stays, reading = read(table("", rows))
    assert (stays, counts(reading.amended)) == (STAYS, {"joined": 3 * len(STAYS)})


@pytest.mark.parametrize("header", ["call_id,leg,user", "channel,dstchannel,agent"])
def test_legs_are_joined_under_a_header_too(read, header):
    rows = (
        (n, leg, leg, stamp(a), b - a)
        for n, stay in enumerate(STAYS)
        for leg, (a, b) in enumerate(legs(*stay))
    )
    assert read(table(f"{header},calldate,duration", rows))[0] == STAYS


@pytest.mark.parametrize("mutual", [False, True])
def test_both_legs_of_a_freeswitch_call_are_one_stay(read, mutual):
    rows = []
    for n, (a, b) in enumerate(STAYS):
        rows += [(stamp(a + 1), stamp(b), f"b{n}", f"a{n}" * mutual)]
        rows += [(stamp(a), stamp(b), f"a{n}", f"b{n}")]
    assert read(table("start_stamp,end_stamp,uuid,bleg_uuid", rows))[0] == STAYS


def test_a_session_with_no_users_named_may_be_a_meeting(read):
    assert read("session,start,end\nam,0,90\nam,5,80\npm,99,120")[1].stays == 3


def test_a_shared_id_joins_neither_different_users_nor_a_later_session(read):
    rows = [("ann", 7, 0, 100), ("ann", 7, 0, 200), ("bob", 7, 50, 150), ("ann", 7, 900, 950)]
    assert read(table("user,session_id,start,end", rows))[0] == [(0, 200), (50, 150), (900, 950)]


@pytest.mark.parametrize("name", ["session_id", "ip"])
def test_a_session_that_is_written_as_it_opens_and_as_it_closes_is_one_stay(read, name):
    rows = [(n, a, end) for n, (a, b) in enumerate(STAYS) for end in ("", b)]
    last = max(b for _, b in STAYS)
    stays, reading = read(table(f"{name},start,end", [*rows, ("other", STAYS[0][0], "")]))
    assert sorted(stays) == sorted([*STAYS, (STAYS[0][0], last)])
    assert counts(reading.amended) == {"joined": len(STAYS), "open": 1}
