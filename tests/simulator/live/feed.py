"""A seeded feed for the chaos run, which repeats, drops, delays and garbles its events."""

import heapq
import math
import random
from collections import Counter
from dataclasses import dataclass
from itertools import count

from headend.controller.core.inputs import (
    Arrival,
    CapacityReport,
    Departure,
    Heartbeat,
    Presence,
    Snapshot,
)
from headend.controller.mqtt.payloads import encode
from headend.simulator.capacity import Fades
from headend.simulator.traffic import Generated

REPEATED, DROPPED, MALFORMED = 0.02, 0.01, 0.005
RECONNECTING, LATE, ASKING, CHANGING_CLASS = 0.05, 0.02, 0.8, 0.2
GARBAGE = (
    *(b'{"event":"arrival"}', b'{"event":"arival","user":"x"}', b'{"user":"x"}', b"null", b"7"),
    *(b'{"event":"arrival","user":null}', b'{"event":"departure","user":["x"]}'),
    *(b'{"event":"snapshot","users":"x"}', b'{"event":"arrival","user":"x","reply_to":"a/#"}'),
    b'{"event":"arrival","user":"%s"}' % (b"x" * 300),
)
UNREADABLE = (b"", b"\xff\xfe", b'{"event":"arrival","user":', b"[" * 5000, b"[{},")


@dataclass(frozen=True)
class FeedOptions:
    """What a feed sends. Times are real seconds."""

    holding: float
    snapshots: bool = True
    heartbeats: bool = True
    lossy: bool = False
    """It drops some events: any, if snapshots will correct them, and else only departures."""
    devices: float = 0.0
    """The share of users who report themselves on presence topics."""
    capacity: str | None = None
    """How the capacity moves, if it does: `fades`, which may go to zero, or `jitter`."""
    classes: tuple[str | None, ...] = (None,)
    """Each arrival gives one of these, and a heartbeat now and then another."""

    @property
    def heartbeat(self):
        return self.holding if self.heartbeats else math.inf


class Feed:
    """The access server of one link. It never listens, so its events depend on the seed alone."""

    def __init__(self, load, options, seed, bps=2e6):
        holding = options.holding
        traffic = Generated(load / 4, load, holding, math.inf, 86400 / (20 * holding), seed=seed)
        self._stays = (stay for chunk in traffic.stays() for stay in zip(*chunk, strict=True))
        self.options, self._random, self._full = options, random.Random(seed), bps
        self._agenda, self._count, self._idle, self._bps = [], 0, [], bps
        self.present, self.devices, self.sent = {}, set(), Counter()
        self._most_devices = 0
        self._plan(0.0, self._recount)
        self._plan_stay()
        if options.capacity == "fades":
            fades = Fades(2 * holding, holding / 2, (1, 0.75, 0.5, 0.25, 0), seed).steps()
            self._plan(
                0.0, self._fade, (step for each in fades for step in zip(*each, strict=True))
            )
        elif options.capacity == "jitter":
            self._plan(0.0, self._jitter)

    def messages(self, until):
        """What is due, as each message's topic under the link's, and its payload."""
        parts, others, chance = [], [], self._random.random
        while self._agenda[0][0] <= until:
            now, _, action, arguments = heapq.heappop(self._agenda)
            for event in action(now, *arguments):
                if isinstance(event, Presence | CapacityReport):
                    others.append(self._alone(event))
                elif self._may_drop(event) and chance() < DROPPED:
                    self.sent["dropped"] += 1
                else:
                    parts.append(encode(event))
                    if chance() < REPEATED:
                        self._plan(now + chance() ** 4 / 10, self._repeat, event)
                    if chance() < MALFORMED:
                        parts.append(self._random.choice(GARBAGE))
                        self.sent["malformed"] += 1
        payloads = [b"[%s]" % b",".join(parts)] if parts[1:] and chance() < 0.8 else parts
        if parts and chance() < MALFORMED:
            payloads.append(self._random.choice(UNREADABLE))
            self.sent["malformed"] += 1
        return [("events", payload) for payload in payloads] + others

    def announce_devices(self):
        """As each does when it reconnects to the broker."""
        return [self._alone(Presence(device, True)) for device in sorted(self.devices)]

    def close(self):
        """Say that everyone has gone, and every device that there ever was."""
        self.present, self.devices = {}, set()
        devices = [self._alone(Presence(f"d{n}", False)) for n in range(self._most_devices)]
        return [*devices, ("events", encode(Snapshot([])))]

    def restate(self):
        """All that it says again from time to time."""
        events = [CapacityReport(self._bps)] * bool(self.options.capacity)
        return events + [Snapshot(list(self.present))] * self.options.snapshots

    def _alone(self, event):
        if isinstance(event, CapacityReport):
            return self._random.choice(["events", "control"]), encode(event)
        gone = self._random.choice([b"offline", b""])
        return f"presence/{event.user}", b"online" if event.online else gone

    def _may_drop(self, event):
        kinds = Arrival | Departure | Heartbeat if self.options.snapshots else Departure
        return self.options.lossy and isinstance(event, kinds)

    def _plan(self, when, action, *arguments):
        self._count += 1
        heapq.heappush(self._agenda, (when, self._count, action, arguments))

    def _plan_stay(self):
        start, end = next(self._stays)
        self._plan(float(start), self._arrive, float(end))

    def _arrive(self, now, end):
        self._plan_stay()
        if self._random.random() < self.options.devices:
            device = next(name for n in count() if (name := f"d{n}") not in self.devices)
            self.devices.add(device)
            self._most_devices = max(self._most_devices, len(self.devices))
            self._plan(end, self._switch_off, device)
            return [Presence(device, True)]
        returning = self._idle and self._random.random() < 0.1
        user = self._idle.pop() if returning else f"u{self._count}"
        self._plan(end, self._depart, user)
        for beat in range(1, math.ceil((end - now) / self.options.heartbeat)):
            self._plan(now + beat * self.options.heartbeat, self._heartbeat, user)
        if self._random.random() < RECONNECTING:
            self._plan(self._random.uniform(now, end), self._reconnect, user)
        return [self._connect(user)]

    def _connect(self, user):
        self._count += 1
        conn = self.present[user] = str(self._count)
        reply_to = f"r{conn}" if self._random.random() < ASKING else None
        return Arrival(user, conn, reply_to, user_class=self._random.choice(self.options.classes))

    def _reconnect(self, _, user):
        """The end of the old connection is noticed only after the new one is made."""
        old = self.present[user]
        return [self._connect(user), Departure(user, old)]

    def _depart(self, now, user):
        self._idle = [*self._idle[-9:], user]
        if self.options.heartbeats and self._random.random() < LATE:
            self._plan(now + self._random.random() / 2, self._heartbeat, user)
        return [Departure(user, self.present.pop(user))]

    def _switch_off(self, _, device):
        self.devices.remove(device)
        return [Presence(device, False)]

    def _heartbeat(self, _, user):
        changes = self._random.random() < CHANGING_CLASS
        user_class = self._random.choice(self.options.classes) if changes else None
        return [Heartbeat(user, self.present.get(user), user_class=user_class)]

    def _repeat(self, _, event):
        stale = isinstance(event, Arrival) and self.present.get(event.user) != event.conn
        if stale and not self.options.heartbeats:
            return []  # nothing would ever end that stay
        self.sent["repeated"] += 1
        return [event]

    def _recount(self, now):
        self._plan(now + self._random.expovariate(1 / (4 * self.options.holding)), self._recount)
        return self.restate()

    def _fade(self, _, steps, share=1.0):
        time, next_share = next(steps)
        self._plan(float(time), self._fade, steps, float(next_share))
        self._bps = share * self._full
        return [CapacityReport(self._bps)]

    def _jitter(self, now):
        self._plan(now + self.options.holding / 10, self._jitter)
        self._bps = self._full * self._random.uniform(0.6, 1.05)
        return [CapacityReport(self._bps)]
