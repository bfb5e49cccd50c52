"""The exact solver beside QuantEcon's DiscreteDP, and a bank for 1,000 channels.

python -m benchmarks.solver
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from quantecon.markov import DiscreteDP
from scipy.sparse import csr_matrix

from headend.policies import policy_file
from headend.policies.solver.iteration import solve
from headend.policies.solver.model import Model

LARGE = Model(10, 100, 10, 84.01, 500 / 3600 / 0.00555)
DISCOUNT = 1 - 1e-7
HUGE = """
broker: embedded
links:
  huge: {capacity: 20 Mbps, min_rate: 20 kbps, max_rate: 200 kbps, updates_per_hour: 500,
         bucket: 10, policy: huge.npz}
"""


def as_discrete_dp(model):
    """The same problem, uniformised, as sparse state-action pairs."""
    k_min, k_max, bucket, load, refill, _ = model
    total = load + k_max + refill
    states = [
        (n, k, b)
        for k in range(k_min, k_max + 1)
        for n in range(min(k + 1, k_max) + 1)
        for b in range(k < k_max, bucket + 1)
    ]
    index = {state: number for number, state in enumerate(states)}
    pairs = []
    for number, (n, k, b) in enumerate(states):
        counts = range(max(n, k_min), k_max + 1) if b > 1 else [k_max] * b
        pairs += [(number, n, j, b - (j != k)) for j in sorted({*counts, k}) if j >= n]
    state, n, k, b = np.array(pairs).T
    lookup = np.zeros((k_max + 2, k_max + 1, bucket + 2), int)
    lookup[tuple(np.array(states).T)] = list(index.values())
    rates = [load * (n < k_max), n, refill * (b < bucket)]
    chances = np.column_stack([*rates, total - sum(rates)]) / total
    ends = [lookup[n + 1, k, b], lookup[n - 1, k, b], lookup[n, k, b + 1], lookup[n, k, b]]
    rows = np.arange(len(pairs)).repeat(4)
    moves = csr_matrix((chances.ravel(), (rows, np.column_stack(ends).ravel())))
    moves.eliminate_zeros()
    return DiscreteDP(n / k, moves, DISCOUNT, state, k)


def best_of(times, job):
    """The least time and the result. The first run, which may compile, is not counted."""
    seconds = []
    for _ in range(times + 1):
        began = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - began)
    return min(seconds[1:]), result


def main():
    problem = as_discrete_dp(LARGE)
    # An epsilon of 100 in discounted value is 1e-5 in average reward, our certificate's width.
    options = {"method": "mpi", "epsilon": 1e-5 / (1 - DISCOUNT), "max_iter": 10_000}
    theirs, result = min(
        (best_of(1, lambda k=k: problem.solve(**options, k=k)) for k in (20, 100, 400)),
        key=lambda run: run[0],
    )
    ours, solution = best_of(5, lambda: solve(LARGE))
    print(f"QuantEcon: {theirs:.2f} s, reward {result.v.mean() * (1 - DISCOUNT):.5f}")
    print(f"headend: {ours:.3f} s, reward {solution.low:.5f}; {theirs / ours:.0f} times as fast")

    with tempfile.TemporaryDirectory() as name:
        config = Path(name) / "huge.yaml"
        config.write_text(HUGE)
        # The command reports its own peak: a child's resource usage would count its parent's.
        script = (
            "import atexit, sys; from headend.cli.main import main; "
            "atexit.register(lambda: print(open('/proc/self/status').read())); main()"
        )
        words = ["train", config, "--load", "180:970", "--holding", "180s", "--levels", "12"]
        began = time.perf_counter()
        output = subprocess.check_output([sys.executable, "-c", script, *words], text=True)
        seconds = time.perf_counter() - began
        levels = policy_file.load(config.with_suffix(".npz")).header.levels
    peak = int(output.split("VmHWM:")[1].split()[0]) / 1024
    widest = max(high - low for low, high in (level.certificate for level in levels))
    print(
        f"12 levels of 1,000 channels: {seconds:.1f} s, as long as {seconds / theirs:.0f} of "
        f"QuantEcon's tables; {peak:.0f} MB; widest certificate {widest:.0e}"
    )


if __name__ == "__main__":
    main()
