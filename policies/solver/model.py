"""The decision problem for one load level, with time counted in mean stays.

The state is (n users, k channels, b tokens). Users arrive at rate `load` while n < k_max, and leave
at rate n. Tokens arrive at rate `refill` while b < bucket. After each of these, the link may spend
a token on any k >= n; the last token buys only k_max. Reward accrues at a rate set by n and k.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from headend.policies.policy import Header, Level
from headend.policies.terms import Terms


class Model(NamedTuple):
    k_min: int
    k_max: int
    bucket: int
    load: float
    refill: float
    channel_time: bool = False
    """Minimise the thesis's cost (4.4.3), instead of maximising the share of the link in use."""

    @staticmethod
    def of(terms: Terms, load: float, holding: float, objective: str = "bandwidth") -> "Model":
        refill = terms.refill * holding
        channel_time = objective == "channel-time"
        return Model(terms.k_min, terms.k_max, terms.bucket, float(load), refill, channel_time)


def reward_rate(model: Model, users: int, channels: int) -> float:
    """The share of the link in use; or, for channel time, the share of channels not set up."""
    return 1 - channels / model.k_max if model.channel_time else users / channels


def occupancy(k_max: int, load: float) -> NDArray[np.float64]:
    """The share of time with 0 to `k_max` users. The last is Erlang B: the share refused."""
    logs = np.concatenate(([0.0], np.cumsum(np.log(load / np.arange(1, k_max + 1)))))
    weights = np.exp(logs - logs.max())
    return np.asarray(weights / weights.sum())


def ideal_average_reward(terms: Terms, load: float) -> float:
    """The share of the link in use with an update at every event: what efficiency is a share of."""
    users = np.arange(terms.k_max + 1)
    return float(occupancy(terms.k_max, load) @ (users / np.maximum(users, terms.k_min)))


def certified_efficiency(header: Header, level: Level) -> float | None:
    """A level's efficiency at its own load, if its table has a certificate for bandwidth."""
    if not level.certificate or header.objective != "bandwidth":
        return None
    ideal = ideal_average_reward(header.terms, level.load * header.assumed_stay)
    return level.certificate[0] / ideal
