"""What the names of a log's columns, and the words for its events, usually mean."""

import re
from enum import IntEnum
from unicodedata import normalize

from headend.simulator.delimited import plain

_UNITS = {
    "ns": "ns|nanos(?:econds?)?",
    "us": "[uμ]s|[uμ]secs?|micros(?:econds?)?",
    "ms": "ms|msecs?|millis(?:ec(?:ond)?s?)?",
    "s": "s|sec(?:ond)?s?",
    "min": "min(?:ute)?s?",
    "h": "h|h(?:ou)?rs?",
    "d": "days?",
}
_UNIT = f"(?: ?in)?(?: ?(?:{'|'.join(_UNITS.values())}))?"
_SPAN_UNIT = f"(?:{_UNIT}| [md]| h+ mm?(?: ss?)?| mm? ss?)"
_OF = "(?:acct|session|call|trip|connection|user|stay|total)?"
_WHEN = "(?: ?(?:at|on|date|(?:date ?)?time|(?:time ?)?stamp|ts))?(?: ?(?:utc|local|epoch|unix))?"
_STARTS = "start(?:ed)?|begin|connect(?:ed)?|log[io]n|arrival|arrived?|join(?:ed)?|setup|from"
_ENDS = (
    "end(?:ed)?|stop(?:ped)?|finish(?:ed)?|disconnect(?:ed)?|logout|logoff|departure|depart"
    "|leave|hangup|to"
)
_MORE_STARTS = (
    "(?:logged|sign(?:ed)?|check(?:ed)?|time) ?[io]n|connection|connected ?since|first ?seen"
    "|assoc(?:iation|iated)?|entry|enter(?:ed)?|opened"
)
_MORE_ENDS = (
    "(?:logged|sign(?:ed)?|check(?:ed)?|time) ?(?:out|off)|disconnection|left|till|until"
    "|disassoc(?:iation|iated)?|exit|closed?|released?"
)
_UPDATES = "(?:acct|last)(?:update|interim|seen|alive|activity|heartbeat)d?|updated"


def _moments(usual: str, more: str) -> tuple[str, ...]:
    return (
        f"actual{_OF}(?:{usual}){_WHEN}{_UNIT}",
        f"{_OF}{_WHEN}(?:{usual}){_WHEN}{_UNIT}",
        f"(?:.* )?(?:{usual}|{more}){_WHEN}{_UNIT}",
    )


_ROLES = {
    "start": _moments(_STARTS, _MORE_STARTS),
    "end": _moments(_ENDS, _MORE_ENDS),
    "moment": (
        "calldate|date|day|time|datetime|timestamp|ts",
        f"(?:event|log|record)(?:date|time){_WHEN}|(?:date|time){_WHEN}{_UNIT}|when|timeofday",
        f"calltime|(?:date|time)?created{_WHEN}",
    ),
    "update": (f"(?:{_UPDATES}){_WHEN}",),
    "duration": (
        f"{_OF}(?:duration|dur|length|holding|elapsed|stay|sessiontime|(?=sec|min))(?:time)?{_UNIT}",
    ),
    # These may be only a part of the stay, so an end is better.
    "part": (
        f"(?:.* )?(?:duration|up ?time|session (?:time|length)|^length|hours){_SPAN_UNIT}",
        "(?:.* )?(?:talk|online|connect(?:ed|ion)|air|listen(?:ing)?|watch|view(?:ing)?|usage"
        f"|call) ?(?:time|length|(?= ?(?:min|sec|hour))){_SPAN_UNIT}"
        f"|time ?(?:online|connected|used|spent){_SPAN_UNIT}|total ?time{_SPAN_UNIT}"
        "|billsec|(?:seconds|minutes|hours) (?:used|connected|online)",
    ),
    "class": ("class",),
    "delay": ("acctdelaytime",),
    "event": (
        "(?:acct)?statustype",
        "x?(?:event|record|message)(?:type|name)?|action|activity|type",
    ),
    "call": ("linkedid", "(?:global)?callid(?:callid)?", "uniqueid"),
    "session": ("(?:acct)?sessionid", "acctunique(?:session)?id|session|conn(?:ection)?(?:id)?"),
    "device": ("callingstationid", "(?:client|user|device)?mac(?:addr(?:ess)?)?|device(?:id)?"),
    "user": (
        "user(?:name|id)?",
        "c?(?:client|subscriber|customer|account|member|viewer|listener)(?:id|name)?|commonname"
        "|email|imsi|msisdn|src|caller(?:id)?(?:number)?",
        "name|host(?:name)?|(?:client|framed|remote|source)?ip(?:addr(?:ess)?)?",
    ),
    "server": ("nasip(?:address)?", "nas(?:identifier|id|name)?"),
    "cause": (".*(?:terminate|termination|disconnect|stop|end|close)(?:cause|reason)",),
    "link": (
        "(?:link|sector|cell|servicegroup|fib(?:er|re)node)(?:id|name)?",
        "calledstation(?:id)?",
        "(?:ap|accesspoint)(?:id|name|mac)?|bssid",
        "nas(?:identifier|id|name)?",
        "nasip(?:address)?",
    ),
}
_PATTERNS = {role: [re.compile(each) for each in ranks] for role, ranks in _ROLES.items()}
_HEADING = re.compile("|".join(each for ranks in _ROLES.values() for each in ranks))
_BEFORE_UNIT = re.compile(
    f"^{_OF}{_WHEN}(?:{_STARTS}|{_ENDS}|duration|dur|length|holding|elapsed|stay|session|bill|talk"
    f"|up){_WHEN}(?:in)?"
)
_PLANNED = re.compile("schedul|plann|expect|estimat|request|billing")
_IDENTITY = re.compile(
    "id$|user|name|mac|ip$|address|caller|src|number|phone|device|modem|account|client|customer"
    "|subscriber|session$"
)


class EventKind(IntEnum):
    OTHER = 0
    START = 1
    STOP = 2
    UPDATE = 3
    RESTART = 7
    """Of an access server, which ends all of its stays. The numbers are RADIUS's own."""


_EVENTS = {
    EventKind.OTHER: "fail.*|denied|reject.*|error|attempt|invalid|tunnel (?:link|start|stop)",
    EventKind.RESTART: "accounting ?o(?:n|ff)",
    EventKind.UPDATE: "interim(?:update)?|update|(?:keep)?alive|heartbeat|renew(?:al|ed)?|old",
    EventKind.STOP: f"{_ENDS.removesuffix('|to')}|{_MORE_ENDS}|log o(?:ut|ff)|offline|down|out"
    "|deauth.*|disassociate|departed|expired?|kick(?:ed)?|terminated?|play done|del",
    EventKind.START: f"{_STARTS.removesuffix('|from')}|{_MORE_STARTS}|log [io]n|online|up|in|open"
    "|associate|add",
}


def _spaced(name: str) -> str:
    """`actualStartTime (ms)` is `actual start time ms`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def ranked(header: list[str], role: str) -> list[list[int]]:
    """The columns whose names suit a role, in groups from the surest to the least sure."""
    forms = [() if _PLANNED.search(plain(n)) else (plain(n[:80]), _spaced(n[:80])) for n in header]
    return [
        [column for column, each in enumerate(forms) if any(map(pattern.fullmatch, each))]
        for pattern in _PATTERNS[role]
    ]


def is_start(name: str) -> bool:
    return any(ranked([name], "start"))


def is_heading(name: str) -> bool:
    """Whether a `plain` name is likely to be in a log's header."""
    return bool(_HEADING.fullmatch(name[:80]))


def names_someone(name: str) -> bool:
    return bool(_IDENTITY.search(plain(name)))


def unit_in(name: str) -> str | None:
    """The unit of `duration_ms` or `Talk Time (min)`, or the leading one of `Length (mm:ss)`."""
    spaced = _spaced(name[:80])
    if clock := re.search(r"\b(h+ mm?|mm? ss?)( ss?)?$", spaced):
        return None if clock[2] else "h" if clock[1][0] == "h" else "min"
    words = _BEFORE_UNIT.sub("", plain(name[:80])), *spaced.split()[::-1]
    for word in words:
        for unit, pattern in _UNITS.items():
            if re.fullmatch(pattern, word) and (len(word) > 1 or word in words[:2]):
                return unit
    return {" m": "min", " d": "d"}.get(spaced[-2:])


def event_kind(cell: str) -> EventKind:
    """What a cell such as `Interim-Update` or `client_disconnected` says has happened."""
    words = _spaced(normalize("NFKC", cell[:60]))
    for kind, pattern in _EVENTS.items():
        if re.search(rf"\b(?:{pattern})\b", words):
            return kind
    return EventKind.OTHER
