"""Solves the built-in tables and writes their file: `python -m headend.policies.solver.builtin`."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from headend.files import atomic_write
from headend.parallel import in_parallel
from headend.policies.builtin import grid
from headend.policies.solver.iteration import solve
from headend.policies.solver.model import Model
from headend.progress import silent


def models(bucket: int) -> list[Model]:
    """In the order of the file."""
    return [
        Model(1, size, bucket, load, 1 / grid.turnover_of(column))
        for size, column in product(grid.SIZES, range(grid.COLUMNS))
        for load in grid.loads_of(size, column)
    ]


def _differences(bucket: int) -> NDArray[np.uint8]:
    tables = in_parallel(lambda model, _: solve(model).table, models(bucket), silent)
    return np.diff(np.concatenate(tables), axis=0, prepend=0).astype(np.uint8)


def main() -> None:
    arrays = {f"bucket_{bucket}": _differences(bucket) for bucket in grid.BUCKETS}
    with atomic_write(grid.PATH) as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


if __name__ == "__main__":
    main()
