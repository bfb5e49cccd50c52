"""One spelling for each station id, whichever equipment reports it."""

import re

_MAC = re.compile(
    r"([0-9a-f]{2}([-:.]?)(?:[0-9a-f]{2}\2){4}[0-9a-f]{2}"
    r"|[0-9a-f]{4}[-.][0-9a-f]{4}[-.][0-9a-f]{4}|[0-9a-f]{6}-[0-9a-f]{6})"
    r"(?::(.*))?",
    re.IGNORECASE | re.DOTALL,
)
_SEPARATORS = str.maketrans("", "", "-:.")


def split_station(text: str) -> tuple[str, str] | None:
    """The MAC address as RFC 3580 writes it, and any SSID that follows it after a colon."""
    if found := _MAC.fullmatch(text):
        return bytes.fromhex(found[1].translate(_SEPARATORS)).hex("-").upper(), found[3] or ""
    return None


def normal_spelling(text: str) -> str:
    mac, ssid = split_station(text) or (text, "")
    return f"{mac}:{ssid}" if ssid else mac
