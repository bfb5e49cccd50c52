"""`/api/link`: one link as it is now. It holds no user's id."""

import heapq
import math
import time
from collections import defaultdict
from statistics import median

from headend.controller.core.link import Link
from headend.controller.core.per_user import PerUserSharing
from headend.controller.core.statistics import HISTORY, Decision
from headend.controller.daemon import Daemon
from headend.controller.http.conditions import conditions
from headend.policies.decision import level_rank


def summary(daemon: Daemon, link: Link) -> dict[str, object]:
    state, tally, now = link.state, link.statistics.tally, daemon.clock.now()
    updates, seconds = link.statistics.recent_updates(now)
    efficiency = daemon.history.efficiency(link)
    found = conditions(link, efficiency, now)
    return {
        "link": state.name,
        "condition": found[0],
        "conditions": found,
        "users": len(link.roster.present),
        "users_that_fit": link.sharing.users_that_fit,
        "channels": state.channels,
        "rate_bps": state.capacity / state.channels,
        "mean_rate_bps": tally.used * state.capacity / tally.users if tally.users else None,
        "capacity_bps": link.sharing.capacity_bps,
        "sharing": "per-user" if link.profile.per_user else "equal",
        "tokens": link.sharing.tokens(now),
        "efficiency": _efficiency(link, now),
        "hour_efficiency": efficiency,
        # A new link spends its full bucket in moments, which says nothing about an hour.
        "updates_per_hour": 3600 * updates / max(seconds, state.bucket / state.refill),
        "budget_per_hour": round(state.refill * 3600, 9),
    }


def detail(daemon: Daemon, link: Link) -> dict[str, object]:
    state, counts, now = link.state, link.statistics, daemon.clock.now()
    updates, seconds = counts.recent_updates(now)
    first = min((member.since for member in link.roster.present.values()), default=None)
    level, levels = level_rank(link.profile.rules, state.level)
    pinned, tally, rules = now < state.pin_ends, counts.tally, link.profile.per_user
    saved = Decision(state.ts, state.seq, state.channels, None, None, state.reason)
    # Presence that can't be read holds a link for as long as that lasts.
    endless = tally.warming_up and tally.at >= state.warm_at
    return summary(daemon, link) | {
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
        "min_rate_bps": rules.minimum if rules else state.capacity / state.k_max,
        "ideal_rate_bps": tally.ideal * state.capacity / tally.users if tally.users else None,
        "load_erlangs": link.sharing.load(now),
        "recent_updates": updates,
        "recent_seconds": seconds,
        "oldest_user_seconds": None if first is None else now - first,
        "doubtful_users": len(link.roster.displaced) + link.members.reserve,
        "heartbeat_seconds": link.members.heartbeats.interval or None,
        "arrivals": counts.arrivals,
        "denied": counts.denied,
        "denied_seconds": now - counts.denied_at if counts.denied else None,
        "warmup_seconds": None if endless else max(state.warm_at - now, 0.0),
        "pin": state.pin if pinned else None,
        "pin_seconds": state.pin_ends - now if pinned else None,
        "retunes": counts.retunes,
        "per_user": _per_user(link, now),
        "decisions": list(reversed(counts.history)) or [saved],
    }


def _per_user(link: Link, now: float) -> dict[str, object] | None:
    sharing, rules = link.sharing, link.profile.per_user
    if not (rules and isinstance(sharing, PerUserSharing)):
        return None
    # A class that the configuration doesn't name is the feed's text, and might be an id.
    numbers = link.profile.class_numbers
    names = [None, *numbers]
    rated = [
        (member.grant, numbers.get(member.user_class or "", 0), user)
        for user, member in link.roster.members().items()
        if member.grant and member.grant.seq
    ]
    rates, one_user = defaultdict[int, list[float]](list), {}
    for grant, number, user in rated:
        rates[number].append(grant.rate)
        one_user[number] = user
    return {
        "fair_efficiency": _efficiency(link, now),
        "pool": link.state.k_max + link.state.bucket,
        "lowest_rate_bps": min(map(min, rates.values()), default=None),
        "highest_rate_bps": max(map(max, rates.values()), default=None),
        "allocated_bps": sum(map(sum, rates.values())),
        "classes": [
            {
                "class": names[number],
                "weight": rules.weight[number],
                "users": len(own),
                "lowest_rate_bps": min(own),
                "median_rate_bps": median(own),
                "highest_rate_bps": max(own),
                "fair_share_bps": sharing.fair_share(one_user[number]),
            }
            for number, own in sorted(rates.items())
        ],
        "latest_rates": [
            {"ts": grant.ts, "class": names[number], "rate_bps": grant.rate, "reason": grant.reason}
            for grant, number, _ in heapq.nlargest(HISTORY, rated, key=lambda each: each[0].seq)
        ],
    }


def _efficiency(link: Link, now: float) -> float | None:
    """Since the daemon started."""
    if link.profile.per_user:
        log_ratio, weight = link.sharing.fairness(now)
        return math.exp(log_ratio / weight) if weight else None
    used, usable = link.statistics.usage(now)
    return used / usable if usable else None
