"""Times the simulator, from drawing the traffic to the score, against SimPy on the same link."""

import resource
import time

from benchmarks import simpy_link
from benchmarks.markdown import print_markdown
from benchmarks.simpy_link import HOLDING, K_MAX, LOAD
from headend.policies.policy import Estimator
from headend.policies.rules import Rules
from headend.policies.solver.training import spaced_loads, train_exact
from headend.policies.terms import Terms
from headend.simulator.scoring.score import simulate
from headend.simulator.traffic import HOUR, Generated

TERMS = Terms(2e6, 10, K_MAX, 500, 10)


def events_per_second(policy, low, hours):
    """By the clock, and by the CPU time of all threads."""
    wall, cpu = time.perf_counter(), time.process_time()
    score = simulate(policy, Generated(low, LOAD, HOLDING, hours * HOUR))
    events = score.arrivals * (2 - score.denied_share)
    return events / (time.perf_counter() - wall), events / (time.process_time() - cpu)


def main():
    one, bank = (
        train_exact(TERMS, HOLDING, spaced_loads(low, LOAD), Estimator()) for low in (LOAD, 18)
    )
    same, bare = simpy_link.events_per_second(Rules.of(one)), simpy_link.events_per_second()
    rates = {"SimPy, one table": same, "SimPy, only counting users": bare}
    for name, policy, low in (
        ("one table", one, LOAD),
        ("12 levels, two peaks a day", bank, 18),
        ("built-in tables, two peaks a day", TERMS, 18),
    ):
        walls, cpus = zip(*(events_per_second(policy, low, 3000) for _ in range(5)), strict=True)
        rates |= {f"headend, {name}": max(walls), f"headend, {name}, by CPU time": max(cpus)}
    rows = [
        (name, f"{rate / 1e6:.2f}", f"{rate / same:.1f}", f"{rate / bare:.1f}")
        for name, rate in rates.items()
    ]
    headings = "model", "million events a second", "against SimPy", "against counting only"
    print_markdown("Simulation speed", headings, rows)
    for hours in (3_000, 60_000):
        events_per_second(one, LOAD, hours)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        print(f"Peak memory after a run of {hours:,} hours: {peak} MiB")


if __name__ == "__main__":
    main()
