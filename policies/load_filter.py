"""The Robbins-Monro estimate of the load, in erlangs, that picks among trained tables.

Its state is the estimate at the last arrival, and `elapsed` is the time since then. With a `gain`,
it is the thesis's filter of the gaps between arrivals (4.3.1), which lags by 1 / gain arrivals,
however long those take. Without, the gain follows from the time elapsed, so the lag is `memory`
seconds and the estimate falls during silence.
"""

import math


def load_now(load: float, elapsed: float, memory: float, gain: float) -> float:
    return load if gain or not elapsed else load * math.exp(-elapsed / memory)


def load_after_arrival(
    load: float, elapsed: float, holding: float, memory: float, gain: float
) -> float:
    if gain:
        return holding / max((1 - gain) * holding / load + gain * elapsed, 1e-9)
    return load_now(load, elapsed, memory, gain) + holding / memory


def time_to_fall(load: float, to: float, memory: float, gain: float) -> float:
    """How much silence brings the estimate down to `to`."""
    return math.inf if gain or to <= 0 else memory * math.log(max(load / to, 1.0))
