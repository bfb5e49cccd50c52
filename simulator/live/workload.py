"""The simulated users of one link: which link, when each comes and goes, and the limits on them."""

import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from string import ascii_letters, digits
from typing import Literal, NamedTuple

import numpy as np

from headend.controller.config.profiles import Profiles
from headend.controller.config.settings import Config, Entry
from headend.controller.core.profile import Profile
from headend.controller.topics import PROBE_LINK, is_level
from headend.errors import InputError
from headend.policies.per_user.terms import Rates
from headend.simulator.capacity import Fades, read_capacity
from headend.simulator.per_user.chunks import Mix, check_mix, chunks
from headend.simulator.traffic import Generated, Traffic

Kind = Literal["hfc", "wireless"]

MAX_CONNECTIONS = 900
"""Each takes a file descriptor here and in the broker, and the usual limit is 1,024."""
MAX_ARRIVALS = 300
"""In a real second."""

DEFAULT_SECONDS = 60.0
"""The real time that generated traffic takes, unless its length is given."""

DROPPING_OUT, LOST = 0.2, 0.01
"""The shares of wireless stays with a dropout of the signal, and with one that never ends."""
FADE_GAP, FADE_STEP = 900.0, 120.0
"""A wireless link's mean seconds between fades of its capacity, and at each step of one."""

_SHORTEST_HEARTBEAT = 0.5
"""In real seconds. The daemon takes much quicker ones for repeats."""


class ScheduledStay(NamedTuple):
    """One stay, in real seconds from the start of the run."""

    connections: tuple[tuple[float, float], ...]
    """When each begins and ends. The signal drops out between them."""
    departs: bool = True
    """If not, the signal is lost for good, and no departure is sent."""
    group: int = 0
    """The number of the user's class."""


@dataclass(frozen=True)
class Workload:
    link: str
    profile: Profile
    traffic: Traffic
    speed: float
    kind: Kind = "hfc"
    snapshot: bool = True
    """Begin by telling the daemon that the link is empty, and has all its capacity."""
    seed: int = 0
    rates: Rates | None = None
    """What the link offers. With it, users have classes: those of `mix`, or else of the log."""
    mix: Mix | None = None

    def __post_init__(self) -> None:
        traffic = self.traffic
        if isinstance(traffic, Generated):
            peak, rate = traffic.high, traffic.high / traffic.holding
        else:
            gone = np.sort(traffic.end).searchsorted(traffic.start, "right")
            peak = (np.arange(1, len(gone) + 1) - gone).max()
            rate = len(gone) / max(traffic.seconds, self.speed)
        if min(peak, self.profile.rules.k_max) > MAX_CONNECTIONS:
            raise InputError(
                f"That is {peak:,.0f} users at once. Each has a connection of its own, and the "
                f"limit is {MAX_CONNECTIONS}. Lower the load, or use `headend simulate`."
            )
        if rate * self.speed > MAX_ARRIVALS:
            raise InputError(
                f"That is {rate * self.speed:,.0f} arrivals a second, and the limit is "
                f"{MAX_ARRIVALS}. Lower the load, or the speed-up to {MAX_ARRIVALS / rate:.3g}."
            )

    @property
    def seconds(self) -> float:
        """The real time that the traffic takes."""
        traffic = self.traffic
        if isinstance(traffic, Generated):
            return traffic.seconds / self.speed
        return (float(traffic.end.max()) - traffic.begin) / self.speed

    @property
    def heartbeat(self) -> float:
        """The real seconds between a user's heartbeats: most stays end before the second."""
        if expire_after := self.profile.expire_after:
            return expire_after / 4
        return max(self.traffic.holding / self.speed, _SHORTEST_HEARTBEAT)

    def capacities(self) -> Iterator[tuple[float, float]]:
        """Each change of the link's capacity: real seconds from the start, and bits a second."""
        begin, source = self.traffic.begin, self.traffic.capacity
        for steps in source.steps(begin) if source else ():
            first = max(int(steps.time.searchsorted(begin, "right")) - 1, 0)
            times = np.maximum(steps.time[first:] - begin, 0) / self.speed
            rates = steps.share[first:] * self.profile.terms.capacity
            yield from zip(times.tolist(), rates.tolist(), strict=True)

    def schedule(self) -> Iterator[ScheduledStay]:
        draw, begin = random.Random(self.seed), self.traffic.begin
        terms = self.profile.terms
        for chunk in chunks(self.traffic, terms.capacity, self.rates or Rates.of(terms), self.mix):
            starts, ends = (((at - begin) / self.speed).tolist() for at in (chunk.start, chunk.end))
            for start, end, group in zip(starts, ends, chunk.group.tolist(), strict=True):
                chance = draw.random() if self.kind == "wireless" else 1.0
                if chance >= DROPPING_OUT:
                    yield ScheduledStay(((start, end),), group=group)
                    continue
                lost = draw.uniform(start, end)
                back = draw.uniform(lost, (lost + end) / 2)
                if chance < LOST:
                    yield ScheduledStay(((start, lost),), departs=False, group=group)
                else:
                    yield ScheduledStay(((start, lost), (back, end)), group=group)


def workload_for(
    profiles: Profiles,
    make_traffic: Callable[[float, float], Traffic],
    *,
    link: str | None = None,
    kind: Kind = "hfc",
    speed: float | None = None,
    seconds: float | None = None,
    snapshot: bool | None = None,
    capacity: Path | None = None,
    mix: Mix | None = None,
    seed: int = 0,
) -> Workload:
    """Take whatever is None from the configuration.

    `make_traffic` is given the defaults for the mean stay and for the traffic's length.
    `capacity` is a file of `seconds,bps`. Without one, a wireless link that is declared empty has
    fades. Any other may have real users, whose rates a made-up fade would cut.
    """
    name, profile, unused = choose_link(profiles, link)
    rates = profiles.config.pick(link).rates
    check_mix(mix, rates)
    speed = speed or profiles.config.time_scale
    holding = profile.rules.holding * profiles.config.time_scale
    traffic = make_traffic(holding, (seconds or DEFAULT_SECONDS) * speed)
    snapshot = unused if snapshot is None else snapshot
    if capacity:
        recorded = read_capacity(capacity, profile.terms.capacity)
        recorded.check_overlap(capacity, traffic.begin, traffic.begin + traffic.seconds)
        traffic = replace(traffic, capacity=recorded)
    elif kind == "wireless" and snapshot:
        traffic = replace(traffic, capacity=Fades(FADE_GAP, FADE_STEP, seed=seed))
    return Workload(name, profile, traffic, speed, kind, snapshot, seed, rates, mix)


def choose_link(profiles: Profiles, wanted: str | None) -> tuple[str, Profile, bool]:
    """The link's name and profile, and whether it is safe to take it as having no real users."""
    config = profiles.config
    entry = config.pick(wanted)
    name = wanted if wanted and wanted != entry.name else _name_for(config, entry)
    if not is_level(name):
        raise InputError("A link's name is one level of a topic. Leave /, + and # out of `link=`.")
    made_up = "*" in entry.name and name != wanted
    trial = config.broker.embedded or config.time_scale != 1
    return name, profiles.by_entry[entry.name], made_up or (trial and not entry.presence)


def _name_for(config: Config, entry: Entry) -> str:
    """The entry's own name or, for a glob, a name that it is the first to match."""
    for word, character in product(("sim", "trial", "0"), digits + ascii_letters + "-_."):
        name = _fill_glob(entry.name, word, character)
        if is_level(name) and name != PROBE_LINK and config.entry_for(name) is entry:
            return name
    raise InputError(
        f"{config.path}: found no link name that {entry.name!r} is the first entry to match. "
        "Give one with `link=`."
    )


def _fill_glob(glob: str, word: str, character: str) -> str:
    """Put the word for each `*`, and the character for each `?` or `[...]`."""
    wildcard = r"\*+|\?|\[!?\]?[^]]*\]"
    return re.sub(wildcard, lambda found: word if found[0].startswith("*") else character, glob)
