"""The demonstration: a daemon on the built-in tables, and its links' users through a short day."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from headend.simulator.capacity import Fades
from headend.simulator.live.child_daemon import child_daemon
from headend.simulator.live.runner import Runner
from headend.simulator.live.workload import FADE_GAP, FADE_STEP, Kind, Workload
from headend.simulator.traffic import DAY, Generated

SPEED = 90
"""A mean stay of three minutes takes two seconds, which the embedded broker carries with ease."""
_HOLDING = 180.0


class DemoLink(NamedTuple):
    kind: Kind
    loads: tuple[float, float]
    entry: dict[str, object]


def _entry(min_rate: str, max_rate: str, updates_per_hour: int) -> dict[str, object]:
    rates = {"capacity": "2 Mbps", "min_rate": min_rate, "max_rate": max_rate}
    return {**rates, "updates_per_hour": updates_per_hour}


_SECTOR = _entry("100 kbps", "1 Mbps", 50)
_LINKS = {
    "node-1": DemoLink("hfc", (8, 32), _entry("50 kbps", "200 kbps", 200)),
    "sector-1": DemoLink("wireless", (3, 9), _SECTOR),
    "sector-2": DemoLink("wireless", (3, 9), _SECTOR | {"sharing": "per-user"}),
}
"""The sectors have the same users and fades, so that they differ only in how they are shared."""


@contextmanager
def demo_runner(seconds: float, http: str, seed: int) -> Iterator[tuple[Runner, str]]:
    """Yields a run of `seconds` with two peaks of load, and the address of the status page."""
    links = {name: link.entry for name, link in _LINKS.items()}
    with child_daemon({"http": http, "time_scale": SPEED, "links": links}) as (profiles, address):
        workloads, span = [], seconds * SPEED
        for name, link in _LINKS.items():
            fades = Fades(FADE_GAP, FADE_STEP, seed=seed) if link.kind == "wireless" else None
            traffic = Generated(
                *link.loads, _HOLDING, span, 2 * DAY / span, seed=seed, capacity=fades
            )
            profile = profiles.by_entry[name]
            workloads.append(Workload(name, profile, traffic, SPEED, link.kind, seed=seed))
        yield Runner(profiles, workloads), address
