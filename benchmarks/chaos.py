"""The long chaos run. Exits with 1 if a promise broke or an arrival went unanswered."""

import argparse
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.simulator.live.chaos import Chaos


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=250_000)
    parser.add_argument("--faults", type=int, default=48)
    parser.add_argument("--each", type=int, default=4, help="links of each kind")
    parser.add_argument("--stock", action="store_true", help="Mosquitto at its default limits")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder, for the logs and the state")
    options = parser.parse_args()

    def show(chaos):
        if chaos.faults.total() % 10 == 0:
            print(f"{chaos.faults.total()} faults, {chaos.total('events'):,} events", flush=True)

    began = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        if options.keep:
            options.keep.mkdir(parents=True)
        chaos = Chaos(options.keep or Path(scratch), options.each, options.seed, options.stock)
        auditor = chaos.run(options.events, options.faults, show).auditor
        overflows = chaos.overflows
    sent = sum((feed.sent for feed in chaos.feeds.values()), Counter())
    figures = {
        "seconds": round(time.monotonic() - began),
        "links": len(chaos.feeds),
        "events heard": chaos.total("events"),
        **{f"events {kind}": sent[kind] for kind in ("repeated", "dropped", "malformed")},
        **{f"faults, {kind.replace('_', ' ')}": n for kind, n in sorted(chaos.faults.items())},
        "overflows of the broker's queue": overflows,
        "updates": chaos.total("updates"),
        "retunes of users' own rates": chaos.total("retunes"),
        "rates retained after all had left": len(chaos.leftover_rates),
        "checks of room": chaos.total("room_checks"),
        "  where one user more would fail": chaos.total("tight_room_checks"),
        "refusals": chaos.total("refusals"),
        "  where the link was certainly full": chaos.total("exact_refusals"),
        "arrivals lost with the broker or state": auditor.lost_arrivals,
        "other arrivals never answered": auditor.unanswered,
        "median seconds to recover": round(statistics.median(chaos.recoveries or [0]), 1),
        "most seconds to recover": round(max(chaos.recoveries, default=0), 1),
        "most seconds short of room": round(auditor.longest_shortfall, 1),
        **{f"broken: {promise}": count for promise, count in auditor.broken.items()},
    }
    for name, figure in figures.items():
        print(f"{name:40}{figure:>12,}")
    for link in auditor.links.values():
        for breach in link.breaches[:3]:
            print(f"{breach.link}: {breach.detail}")
    sys.exit(bool(auditor.breaches or auditor.unanswered or chaos.leftover_rates))


if __name__ == "__main__":
    main()
