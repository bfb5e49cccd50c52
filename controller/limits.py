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

QUEUED_MESSAGES = 20_000
QUEUED_BYTES = 32 << 20
"""The daemon reads no faster than it works, so these fill only while the broker holds it up."""

RECEIPTS = 20_000
"""Messages remembered in case they are resent. A broker must keep fewer than this in flight."""

PIN_SECONDS = 366 * 86400

CONFIG_BYTES = 16 << 20
CONFIG_DEPTH = 16
