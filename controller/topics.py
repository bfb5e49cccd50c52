"""The MQTT topics under one prefix."""

import re
from dataclasses import dataclass
from urllib.parse import quote

from headend.controller import limits

PROBE_LINK = "_probe"
STATUS_PERIOD = 2.0
"""Seconds between the `online` messages, not retained, by which a healthy daemon shows it lives."""

_ANY = ("{link}", "{user}", "+")

# Wildcards, and the characters for which a broker drops the connection.
_NONCHARACTERS = "".join(
    chr(plane + 0xFFFE) + chr(plane + 0xFFFF) for plane in range(0, 17 << 16, 1 << 16)
)
_FORBIDDEN = re.compile(f"[+#\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef{_NONCHARACTERS}]")


def is_topic(text: str) -> bool:
    """Whether text is safe as one or more levels of a topic to publish on."""
    return (
        0 < len(text) <= limits.ID_LENGTH and text.count("/") < 32 and not _FORBIDDEN.search(text)
    )


def is_level(text: str) -> bool:
    return "/" not in text and is_topic(text)


@dataclass(frozen=True)
class Topics:
    prefix: str
    shadow: bool = False

    @property
    def out(self) -> str:
        """The root of all that the daemon publishes."""
        return f"{self.prefix}/shadow" if self.shadow else self.prefix

    @property
    def status(self) -> str:
        return f"{self.out}/status"

    @property
    def probe(self) -> str:
        """Live, this is an events topic, so that it tests the subscription that matters."""
        return f"{self.out}/probe" if self.shadow else self.events(PROBE_LINK)

    def events(self, link: str) -> str:
        return f"{self.prefix}/links/{link}/events"

    def control(self, link: str) -> str:
        return f"{self.prefix}/links/{link}/control"

    def presence(self, link: str, user: str) -> str:
        return f"{self.prefix}/links/{link}/presence/{user}"

    def channels(self, link: str) -> str:
        return f"{self.out}/links/{link}/channels"

    def rates(self, link: str, user: str) -> str:
        return f"{self.out}/links/{link}/rates/{quote(user, safe='', errors='surrogatepass')}"

    def link_rates(self, link: str) -> str:
        return f"{self.out}/links/{link}/rates/+"

    @property
    def all_rates(self) -> str:
        return self.link_rates("+")

    @property
    def marker(self) -> str:
        """Nothing is published here. A subscription to it marks a place in the stream."""
        return self.rates(PROBE_LINK, "end")

    def denied(self, link: str) -> str:
        return f"{self.out}/links/{link}/denied"

    def replies(self, link: str, reply_to: str) -> str:
        return f"{self.out}/links/{link}/replies/{reply_to}"

    def split_event_filters(self) -> list[str]:
        """These catch a link's events at a broker that takes a dot in its name for a slash."""
        return [self.events("/".join("+" * levels)) for levels in range(2, 9)]

    def is_split_events(self, topic: str) -> bool:
        root = f"{self.prefix}/links/"
        if topic.startswith(root):
            rest = self.split(topic)[1]
            return rest.endswith("/events") and not rest.startswith(
                ("replies/", "presence/", "rates/")
            )
        return topic.startswith(root.replace(".", "/"))

    def split(self, topic: str) -> tuple[str, str]:
        """A link's name and the rest of its topic; empty for a topic that is no link's."""
        root = f"{self.prefix}/links/"
        link, _, rest = topic[len(root) :].partition("/") if topic.startswith(root) else ("",) * 3
        return link, rest


@dataclass(frozen=True)
class PresenceTopic:
    """A pattern such as `+/{link}/{user}/status`. Without `{link}`, it serves one link."""

    levels: tuple[str, ...]

    @staticmethod
    def parse(text: str) -> "PresenceTopic":
        levels = tuple(text.split("/"))
        if "{user}" not in levels:
            levels = tuple("{user}" if level == "+" else level for level in levels)
        if levels.count("{user}") != 1 or levels.count("{link}") > 1:
            raise ValueError("write it like devices/{link}/{user}/status, with {user} once")
        if not all(level in _ANY or (is_level(level) and "{" not in level) for level in levels):
            raise ValueError("{link}, {user} and + must be whole levels, and the others plain text")
        return PresenceTopic(levels)

    @property
    def filter(self) -> str:
        return "/".join("+" if level in _ANY else level for level in self.levels)

    def match(self, topic: str) -> tuple[str | None, str] | None:
        """The link, if the pattern names it, and the user."""
        parts = topic.split("/")
        if len(parts) != len(self.levels):
            return None
        if any(a != b and a not in _ANY for a, b in zip(self.levels, parts, strict=True)):
            return None
        found = dict(zip(self.levels, parts, strict=True))
        return found.get("{link}"), found["{user}"]
