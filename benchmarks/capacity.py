"""Scores the tables under a capacity that moves, beside tuned rivals.

python -m benchmarks.capacity FOLDER

The folder holds starlink_capacity.csv. docs/evidence.md says where it comes from.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.markdown import print_markdown
from headend.policies.policy import Estimator
from headend.policies.solver.training import spaced_loads, train_exact
from headend.policies.terms import Terms
from headend.simulator.capacity import Fades, RecordedCapacity, Steps, read_capacity
from headend.simulator.scoring.comparison import score_rival
from headend.simulator.scoring.score import simulate
from headend.simulator.traffic import DAY, Generated

HOLDING, STARLINK_BPS, SEEDS = 180, 400e6, 5


def trained(terms, traffic):
    return train_exact(terms, HOLDING, spaced_loads(traffic.low, traffic.high), Estimator())


def steady():
    for k_min, k_max, budget, low, high, share in (
        (4, 10, 50, 4.4, 4.4, 0.5),
        (2, 30, 10, 8, 8, 0.5),
        (10, 100, 500, 18, 84, 0.5),
        (10, 100, 50, 45, 45, 0.3),
        (10, 100, 20, 10, 40, 0.7),
    ):
        whole = Terms(1e6, k_min, k_max, budget, 10)
        reduced = Terms(1e6 * share, round(k_min * share), round(k_max * share), budget, 10)
        traffic = Generated(low, high, HOLDING, 3000 // high * DAY)
        step = RecordedCapacity(Steps(np.array([600.0]), np.array([share])))
        faded = replace(traffic, capacity=step)
        scores = simulate(whole, faded), simulate(trained(whole, traffic), faded)
        scores += (simulate(trained(reduced, traffic), traffic),)
        yield k_max, budget, share, *(f"{each.efficiency:.4f}" for each in scores)


def moving(folder):
    starlink = read_capacity(folder / "starlink_capacity.csv", STARLINK_BPS)
    times = np.arange(0, DAY, 2)
    jitter = Steps(times, np.random.default_rng(0).normal(0.8, 0.05, len(times)).clip(0, 1))
    drive = Generated(20, 20, HOLDING, starlink.recorded.time[-1], capacity=starlink)
    jittering = Generated(30, 30, HOLDING, DAY, capacity=RecordedCapacity(jitter))
    days = Generated(10, 40, HOLDING, 4 * DAY)
    for name, k_max, budgets, traffic in (
        ("fades 1h:5min", 100, (10, 50, 500), replace(days, capacity=Fades())),
        ("fades 5min:1min", 100, (10, 50), replace(days, capacity=Fades(300, 60))),
        ("jitter", 100, (20, 300), jittering),
        ("Starlink", 200, (20, 120, 600, 2000), drive),
    ):
        for budget in budgets:
            terms = Terms(STARLINK_BPS, 4, k_max, budget, 10)
            policy, scores = trained(terms, traffic), []
            # The Starlink file is short, so its rows are means over several draws of the users.
            for seed in range(SEEDS if traffic is drive else 1):
                drawn = replace(traffic, seed=2 * seed)
                runs = [score_rival(rival, terms, drawn) for rival in ("fixed-margin", "root")]
                runs += simulate(terms, drawn), simulate(policy, drawn)
                scores.append(
                    [run.efficiency for run in (*runs, score_rival("bound", terms, drawn))]
                )
            yield name, budget, *(f"{mean:.4f}" for mean in np.mean(scores, axis=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    headings = "channels", "budget", "share", "built-in", "trained", "trained for that capacity"
    print_markdown("A steady fade", headings, steady())
    headings = "capacity", "budget", "fixed margin", "root", "built-in", "trained", "bound"
    print_markdown("A moving capacity", headings, moving(folder))


if __name__ == "__main__":
    main()
