"""Routing's speed against the SimPy baseline, and a large network's time and memory."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import topohub

from benchmarks.simpy_link import events_per_second
from headend.simulator.studies.routing.algorithms import ALGORITHMS
from headend.simulator.studies.routing.network import grid
from headend.simulator.studies.routing.run import run
from headend.simulator.studies.routing.scenario import LoadStep, Scenario


def hops_per_second(scenario, algorithm, repeats=7):
    """At best, in CPU time, with the drawing of the traffic included."""
    rates = []
    for seed in range(repeats):
        began = time.process_time()
        hops = run(scenario, algorithm, seed).counters.hops.sum()
        rates.append(hops / (time.process_time() - began))
    return max(rates)


def command(title, *words):
    """The peak is that of all commands so far, so run them from small to large."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    line = [sys.executable, "-m", "headend", "route", *map(str, words)]
    subprocess.run(line, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{title}: {seconds:.1f} s of CPU, at most {after.ru_maxrss / 1024:.0f} MB")


def main():
    baseline, scenario = events_per_second(), Scenario(grid(), (LoadStep(0, 3),))
    print(f"SimPy baseline: {baseline / 1e6:.2f} million events a second")
    for name, algorithm in ALGORITHMS.items():
        rate = hops_per_second(scenario, algorithm)
        print(f"{name:14} {rate / 1e6:5.1f} million hops a second, {rate / baseline:3.0f} an event")
    command("the grid, defaults")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "gabriel.json")
        path.write_text(json.dumps(topohub.get("gabriel/500/0")))
        command("500 nodes, defaults", "--topology", path)
        command("500 nodes, all, one seed", "--topology", path, "--algorithm", "all", "--seeds", 1)


if __name__ == "__main__":
    main()
