"""A real day's calls, played through Mosquitto at 600 times real speed, beside `simulate`.

python -m benchmarks.live_day FOLDER

docs/evidence.md says where the log comes from.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.markdown import print_markdown
from tests.rig import Daemon, Mosquitto

LINK = {"capacity": "30 Mbps", "min_rate": "1 Mbps", "max_rate": "15 Mbps", "updates_per_hour": 30}
DAY, FEBRUARY_16 = 86_400, 15
FADE = "seconds,bps\n0,30e6\n36000,15e6\n39600,30e6\n"
"""To half, in the busiest hour."""
COLUMNS = "arrivals", "denied", "updates", "efficiency", "fair_efficiency"


def write_day(traces, folder):
    stays = np.loadtxt(traces / "bank_calls_1999_02.csv", delimiter=",", skiprows=1)
    day = stays[stays[:, 0] // DAY == FEBRUARY_16] - FEBRUARY_16 * DAY
    np.savetxt(folder / "day.csv", day, "%.1f", ",", header="start,end", comments="")
    (folder / "fade.csv").write_text(FADE)


def report(command, config):
    words = [sys.executable, "-m", "headend", command, config, "--link", "bank", "--json"]
    words += ["--trace", "day.csv", "--capacity", "fade.csv"]
    # `users` exits with 1 if a promise broke.
    return json.loads(subprocess.check_output(words, cwd=config.parent))


def play(traces, sharing):
    links = {"bank": LINK | {"sharing": sharing}}
    with (
        tempfile.TemporaryDirectory() as name,
        Mosquitto(folder := Path(name)) as broker,
        Daemon(folder, broker.start().url, links, time_scale=600) as daemon,
    ):
        write_day(traces, folder)
        (live,) = report("users", daemon.start().config)["links"]
        simulated = report("simulate", daemon.config)
    simulated["denied"] = round(simulated["denied_share"] * simulated["arrivals"])
    if sharing == "per-user":
        simulated["updates"] = simulated["retunes"]
    pairs = (f"{round(live[key], 3):,} ({round(simulated[key], 3):,})" for key in COLUMNS)
    return sharing, *pairs, f"{live['updates_allowed']:,.0f}"


if __name__ == "__main__":
    rows = [play(Path(sys.argv[1]), sharing) for sharing in ("equal", "per-user")]
    print_markdown("Live, and simulated", ["sharing", *COLUMNS, "allowed"], rows)
