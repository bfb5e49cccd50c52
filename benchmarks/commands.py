"""Every command, API call and page: first and later runs, on tiny and large inputs.

python -m benchmarks.commands
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import networkx as nx
import numpy as np

import headend
from benchmarks.daemon import feed, traffic
from benchmarks.gateways import timed
from benchmarks.markdown import print_markdown
from tests.rig import Daemon, Mosquitto, example_link

HEADEND = Path(sys.executable).with_name("headend")
CONFIG = """
broker: {url}
links:
  "*":
    capacity: {k_max} Mbps
    min_rate: 1 Mbps
    max_rate: 3 Mbps
    updates_per_hour: {budget}
    policy: {size}.npz
"""
# A large input is about ten times the usual one.
SIZES = {
    "tiny": {"k_max": 7, "budget": 40, "load": "1:4", "stays": 300, "nodes": 5, "frames": 300},
    "large": {
        **{"k_max": 900, "budget": 700, "load": "200:820"},
        **{"stays": 300_000, "nodes": 360, "frames": 180_000},
    },
}
COMMANDS = [
    "train {size}.yaml --load {load} --holding 150s",
    "show {size}.npz",
    "show {size}.npz --plot table.png",
    "check {size}.yaml",
    "simulate {size}.yaml --load {load}",
    "simulate {size}.yaml --trace {size}.csv --plot day.png",
    "plan {size}.yaml --load {load}",
    "plan {size}.yaml --trace {size}.csv",
    "simulate {size}-own.yaml --trace {size}.csv --mix gold=1,none=3",
    "pin {size}.yaml a 5 --for 1h",
    "capacity {size}.yaml a 5M",
    "train {size}.yaml --trace {size}.csv",
    "train {size}.yaml --load {load} --holding 150s --levels 2 --method gosavi",
    "renegotiate --trace {size}-video.csv",
    "route --topology {size}.gml",
]


def write_inputs(folder, size, url, k_max, budget, stays, nodes, frames, **_):
    random = np.random.default_rng(5)
    text = CONFIG.format(url=url, k_max=k_max, budget=budget, size=size)
    (folder / f"{size}.yaml").write_text(text)
    own = "sharing: per-user\n    classes: {gold: {weight: 3}}"
    (folder / f"{size}-own.yaml").write_text(text.replace(f"policy: {size}.npz", own))
    clock = random.exponential(150 / (0.55 * k_max), stays).cumsum()
    start = clock + 0.5 * np.sin(clock * 2 * np.pi / 43_200) * 43_200 / (2 * np.pi)
    rows = np.column_stack((start, start + random.lognormal(4.5, 1, stays)))
    np.savetxt(folder / f"{size}.csv", rows, "%.3f", ",", header="start,end", comments="")
    scenes = random.lognormal(8, 0.7, frames // 100).repeat(100) * random.lognormal(0, 0.4, frames)
    rows = np.column_stack((np.arange(frames) / 25, scenes))
    name = folder / f"{size}-video.csv"
    np.savetxt(name, rows, ["%.2f", "%d"], ",", header="time,size", comments="")
    nx.write_gml(nx.connected_watts_strogatz_graph(nodes, 4, 0.2, seed=5), folder / f"{size}.gml")


def seconds(words, folder=None, cache=None):
    began = time.perf_counter()
    env = os.environ | ({"NUMBA_CACHE_DIR": str(cache)} if cache else {})
    done = subprocess.run(words, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - began


def commands(folder):
    for words in [sys.executable, "-c", "import numba"], [HEADEND, "--help"]:
        best = min(seconds(words) for _ in range(5))
        yield [" ".join(map(str, words[1:])).removeprefix("-c "), "", f"{best:.2f}", ""]
    for index, command in enumerate(COMMANDS):
        cache, times, compiled = folder / f"cache-{index}", [], []
        for size in "tiny", "tiny", "large":
            words = [HEADEND, *shlex.split(command.format(size=size, **SIZES[size]))]
            times.append(seconds(words, folder, cache))
            compiled.append(set(cache.rglob("*.nbc")))
        assert compiled[0] == compiled[1], f"a later run compiled: {command}"
        name = " ".join(
            word for word in command.split() if word.strip("-").isalpha() and word != "a"
        )
        yield [name, *(f"{each:.1f}" for each in times)]


def calls(folder):
    """In this process, from an empty cache of compiled code, which the calls then share."""
    equal, own = ({size: folder / f"{size}{end}.yaml" for size in SIZES} for end in ("", "-own"))
    actions = {
        "Controller": lambda size: headend.Controller(own[size]),
        "read_log": lambda size: logs.update({size: headend.read_log(folder / f"{size}.csv")}),
        "simulate": lambda size: headend.simulate(equal[size], logs[size]),
        "simulate, per-user": lambda size: headend.simulate(own[size], logs[size]),
        "plan": lambda size: headend.plan(equal[size], logs[size]),
        "train": lambda size: headend.train(equal[size], logs[size]),
    }
    logs, os.environ["NUMBA_CACHE_DIR"] = {}, str(folder / "cache-api")
    for name, action in actions.items():
        yield [name, *(f"{timed(action, size):.3f}" for size in ("tiny", "tiny", "large"))]


def pages(folder, broker):
    columns = []
    for links in 1, 10_000:
        entries = {"*": example_link("hfc")}
        with Daemon(folder / f"{links}", broker.url, entries) as daemon:
            feed(broker, daemon.start(), traffic(links, 0, 1)[0])
            daemon.stop()
            began = time.perf_counter()
            daemon.start()
            column = {"run, until ready": [time.perf_counter() - began]}
            for path in (
                "/",
                "/readyz",
                "/api/links",
                "/api/link?name=0",
                "/api/history?name=0",
                "/metrics",
            ):
                column[path] = []
                for _ in range(5):
                    began = time.perf_counter()
                    assert daemon.get(path)[0] == 200
                    column[path].append(time.perf_counter() - began)
            daemon.stop()
            columns.append(column)
    tiny, large = columns
    for name, times in tiny.items():
        yield [name, *(f"{each * 1e3:,.0f}" for each in (times[0], min(times), min(large[name])))]


def main():
    with tempfile.TemporaryDirectory() as name, Mosquitto(folder := Path(name)) as broker:
        broker.start()
        for size, settings in SIZES.items():
            write_inputs(folder, size, broker.url, **settings)
        print_markdown("Commands", ["seconds", "first run", "tiny", "large"], commands(folder))
        print_markdown("The API", ["seconds", "first call", "tiny", "large"], calls(folder))
        print_markdown(
            "Pages", ["milliseconds", "first", "1 link", "10,000 links"], pages(folder, broker)
        )


if __name__ == "__main__":
    main()
