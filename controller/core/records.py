"""What must survive a crash, as the records that a step gives and the state that they add up to.

The store keeps these structs as they are. Add fields only at the end, with defaults.
"""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec import Struct

from headend.controller.core.roster import Roster, RosterChanges
from headend.controller.core.warmup import Warmup
from headend.policies.bucket import refilled
from headend.policies.capacity import FULL, Capacity
from headend.policies.per_user.link import SavedLink

Traffic = tuple[float, float, float, float]
"""With `load` and `load_at`, the estimate that the built-in tables use."""
_NO_TRAFFIC = 0.0, 0.0, 0.0, 0.0


def new_id() -> str:
    return secrets.token_hex(6)


class Metadata(Struct):
    store: str
    """Identifies this state. Unlike the epoch, it lasts as long as the users are known."""
    epoch: str
    clock: float = 0.0
    """The `now` of the last step. All other saved times are on this clock."""
    former_epochs: tuple[str, ...] = ()
    lost_at: float | None = None
    """When state was last lost. A link that seems new may have been spending until then."""


class LinkState(Struct, array_like=True, omit_defaults=True, gc=False):
    """All of a link but its users."""

    name: str
    # The terms in force, which a reload may have to wait to change.
    capacity: float
    k_min: int
    k_max: int
    refill: float
    bucket: int

    channels: int
    tokens: float
    tokens_at: float
    load: float
    load_at: float
    level: int = 0
    warm_at: float = 0.0
    """Until then, the link is held at k_max."""
    pin: int = 0
    pin_ends: float = 0.0
    seq: int = 0
    reason: str = "start"
    ts: float = 0.0

    losses: int = 0
    """How often events may have been lost. Users last heard before the latest are unconfirmed."""
    loss_at: float = 0.0
    warmup: Warmup | None = None
    """Present while there may be unknown users, unless the configuration sets the time."""
    heartbeat_interval: float = 0.0
    """0 until the feed has shown one."""
    unreliable_at: float | None = None
    """When an event last came from a sender whose events are lost during an outage."""
    traffic: Traffic = _NO_TRAFFIC
    reported_bps: float | None = None
    fade: Capacity = FULL
    rate_seq: int = 0
    """The `seq` of the latest rate of any user."""
    per_user: SavedLink | None = None
    state_lost_at: float | None = None
    """A user who seems new may have been spending its own tokens until then."""

    def tokens_now(self, now: float) -> float:
        return refilled(self.tokens, now - self.tokens_at, self.refill, self.bucket)

    def spend(self, channels: int, reason: str, now: float, ts: float) -> None:
        """The only way that the count changes."""
        self.tokens, self.tokens_at = self.tokens_now(now) - 1, now
        self.channels, self.seq, self.reason, self.ts = channels, self.seq + 1, reason, ts

    def end_per_user(self, now: float) -> None:
        """Users fall back to the count's rate, and that may take their last tokens."""
        self.per_user, self.tokens, self.tokens_at = None, 0.0, now


class Record(Struct, array_like=True, omit_defaults=True, gc=False):
    """One link's changes. Most events change only users and the estimate, so `state` is optional.

    It refers to live objects, so save it before the next step.
    """

    name: str
    users: RosterChanges
    load: float
    load_at: float
    state: LinkState | None = None
    whole: bool = False
    """Whether `users` is the full roster, not just its changes."""
    retired: bool = False
    traffic: Traffic = _NO_TRAFFIC
    rate_seq: int = 0
    per_user: SavedLink | None = None
    cleared: dict[str, float] | None = None
    """Users whose rates were withdrawn, and when."""

    @staticmethod
    def of(
        state: LinkState,
        users: RosterChanges,
        cleared: dict[str, float] | None = None,
        with_state: bool = True,
        whole: bool = False,
        retired: bool = False,
    ) -> "Record":
        return Record(
            state.name,
            users,
            state.load,
            state.load_at,
            state if with_state else None,
            whole,
            retired,
            state.traffic,
            state.rate_seq,
            state.per_user,
            cleared,
        )


@dataclass
class SavedState:
    metadata: Metadata = field(default_factory=lambda: Metadata(new_id(), new_id()))
    links: dict[str, tuple[LinkState, Roster]] = field(default_factory=dict)
    retired: dict[str, LinkState] = field(default_factory=dict)

    def seqs(self) -> dict[str, int]:
        states = *self.retired.values(), *(state for state, _ in self.links.values())
        return {state.name: state.seq for state in states}

    def apply(self, metadata: Metadata, records: Iterable[Record]) -> None:
        self.metadata = metadata
        for record in records:
            name = record.name
            known, roster = self.links.pop(name, None) or (None, Roster())
            state = record.state or known
            if state is None:
                continue  # its earlier records were deleted, because a whole one follows
            state.load, state.load_at, state.traffic = record.load, record.load_at, record.traffic
            state.rate_seq, state.per_user = record.rate_seq, record.per_user
            self.retired.pop(name, None)
            if record.retired:
                self.retired[name] = state
                continue
            roster = Roster() if record.whole else roster
            roster.apply(record.users)
            roster.cleared.update(record.cleared or ())
            self.links[name] = state, roster
