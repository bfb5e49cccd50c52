"""The status page's JSON, read from the links at each request. It holds no user's id."""

import heapq
import math
import time
from collections.abc import Iterator
from itertools import islice

from headend.controller.core.link import Link
from headend.controller.daemon import Daemon
from headend.controller.mqtt.payloads import encode
from headend.policies.capacity import SHARE, channels_needed
from headend.policies.decision import level_rank

CONDITIONS = ("overfull", "full", "starved", "warmup", "pinned", "ok")
"""Worst first."""
_RANKED_AT_ONCE, _WRITTEN_AT_ONCE = 500, 200


def overview(daemon: Daemon, reload_ok: bool, search: str, limit: int) -> Iterator[bytes]:
    """The worst links whose names hold `search`, in pieces that each take about a millisecond."""
    links, search = daemon.engine.links.copy(), search.strip().casefold()
    counts = dict.fromkeys(CONDITIONS, 0)
    runs, unranked = [], iter(links.items())
    while some := list(islice(unranked, _RANKED_AT_ONCE)):
        now, run = daemon.clock.now(), []
        for name, link in some:
            condition = _condition(link, now)
            counts[condition] += 1
            if search in name.casefold():
                run.append((CONDITIONS.index(condition), _efficiency(link, now) or 1.0, name))
        runs.append(sorted(run))
        yield b""

    config = daemon.profiles.config
    head = {
        "prefix": config.topics.prefix,
        "shadow": config.topics.shadow,
        "time_scale": daemon.profiles.config.time_scale,
        "trouble": daemon.not_ready(),
        "reload_ok": reload_ok,
        "users": daemon.engine.users,
        "conditions": counts,
        "total": len(links),
        "matched": sum(map(len, runs)),
    }
    yield encode(head)[:-1] + b',"links":['
    worst, comma = islice(heapq.merge(*runs), limit), b""
    while ranked := list(islice(worst, _WRITTEN_AT_ONCE)):
        now = daemon.clock.now()
        yield comma + encode([_summary(links[name], now) for *_, name in ranked])[1:-1]
        comma = b","
    yield b"]}"


def detail(daemon: Daemon, name: str) -> bytes | None:
    link, now = daemon.engine.links.get(name), daemon.clock.now()
    if link is None:
        return None
    state = link.state
    updates, seconds = link.statistics.recent_updates(now)
    first = min((member.since for member in link.roster.present.values()), default=None)
    level, levels = level_rank(link.profile.rules, state.level)
    pinned = now < state.pin_ends
    more = {
        "ts": time.time(),
        "epoch": daemon.engine.metadata.epoch,
        "seq": state.seq,
        "k_min": state.k_min,
        "k_max": state.k_max,
        "bucket": state.bucket,
        "level": level,
        "levels": levels,
        "built_in": link.profile.rules.built_in,
        "configured_capacity_bps": link.profile.terms.capacity,
        "users_that_fit": link.sharing.users_that_fit,
        "load_erlangs": link.sharing.load(now),
        "recent_updates": updates,
        "recent_seconds": seconds,
        "oldest_user_seconds": None if first is None else now - first,
        "doubtful_users": len(link.roster.displaced) + link.members.reserve,
        "heartbeat_seconds": link.members.heartbeats.interval or None,
        "arrivals": link.statistics.arrivals,
        "denied": link.statistics.denied,
        "warmup_seconds": max(state.warm_at - now, 0.0),
        "pin": state.pin if pinned else None,
        "pin_seconds": state.pin_ends - now if pinned else None,
        "retunes": link.statistics.retunes,
        "per_user": _per_user(link, now),
        "decisions": list(reversed(link.statistics.history)),
    }
    return encode(_summary(link, now) | more)


def _per_user(link: Link, now: float) -> dict[str, object] | None:
    if not link.profile.per_user:
        return None
    rates = [member.grant.rate for member in link.roster.members().values() if member.grant]
    return {
        "fair_efficiency": _efficiency(link, now),
        "pool": link.state.k_max + link.state.bucket,
        "lowest_rate_bps": min(rates, default=None),
        "highest_rate_bps": max(rates, default=None),
        "allocated_bps": sum(rates),
    }


def _summary(link: Link, now: float) -> dict[str, object]:
    state = link.state
    updates, seconds = link.statistics.recent_updates(now)
    return {
        "link": state.name,
        "condition": _condition(link, now),
        "users": len(link.roster.present),
        "channels": state.channels,
        "rate_bps": state.capacity / state.channels,
        "capacity_bps": link.sharing.capacity_bps,
        "sharing": "per-user" if link.profile.per_user else "equal",
        "tokens": link.sharing.tokens(now),
        "efficiency": _efficiency(link, now),
        # A new link spends its full bucket in moments, which says nothing about an hour.
        "updates_per_hour": 3600 * updates / max(seconds, state.bucket / state.refill),
        "budget_per_hour": round(state.refill * 3600, 9),
    }


def _condition(link: Link, now: float) -> str:
    state, users, fit = link.state, len(link.roster.present), link.sharing.users_that_fit
    # A link that is turning users away dips below k_max at each departure.
    if users >= fit or now - link.statistics.denied_at < link.profile.rules.holding:
        return "overfull" if users > fit else "full"
    if now < state.warm_at:
        return "warmup"
    if now < state.pin_ends:
        return "pinned"
    # A lack of tokens costs the users nothing unless channels are idle.
    idle = state.channels > max(channels_needed(users, state.fade[SHARE], state.k_max), state.k_min)
    if link.profile.per_user:
        idle = link.statistics.used_share < 0.9 * link.statistics.usable_share
    return "starved" if idle and link.sharing.tokens(now) < 2 else "ok"


def _efficiency(link: Link, now: float) -> float | None:
    if link.profile.per_user:
        log_ratio, weight = link.sharing.fairness(now)
        return math.exp(log_ratio / weight) if weight else None
    used, usable = link.statistics.usage(now)
    return used / usable if usable else None
