"""Runs like jobs on every core. Compiled code releases the GIL, so threads are enough."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

from policies.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(
    job: Callable[[Item, Progress], Result], items: Sequence[Item], progress: Progress
) -> list[Result]:
    """The job's result for each item. The main thread only waits, so Ctrl-C acts at once."""
    shares = [0.0] * len(items)

    def run(index: int) -> Result:
        def report(done: float) -> None:
            shares[index] = done
            progress(sum(shares) / len(shares))

        result = job(items[index], report)
        report(1.0)
        return result

    # Each job has a core of its own, so BLAS threads would only fight over them.
    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(run, range(len(items))))
