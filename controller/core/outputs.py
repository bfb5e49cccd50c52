"""What a step of the engine asks its caller to do."""

import math
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct, field

from headend.controller.core.inputs import Arrival
from headend.controller.core.records import Record

KnownRates = Mapping[str, Mapping[str, tuple[str, int, float]]]
"""The rates that have reached the broker. By link and user: an epoch, a `seq` and a rate."""


class Update(Struct, gc=False):
    """A link's channel count, and the rate that it gives each user."""

    link: str
    epoch: str
    seq: int
    channels: int
    rate_bps: float
    users: int
    reason: str
    ts: float
    """When it was decided, in Unix seconds."""
    min_rate_bps: float = 0.0
    """The rate at k_max, which is safe however many users are present. 0 if not given."""
    capacity_bps: float | None = None
    """What the link carries now."""


class RateUpdate(Struct, gc=False):
    """One user's rate on a per-user link. `seq` rises across all of the link's users."""

    link: str
    user: str
    epoch: str
    seq: int
    rate_bps: float
    reason: str
    ts: float
    min_rate_bps: float
    max_rate_bps: float
    conn: str | None = None
    address: str | None = None
    via: str | None = None
    context: str | None = None
    weight: float = 1.0


class RateCleared(Struct, frozen=True, gc=False):
    """A user has no rate of its own any more."""

    link: str
    user: str


class Answer(Struct, gc=False):
    """There is one for each refusal, and for each arrival that has a `reply_to`."""

    link: str
    arrival: Arrival
    admitted: bool
    rate_bps: float | None = None
    """Of one who is admitted, after this step's updates."""


class Rejection(Struct, gc=False):
    """Events that were not applied."""

    link: str
    reason: Literal["unknown_link", "too_many_links", "too_many_users"]
    count: int = 1


class Output(Struct, gc=False):
    """Save the records, then publish the updates, the rates in order, and the answers."""

    records: list[Record] = field(default_factory=list)
    updates: list[Update] = field(default_factory=list)
    rates: list[RateUpdate | RateCleared] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    invalid_events: list[Rejection] = field(default_factory=list)
    wake_at: float = math.inf
    """When to step again, even with no input."""
