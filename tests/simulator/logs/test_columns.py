"""Columns found by their names, and times in any spelling."""

from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

CLEAN = "start,end\n10.5,1200.25\n20,30\n1500,1600\n"
STAYS = [(10.5, 1200.25), (20, 30), (1500, 1600)]
DAYS = [(36000, 36180), (86340, 86460), (90000, 90060)]


def dated(row, header="start,end", first=datetime(2024, 1, 31)):
    rows = (
        row.format(first + timedelta(seconds=a), first + timedelta(seconds=b), b - a)
        for a, b in DAYS
    )
    return "\n".join(filter(None, (header, *rows)))


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        "# " + CLEAN.replace(",", "   "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",\n") + ",,\n",
        CLEAN.replace("\n2", "\n\n  \n# a note\n2"),
        "sep=;\nCalls, from start to end\n\n" + CLEAN.replace(",", ";"),
        "Start,2024-01-01\nRows,3\n" + CLEAN,
        'Start Time; END_TIME\n"10,5";1.200,25\n20;30\n1.500;1 600\n',
        'start,end\n10.5,"1,200.25"\n20,30\n"1,500","1,600"\n',
        "end,note,start\n1600,x,1500\n30,,20\n1200.25,y,10.5\n",
        "arrival,duration\n10.5,1189.75\n20,10\n1500,100\n",
        "start_ms,Duration (ms)\n10500,1189750\n20000,10000\n1500000,100000\n",
        "from,to,start,duration\n555,556,10.5,0:19:49.75\n555,556,20,0:00:10\n1,2,1500,0:01:40\n",
        b"name,start,end\nRen\xe9e,10.5,1200.25\nb,20,30\nc,1500,1600\n",
    ],
)
def test_files_as_people_save_them_give_the_clean_result(read, content):
    stays, reading = read(content)
    assert stays == STAYS
    assert not reading.set_aside


@pytest.mark.parametrize(
    "spelling",
    [
        *("%F %T", "%FT%TZ", "%FT%T.%f+00:00", "%F %T+00", "%F %T UTC", "%Y/%m/%d %H:%M"),
        *("%d/%m/%Y %T", "%-m/%-d/%Y %-I:%M %p", "%d.%m.%y %H:%M", "%d-%b-%Y %T", "%F %T,000"),
        *("%Y%m%d%H%M%S", "%Y%m%d%H%M", "%Y%m%dT%H%M%SZ", "%Y%m%d %T", "[%d/%b/%Y:%T +0000]"),
        *("%B %d, %Y %I:%M:%S %p", "%a %b %e %T %Y"),
    ],
)
def test_dates_in_any_usual_spelling(read, spelling):
    stays, reading = read(dated(f'"{{0:{spelling}}}","{{1:{spelling}}}"'))
    assert (stays, reading.origin) == (DAYS, "2024-01-31")


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (dated("{0:%F},{0:%T},{1:%T}", "date,start,end"), {}),
        (dated("{0:%F},{0:%T},{2}", "Date,Time,Seconds"), {}),
        (dated("{0:%Y%m%d},{0:%-H%M%S},{2}", "date,time,duration"), {}),
        (dated("{0:%Y%m%d},{0:%H%M},{1:%H%M}", "date,start,end"), {}),
        (dated("{0:%F},{0:%T},{2}", "date,entry,duration"), {}),
        (dated("{0:%y%m%d},{0:%T},{2}", "date,time,dur"), {"date_format": "%y%m%d %H:%M:%S"}),
        (dated("{1:%F %T},{2}", "Logout Time,Session Duration"), {}),
        (dated("{1:%F %T},{2}", "Timestamp,Acct-Session-Time"), {}),
        (dated("{1:%F %T},{2}", "timestamp,duration"), {"end_column": "timestamp"}),
        (dated("{1:%F %T},{2}", ""), {"end_column": "1", "duration_column": "2"}),
        (dated("{0:%F %T},{1:%F %T}", "first_seen,last_seen"), {}),
        (dated("{0:%F %T},{1:%F %T}", "Client Connect Time,Client Disconnect Time"), {}),
        (dated("ann,{0:%F %T},{1:%F %T},1", "login,from-time,till-time,Talk Time (min)"), {}),
        (dated("{0:%F %T},1,{1:%F %T},2", "start_stamp,start_epoch,end_stamp,end_epoch"), {}),
        (dated("{0:%F %T},{2},busy", "calldate,duration,disconnect_cause"), {}),
        (dated("{1:%F %T} {2}", "#Version: 2\n#Fields: date time x-duration"), {}),
        (dated("{0:%F %T},{2}", "Call Time,Seconds Connected"), {}),
        (dated("{0:%F %T},Out,{2}", "date,type,duration"), {}),
        (dated("{0:%F %T},{2},7,0", "timestamp,duration,entry,exit"), {}),
        (dated("{0:%F %T},{2},{1:%F %T}", "calldate,duration,recording_start"), {}),
        (dated("{0:%F %T},{2},{0:%F %T}", "start,duration,queue_exit"), {}),
        (dated("{0:%F},{0:%T},{1:%T},{2}", "date,time,end_time,duration"), {}),
        (dated("{1:%F},{1:%T},{2}", "date,end_time,duration"), {}),
        (dated("{1:%F %T},{1:%F %T},{2}", "timestamp,end,duration"), {}),
        (dated("{0:%F %T},{1:%F %T},1", "calldate,e,duration"), {"end_column": "e"}),
        (dated("{0:%F %T},Closed,{2}", "date,status,duration"), {}),
        (dated("{0:%F %T},connected,{2}", "date,type,duration"), {}),
        (
            dated(
                "{1:%F %T},{0:%F %T},{1:%F %T}", "scheduledStartTime,actualStartTime,actualEndTime"
            ),
            {},
        ),
        (dated("{0:%F},{0:%T},{1:%F},{1:%T}", "start_date,start_time,end_date,end_time"), {}),
        (dated("{0:%F %T},{1:%F %T}").replace("10:03:00", "10:03"), {}),
        (dated("{0:%F},{0:%T},{2}", "a,b,c"), {"start_column": "a+b", "duration_column": "C"}),
        (dated("{0:%F %T},{1:%F %T}", ""), {"start_column": "1", "end_column": "2"}),
        (dated("{0:%Y%m%d%H%M%S},{1:%Y%m%d%H%M%S}"), {"date_format": "%Y%m%d%H%M%S"}),
        (
            dated("{0:%x %T},{2}", "start,length", datetime(2024, 1, 2)),
            {"date_format": "month-first"},
        ),
    ],
)
def test_columns_are_joined_or_named(read, content, options):
    assert read(content, **options)[0] == DAYS


def test_numbers_in_other_units(read):
    assert read("start,duration\n" + "1,900\n2,900\n" * 6, duration_unit="s")[1].holding == 900
    assert read("start,duration\n0,５\n1,2")[1].set_aside["unreadable"].rows == 1  # noqa: RUF001
    assert read("start,duration\n(s),(min)\n0,2\n5,1")[0] == [(0, 120), (5, 65)]
    assert read("start,end\n1700000000500,1700000001000")[0] == [(1700000000.5, 1700000001)]
    assert read("start,end\n45000.25,45000.5", time_unit="d")[0] == [(3888021600, 3888043200)]
    assert read("start,duration\n0,1:30", duration_unit="min")[0] == [(0, 90)]


@pytest.mark.parametrize(
    ("name", "cell", "seconds"),
    [
        *(("uptime", cell, 1391) for cell in ("23m11s", "23 min 11 sec", "0h:23m:11s", "PT23M11S")),
        *(("uptime", cell, 93784) for cell in ("1d02:03:04", "1 day, 2:03:04", "1.02:03:04")),
        ("Time Online", "1w1d", 8 * 86400),
        ("Connection Time", "1 hour and 5 minutes", 3900),
        ("duration", "1,5 h", 5400),
        ("duration", "1s250ms", 1.25),
        ("duration", "26:03:04", 93784),
        ("Talk Time (min)", "1.5", 90),
        ("Duration [h]", "0.5", 1800),
        ("Duration (m)", "2", 120),
        ("Minutes Used", "2", 120),
        ("sessionLengthMillis", "1500", 1.5),
        ("durationms", "1500", 1.5),
        ("Length (mm:ss)", "1:30", 90),
        ("Duration (hh:mm)", "1:30", 5400),
        ("billsec", "7", 7),
    ],
)
def test_a_duration_has_its_unit_in_its_name_or_its_value(read, name, cell, seconds):
    assert read(f'start,{name}\n0,"{cell}"\n')[0] == [(0, seconds)]


@given(st.lists(st.integers(1, 3_000_000), min_size=1, max_size=8))
def test_any_duration_with_units_comes_back(read, lengths):
    def spelled(seconds):
        amounts = seconds // 604800, seconds // 86400 % 7, seconds // 3600 % 24
        amounts += seconds // 60 % 60, seconds % 60
        return "".join(f"{n}{unit}" for n, unit in zip(amounts, "wdhms", strict=True) if n)

    stays, _ = read("start,uptime\n" + "".join(f"0,{spelled(each)}\n" for each in lengths))
    assert [end for _, end in stays] == lengths


def test_a_change_of_the_clocks(read):
    local = "start,end\n2024-03-31 01:50:00{},2024-03-31 03:10:00{}"
    ((start, end),) = read(local.format("+01:00", "+02:00"))[0]
    assert end - start == 1200
    assert read(local.format("", ""), time_zone="Europe/Paris")[0] == [(6600, 7800)]


@pytest.mark.parametrize("more", [0, 2, 5])
def test_an_asterisk_log(read, more):
    row = (
        '"","101","s","start","""Lee, A."" <101>","Local/1@a-0;2","","Hangup","SIP/1,30|t",'
        '"{0:%F %T}",,"{1:%F %T}",{2},0,"NO ANSWER","DOCUMENTATION"' + ',"x"' * more
    )
    assert read(dated(row, ""))[0] == DAYS
