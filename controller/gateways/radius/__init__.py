"""RADIUS accounting in (RFC 2866), and each user's rate out as a CoA (RFC 5176)."""
