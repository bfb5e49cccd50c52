"""Every method and every part of a learner, on both problems, against the optimum.

python -m benchmarks.learners [--logs FOLDER]

Times are CPU seconds, compiled code already loaded. FOLDER is that of benchmarks.traces.
"""

import argparse
import math
import time
from pathlib import Path
from typing import get_args

from benchmarks.markdown import print_markdown
from benchmarks.thesis import HOLDING, LARGE, LOADS, SMALL, exact, traffic
from benchmarks.traces import LINKS
from headend import read_log
from headend.policies.learning.settings import Exploration, LearnerSettings, Planner, Rule
from headend.policies.policy import Estimator
from headend.policies.solver.training import train_exact
from headend.policies.terms import Terms
from headend.simulator.fitting.fit import fit
from headend.simulator.learning import ARRIVALS, retrain
from headend.simulator.scoring.score import simulate
from headend.simulator.studies.video.problem import Problem
from headend.simulator.studies.video.sources import Geometric
from headend.simulator.studies.video.study import solve
from headend.simulator.traffic import DAY, Generated

BUDGETS = {SMALL: 50, LARGE: 500}
SETUP_COSTS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)


def timed(job):
    began = time.process_time()
    return job(), time.process_time() - began


def on_link(link, method):
    """The efficiency of the method's table, and the time to make and score it."""
    policy, offered = exact(link, BUDGETS[link], LOADS[link]), traffic(LOADS[link])
    if method == "exact":
        terms = policy.header.terms
        _, seconds = timed(lambda: train_exact(terms, HOLDING, [LOADS[link]], Estimator()))
        return retrain(policy, offered, LearnerSettings(experience=1000)).exact.efficiency, seconds
    training, seconds = timed(lambda: retrain(policy, offered, method))
    _, scoring = timed(lambda: retrain(policy, offered, LearnerSettings(experience=1000)))
    return training.score.efficiency, max(seconds - scoring, 0)


def on_video(method):
    """The greatest share by which its cost passes the optimum, and the time for one setup cost."""
    problems = [Problem(setup_cost=cost) for cost in SETUP_COSTS]
    results, seconds = timed(lambda: [solve(each, Geometric(), method) for each in problems])
    excess = max(result.score.average_cost / result.exact.average_cost for result in results) - 1
    return excess, seconds / len(results)


def methods():
    rows = []
    for name in (*get_args(Planner), *get_args(Rule)):
        method = LearnerSettings(name) if name in get_args(Rule) else name
        row = [name]
        for link in BUDGETS:
            efficiency, seconds = on_link(link, method)
            row += [f"{efficiency:.4f}", f"{seconds:.2f} s"]
        excess, seconds = on_video(method)
        rows.append((*row, f"{excess:.2%}", f"{seconds:.2f} s"))
    headings = ("method", "10 channels", "time", "100 channels", "time", "video", "time")
    print_markdown("Methods", headings, rows)


def parts():
    changes = [
        *({}, {"schedule": "constant"}, {"schedule": "reciprocal"}),
        *(
            {"exploration": name}
            for name in get_args(Exploration)
            if name != LearnerSettings.exploration
        ),
        *({"values": "table"}, {"values": "approximation"}, {"token_states": 3}, {"rehearsals": 0}),
    ]
    rows = []
    for change in changes:
        name = "".join(f"`--{key.replace('_', '-')} {value}`" for key, value in change.items())
        links = (f"{on_link(link, LearnerSettings(**change))[0]:.4f}" for link in BUDGETS)
        video = "" if "token_states" in change else f"{on_video(LearnerSettings(**change))[0]:.2%}"
        rows.append((name or "none", *links, video))
    print_markdown("Parts", ("option", "10 channels", "100 channels", "video"), rows)


def speed():
    """Both include generating the traffic. The best of three counts."""
    rows = []
    for link, budget in BUDGETS.items():
        load = LOADS[link]
        policy, same = (
            exact(link, budget, load),
            Generated(load, load, HOLDING, ARRIVALS * HOLDING / load),
        )
        learning = min(on_link(link, LearnerSettings())[1] for _ in range(3))
        simulating = min(timed(lambda p=policy, t=same: simulate(p, t))[1] for _ in range(3))
        each = (f"{seconds / ARRIVALS * 1e9:.0f} ns" for seconds in (learning, simulating))
        rows.append((link[1], *each, f"{learning / simulating:.1f}"))
    print_markdown("Time for an arrival", ("channels", "learning", "simulating", "ratio"), rows)


def logs(folder):
    """Trained on the first half of the days, and scored on the second."""
    rows = []
    for name, file, k_max, budgets in LINKS:
        trace = read_log(folder / file).trace
        middle = math.ceil(trace.start[-1] / DAY) // 2 * DAY
        seen, unseen = trace.between(0, middle), trace.between(middle, math.inf)
        fitted, _ = fit(Terms(1e6, 2, k_max, budgets[0], 10), seen)
        learned = (retrain(fitted, seen, LearnerSettings(rule)).policy for rule in get_args(Rule))
        scores = (f"{simulate(policy, unseen).efficiency:.4f}" for policy in (fitted, *learned))
        rows.append((name, budgets[0], *scores))
    print_markdown("Real logs", ("log", "budget", "exact", *get_args(Rule)), rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=Path, metavar="FOLDER")
    folder = parser.parse_args().logs
    for method in ("asynchronous", LearnerSettings(experience=1000)):  # load the compiled code
        on_link(SMALL, method), on_video(method)
    methods()
    parts()
    speed()
    if folder:
        logs(folder)


if __name__ == "__main__":
    main()
