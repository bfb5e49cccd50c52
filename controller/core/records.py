"""What the daemon saves: a batch's changes as one entry, and the state that entries add up to."""

import secrets
from collections import deque
from dataclasses import dataclass, field

from msgspec import Struct

from headend.controller import limits
from headend.controller.core.link import State
from headend.controller.core.roster import Entries, Roster

Receipt = int | tuple[int, bytes]
"""Names a message. If any of its events were refused, the bytes have a bit set for each."""


def new_id() -> str:
    return secrets.token_hex(6)


class Header(Struct):
    store: str
    """Names the MQTT session. Unlike the epoch, it lasts as long as the users are known."""
    epoch: str
    clock: float = 0.0
    """Seconds spent running and connected. All other saved times are on this clock."""
    former_epochs: tuple[str, ...] = ()
    lost_at: float | None = None
    """When state was last lost. A link that seems new may have been spending until then."""


class Record(Struct, array_like=True, omit_defaults=True, gc=False):
    """Most events change only users and the estimate, so the rest of the state is optional."""

    name: str
    users: Entries
    load: float
    load_at: float
    state: State | None = None
    whole: bool = False
    """Whether `users` is the full roster, not just its changes."""
    retired: bool = False

    @staticmethod
    def of(state: State, users: Entries, whole: bool = False, retired: bool = False) -> "Record":
        return Record(state.name, users, state.load, state.load_at, state, whole, retired)


class Entry(Struct, gc=False):
    header: Header
    records: list[Record]
    receipts: list[Receipt]
    """The messages that this batch applied, so that they are known if the broker resends them."""


@dataclass
class Saved:
    header: Header = field(default_factory=lambda: Header(new_id(), new_id()))
    links: dict[str, tuple[State, Roster]] = field(default_factory=dict)
    retired: dict[str, State] = field(default_factory=dict)
    receipts: deque[Receipt] = field(default_factory=lambda: deque(maxlen=limits.RECEIPTS))

    def seqs(self) -> dict[str, int]:
        states = *self.retired.values(), *(state for state, _ in self.links.values())
        return {state.name: state.seq for state in states}

    def add(self, entry: Entry) -> None:
        self.header = entry.header
        self.receipts.extend(entry.receipts)
        for record in entry.records:
            name = record.name
            known, roster = self.links.pop(name, None) or (None, Roster())
            state = record.state or known
            if state is None:
                continue  # its earlier rows were deleted, because a whole record follows
            state.load, state.load_at = record.load, record.load_at
            self.retired.pop(name, None)
            if record.retired:
                self.retired[name] = state
                continue
            roster = Roster() if record.whole else roster
            roster.apply(record.users)
            self.links[name] = state, roster
