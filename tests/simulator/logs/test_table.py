"""The same stays in each container, and as each well-known system writes them."""

import gzip
import io
import json
import zipfile

import polars as pl
import pytest

from headend.errors import InputError
from tests.simulator.logs.exports import DAY, FIRST, known_stays, stamp, table

STAYS = known_stays()
CLEAN = table("user,start,end", ((n, stamp(a), stamp(b)) for n, (a, b) in enumerate(STAYS)))


def workbook(*sheets):
    """A cell is text, or a number of days with its style: 1 a date and time, 2 a date, 3 a time."""
    space = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    links = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        return f'<c s="{value[1]}"><v>{value[0]!r}</v></c>'

    numbers = range(len(sheets))
    styles = "".join(f'<xf numFmtId="{number}"/>' for number in (0, 22, 14, 21))
    pages = "".join(f'<sheet name="s{n}" sheetId="{n + 1}" r:id="r{n}"/>' for n in numbers)
    targets = "".join(
        f'<Relationship Id="r{n}" Type="{links}/worksheet" Target="worksheets/{n}.xml"/>'
        for n in numbers
    )
    parts = {
        "_rels/.rels": f'<Relationships><Relationship Id="r" Type="{links}/officeDocument" '
        'Target="xl/workbook.xml"/></Relationships>',
        "xl/workbook.xml": f'<workbook xmlns:r="{links}"><sheets>{pages}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f"<Relationships>{targets}</Relationships>",
        "xl/styles.xml": f"<styleSheet {space}><cellXfs>{styles}</cellXfs></styleSheet>",
    }
    for n, rows in enumerate(sheets):
        body = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
        parts[f"xl/worksheets/{n}.xml"] = f"<worksheet><sheetData>{body}</sheetData></worksheet>"
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return file.getvalue()


def days(seconds):
    return 45733 + seconds / DAY


def parquet(frame):
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()


def records(nested=False):
    for start, end in STAYS:
        times = {"startedAt": stamp(start, "%FT%TZ"), "endedAt": stamp(end, "%FT%TZ")}
        yield {"tags": ["a"], **({"session": times} if nested else times)}


TYPED = pl.read_csv(CLEAN.encode(), try_parse_dates=True)
BOOK = [["Sessions"], [], ["start", "end"], *([(days(a), 1), (days(b), 1)] for a, b in STAYS)]
FORMS = {
    "gzip": gzip.compress(CLEAN.encode()),
    "files joined end to end": "".join(
        table("start,end", ((stamp(a), stamp(b)) for a, b in STAYS[n : n + 5]))
        for n in range(0, len(STAYS), 5)
    ),
    "Parquet": parquet(TYPED),
    "Parquet with a zone and a duration": parquet(
        TYPED.select(
            pl.col("start").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
            duration=pl.col("end") - pl.col("start"),
        )
    ),
    "JSON Lines": "\n".join(map(json.dumps, records())),
    "JSON Lines, nested and packed": gzip.compress("\n".join(map(json.dumps, records(1))).encode()),
    "JSON": json.dumps(list(records()), indent=1),
    "workbook": workbook([["Made by"], ["the portal"]], BOOK),
    "workbook with dates and times apart": workbook(
        [["Date", "Time", "Duration"]]
        + [[(days(a) // 1, 2), (a % DAY / DAY, 3), ((b - a) / DAY, 3)] for a, b in STAYS]
    ),
    "FreeSWITCH": "".join(
        f"Ann,1,2,public,{stamp(a)},,{stamp(b)},{b - a},0,NO_ANSWER,{n},,,PCMA,\n"
        for n, (a, b) in enumerate(STAYS)
    ),
    "Icecast": "".join(
        f'203.0.113.9 - - {stamp(b, "[%d/%b/%Y:%T +0000]")} "{verb} /fm HTTP/1.0" 200 9 "-" '
        f'"Mozilla/5.0 (KHTML, like Gecko)" {b - a}\n'
        for verb, a, b in [*(("GET", *stay) for stay in STAYS), ("SOURCE", 0, 3 * DAY)]
    ),
    "radacct with no header": table(
        "",
        (
            (
                *(n, f"s{n}", f"q{n}", f"u{n}", "", "192.0.2.1", "ether1", "Ethernet", stamp(a)),
                *(stamp(a), stamp(b), "\\N", b - a, "RADIUS", "", "", 1, 2, "pppoe", f"m{n}"),
                *("User-Request", "Framed-User", "PPP", "10.0.0.1", "", "", "", "", "\\N"),
            )
            for n, (a, b) in enumerate(STAYS)
        ),
    ).replace(",", "\t"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_stays(read, form):
    stays, reading = read(FORMS[form])
    assert (stays, reading.origin) == (STAYS, f"{FIRST:%F}")


def test_a_streaming_log_can_be_described_by_options_too(read):
    options = {"end_column": "4", "duration_column": "11", "date_format": "[%d/%b/%Y:%H:%M:%S"}
    assert read(FORMS["Icecast"], **options)[0] == STAYS


def test_a_log_over_several_sheets_is_not_read_in_part(read):
    with pytest.raises(InputError, match="'s0' and 's1' have the same columns"):
        read(workbook(BOOK, BOOK[:9]))
