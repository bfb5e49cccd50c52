"""One HTB tree: a class for each link, and under it one for each user. No I/O.

It starts from the parts found in the kernel. A class is known again by the addresses that lead to
it, so a restart needs no saved state. Until a user or a link takes it over, it is a leftover.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from headend.controller.gateways.rates import Key
from headend.controller.gateways.shaper.addresses import Prefix
from headend.controller.gateways.shaper.classifier import Classifier
from headend.controller.gateways.shaper.shares import Share, Shares
from headend.controller.gateways.shaper.steps import (
    MARK,
    HtbClass,
    LeafQdisc,
    Part,
    RootQdisc,
    Step,
    Verb,
)

CLASS_IDS = range(1, 0xFFFF)
"""A user's queue has its class's id as its handle, so `MARK` and ingress's ffff are left out."""
_HEADERS = 100
"""Bytes beyond the MTU, with room for tags."""
_QUEUE_SECONDS, _QUEUE_FRAMES = 0.025, 16
_MAX_QUANTUM, _MAX_QUEUE = 1 << 24, 1 << 30
_LINK_QUANTUM = 1600
"""A link borrows nothing, and the kernel won't change this once it has users."""


class Tree:
    def __init__(
        self,
        device: str,
        by_source: bool,
        mtu: int,
        found: Sequence[Part],
        shares: Shares,
        steps: list[Step],
    ) -> None:
        """It appends to `steps`, and takes each as done."""
        self._device, self._frame, self._shares, self._steps = device, mtu + _HEADERS, shares, steps
        self._classifier = Classifier(by_source, found, self._emit)
        self._classes = {part.id: part for part in found if isinstance(part, HtbClass)}
        self._queues = {part.id: part for part in found if isinstance(part, LeafQdisc)}
        self._children = Counter(each.parent for each in self._classes.values())
        self._prefixes: dict[int, set[Prefix]] = defaultdict(set)
        for prefix, match in self._classifier.matches.items():
            self._prefixes[match.class_id].add(prefix)
        self._users: dict[Key, int] = {}
        self._links: dict[str, int] = {}
        self._leftovers = set(self._classes)
        self._free = [id for id in reversed(CLASS_IDS) if id not in self._classes and id != MARK]
        self.waiting: dict[Key, None] = {}
        """Users for whom no class id is left."""
        if RootQdisc() not in found:
            self._emit("add", RootQdisc())

    def update(self, key: Key) -> None:
        self.waiting.pop(key, None)
        if share := self._shares.of(key):
            self._place(key, share)
        elif key in self._users:
            id = self._users.pop(key)
            parent = self._classes[id].parent
            self._delete(id)
            if not self._children[parent]:
                self._delete(self._links.pop(key[0]))
            self._admit_waiting()

    def resize(self, link: str) -> None:
        if link in self._links:
            rate = _bytes(self._shares.capacities[link])
            self._set(HtbClass(self._links[link], 0, rate, rate, _LINK_QUANTUM))

    def lower_leftovers(self, bps: float, hard_cap: bool) -> None:
        rate = _bytes(bps)
        for id in sorted(self._leftovers):
            old = self._classes[id]
            if old.parent and old.rate > rate:
                self._set(replace(old, rate=rate, ceil=rate if hard_cap else old.ceil))

    def delete_leftovers(self) -> None:
        if self._leftovers:
            # Users first, since HTB deletes no class that has children.
            for id in sorted(self._leftovers, key=lambda id: (not self._classes[id].parent, id)):
                self._delete(id)
            self._leftovers.clear()
            for link in [link for link, id in self._links.items() if not self._children[id]]:
                self._delete(self._links.pop(link))
            self._admit_waiting()

    def _place(self, key: Key, share: Share) -> None:
        if key not in self._users and not (self._adopt(key, share) or self._allocate(key)):
            self.waiting[key] = None
            return
        id, frame, ceil = self._users[key], self._frame, _bytes(share.ceiling_bps)
        quantum = round(min(frame * share.weight, _MAX_QUANTUM))
        self._set(HtbClass(id, self._links[key[0]], _bytes(share.rate_bps), ceil, quantum))
        self._set_queue(id, min(round(ceil * _QUEUE_SECONDS), _MAX_QUEUE) + frame * _QUEUE_FRAMES)
        own = self._prefixes[id]
        for prefix in share.prefixes:
            if prefix not in own:
                if old := self._classifier.matches.get(prefix):
                    self._prefixes[old.class_id].remove(prefix)
                self._classifier.assign(prefix, id)
                own.add(prefix)
        for prefix in sorted(own.difference(share.prefixes)):
            self._classifier.remove(prefix)
            own.remove(prefix)

    def _adopt(self, key: Key, share: Share) -> bool:
        """HTB can't move a class, so it must be under the link's own, or under a leftover."""
        link = key[0]
        for match in filter(None, map(self._classifier.matches.get, share.prefixes)):
            if match.class_id in self._leftovers:
                parent = self._classes[match.class_id].parent
                if link not in self._links and parent in self._leftovers:
                    self._leftovers.remove(parent)
                    self._links[link] = parent
                    self.resize(link)
                if self._links.get(link) == parent:
                    self._leftovers.remove(match.class_id)
                    self._users[key] = match.class_id
                    return True
        return False

    def _allocate(self, key: Key) -> bool:
        link = key[0]
        if len(self._free) < (1 if link in self._links else 2):
            return False
        if link not in self._links:
            self._links[link] = self._free.pop()
            self.resize(link)
        self._users[key] = self._free.pop()
        return True

    def _admit_waiting(self) -> None:
        while self.waiting and self._free:
            self.update(key := next(iter(self.waiting)))
            if key in self.waiting:
                break

    def _set(self, new: HtbClass) -> None:
        if new != (old := self._classes.get(new.id)):
            if not old:
                self._children[new.parent] += 1
            self._classes[new.id] = new
            self._emit("change" if old else "add", new)

    def _set_queue(self, id: int, limit: int) -> None:
        # The kernel doesn't report the frame size, but the limit moves with it.
        if not (old := self._queues.get(id)) or old.limit != limit:
            self._queues[id] = LeafQdisc(id, self._frame, limit)
            self._emit("change" if old else "add", self._queues[id])

    def _delete(self, id: int) -> None:
        for prefix in sorted(self._prefixes.pop(id, ())):
            self._classifier.remove(prefix)
        self._queues.pop(id, None)
        self._emit("del", old := self._classes.pop(id))
        self._children[old.parent] -= 1
        self._free.append(id)

    def _emit(self, verb: Verb, part: Part) -> None:
        self._steps.append(Step(verb, self._device, part))


def _bytes(bps: float) -> int:
    """HTB has no rate of zero."""
    return max(int(bps / 8), 1)
