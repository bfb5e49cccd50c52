"""The demonstration: the two example links, a daemon and their users, through one short day."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import yaml

from headend.policies.policy import Policy
from headend.simulator.live.child_daemon import child_daemon
from headend.simulator.live.runner import Runner
from headend.simulator.live.workload import Kind, Workload
from headend.simulator.traffic import DAY, Generated

SPEED = 90
"""A mean stay of three minutes takes two seconds, which the embedded broker carries with ease."""

_LINKS: dict[Kind, str] = {"hfc": "node-1", "wireless": "sector-1"}


@contextmanager
def demo_runner(
    examples: Path, seconds: float, http: str, seed: int
) -> Iterator[tuple[Runner, str]]:
    """Yields a run of `seconds` with two peaks of load, and the address of the status page."""
    links = {}
    for kind, name in _LINKS.items():
        (entry,) = yaml.safe_load((examples / f"{kind}.yaml").read_text())["links"].values()
        links[name] = entry | {"policy": str(examples.resolve() / entry["policy"])}
    with child_daemon({"http": http, "time_scale": SPEED, "links": links}) as (profiles, address):
        workloads, span = [], seconds * SPEED
        for own_seed, (kind, name) in enumerate(_LINKS.items(), seed):
            profile = profiles.by_entry[name]
            header = cast(Policy, profile.policy).header
            loads = header.levels[0].load, header.levels[-1].load
            traffic = Generated(*loads, header.holding, span, 2 * DAY / span, seed=own_seed)
            workloads.append(Workload(name, profile, traffic, SPEED, kind, seed=own_seed))
        yield Runner(profiles.config, workloads), address
