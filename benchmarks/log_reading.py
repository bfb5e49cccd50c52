"""Times the log reader against polars alone, on logs of a million rows."""

import tempfile
import timeit
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.markdown import print_markdown
from headend import read_log

ROWS = 1_000_000


def logs():
    random = np.random.default_rng(0)
    start = random.uniform(0, 30 * 86400, ROWS).round(3)
    length = random.exponential(180, ROWS).round(3) + 1
    seconds = pl.DataFrame({"start": start, "end": (start + length).round(3)})
    yield "seconds, in order", seconds.sort("start")
    yield "seconds, shuffled", seconds

    def stamp(column):
        return pl.from_epoch(pl.col(column).cast(int) + 1_700_000_000).dt.strftime("%F %T")

    yield "dates, by end", seconds.sort("end").select(stamp("start"), stamp("end"))
    others = {f"field{n}": random.integers(10 ** (n % 9 + 1), size=ROWS) for n in range(25)}
    radius = seconds.sort("start").select(
        radacctid=pl.int_range(ROWS),
        username=pl.format("user{}", pl.int_range(ROWS) % 5000),
        acctstarttime=stamp("start"),
        acctstoptime=stamp("end"),
        acctsessiontime=pl.col("end").cast(int) - pl.col("start").cast(int),
        **{name: pl.Series(values) for name, values in others.items()},
    )
    yield "radacct, with repeats", pl.concat((radius[:-100], radius[:100]))


def main():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        for name, frame in logs():
            frame.write_csv(path)
            readers = lambda: pl.read_csv(path, try_parse_dates=True), lambda: read_log(path)
            times = [[timeit.timeit(read, number=1) for read in readers] for _ in range(7)]
            bare, ours = np.min(times, axis=0)
            rows.append(
                (name, f"{bare * 1e3:.0f} ms", f"{ours * 1e3:.0f} ms", f"{ours / bare:.1f}")
            )
    print_markdown("Reading a million rows", ("log", "polars", "headend", "ratio"), rows)


if __name__ == "__main__":
    main()
