"""A user's `address`: one or more IP addresses or prefixes."""

import ipaddress
from typing import NamedTuple

SHORTEST = {4: 16, 6: 32}
"""A shorter prefix is a mistake, and would take other people's traffic."""


class Prefix(NamedTuple):
    packed: bytes
    length: int

    @property
    def version(self) -> int:
        return 4 if len(self.packed) == 4 else 6

    def __str__(self) -> str:
        return f"{ipaddress.ip_address(self.packed)}/{self.length}"


def parse_prefixes(text: str) -> tuple[Prefix, ...]:
    """From `192.0.2.9` or `192.0.2.9, 2001:db8:7::/56`."""
    return tuple(dict.fromkeys(map(_prefix, text.replace(",", " ").split())))


def _prefix(text: str) -> Prefix:
    network = ipaddress.ip_interface(text)
    # 192.0.2.9/24 is how an interface's address is written. It means that host, not its network.
    address = network.ip
    length = network.network.prefixlen
    if address != network.network.network_address:
        length = address.max_prefixlen
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped:
        address, length = address.ipv4_mapped, length - 96
    if address.is_unspecified or address.is_multicast or length < SHORTEST[address.version]:
        raise ValueError(f"{text!r} is not one user's address")
    return Prefix(address.packed, length)
