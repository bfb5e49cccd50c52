"""Runs like jobs on every core. Compiled code releases the GIL, so threads are enough."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import TypeVar

from threadpoolctl import threadpool_limits

from headend.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

_WAKE = 0.1


def in_parallel(
    job: Callable[[Item, Progress], Result],
    items: Sequence[Item],
    progress: Progress,
    most_at_once: int | None = None,
) -> list[Result]:
    """The job's result for each item. The main thread only waits, so Ctrl-C acts at once."""
    shares = [0.0] * len(items)

    def run(index: int) -> Result:
        result = job(items[index], partial(shares.__setitem__, index))
        shares[index] = 1.0
        return result

    workers = min(os.cpu_count() or 1, most_at_once or len(items) or 1)
    # Each job has a core of its own, so BLAS threads would only fight over them.
    with threadpool_limits(1), ThreadPoolExecutor(workers) as pool:
        jobs = [pool.submit(run, index) for index in range(len(items))]
        while (state := wait(jobs, _WAKE)).not_done:
            if any(each.exception() for each in state.done):
                pool.shutdown(wait=False, cancel_futures=True)
                break
            progress(sum(shares) / len(shares))
    return [each.result() for each in jobs]
