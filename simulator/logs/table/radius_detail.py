"""FreeRADIUS's `detail` file: for each packet, a line with its date, then its attributes."""

import re
from collections.abc import Iterator

import polars as pl

from headend.simulator.delimited import Known, plain

_DATE = r"[A-Z][a-z]{2} [A-Z][a-z]{2} +\d+ \d\d:\d\d:\d\d \d{4}"
_NEXT_PACKET = re.compile(f"\n{_DATE}".encode())
_BLOCK_BYTES = 8 << 20


def is_detail(head: bytes) -> bool:
    return bool(re.search(rf"{_DATE}\s+[\w-]+ = ".encode(), head))


def read(content: bytes, wanted: Known) -> pl.DataFrame:
    """A row for each packet: its line, and then the attributes that are wanted."""
    blocks = (_packets(text, line, wanted) for text, line in _blocks(content))
    packets = pl.concat(blocks, how="diagonal")
    if "Timestamp" not in packets.columns:
        return packets.rename({"(date)": "Timestamp"})
    # The server's Unix time is free of clock changes, and of access servers' own clocks.
    seconds = pl.col("Timestamp").cast(pl.UInt32, strict=False)
    return packets.drop("(date)").with_columns(pl.from_epoch(seconds).dt.strftime("%F %TZ"))


def _blocks(content: bytes) -> Iterator[tuple[str, int]]:
    """Whole packets, few enough to keep memory low, and the number of their first line."""
    first, line = 0, 1
    while first < len(content):
        following = _NEXT_PACKET.search(content, first + _BLOCK_BYTES)
        last = following.start() + 1 if following else len(content)
        yield (text := content[first:last].decode("utf-8-sig", "replace")), line
        first, line = last, line + text.count("\n")


def _packets(text: str, first_line: int, wanted: Known) -> pl.DataFrame:
    lines = pl.Series("text", [text]).str.split("\n").explode().str.strip_chars()
    dated = lines.str.contains(f"^{_DATE}")
    packets = pl.DataFrame({"(line)": dated.arg_true() + first_line, "(date)": lines.filter(dated)})
    pairs = lines.str.splitn(" = ", 2).struct.rename_fields(["name", "value"]).struct.unnest()
    pairs = pairs.with_columns(packet=dated.cum_sum().cast(int) - 1).drop_nulls()
    pairs = pairs.filter(pl.col("packet") >= 0)
    columns = []
    for name in pairs["name"].unique(maintain_order=True):
        if wanted(plain(name)) and re.fullmatch(r"[\w-]+", name):
            own = pairs.filter(pl.col("name") == name).filter(pl.col("packet").is_first_distinct())
            column = pl.Series(name, dtype=pl.String).extend_constant(None, len(packets))
            columns.append(column.scatter(own["packet"], own["value"].str.strip_chars('"')))
    # Joining each cell to nothing copies it, which lets the block's text go.
    return packets.with_columns(columns).with_columns(pl.col(pl.String) + "")
