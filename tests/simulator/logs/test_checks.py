"""Wrong rows, and open stays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from headend import read_log
from tests.simulator.logs.exports import DAY, counts, known_stays, stamp, table

STAYS = known_stays(200)
LAST = max(end for _, end in STAYS)
HEADER = "username,acctstarttime,acctstoptime,acctsessiontime,acctupdatetime,acctterminatecause"


def radacct(stays, header=HEADER):
    """A stay is its start and end, and then perhaps its duration, last update and cause."""
    rows = []
    for number, (start, end, *more) in enumerate(stays):
        usual = ["" if end is None else end - start, end, ""]
        lasted, update, cause = *more, *usual[len(more) :]
        rows.append((f"u{number}", stamp(start), stamp(end), lasted, stamp(update), cause))
    return table(header, (row[: header.count(",") + 1] for row in rows))


@pytest.mark.parametrize(
    "fault",
    [
        lambda n, a, b: (a, b + 9 * DAY + n, b - a),
        lambda n, a, b: (a, b, b - a + 7200),
        lambda n, a, b: (a, b, 0),
        lambda n, a, b: (a, b, 3),
        lambda n, a, b: (a, a - 5000, b - a),
        lambda n, a, b: (a, b + DAY, b - a) if n % 2 else (a, b, 2**32 - 1),
    ],
)
def test_either_the_end_or_the_duration_may_be_wrong(read, fault):
    rows = [fault(n, *stay) if n % 5 == 0 else stay for n, stay in enumerate(STAYS)]
    stays, reading = read(radacct(rows))
    assert (stays, reading.disagreeing.rows) == (STAYS, 40)


def test_the_duration_is_right_across_a_change_of_the_clocks(read):
    long = [(DAY, DAY + 9000), (DAY + 99, DAY + 8000)]
    rows = [*STAYS, *((a, b - 3600, b - a) for a, b in long)]
    assert read(radacct(rows))[0] == sorted(STAYS + long)


@pytest.mark.parametrize("shift", [-55 * 365, -38, -8, 9, 365])
def test_rows_from_a_wrong_clock_set_neither_the_span_nor_the_origin(read, shift):
    wrong = [(a + shift * DAY, b + shift * DAY) for a, b in STAYS[90:96]]
    stays, reading = read(radacct([*wrong, *STAYS]))
    assert (stays, reading.origin) == (STAYS, "2025-03-17")
    assert "Set aside 6 rows (lines 2, 3, 4, 5, 6 and 1 more): the stay is far" in reading.summary()


def test_a_weekend_is_no_wrong_clock(read):
    days = [(4, 3), *((day, 40) for day in range(7, 12))]
    start = [day * DAY + 61_200 - 720 * n for day, calls in days for n in range(calls)]
    assert len(read(table("start,end", ((a, a + 99) for a in start)))[0]) == len(start)


@pytest.mark.parametrize(
    "closed",
    [
        [(DAY, 31 * DAY)],
        [(DAY, 31 * DAY, 30 * DAY, 31 * DAY, "User-Request")],
        [(a, a + 2 * DAY) for a in range(9, 5000, 1000)],
        [(a, 3 * DAY) for a in range(9, 2 * DAY, 30_000)],
        [(DAY, DAY + 50_000, 50_000, DAY + 50_000, "Stale-Session")],
    ],
)
def test_stays_that_a_clean_up_job_closed_are_set_aside(read, closed):
    stays, reading = read(radacct([*STAYS, *closed]))
    assert (stays, counts(reading.set_aside)) == (STAYS, {"overlong": len(closed)})


def test_such_a_stay_ends_at_its_last_update_if_it_has_one(read):
    stays, _ = read(radacct([*STAYS, (DAY, 31 * DAY, 30 * DAY, DAY + 900)]))
    assert stays == sorted([*STAYS, (DAY, DAY + 900)])


def test_a_job_that_runs_every_few_hours_is_undone_too(read):
    stays, _ = read(radacct([*STAYS, (DAY, DAY + 20_000, 20_000, DAY + 900, "Stale-Session")]))
    assert stays == sorted([*STAYS, (DAY, DAY + 900)])


def test_long_stays_that_the_access_server_reported_are_kept(read):
    long = [
        (9, 3 * DAY - 99, 3 * DAY - 108, 3 * DAY - 200),
        (7, 3 * DAY, 3 * DAY - 7, 7, "Lost-Carrier"),
    ]
    assert len(read(radacct([*STAYS, *long]))[0]) == len(STAYS) + 2


@pytest.mark.parametrize("seed", range(10))
def test_heavy_tails_are_kept(read, seed):
    random = np.random.default_rng(seed)
    for lengths in 600 * (1 + random.pareto(1.1, 1000)), random.lognormal(7, 2, 1000):
        start = random.uniform(0, 30 * DAY, 1000)
        assert not read(table("start,end", zip(start, start + lengths, strict=True)))[1].set_aside


ALWAYS_ON = [-40 * DAY + 99_000 * n for n in range(30)]


@pytest.mark.parametrize("columns", [3, 4, 6])
def test_an_always_on_sector_keeps_its_users(read, columns):
    live = [(a, None, LAST - 9 * n - a, LAST - 9 * n) for n, a in enumerate(ALWAYS_ON)]
    stays, reading = read(radacct([*live, *STAYS], ",".join(HEADER.split(",")[:columns])))
    expected = [*((a, LAST) for a in ALWAYS_ON), *STAYS]
    assert stays == [(a + 40 * DAY, b + 40 * DAY) for a, b in expected]
    assert (counts(reading.amended), reading.set_aside) == ({"open": 30}, {})


def test_a_sector_that_sends_no_updates_keeps_its_users_too(read):
    live = [(a, None, 0, a) for a in ALWAYS_ON]
    assert counts(read(radacct([*live, *STAYS[:20]]))[1].amended) == {"open": 30}


def test_a_stay_whose_updates_stopped_ends_with_them(read):
    rows = [(100, None, 3000, 3100), (200, None, 0, 200), (300, None, LAST - 400, LAST - 100)]
    stays, reading = read(radacct([*rows, *STAYS]))
    assert stays == sorted([(100, 3100), (300, LAST), *STAYS])
    assert counts(reading.amended) == {"open": 1, "stop_lost": 1}
    assert reading.set_aside["no_stop"].lines == [3]


def test_an_open_stay_is_over_once_its_user_comes_again(read):
    rows = [("ann", 0, ""), ("ann", 500, 600), ("bob", 20, "still online"), ("ann", 900, 1000)]
    assert read(table("user,start,end", rows))[0] == [(20, 1000), (500, 600), (900, 1000)]


def test_calls_with_no_duration_do_not_last_for_days(read):
    rows = [(a, b - a if n % 5 else "") for n, (a, b) in enumerate(known_stays(200, mean=100))]
    assert read(table("start,duration", rows))[1].holding < 150


@pytest.mark.parametrize(("name", "said"), [("Timestamp", True), ("start", False)])
def test_a_time_that_could_be_the_end_is_pointed_out(tmp_path, name, said):
    (path := tmp_path / "log.csv").write_text(f"{name},duration\n100,5\n200,7\n300,9\n")
    assert ("name it as the end column" in read_log(path).reading.summary()) == said


def test_a_radius_export_accounts_for_every_row(read):
    stays, reading = read(
        "radacctid,username,acctstarttime,acctupdatetime,acctstoptime,acctsessiontime\n"
        "1,ann,2024-05-01 00:01:00,\\N,2024-05-01 00:02:00,60\n"
        "2,bob,2024-05-01 00:01:00,\\N,2024-05-01 00:02:00,60\n"
        "1,ann,2024-05-01 00:01:00,\\N,2024-05-01 00:02:00,60\n"
        "3,cy,2024-05-01 00:00:05,\\N,2024-06-09 00:00:00,30\n"
        "4,di,2024-05-01 00:03:00,\\N,\\N,10\n"
        "5,ed,2024-05-01 00:03:00,\\N,NULL,NULL\n"
        "6,flo,2024-05-01 00:03:00,\\N,,\n"
        "7,gus,2024-05-01 00:04:00,\\N,2024-05-01 00:04:00,0\n"
        "8,hal,2024-05-01 00:05:00,\\N,2024-05-01 00:04:00,\\N\n"
        "9,ivy,1970-01-01 00:00:00,\\N,1970-01-01 00:01:00,60\n"
        "10,jo,\\N,\\N,2024-05-01 00:03:20,10\n"
        "Total,,,,,280\n"
    )
    assert stays == [(5, 35), (60, 120), (60, 120), *[(180, 200)] * 3, (190, 200)]
    assert {reason: (f.rows, f.first_line) for reason, f in reading.set_aside.items()} == {
        "repeated": (1, 4),
        "zero_length": (1, 9),
        "backwards": (1, 10),
        "far_off": (1, 11),
        "unreadable": (1, 13),
    }
    assert "the duration in 1 row (line 5)" in reading.summary()
    assert "Took 3 rows (lines 6, 7, 8) to last to the end" in reading.summary()


def test_equal_times_with_no_user_named_are_two_users(read):
    assert read("start,end\n60,120\n60,120")[0] == [(60, 120)] * 2


@given(st.lists(st.tuples(st.floats(0, 2e4), st.floats(1, 1e4)), min_size=1, max_size=30))
def test_stays_come_back_exactly_and_in_a_stable_order(read, stays):
    stays = [(start, start + length) for start, length in stays]
    content = "start,end\n" + "".join(f"{start!r},{end!r}\n" for start, end in stays)
    assert read(content)[0] == sorted(stays, key=lambda stay: stay[0])
