"""The time overbooked on each real log, and in the week after a blind start.

python -m benchmarks.overbooking FOLDER [--starts N]

Policies are fitted to the first half of each log's days, as in benchmarks/traces.py.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.markdown import print_markdown
from benchmarks.traces import LINKS, split_days
from headend import read_log
from headend.controller.config.profiles import make_profile
from headend.controller.config.settings import read
from headend.simulator.fitting.fit import fit
from headend.simulator.scoring.engine_run import LateStart, simulate_link
from headend.simulator.traffic import DAY

WEEK = 7 * DAY


def entry(k_max, budget, **keys):
    rates = {"capacity": f"{2 * k_max} Mbps", "min_rate": "2 Mbps", "max_rate": f"{k_max} Mbps"}
    return read({"links": {"a": {**rates, "updates_per_hour": budget, **keys}}}).pick(None)


def blind_starts(profile, trace, count):
    """Evenly spaced over all the starts that leave a whole week."""
    overbooked, costs = [], []
    for after in np.linspace(0, trace.seconds - WEEK, count + 1)[1:].tolist():
        blind, told = (
            simulate_link(profile, trace, LateStart(after, WEEK, blind)) for blind in (True, False)
        )
        overbooked.append(blind.overbooked_share)
        costs.append(100 * (told.efficiency - blind.efficiency))
    shares = np.mean(overbooked), max(overbooked)
    return (
        *(f"{each:.3%}" for each in shares),
        np.count_nonzero(overbooked),
        f"{np.mean(costs):.1f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--starts", type=int, default=100)
    arguments = parser.parse_args()
    whole, blind = [], []
    for name, file, k_max, budgets in LINKS:
        trace, budget = read_log(arguments.folder / file).trace, budgets[-1]
        link = entry(k_max, budget)
        fitted = fit(link.terms, split_days(trace)[0])[0]
        expiring = entry(k_max, budget, expire_after=f"{50 * fitted.header.holding}s")
        profiles = {
            "built-in": make_profile(link, link.terms),
            "fitted": make_profile(link, fitted),
        }
        scores = [
            simulate_link(profile, trace)
            for profile in (*profiles.values(), make_profile(expiring, fitted))
        ]
        whole.append((name, budget, *(f"{each.overbooked_share:.2%}" for each in scores)))
        for tables, profile in profiles.items():
            blind.append((name, tables, *blind_starts(profile, trace, arguments.starts)))
    columns = "log", "budget", "built-in", "fitted", "fitted, `expire_after` of 50 mean stays"
    print_markdown("Time overbooked", columns, whole)
    columns = "log", "tables", "mean", "worst", "starts with any", "points of efficiency lost"
    print_markdown(f"The week after each of {arguments.starts} blind starts", columns, blind)


if __name__ == "__main__":
    main()
