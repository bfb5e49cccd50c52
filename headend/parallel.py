"""Runs jobs on every core. Compiled code releases the GIL, so threads are enough."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import nullcontext
from functools import partial
from typing import TypeVar

from threadpoolctl import threadpool_limits

from headend.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

_PROGRESS_SECONDS = 0.1
_worker = threading.local()


def cores() -> int:
    """How many this thread may keep busy. A job of `in_parallel` has only its share of them."""
    return getattr(_worker, "cores", None) or os.cpu_count() or 1


def in_parallel(
    job: Callable[[Item, Progress], Result],
    items: Sequence[Item],
    progress: Progress,
    most_at_once: int | None = None,
) -> list[Result]:
    """The job's result for each item. The main thread only waits, so Ctrl-C acts at once."""
    shares, stopping = [0.0] * len(items), threading.Event()
    workers = min(cores(), most_at_once or len(items) or 1)
    cores_each, pending = cores() // workers, iter(range(len(items)))
    results: dict[int, Result] = {}

    def work() -> None:
        _worker.cores = cores_each
        for index in pending:
            results[index] = job(items[index], partial(shares.__setitem__, index))
            shares[index] = 1.0
            if stopping.is_set():
                return

    # Each job has a core of its own, so BLAS threads would only fight over them.
    limit = nullcontext() if hasattr(_worker, "cores") else threadpool_limits(1)
    with limit, ThreadPoolExecutor(workers) as pool:
        futures = [pool.submit(work) for _ in range(workers)]
        try:
            while (state := wait(futures, _PROGRESS_SECONDS, FIRST_EXCEPTION)).not_done:
                if any(each.exception() for each in state.done):
                    break
                progress(sum(shares) / max(len(shares), 1))
        finally:
            stopping.set()
    for future in futures:
        future.result()  # raises a job's error
    return [results[index] for index in range(len(items))]
