"""`/api/links`: the daemon's health, and a page of its links. It holds no user's id."""

import heapq
import time
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from zlib import crc32

from headend.controller.daemon import Daemon
from headend.controller.http.conditions import CONDITIONS, conditions, rank
from headend.controller.http.link import summary
from headend.controller.mqtt.payloads import encode

_RANKED_AT_ONCE, _WRITTEN_AT_ONCE = 500, 200
_STROKES = str.maketrans("øłđħı", "oldhi")
"""Letters that Unicode doesn't take apart."""


@dataclass(frozen=True)
class Selection:
    search: str
    condition: str
    """Empty for any."""
    offset: int
    limit: int
    held: frozenset[str]
    """The keys of the links on a reader's screen, which may have left the selection since."""


def overview(daemon: Daemon, reload_ok: bool, selection: Selection) -> Iterator[bytes]:
    """In pieces that each take about a millisecond."""
    links, search = daemon.engine.links.copy(), _folded(selection.search.strip())
    worst, having = dict.fromkeys(CONDITIONS, 0), dict.fromkeys(CONDITIONS, 0)
    runs, held, unranked = [], [], iter(links.items())
    while some := list(islice(unranked, _RANKED_AT_ONCE)):
        now, run = daemon.clock.now(), []
        for name, link in some:
            efficiency = daemon.history.efficiency(link)
            found = conditions(link, efficiency, now)
            worst[found[0]] += 1
            for condition in found:
                having[condition] += 1
            if selection.condition in ("", *found) and (not search or search in _folded(name)):
                run.append((*rank(found[0], efficiency), name))
            if selection.held and _key(name) in selection.held:
                held.append(name)
        runs.append(sorted(run))
        yield b""

    totals = {
        "conditions": worst,
        "links_with": having,
        "total": len(links),
        "matched": sum(map(len, runs)),
    }

    def listed(names: Iterator[str]) -> Iterator[bytes]:
        comma = b""
        while some := list(islice(names, _WRITTEN_AT_ONCE)):
            rows = [summary(daemon, links[name]) | {"key": _key(name)} for name in some]
            yield comma + encode(rows)[1:-1]
            comma = b","

    page = islice(heapq.merge(*runs), selection.offset, selection.offset + selection.limit)
    yield encode(_health(daemon, reload_ok) | totals)[:-1] + b',"links":['
    yield from chain(listed(each[-1] for each in page), [b'],"held":['], listed(iter(held)))
    yield b"]}"


def _health(daemon: Daemon, reload_ok: bool) -> dict[str, object]:
    config, history, losses = daemon.profiles.config, daemon.history, daemon.losses
    return {
        "ts": time.time(),
        "prefix": config.topics.prefix,
        "shadow": config.topics.shadow,
        "time_scale": config.time_scale,
        "trouble": daemon.not_ready(),
        "reload_ok": reload_ok,
        "users": daemon.engine.users,
        "started_ts": daemon.started_at,
        "following": history.following,
        "followed_ts": history.until,
        "last_event_ts": daemon.last_event_at,
        "invalid_events": [_rejections(daemon, reason) for reason in daemon.rejection_log.latest],
        "losses": losses and dict(zip(("count", "ts", "cause"), losses, strict=True)),
    }


def _rejections(daemon: Daemon, reason: str) -> dict[str, object]:
    ts, topic, cause = daemon.rejection_log.latest[reason]
    kind = daemon.profiles.config.topics.split(topic)[1]
    return {
        "reason": reason,
        "count": daemon.translator.invalid[reason],
        "ts": ts,
        "topic": topic if kind in ("events", "control") else None,  # others may name a user
        "cause": cause,
    }


def _key(name: str) -> str:
    """A hundred of these fit in a URL, and a hundred names might not."""
    return f"{crc32(name.encode()):x}"


def _folded(text: str) -> str:
    """Without case or accents."""
    if text.isascii():
        return text.lower()
    parts = unicodedata.normalize("NFKD", text).casefold().translate(_STROKES)
    return "".join(part for part in parts if not unicodedata.combining(part))
