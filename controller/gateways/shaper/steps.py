"""The parts that the shaper makes in the kernel, and the steps that add, change or delete them.

Rates are in bytes a second, as the kernel keeps them. A step prints as the command that does it.
"""

import math
import shlex
from typing import Literal

from msgspec import Struct

from headend.controller.gateways.shaper.addresses import Prefix

Verb = Literal["add", "change", "del"]

MARK = 0x4845
"""The root qdisc's handle and the redirect's priority, by which the shaper knows its own."""
ROOT_TABLE = 0x800
"""The kernel numbers each priority's own u32 table from here."""
UNMATCHED_PACKETS = 1000
"""The length of the queue for traffic that matches no user."""
BURST_SECONDS = 0.01
"""A class may send this much at once. HTB sends a larger packet whole, and then waits."""
NO_LIMIT = 10**14
"""A rate at which any packet takes under a nanosecond."""


class Part(Struct, frozen=True, gc=False):
    def words(self) -> tuple[str, str, str]:
        """tc's name for its kind, what identifies it, and its settings."""
        raise NotImplementedError


class RootQdisc(Part, frozen=True):
    def words(self) -> tuple[str, str, str]:
        return "qdisc", f"root handle {MARK:x}:", f"htb direct_qlen {UNMATCHED_PACKETS}"


class HtbClass(Part, frozen=True):
    """A link's, whose parent is 0, or a user's."""

    id: int
    parent: int
    rate: int
    ceil: int
    quantum: int
    """Bytes that it may borrow at each turn."""

    def words(self) -> tuple[str, str, str]:
        return (
            "class",
            f"parent {MARK:x}:{self.parent:x} classid {MARK:x}:{self.id:x}",
            f"htb rate {self.rate * 8}bit ceil {self.ceil * 8}bit burst {_burst(self.rate)} "
            f"cburst {_burst(self.ceil)} quantum {self.quantum}",
        )


def _burst(rate: int) -> int:
    return math.ceil(rate * BURST_SECONDS)


class LeafQdisc(Part, frozen=True):
    """The queue of the user's class with the same id: a tbf that is too fast to limit anything.

    It is there because tbf splits the packets that offloads have merged. HTB lends at least one
    packet at each turn, so with those whole it would lend equally, whatever the weights.
    """

    id: int
    frame: int
    """Bytes in the largest packet."""
    limit: int

    def words(self) -> tuple[str, str, str]:
        return (
            "qdisc",
            f"parent {MARK:x}:{self.id:x} handle {self.id:x}:",
            f"tbf rate {NO_LIMIT * 8e-12:g}tbit burst {self.frame} limit {self.limit}",
        )


class U32Part(Part, frozen=True):
    version: int
    """Of IP. It is also the filter's priority."""
    table: int
    """0 for the priority's own."""

    def _place(self, handle: str) -> str:
        protocol = "ip" if self.version == 4 else "ipv6"
        return f"parent {MARK:x}: protocol {protocol} prio {self.version} handle {handle} u32"


class HashTable(U32Part, frozen=True):
    def words(self) -> tuple[str, str, str]:
        return "filter", self._place(f"{self.table:x}:"), "divisor 256"


class U32Node(U32Part, frozen=True):
    bucket: int
    node: int
    """A bucket's nodes are tried in this order."""

    def _words(self, settings: str) -> tuple[str, str, str]:
        if not self.table:
            return "filter", self._place(f"::{self.node:x}"), settings
        bucket = f"{self.table:x}:{self.bucket:x}:"
        return "filter", self._place(f"{bucket}{self.node:x}"), f"ht {bucket} {settings}"


class Jump(U32Node, frozen=True):
    """Goes on to another table, in which one byte of the IP header picks the bucket."""

    target: int
    offset: int

    def hash_key(self) -> tuple[int, int]:
        """The mask, and the offset of its word."""
        return 0xFF000000 >> self.offset % 4 * 8, self.offset // 4 * 4

    def words(self) -> tuple[str, str, str]:
        mask, at = self.hash_key()
        return self._words(f"match u32 0 0 hashkey mask {mask:#x} at {at} link {self.target:x}:")


class Match(U32Node, frozen=True):
    """Sends a prefix's packets to a class."""

    prefix: Prefix
    by_source: bool
    class_id: int

    def words(self) -> tuple[str, str, str]:
        field = f"{'ip' if self.version == 4 else 'ip6'} {'src' if self.by_source else 'dst'}"
        return self._words(f"match {field} {self.prefix} classid {MARK:x}:{self.class_id:x}")


def address_offset(version: int, by_source: bool) -> int:
    """Where the address starts in the IP header."""
    source, destination = (12, 16) if version == 4 else (8, 24)
    return source if by_source else destination


class Ifb(Part, frozen=True):
    """The device on which uploads queue, since Linux shapes only what a device sends."""

    up: bool = True

    def words(self) -> tuple[str, str, str]:
        return "link", "", "up type ifb"


class IngressQdisc(Part, frozen=True):
    kind: str = "ingress"
    """Or someone else's clsact, which serves as well."""

    def words(self) -> tuple[str, str, str]:
        return "qdisc", "ingress", ""


class Redirect(Part, frozen=True):
    """Sends all that a device receives through its IFB."""

    ifb: str

    def words(self) -> tuple[str, str, str]:
        action = f"u32 match u32 0 0 action mirred egress redirect dev {self.ifb}"
        return "filter", f"parent ffff:fff2 protocol all prio {MARK}", action


class Step(Struct, frozen=True, gc=False):
    verb: Verb
    device: str
    part: Part

    def __str__(self) -> str:
        kind, place, settings = self.part.words()
        program = "ip" if kind == "link" else "tc"
        words = [program, kind, self.verb, "dev", shlex.quote(self.device), place]
        if self.verb != "del":
            words.append(settings)
        return " ".join(filter(None, words))
