"""Logs with a row for each event."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headend import read_log
from tests.simulator.logs.exports import DAY, FIRST, counts, known_stays, packets, stamp, table

STAYS = known_stays()
HEADER = "Timestamp,Acct-Status-Type,Acct-Session-Id,Acct-Session-Time"


def as_table(sent):
    return table(HEADER, ((stamp(time), *rest) for time, *rest in sent))


def as_detail(sent):
    """The server's own clock is two hours ahead of UTC, and every packet is 4 s on its way."""
    records = []
    for time, kind, number, lasted in sent:
        values = {"Acct-Status-Type": kind, "NAS-IP-Address": f"192.0.2.{number % 2}"}
        if not kind.startswith("Accounting"):
            values |= {"Acct-Session-Id": f'"{number // 2:x}"', "User-Name": '"guest"'}
        if lasted:
            values["Acct-Session-Time"] = lasted
        values |= {"Acct-Delay-Time": 4, "Timestamp": int(FIRST.timestamp()) + time + 4}
        lines = (f"\t{name} = {value}\n" for name, value in values.items())
        records.append(f"{stamp(time + 7204, '%a %b %e %T %Y')}\n{''.join(lines)}")
    return "\n".join(records)


def as_nested_json(sent):
    attributes = HEADER.split(",")[1:]
    return "\n".join(
        json.dumps({"@timestamp": stamp(time), "radius": dict(zip(attributes, rest, strict=True))})
        for time, *rest in sent
    )


@pytest.mark.parametrize("write", [as_table, as_detail, as_nested_json])
@pytest.mark.parametrize("kept", ["Start Interim-Update Stop", "Start Stop", "Stop"])
def test_packets_are_paired(read, write, kept):
    stays, reading = read(write(each for each in packets(STAYS) if each[1] in kept.split()))
    assert (stays, reading.set_aside, reading.amended) == (STAYS, {}, {})


@pytest.mark.parametrize("ending", ["\r\n", "\r", "  \n"])
def test_a_detail_file_may_end_its_lines_in_any_way(read, ending):
    assert read(as_detail(packets(STAYS[:9])).replace("\n", ending))[0] == STAYS[:9]


def test_packets_may_be_numbered_shuffled_and_sent_twice(read):
    numbers = {"Start": 1, "Stop": 2, "Interim-Update": 3}
    sent = [(time, numbers[kind], *rest) for time, kind, *rest in packets(STAYS)]
    sent += [(time + 3 * (n % 2), *rest) for n, (time, *rest) in enumerate(sent[::7])]
    random.Random(0).shuffle(sent)
    assert read(as_table(sent))[0] == STAYS


def test_packets_may_repeat_their_sessions_start(read):
    sent = ((time - lasted, kind, n, lasted) for time, kind, n, lasted in packets(STAYS))
    assert read(as_table(sent).replace("Timestamp", "AcctStartTime"))[0] == STAYS


def test_lost_packets_and_a_restart(read):
    stays = [(60, 1000), (2000, 3000), (4000, 4100), (5000, 9000), (5100, 9000), (20000, 90000)]
    lost = {(0, "Start"), (1, "Stop"), (2, "Stop")}
    sent = [
        (time, kind, number, lasted)
        for time, kind, number, lasted in packets([*stays, (29000, 30000)])
        if (number, kind) not in lost and time <= (6000 if number == 3 else 30000)
    ]
    got, reading = read(as_detail(sorted([*sent, (6100, "Accounting-On", 1, 0)])))
    assert got == [
        (60, 1000),
        (2000, 2900),
        (5000, 6100),
        (5100, 9000),
        (20000, 30000),
        (29000, 30000),
    ]
    assert counts(reading.amended) == {"stop_lost": 1, "restarted": 1, "open": 1}
    assert counts(reading.set_aside) == {"no_stop": 1}


def test_a_session_from_before_the_log_keeps_its_start(read):
    sent = [each for each in packets([(-9 * DAY, DAY), *STAYS], 3600) if each[0] >= 0]
    stays, reading = read(as_table(sent))
    assert stays == [(a + 9 * DAY, b + 9 * DAY) for a, b in [(-9 * DAY, DAY), *STAYS]]
    assert not reading.set_aside


def test_a_stay_keeps_the_row_and_the_class_of_its_events(path):
    path.write_text("time,event,user,class\n1,join,a,\n2,join,b,\n3,leave,b,gold\n4,leave,a,\n")
    trace = read_log(path).trace
    assert trace.rows.tolist() == [0, 1]
    assert [trace.classes.names[code] for code in trace.classes.codes] == ["", "gold"]


@pytest.mark.parametrize(
    ("header", "words", "options"),
    [
        ("timestamp,user,event", ("login", "logout"), {}),
        ("Event Time,Client MAC,Status", ("Associated", "Disassociated"), {}),
        ("time,common_name,script", ("client-connect", "client-disconnect"), {}),
        ("ts,device,state", ("ONLINE", "OFFLINE"), {}),
        ("time,mac,event", ("Connected", "Connection lost"), {}),
        ("time,mac,event", ("Connected", "Disconnected (error)"), {}),
        ("LOGGED AT,ACCOUNT SESSION ID,ACCOUNT STATUS TYPE", ("Start", "Stop"), {}),
        ("created_at,mac,action", ("add", "del"), {}),
        ("time,mac,present", ("TRUE", "FALSE"), {"event_column": "present"}),
        ("t,who,what", ("logged in", "logged out"), {"start_column": "t", "user_column": "who"}),
        ("", ("up", "down"), {"start_column": "1", "user_column": "2", "event_column": "3"}),
    ],
)
def test_logins_are_paired_with_logouts(read, header, words, options):
    rows = [
        (stamp(t), f"u{n}", words[i]) for n, stay in enumerate(STAYS) for i, t in enumerate(stay)
    ]
    rows += [(stamp(500), "u1", "login failed")]
    stays, reading = read(table(header, sorted(rows, reverse=True)), **options)
    assert (stays, counts(reading.set_aside)) == (STAYS, {"no_stay": 1})


def test_a_lost_logout_or_login_makes_no_long_stay(read):
    stays = [(1000 * n, 1000 * n + 100) for n in range(30)]
    rows = [(t, "ann", kind) for stay in stays for t, kind in zip(stay, ("in", "out"), strict=True)]
    del rows[50], rows[7]
    got, reading = read(table("time,user,event", rows))
    assert got == stays[:3] + stays[4:25] + stays[26:]
    assert sum(counts(reading.set_aside).values()) >= 1


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 50)), min_size=1, max_size=12))
def test_users_with_several_devices_are_all_counted(read, drawn):
    stays = [(user, 20 * slot + n, 20 * slot + n + 113) for n, (user, slot) in enumerate(drawn)]
    rows = [(a, user, "connect") for user, a, _ in stays]
    rows += [(b, user, "disconnect") for user, _, b in stays]
    got, _ = read(table("time,user,event", sorted(rows, key=lambda row: (row[0], row[2]))))
    assert sum(b - a for a, b in got) == 113 * len(stays)
