"""What the built-in tables lose to tables solved for the link, at the extremes, and what they cost.

python -m benchmarks.builtin
"""

import time
import timeit

from benchmarks.markdown import print_markdown
from headend.policies import estimate
from headend.policies.builtin import grid
from headend.policies.capacity import FULL
from headend.policies.decision import decide, quiet_time
from headend.policies.policy import Estimator
from headend.policies.rules import Rules
from headend.policies.solver.training import train_exact
from headend.policies.terms import Terms
from headend.simulator.scoring.comparison import score_rival
from headend.simulator.scoring.score import simulate
from headend.simulator.traffic import HOUR, Generated

HOLDING = 180
# k_min, k_max, budget, bucket and load.
LINKS = (
    (1, 3, 10, 10, 1),
    (2, 40, 60, 2, 20),
    (2, 40, 60, 7, 20),
    (2, 12, 30, 500, 5),
    (90, 100, 50, 10, 80),
    (2, 70, 0.2, 10, 40),
    (2, 70, 2, 10, 40),
    (2, 70, 2000, 10, 40),
    (2, 70, 50, 10, 100),
    (2, 900, 6, 10, 30),
    (2, 900, 6, 10, 700),
    (2, 900, 600, 10, 700),
    (2, 2000, 60, 10, 1600),
    (2, 5000, 60, 10, 4000),
    (2, 5000, 6000, 10, 4000),
)
LARGEST_SOLVED = 2000


def losses():
    for k_min, k_max, budget, bucket, load in LINKS:
        terms = Terms(1e6, k_min, k_max, budget, bucket)
        traffic = Generated(load, load, HOLDING, max(1e6 / load * HOLDING, 1500 / budget * HOUR))
        root, ours = score_rival("root", terms, traffic), simulate(terms, traffic)
        solved = ""
        if k_max <= LARGEST_SOLVED:
            policy = train_exact(terms, HOLDING, [load], Estimator())
            solved = f"{simulate(policy, traffic).efficiency:.4f}"
        scores = f"{root.efficiency:.4f}", f"{ours.efficiency:.4f}", solved
        yield f"{k_min} to {k_max}", budget, bucket, load, *scores


def microseconds(tables, users):
    """An arrival, its decision and the next wake, uncompiled as the daemon runs them."""
    rules = Rules.of(tables).uncompiled()
    state = estimate.assuming_load(rules, estimate.initial(rules, 0.0), users, 0.0)
    _, level = decide(rules, users, 0, users + 2, 6.0, 0, state, FULL, 0.0)

    def event():
        after = estimate.after_arrival(rules, state, users, 0.01)
        decide(rules, users, 0, users + 2, 6.0, level, after, FULL, 0.01)
        quiet_time(rules, 6.0, level, after, FULL, 0.01)

    return min(timeit.repeat(event, number=10_000, timer=time.process_time)) * 100


def main():
    began = time.process_time()
    size = grid.bank(10).nbytes
    print(f"Loading takes {time.process_time() - began:.3f} s, for {size / 1e6:.1f} MB.")
    usual = Terms(2e6, 10, 100, 500, 10)
    rows = [
        ("trained, 100", microseconds(train_exact(usual, HOLDING, [18, 84], Estimator()), 84)),
        ("built-in, 100", microseconds(usual, 84)),
        ("built-in, 900", microseconds(Terms(2e6, 10, 900, 500, 10), 700)),
    ]
    print_markdown("An event", ("tables, channels", "µs"), [(n, f"{us:.1f}") for n, us in rows])
    headings = "channels", "budget", "bucket", "load", "root", "built-in", "solved"
    print_markdown("The extremes", headings, losses())


if __name__ == "__main__":
    main()
