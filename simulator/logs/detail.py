"""FreeRADIUS's `detail` file: for each packet, a line with its date, then its attributes."""

import re

import polars as pl

_DATE = r"[A-Z][a-z]{2} [A-Z][a-z]{2} +\d+ \d\d:\d\d:\d\d \d{4}"
_ATTRIBUTE = r"[A-Za-z0-9-]+"
_RARE = ("Acct-Session-Time", "Acct-Terminate-Cause", "Acct-Delay-Time")
"""A busy server's first packets may have none of these."""


def is_detail(head: bytes) -> bool:
    return bool(re.search(rf"(?m)^{_DATE}\s+{_ATTRIBUTE} = ".encode(), head))


def scan(content: bytes) -> pl.LazyFrame:
    """A row for each packet, with its line first. Only the attributes that are read cost time."""
    start = content[: 1 << 20].decode(errors="replace")
    found = dict.fromkeys((*re.findall(rf"(?m)^[ \t]*({_ATTRIBUTE}) = ", start), *_RARE))
    text = pl.Series("packet", [content.decode("utf-8-sig", "replace")])
    packets = text.str.replace_all(f"\n({_DATE})", "\n\0$1").str.split("\0").explode()
    lines = pl.col("packet").str.count_matches("\n", literal=True)
    frame = packets.to_frame().with_columns(line=lines.cum_sum() - lines + 1)
    values = {
        name: pl.col("packet").str.extract(rf'\n[ \t]*{name} = "?([^\n"]*[^\s"])') for name in found
    }
    # The server's Unix time is free of clock changes, and of access servers' own clocks.
    values["Timestamp"] = (
        pl.from_epoch(values["Timestamp"].cast(pl.UInt32, strict=False)).dt.strftime("%F %TZ")
        if "Timestamp" in values
        else pl.col("packet").str.extract(f"^({_DATE})")
    )
    return frame.lazy().select("line", *(value.alias(name) for name, value in values.items()))
