"""Numbers, rates and durations as people write them."""

import math
import re
from typing import Literal

TimeUnit = Literal["ns", "us", "ms", "s", "min", "h", "d"]

_NUMBER = r"(\d+(?:[.,]\d+)?(?:e[-+]?\d+)?|[.,]\d+)"
_RATE = re.compile(rf"{_NUMBER}\s*([kmgt]?)(bps|b/s|bits?/s|bit|)", re.IGNORECASE)
_PART = re.compile(rf"{_NUMBER}\s*([a-z]*)\s*")
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}
_SECONDS = {
    name: seconds
    for names, seconds in {
        "ms": 0.001,
        "s sec secs second seconds": 1.0,
        "m min mins minute minutes": 60.0,
        "h hr hrs hour hours": 3600.0,
        "d day days": 86400.0,
    }.items()
    for name in names.split()
}


def parse_number(text: str) -> float:
    """A finite number, with a decimal point or a decimal comma."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(f"the comma in {text!r} is ambiguous; use a point, or leave it out")
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not abs(number) < 1e100:
        raise ValueError(f"{text!r} is not a usable number; write it like 500 or 0.5")
    return number


def parse_rate(value: str | float) -> float:
    """Bits a second, from `2 Mbps`, `20 kbit/s` or a bare number."""
    text = str(value).strip()
    match = _RATE.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not a rate; write it like '2 Mbps' or '20 kbps'")
    number, prefix, unit = match.groups()
    if unit in ("Bps", "B/s"):
        raise ValueError(f"{text!r} reads as bytes; give bits a second, like '2 Mbps'")
    return parse_number(number) * _PREFIXES[prefix.lower()]


def parse_duration(value: str | float) -> float:
    """Seconds, from `180s`, `3 min`, `1h30m` or a bare number."""
    text = str(value).strip().lower()[:100]
    parts = _PART.findall(text)
    if len(parts) == 1 and not parts[0][1]:
        parts = [(parts[0][0], "s")]
    if not parts or _PART.sub("", text) or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError(f"{value!r} is not a duration; write it like '180s', '3 min' or '1h'")
    return sum(parse_number(number) * _SECONDS[unit] for number, unit in parts)


def format_rate(bps: float) -> str:
    bps = float(f"{bps:.4g}")
    for prefix, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if bps >= size:
            return f"{bps / size:.4g} {prefix}bps"
    return f"{bps:.4g} bps"


def format_duration(seconds: float) -> str:
    if seconds == math.inf:
        return "never"
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 4 * size:
            rounded = float(f"{seconds / size:.3g}")
            return f"{rounded:,g} {unit}"
    return f"{seconds:.3g} s"
