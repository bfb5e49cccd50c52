"""What the words in a column of events usually mean."""

import re
from enum import IntEnum, auto
from unicodedata import normalize

from headend.simulator.logs.columns.names import ENDS, MORE_ENDS, MORE_STARTS, STARTS, spaced


class EventKind(IntEnum):
    OTHER = 0
    START = auto()
    STOP = auto()
    UPDATE = auto()
    RESTART = auto()
    """Of an access server, which ends all of its stays."""


_STAY = "(?:client|user|session|connection|call|link|carrier)"
_PATTERNS = (
    (EventKind.STOP, f"^(?:{_STAY} )?(?:disconnected|terminated|closed|ended|stopped)"),
    (EventKind.STOP, f"{_STAY} (?:lost|dropped)|lost {_STAY}"),
    (EventKind.OTHER, "fail.*|denied|reject.*|error|attempt|invalid|tunnel (?:link|start|stop)"),
    (EventKind.RESTART, "accounting ?o(?:n|ff)"),
    (EventKind.UPDATE, "interim(?:update)?|update|(?:keep)?alive|heartbeat|renew(?:al|ed)?|old"),
    (EventKind.STOP, f"{ENDS}|{MORE_ENDS}|log o(?:ut|ff)|offline|down|out|deauth.*|disassociate"),
    (EventKind.STOP, "departed|expired?|kick(?:ed)?|terminated?|play done|del"),
    (EventKind.START, f"{STARTS}|{MORE_STARTS}|log [io]n|online|up|in|open|associate|add"),
)
"""The first that matches decides. A stay that is said to have ended did so, even by an error."""


def event_kind(cell: str) -> EventKind:
    """What a cell such as `Interim-Update` or `client_disconnected` says has happened."""
    words = spaced(normalize("NFKC", cell[:60]))
    for kind, pattern in _PATTERNS:
        if re.search(rf"\b(?:{pattern})\b", words):
            return kind
    return EventKind.OTHER
