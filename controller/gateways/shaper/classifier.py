"""The u32 filters that lead from an address to its class, as a tree of hash tables.

Each prefix length has a table, and the longest is tried first. A bucket that fills up gains a table
of its own, keyed by the byte in which its addresses differ most. So a packet meets a few filters on
each of a few levels, whatever the pattern of the addresses, and no filter ever has to move.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count

from msgspec.structs import replace

from headend.controller.gateways.shaper.addresses import Prefix
from headend.controller.gateways.shaper.steps import (
    ROOT_TABLE,
    HashTable,
    Jump,
    Match,
    Part,
    Verb,
    address_offset,
)

BUCKET_SIZE = 8
_MAX_DEPTH = 7
"""The kernel follows no more jumps than this."""
_LAST_NODE = 0xFFF
_SPARE_TABLES = 128
"""Kept for the first table of each prefix length."""


class Classifier:
    def __init__(
        self, by_source: bool, found: Iterable[Part], emit: Callable[[Verb, Part], None]
    ) -> None:
        self._by_source, self._emit = by_source, emit
        self.matches: dict[Prefix, Match] = {}
        self._tables: dict[int, int] = {}
        """The IP version of each."""
        self._root_jumps: dict[tuple[int, int], Jump] = {}
        """By IP version and node."""
        self._overflows: dict[tuple[int, int], Jump] = {}
        """By table and bucket."""
        self._buckets: dict[tuple[int, int], dict[int, Prefix]] = defaultdict(dict)
        for part in found:
            self._record(part)

    def assign(self, prefix: Prefix, class_id: int) -> None:
        if old := self.matches.get(prefix):
            self._change("change", replace(old, class_id=class_id))
        else:
            place = self._find_room(prefix)
            node = next(node for node in count(1) if node not in self._buckets[place])
            self._change(
                "add", Match(prefix.version, *place, node, prefix, self._by_source, class_id)
            )

    def remove(self, prefix: Prefix) -> None:
        match = self.matches.pop(prefix)
        del self._buckets[match.table, match.bucket][match.node]
        self._emit("del", match)

    def _find_room(self, prefix: Prefix) -> tuple[int, int]:
        version, node, whole_bytes = prefix.version, 129 - prefix.length, prefix.length // 8
        start = address_offset(version, self._by_source)
        jump = self._root_jumps.get((version, node)) or self._add_jump(
            version, (0, 0), node, start + whole_bytes - 1
        )
        for depth in count(1):
            place = jump.target, prefix.packed[jump.offset - start]
            if len(self._buckets[place]) < BUCKET_SIZE:
                break
            if place not in self._overflows:
                here = [prefix, *self._buckets[place].values()]
                distinct, byte = max(
                    (len({each.packed[byte] for each in here}), byte) for byte in range(whole_bytes)
                )
                no_table_left = len(self._tables) >= ROOT_TABLE - _SPARE_TABLES
                if distinct == 1 or depth == _MAX_DEPTH or no_table_left:
                    break
                self._add_jump(version, place, _LAST_NODE, start + byte)
            jump = self._overflows[place]
        return place

    def _add_jump(self, version: int, place: tuple[int, int], node: int, offset: int) -> Jump:
        # A table that nothing leads to is from a run that was killed between these two steps.
        reached = {jump.target for jump in (*self._root_jumps.values(), *self._overflows.values())}
        table = next(
            table
            for table in count(1)
            if table not in reached and self._tables.get(table, version) == version
        )
        if table not in self._tables:
            self._change("add", HashTable(version, table))
        self._change("add", jump := Jump(version, *place, node, table, offset))
        return jump

    def _change(self, verb: Verb, part: Part) -> None:
        self._record(part)
        self._emit(verb, part)

    def _record(self, part: Part) -> None:
        if isinstance(part, Match):
            self.matches[part.prefix] = part
            self._buckets[part.table, part.bucket][part.node] = part.prefix
        elif isinstance(part, HashTable):
            self._tables[part.table] = part.version
        elif isinstance(part, Jump) and part.table:
            self._overflows[part.table, part.bucket] = part
        elif isinstance(part, Jump):
            self._root_jumps[part.version, part.node] = part
