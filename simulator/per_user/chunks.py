"""Traffic as a per-user link needs it: each stay with its class, and the capacity in bps."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from headend.errors import InputError
from headend.policies.per_user.terms import Rates, class_number
from headend.simulator.events import CapacityReader
from headend.simulator.traffic import Floats, Generated, Trace, Traffic

Mix = Mapping[str, float]
"""How common each class is, in any unit."""

NO_CLASS = "none"
"""In a mix, the users with no class."""


class Chunk(NamedTuple):
    """All that happens up to `until`, but for the departures of earlier chunks' users."""

    start: Floats
    end: Floats
    group: NDArray[np.int64]
    capacity_at: Floats
    capacity: Floats
    until: float


def check_mix(mix: Mix | None, rates: Rates) -> None:
    if mix is None:
        return
    if not rates.classes:
        raise InputError("The link has no classes. Add some to it, or leave out `mix=`.")
    for name in mix:
        if name not in (*rates.classes, NO_CLASS):
            known = ", ".join((*rates.classes, NO_CLASS))
            raise InputError(f"The link has no class {name!r}. Give `mix=` some of: {known}.")
    if not all(0 <= part < math.inf for part in mix.values()) or not sum(mix.values()):
        raise InputError("Give `mix=` parts of zero or more, and at least one above zero.")


def chunks(traffic: Traffic, capacity: float, rates: Rates, mix: Mix | None) -> Iterator[Chunk]:
    """Chunks up to the last arrival, and then one with no arrivals, up to the last departure.

    Classes are drawn from `mix`, or else are the log's.
    """
    numbers, done, last_end = rates.class_numbers(), 0, -math.inf
    random = np.random.default_rng([traffic.seed if isinstance(traffic, Generated) else 0, 1])
    reader = CapacityReader(traffic)

    def chunk(start: Floats, end: Floats, group: NDArray[np.int64], until: float) -> Chunk:
        time, share = reader.read(until)
        # Rounding gives back the rate that a share was made from.
        return Chunk(start, end, group, time, (share * capacity).round(4), until)

    for start, end in traffic.stays():
        group = np.zeros(len(start), np.int64)
        if mix:
            parts = np.array(list(mix.values()), float)
            groups = [numbers.get(name, 0) for name in mix]
            group[:] = random.choice(groups, len(start), p=parts / parts.sum())
        elif isinstance(traffic, Trace) and traffic.classes:
            names, codes = traffic.classes
            groups = [class_number(numbers, name) for name in names]
            group[:] = np.take(groups, codes[done : done + len(start)])
        done, last_end = done + len(start), max(last_end, float(end.max()))
        yield chunk(start, end, group, float(start[-1]))
    if done:
        yield chunk(np.empty(0), np.empty(0), np.empty(0, np.int64), last_end)
