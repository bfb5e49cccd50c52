"""How much the daemon accepts. Past these comes a quick, counted refusal."""

PAYLOAD_BYTES = 1 << 20
EVENTS = 50_000
"""Entries in one array."""

ID_LENGTH = 256
"""Characters in a link's name, or in a `user`, `conn` or `reply_to`."""

LINKS = 50_000
USERS_PER_LINK = 20_000
USERS = 2_000_000

DEPARTURES_PER_LINK = 20_000
DEPARTURES = 1_000_000
"""Remembered departures and refusals, shared equally among the links."""

QUEUED_MESSAGES = 1_000
QUEUED_BYTES = 256 << 10
"""One batch. With this much waiting the daemon stops reading, and the rest waits at the broker."""

RECEIPTS = 20_000
"""Messages remembered in case they come again."""

PIN_SECONDS = 366 * 86400

CONFIG_BYTES = 16 << 20
CONFIG_DEPTH = 16
