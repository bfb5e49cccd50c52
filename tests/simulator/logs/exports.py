"""Known stays, to be written as real systems export them. Times are seconds from `FIRST`."""

from datetime import UTC, datetime, timedelta

import numpy as np

FIRST = datetime(2025, 3, 17, tzinfo=UTC)
DAY = 86400


def stamp(seconds, spelling="%F %T"):
    return "" if seconds is None else f"{FIRST + timedelta(seconds=int(seconds)):{spelling}}"


def known_stays(count=80, days=3, mean=1500, seed=0):
    random = np.random.default_rng(seed)
    start = np.sort(random.choice(days * DAY, count, replace=False))
    end = start + 20 + random.exponential(mean, count).astype(int)
    return list(zip(start.tolist(), end.tolist(), strict=True))


def table(header, rows):
    return "\n".join(filter(None, [header, *(",".join(map(str, row)) for row in rows)])) + "\n"


def packets(stays, interval=300):
    """The time, kind, session and session time of each packet that an access server sends."""
    sent = []
    for number, (start, end) in enumerate(stays):
        updates = range(start + interval, end, interval) if interval else ()
        kinds = [(start, "Start"), *((time, "Interim-Update") for time in updates), (end, "Stop")]
        sent += [(time, kind, number, time - start) for time, kind in kinds]
    return sorted(sent)


def counts(found):
    return {reason: each.rows for reason, each in found.items()}
