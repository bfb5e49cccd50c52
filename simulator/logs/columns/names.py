"""What the names of a log's columns usually mean.

A pattern must match a whole name, either made `plain` or made `spaced`.
"""

import re

from headend.simulator.delimited import plain

_LONGEST = 80
"""Longer names are cut, which bounds the time that the patterns take."""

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
_DURATION_UNIT = f"(?:{_UNIT}| [md]| h+ mm?(?: ss?)?| mm? ss?)"
_ACCT = "(?:acct|account(?:ing)?)"
_OF = "(?:acct|session|call|trip|connection|user|stay|total)?"
_WHEN = "(?: ?(?:at|on|date|(?:date ?)?time|(?:time ?)?stamp|ts))?(?: ?(?:utc|local|epoch|unix))?"
STARTS = "start(?:ed)?|begin|connect(?:ed)?|log[io]n|arrival|arrived?|join(?:ed)?|setup"
ENDS = (
    "end(?:ed)?|stop(?:ped)?|finish(?:ed)?|disconnect(?:ed)?|logout|logoff|departure|depart"
    "|leave|hangup"
)
MORE_STARTS = (
    "(?:logged|sign(?:ed)?|check(?:ed)?|time) ?[io]n|connection|connected ?since|first ?seen"
    "|assoc(?:iation|iated)?|entry|enter(?:ed)?|opened"
)
MORE_ENDS = (
    "(?:logged|sign(?:ed)?|check(?:ed)?|time) ?(?:out|off)|disconnection|left|till|until"
    "|disassoc(?:iation|iated)?|exit|closed?|released?"
)
_UPDATES = "(?:acct|last)(?:update|interim|seen|alive|activity|heartbeat)d?|updated"


def _timestamps(usual: str, more: str) -> tuple[str, ...]:
    return (
        f"actual{_OF}(?:{usual}){_WHEN}{_UNIT}",
        f"{_OF}{_WHEN}(?:{usual}){_WHEN}{_UNIT}",
        f"(?:.* )?(?:{usual}|{more}){_WHEN}{_UNIT}",
    )


_ROLES = {
    "start": _timestamps(f"{STARTS}|from", MORE_STARTS),
    "end": _timestamps(f"{ENDS}|to", MORE_ENDS),
    "timestamp": (
        "calldate|date|day|time|datetime|timestamp|ts",
        f"(?:event|log|record)(?:date|time){_WHEN}|(?:date|time){_WHEN}{_UNIT}|when|timeofday",
        f"calltime|loggedat|(?:date|time)?created{_WHEN}",
    ),
    "update": (f"(?:{_UPDATES}){_WHEN}",),
    "duration": (
        f"{_OF}(?:duration|dur|length|holding|elapsed|stay|sessiontime|(?=sec|min))(?:time)?{_UNIT}",
    ),
    # These may be only a part of the stay, so an end is better.
    "partial duration": (
        f"(?:.* )?(?:duration|up ?time|session (?:time|length)|^length|hours){_DURATION_UNIT}",
        "(?:.* )?(?:talk|online|connect(?:ed|ion)|air|listen(?:ing)?|watch|view(?:ing)?|usage"
        f"|call) ?(?:time|length|(?= ?(?:min|sec|hour))){_DURATION_UNIT}"
        f"|time ?(?:online|connected|used|spent){_DURATION_UNIT}|total ?time{_DURATION_UNIT}"
        "|billsec|(?:seconds|minutes|hours) (?:used|connected|online)",
    ),
    "class": ("class",),
    "delay": ("acctdelaytime",),
    "event": (
        f"{_ACCT}?statustype",
        "x?(?:event|record|message)(?:type|name)?|action|activity|type",
    ),
    "call": ("linkedid", "(?:global)?callid(?:callid)?", "uniqueid"),
    "session": (f"{_ACCT}?sessionid", "acctunique(?:session)?id|session|conn(?:ection)?(?:id)?"),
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
"""Each role's patterns, from the surest to the least sure."""

_PATTERNS = {role: [re.compile(each) for each in ranks] for role, ranks in _ROLES.items()}
_HEADING = re.compile("|".join(each for ranks in _ROLES.values() for each in ranks))
_BEFORE_UNIT = re.compile(
    f"^{_OF}{_WHEN}(?:{STARTS}|{ENDS}|from|to|duration|dur|length|holding|elapsed|stay|session"
    f"|bill|talk|up){_WHEN}(?:in)?"
)
_RADIUS_ATTRIBUTE = re.compile("acct.+|nasipaddress|nasidentifier|call.+stationid|username")
_PLANNED = re.compile("schedul|plann|expect|estimat|request|billing")
_IDENTITY = re.compile(
    "id$|user|name|mac|ip$|address|caller|src|number|phone|device|modem|account|client|customer"
    "|subscriber|session$"
)


def spaced(name: str) -> str:
    """`actualStartTime (ms)` is `actual start time ms`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def without_prefix(name: str) -> str:
    """A RADIUS attribute means the same wherever it is nested, as in `radius.Acct-Session-Id`."""
    last = name.rpartition(".")[2]
    return last if _RADIUS_ATTRIBUTE.fullmatch(plain(last)) else name


def ranked(header: list[str], role: str) -> list[list[int]]:
    """The columns whose names suit a role, in groups from the surest to the least sure."""
    forms = [_spellings(name[:_LONGEST]) for name in header]
    return [
        [column for column, each in enumerate(forms) if any(map(pattern.fullmatch, each))]
        for pattern in _PATTERNS[role]
    ]


def _spellings(name: str) -> tuple[str, ...]:
    return () if _PLANNED.search(plain(name)) else (plain(name), spaced(name))


def candidates(header: list[str], role: str) -> tuple[int, ...]:
    """The same columns in one list, the surest first."""
    return tuple(column for rank in ranked(header, role) for column in rank)


def is_start(name: str) -> bool:
    return bool(candidates([name], "start"))


def is_heading(name: str) -> bool:
    """Whether a `plain` name is likely to be in a log's header."""
    return bool(_HEADING.fullmatch(name[:_LONGEST]))


def is_identity(name: str) -> bool:
    """Whether a column of this name may tell users or sessions apart."""
    return bool(_IDENTITY.search(plain(name)))


def unit_in(name: str) -> str | None:
    """The unit of `duration_ms` or `Talk Time (min)`, or the leading one of `Length (mm:ss)`."""
    words = spaced(name[:_LONGEST])
    if clock := re.search(r"\b(h+ mm?|mm? ss?)( ss?)?$", words):
        if clock[2]:
            return None  # hours, minutes and seconds need no unit
        return "h" if clock[1].startswith("h") else "min"
    suffix = _BEFORE_UNIT.sub("", plain(name[:_LONGEST]))
    from_the_end = suffix, *reversed(words.split())
    for word in from_the_end:
        for unit, pattern in _UNITS.items():
            # A single letter is a unit only at the end of the name.
            if re.fullmatch(pattern, word) and (len(word) > 1 or word in from_the_end[:2]):
                return unit
    return {" m": "min", " d": "d"}.get(words[-2:])
