"""Fits to the first half of each real log's days, and scores on the second half.

python -m benchmarks.traces FOLDER

docs/evidence.md says where the logs come from. Each is `start,end` in seconds from a midnight.
"""

import argparse
import math
import time
from pathlib import Path

from benchmarks.markdown import print_markdown
from headend import read_log
from headend.policies.terms import Terms
from headend.simulator.fitting.fit import fit
from headend.simulator.scoring import rivals
from headend.simulator.scoring.bound import bounds
from headend.simulator.scoring.root_rule import tuned_root_rule
from headend.simulator.scoring.sample import Sample
from headend.simulator.scoring.score import score, simulate
from headend.simulator.traffic import DAY

LINKS = (
    ("bank calls", "bank_calls_1999_02.csv", 30, (10, 30)),
    ("bike share", "bikeshare_2014_09.csv", 70, (6, 20)),
    ("charging", "ev_acn_2019.csv", 55, (0.5,)),
)


def split_days(trace):
    middle = math.ceil(trace.start[-1] / DAY) // 2 * DAY
    return trace.between(0, middle), trace.between(middle, math.inf)


def measure(terms, trace):
    seen, unseen = split_days(trace)
    began = time.perf_counter()
    fitted, held_out = fit(terms, seen)
    seconds = time.perf_counter() - began
    sample = Sample(seen, terms)
    scores = (
        score(rivals.tuned_auto_bandwidth(sample), terms, unseen).efficiency,
        score(rivals.tuned_headroom(sample), terms, unseen).efficiency,
        score(tuned_root_rule(sample), terms, unseen).efficiency,
        simulate(terms, unseen).efficiency,
        simulate(fitted, unseen).efficiency,
        *bounds(terms, [terms.updates_per_hour], unseen),
    )
    return *(f"{each:.4f}" for each in scores), held_out.kept, f"{seconds:.1f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    rows = []
    for name, file, k_max, budgets in LINKS:
        trace = read_log(folder / file).trace
        for budget in budgets:
            rows.append((name, k_max, budget, *measure(Terms(1e6, 2, k_max, budget, 10), trace)))
    scored = "auto-bandwidth", "headroom", "root", "built-in", "fitted", "bound"
    print_markdown("Real logs", ("log", "channels", "budget", *scored, "kept", "fitting"), rows)


if __name__ == "__main__":
    main()
