"""Attributes by name: the dictionary, and the templates that put a rate into a CoA."""

import difflib
import struct
from dataclasses import dataclass
from pathlib import Path
from string import Formatter
from typing import Any

from pyrad.dictionary import Dictionary, ParseError
from pyrad.packet import Packet

PRESETS = {
    "mikrotik": {"Mikrotik-Rate-Limit": "{rate_kbps}k/{rate_kbps}k"},
    "wispr": {"WISPr-Bandwidth-Max-Up": "{rate_bps}", "WISPr-Bandwidth-Max-Down": "{rate_bps}"},
}
_FIELDS = ("rate_bps", "rate_kbps", "max_rate_bps", "max_rate_kbps", "time")
_LARGEST = {"integer": 2**32 - 1, "date": 2**32 - 1, "integer64": 2**64 - 1}


def load_dictionary(extra: Path | None = None) -> Dictionary:
    """The built-in attributes, and those of a file in FreeRADIUS's format."""
    dictionary = Dictionary(str(Path(__file__).with_name("dictionary")))
    if extra:
        try:
            dictionary.ReadDictionary(str(extra))
        except (OSError, ParseError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise ValueError(
                f"cannot read {extra} ({cause}); give a vendor's file in FreeRADIUS's format"
            ) from None
    return dictionary


def find_attribute(dictionary: Dictionary, name: str) -> Any:
    """Names match in any letter case, as in FreeRADIUS."""
    known = {each.lower(): each for each in dictionary.attributes}
    if name.lower() not in known:
        close = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.8)
        cure = f"did you mean {known[close[0]]}?" if close else "name its file in `dictionary`"
        raise ValueError(f"{name} is not a known attribute; {cure}")
    attribute = dictionary[known[name.lower()]]
    if attribute.type == "tlv" or attribute.encrypt:
        raise ValueError(f"{name} is a container or is encrypted; choose a plain attribute")
    return attribute


@dataclass(frozen=True)
class AttributeTemplate:
    name: str
    kind: str
    text: str

    @staticmethod
    def parse(dictionary: Dictionary, name: str, text: str) -> "AttributeTemplate":
        attribute = find_attribute(dictionary, name)
        try:
            fields = [part[1:] for part in Formatter().parse(text) if part[1] is not None]
        except ValueError:
            raise ValueError("a brace has no partner; double one that stands for itself") from None
        if any(field not in _FIELDS or spec or conversion for field, spec, conversion in fields):
            raise ValueError(f"between braces, write one of {', '.join(_FIELDS)}")
        template = AttributeTemplate(attribute.name, attribute.type, text)
        try:
            packet = Packet(dict=dictionary, authenticator=bytes(16))
            packet.AddAttribute(template.name, template.fill(template_fields(1e18, 1e18, 2e9)))
            packet.ReplyPacket()
        except (ValueError, TypeError, struct.error):
            raise ValueError(
                f"{name} takes one value of type {attribute.type}, of up to 247 bytes; "
                "make the template give that"
            ) from None
        return template

    @property
    def uses_rate(self) -> bool:
        return "{rate_bps}" in self.text or "{rate_kbps}" in self.text

    def fill(self, fields: dict[str, int]) -> str | bytes | int:
        text = self.text.format_map(fields)
        if self.kind in _LARGEST and text.isdecimal():
            return min(int(text), _LARGEST[self.kind])
        return text.encode() if self.kind == "octets" else text


def template_fields(rate: float, max_rate: float, ts: float) -> dict[str, int]:
    """Rounded down, so that the rates fit the link; but not to 0, which means no limit."""
    values = rate, rate / 1000, max_rate, max_rate / 1000, ts
    return {name: max(int(value), 1) for name, value in zip(_FIELDS, values, strict=True)}
