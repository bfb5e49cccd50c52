"""`/api/history`: one link's periods, their total, and the gaps among them."""

import time

from headend.controller.core.link import Link
from headend.controller.core.tally import TallyReading
from headend.controller.daemon import Daemon
from headend.controller.history import total


def periods(daemon: Daemon, link: Link, seconds: int) -> dict[str, object]:
    history, ts = daemon.history, time.time()
    known = history.periods(link, seconds, ts)
    whole = total(reading for *_, reading in known)
    return {
        "link": link.state.name,
        "ts": ts,
        "since_ts": history.since,
        "periods": [_figures(*period) for period in known],
        "total": _figures(known[0][0], known[-1][1], whole) if known else None,
        "gaps": [gap for gap in history.gaps if (gap.end or ts) > ts - seconds],
    }


def _figures(start: float, end: float, reading: TallyReading) -> dict[str, float | None]:
    """Means are over time, and rates over the users' time."""

    def mean(integral: float, seconds: float = reading.seconds) -> float | None:
        return float(f"{integral / seconds:.6g}") if seconds else None

    return {
        "start": start,
        "end": end,
        "seconds": round(reading.seconds, 3),
        "users": mean(reading.user_seconds),
        "peak_users": int(reading.peak_users),
        "channels": mean(reading.channel_seconds),
        "carried_channels": mean(reading.carried_channel_seconds),
        "rate_bps": mean(reading.used_bits, reading.user_seconds),
        "fixed_rate_bps": mean(reading.fixed_bits, reading.user_seconds),
        "ideal_rate_bps": mean(reading.ideal_bits, reading.user_seconds),
        "capacity_bps": mean(reading.capacity_bits),
        "lowest_capacity_bps": reading.lowest_capacity_bps,
        "used_bps": mean(reading.used_bits),
        "updates": int(reading.updates),
        "retunes": int(reading.retunes),
        "denied": int(reading.denied),
        "warmup_seconds": round(reading.warmup_seconds, 3),
    }
