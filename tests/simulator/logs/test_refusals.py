"""What is ambiguous or wrong gets a message, and never a wrong result or a traceback."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from headend.errors import InputError

CLEAN = "start,end\n10,20\n"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("start,end\n", {}, "no rows"),
        (CLEAN.encode("utf-16"), {}, "not UTF-8"),
        ("1,2\n3,4\n", {}, "`start_column=`"),
        ("start,size\n3,4\n", {}, "end or duration"),
        ("start,login,end\n1,2,3\n", {}, "'start', 'login' could each"),
        ("start,end\n1,2\n3,5,4\n", {}, "line 3: there are more cells"),
        ('start,end\n"1,200","1,300"\n', {}, "line 2, column 'start': '1,200' is ambiguous"),
        (
            "start;duration\n5000;596\n6000;1.340\n",
            {},
            "line 3, column 'duration': '1.340' is ambig",
        ),
        ("start,end\n01/02/2024 10:00,01/02/2024 11:00\n", {}, "day-first or month-first"),
        ("start,end\n10:00,11:00\n", {}, "no date"),
        ("start,end\n45000.25,45000.5\n", {}, "`time_unit='d'`"),
        ("start,end\n31012024100000,31012024110000\n", {}, "`date_format="),
        ("start,end\n2401311000,2401311100\n", {}, "`date_format='%y%m%d%H%M'`"),
        ("date,entry,duration\n240131,9:00:00,60\n", {}, r"date\+entry.*%y%m%d %H:%M:%S"),
        ("date,time,duration\n31012024,90000,60\n", {}, "in any order"),
        ("date,duration\n20240131,60\n20240201,60\n", {}, "no time of day"),
        ("start,duration\n20240131,60\n20240201,60\n", {}, "no time of day"),
        ("start,duration\n" + "1,1800\n2,1700\n4,1900\n" * 4, {}, "30 min can't be right.* 3 s"),
        ("start,duration\n" + "0,1800000\n90000,1700000\n" * 6, {}, "`duration_unit=`"),
        ("time,event\n1,login\n2,logout\n", {}, "`user_column=`"),
        ("time,user,event\n1,a,login\n2,a,bye\n", {}, "'bye', and no event that ends"),
        ("time,user,event\n1,a,hello\n2,a,logout\n", {}, "'logout', and no event that starts"),
        ("start,end\n1,\n2,\n", {}, "Export the log with its ends"),
        (b"PK\x03\x04 not a workbook", {}, "damaged"),
        (b"PAR1 not a table", {}, "damaged"),
        ('{"start": 1, "end": 2}\n{"start": 3', {}, "damaged"),
        (b"\x1f\x8b\x08 cut short", {}, "cannot unpack"),
        (",".join(f"c{n}" for n in range(15)) + "\n" + "1," * 14 + "1", {}, "'c11' and 3 more"),
        ("start,duration\n1,1:30\n", {}, "hours or with minutes"),
        ("start,duration\n1700000000500,30\n", {}, "`duration_unit="),
        ("start,end,duration\n1,61,60000\n", {}, "`duration_unit="),
        ('start,end\n1,2\n3,"', {}, "never closed"),
        ("start,end\n5,4\n", {}, "ends before it starts"),
        ("start,end\n1,2\n3,x\n4,y\n5,inf\n", {}, "line 3, column 'end': 'x'"),
        (CLEAN, {"end_column": "stop"}, "no column 'stop'"),
        (CLEAN, {"date_format": "soon"}, "no format"),
        ("start,end\n2024-01-31 10:00,2024-01-31 11:00", {"time_zone": "Mars/Base"}, "unknown"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused_by_name(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


_CELLS = st.sampled_from(
    [
        *("", "1", "25", "2,5", "-1e300", "1e9", "nan", "x", '"', "\\N", "\r", "\0", "é", "#"),
        *("10:00:00", "2024-01-31", "2024-01-31 10:00", "9999-12-31 23:59:59", "1/2/3 4:05 pm"),
        *("0001-01-01 00:00Z", "20240131", "1:30", "5m"),
        *("start", "end", "stop", "update", "Accounting-On"),
    ]
)


@given(
    st.sampled_from(
        [
            *("", "start,end", "id,start,end,duration", "date,time,dur", "start,duration"),
            *("end,uptime", "time,event,user,duration", "start,end,last_seen,call_id"),
        ]
    ),
    st.lists(st.lists(_CELLS, min_size=1, max_size=4), max_size=4),
    st.sampled_from(",;\t "),
)
def test_any_file_gives_sound_stays_or_a_message(read, header, rows, separator):
    try:
        stays, _ = read("\n".join(map(separator.join, [header.split(","), *rows])))
    except InputError as error:
        assert "log.csv" in str(error)
    else:
        assert np.isfinite(stays).all()
        assert all(start < end for start, end in stays)
