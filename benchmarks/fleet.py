"""Times whole commands on a log of many links, against `simulate` on one link with as many rows."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.markdown import print_markdown

ROWS, LINKS, STAY = 1_000_000, 1_000, 1800.0
CONFIG = """links:
  "sector-*": {{capacity: 50 Mbps, min_rate: 1 Mbps, max_rate: 25 Mbps, updates_per_hour: 6,
               sharing: {sharing}}}
"""


def write_log(path, rows, links):
    """Links carry 10 to 50 erlangs, so that some of them refuse users."""
    random = np.random.default_rng(0)
    loads = random.uniform(10, 50, links) if links > 1 else np.array([30.0])
    start = random.uniform(0, rows * STAY / loads.sum(), rows).astype(int) + 1_700_000_000
    end = start + 1 + random.exponential(STAY, rows).astype(int)
    link = random.choice(links, rows, p=loads / loads.sum())
    frame = pl.DataFrame({"start": start, "end": end, "link": link}).sort("end")
    frame.select(
        username=pl.format("user{}", pl.int_range(rows) % 50_000),
        calledstationid=pl.format("sector-{}", "link"),
        acctstarttime=pl.from_epoch("start").dt.strftime("%F %T"),
        acctstoptime=pl.from_epoch("end").dt.strftime("%F %T"),
        acctsessiontime=pl.col("end") - pl.col("start"),
    ).write_csv(path)


def run(*arguments):
    """The command's seconds, and its peak memory in MB."""
    began, command = time.perf_counter(), [sys.executable, "-m", "headend", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def main():
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sizes = {"one": (ROWS, 1), "fleet": (ROWS, LINKS), "double": (2 * ROWS, 2 * LINKS)}
        for log, size in sizes.items():
            write_log(folder / log, *size)
        for sharing in "equal", "per-user":
            (config := folder / "links.yaml").write_text(CONFIG.format(sharing=sharing))
            jobs = [("simulate", "one"), ("simulate", "fleet"), ("simulate", "double")]
            jobs += [("plan", "fleet")]

            def once(command, log, config=config):
                by_link = ["--link-column", "calledstationid"] if log != "one" else []
                return run(command, config, "--trace", folder / log, *by_link)

            results = np.min([[once(*job) for job in jobs] for _ in range(3)], axis=0)
            for (command, log), (seconds, memory) in zip(jobs, results, strict=True):
                size = (f"{count:,}" for count in sizes[log])
                ratio = f"{seconds / results[0, 0]:.1f}"
                rows.append(
                    (sharing, command, *size, f"{seconds:.1f} s", ratio, f"{memory:.0f} MB")
                )
    headings = "sharing", "command", "rows", "links", "time", "ratio", "memory"
    print_markdown("A fleet in one run, the best of three", headings, rows)


if __name__ == "__main__":
    main()
