"""What the engine is told. It applies its inputs in the order in which they are given."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct, field

from headend.controller import limits
from headend.controller.core.profile import ProfileSource
from headend.policies.terms import MAX_CHANNELS

# An id may come as an integer, and is text from `__post_init__` on.
if TYPE_CHECKING:
    Id = str
    OptionalId = str
else:
    Id = Annotated[str, Meta(min_length=1, max_length=limits.ID_LENGTH)] | int
    OptionalId = Annotated[str, Meta(max_length=limits.ID_LENGTH)] | int

_NO_LABELS = (None,) * 4


class _Event(Struct, tag_field="event", tag=str.lower, omit_defaults=True, gc=False):
    pass


class _UserEvent(_Event):
    user: Id
    conn: OptionalId | None = None
    """The id of the user's connection."""

    def __post_init__(self) -> None:
        if not isinstance(self.user, str):
            self.user = _text(self.user)
        if self.conn is not None:
            self.conn = _text(self.conn)


class _DescribedEvent(_UserEvent, kw_only=True):
    # Feeds may use these names for other things, so a value that doesn't suit is ignored.
    user_class: Any = field(name="class", default=None)
    address: Any = None
    """The user's IP address."""
    via: Any = None
    """The access server that reports the user."""
    context: Any = None
    """The feed's own text, which comes back with the user's rate."""

    def __post_init__(self) -> None:
        _UserEvent.__post_init__(self)
        labels = self.user_class, self.address, self.via, self.context
        if labels != _NO_LABELS:
            self.user_class, self.address, self.via, self.context = map(_label, labels)


class Arrival(_DescribedEvent):
    """A user asks to be admitted. With `reply_to`, it gets an `Answer` either way."""

    reply_to: OptionalId | None = None

    def __post_init__(self) -> None:
        _DescribedEvent.__post_init__(self)
        if self.reply_to is not None:
            self.reply_to = _text(self.reply_to)


class Departure(_UserEvent):
    """A user has left, or one of its connections has ended."""


class Heartbeat(_DescribedEvent):
    """A user is still here."""


class Snapshot(_Event):
    """These are all of the link's users."""

    users: list[Id]

    def __post_init__(self) -> None:
        self.users = [_text(user) for user in self.users]


class CapacityReport(_Event, tag="capacity"):
    """What the link carries now, up to its configured capacity. It holds until the next."""

    bps: Annotated[float, Meta(ge=0, le=1e18)]

    def __post_init__(self) -> None:
        if not self.bps >= 0:
            raise ValueError("a capacity is zero or more")


class Reset(_Event):
    """That access server has restarted, so the users whom it reported have left."""

    via: Id

    def __post_init__(self) -> None:
        self.via = _text(self.via)


FeedEvent = Arrival | Departure | Heartbeat | Snapshot | CapacityReport | Reset


class Presence(Struct, gc=False):
    """A device reports itself. It can't be refused."""

    user: str
    online: bool
    stored: bool = False
    """The report is from some time ago, so it says nothing of the rate of arrivals."""


class Pin(Struct, gc=False):
    """Keep at least `pin` channels for `seconds`. None removes the pin."""

    pin: Annotated[int, Meta(ge=1, le=MAX_CHANNELS)] | None
    seconds: Annotated[float, Meta(gt=0, le=limits.PIN_SECONDS)] | None = None

    def __post_init__(self) -> None:
        if self.pin and not self.seconds:
            raise ValueError("a pin needs seconds")


Event = FeedEvent | Presence | Pin


class LinkEvents(Struct, gc=False):
    """Events of one link."""

    link: str
    events: Sequence[Event]
    reliable: bool = True
    """False if their sender's events are lost during an `Outage`."""
    late: bool = False
    """They date from before the last `Outage`, and newer events have overtaken them."""


class MessagesLost(Struct):
    """Events of any link may be missing, at some point up to here."""


class Outage(Struct):
    """The controller was not listening for a while, up to here. Reliable events were kept."""


class BacklogStarts(Struct):
    """What follows is old, and more is on its way. Only needed rises are made until it ends."""


class BacklogEnds(Struct):
    """The controller has caught up, and decides in full again."""

    presence_complete: bool = True
    """False if some devices' stored reports could not be read. Their links hold k_max."""


class ConfigurationChanged(Struct):
    profiles: ProfileSource


class StateLost(Struct):
    """Users may have been sent updates that the state doesn't know of. A new epoch starts."""

    forget_users: bool = False


class SavingFails(Struct):
    """The last output could not be saved, and was not published. Links go to k_max and stay."""


class SavingWorks(Struct):
    """All of the state is on disk again."""


Input = (
    LinkEvents
    | MessagesLost
    | Outage
    | BacklogStarts
    | BacklogEnds
    | ConfigurationChanged
    | StateLost
    | SavingFails
    | SavingWorks
)


def _text(name: object) -> str:
    if len(text := str(name)) > limits.ID_LENGTH:
        raise ValueError(f"an id is longer than {limits.ID_LENGTH} characters")
    return text


def _label(value: object) -> str | None:
    suits = isinstance(value, str | int) and not isinstance(value, bool)
    return str(value) if suits and 0 < len(str(value)) <= limits.ID_LENGTH else None
