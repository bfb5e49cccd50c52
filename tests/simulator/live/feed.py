"""A seeded feed for the chaos run, which repeats, drops, delays and garbles its events."""

import heapq
import math
import random
from collections import Counter

from headend.controller.core.inputs import Arrival, Departure, Heartbeat, Snapshot
from headend.controller.mqtt.payloads import encode
from headend.simulator.traffic import Generated

REPEATED, DROPPED, MALFORMED = 0.02, 0.01, 0.005
RECONNECTING, LATE, ASKING = 0.05, 0.02, 0.8
GARBAGE = (
    *(b'{"event":"arrival"}', b'{"event":"arival","user":"x"}', b'{"user":"x"}', b"null", b"7"),
    *(b'{"event":"arrival","user":null}', b'{"event":"departure","user":["x"]}'),
    *(b'{"event":"snapshot","users":"x"}', b'{"event":"arrival","user":"x","reply_to":"a/#"}'),
    b'{"event":"arrival","user":"%s"}' % (b"x" * 300),
)
UNREADABLE = (b"", b"\xff\xfe", b'{"event":"arrival","user":', b"[" * 5000, b"[{},")


class Feed:
    """The access server of one link. It never listens, so its events depend on the seed alone."""

    def __init__(self, load, holding, lossy, seed):
        traffic = Generated(load / 4, load, holding, math.inf, 86400 / (20 * holding), seed=seed)
        self._stays = (stay for chunk in traffic.stays() for stay in zip(*chunk, strict=True))
        self._random, self._holding, self._lossy = random.Random(seed), holding, lossy
        self._agenda, self._count, self._idle = [], 0, []
        self.present, self.sent = {}, Counter()
        self._plan(0.0, self._recount)
        self._plan_stay()

    def payloads(self, until):
        """The messages that are due: single events, and arrays."""
        parts, chance = [], self._random.random
        while self._agenda[0][0] <= until:
            now, _, action, arguments = heapq.heappop(self._agenda)
            for event in action(now, *arguments):
                if self._lossy and not isinstance(event, Snapshot) and chance() < DROPPED:
                    self.sent["dropped"] += 1
                    continue
                parts.append(encode(event))
                self.sent["events"] += 1
                if chance() < REPEATED:
                    self._plan(now + chance() ** 4 / 10, self._repeat, event)
                if chance() < MALFORMED:
                    parts.append(self._random.choice(GARBAGE))
                    self.sent["malformed"] += 1
        payloads = [b"[%s]" % b",".join(parts)] if parts[1:] and chance() < 0.8 else parts
        if parts and chance() < MALFORMED:
            payloads.append(self._random.choice(UNREADABLE))
            self.sent["malformed"] += 1
        return payloads

    def snapshot(self):
        return Snapshot(list(self.present))

    def _plan(self, when, action, *arguments):
        self._count += 1
        heapq.heappush(self._agenda, (when, self._count, action, arguments))

    def _plan_stay(self):
        start, end = next(self._stays)
        self._plan(float(start), self._arrive, float(end))

    def _arrive(self, now, end):
        self._plan_stay()
        returning = self._idle and self._random.random() < 0.1
        user = self._idle.pop() if returning else f"u{self._count}"
        self._plan(end, self._depart, user)
        for beat in range(1, math.ceil((end - now) / self._holding)):
            self._plan(now + beat * self._holding, self._heartbeat, user)
        if self._random.random() < RECONNECTING:
            self._plan(self._random.uniform(now, end), self._reconnect, user)
        return [self._connect(user)]

    def _connect(self, user):
        self._count += 1
        conn = self.present[user] = str(self._count)
        return Arrival(user, conn, f"r{conn}" if self._random.random() < ASKING else None)

    def _reconnect(self, _, user):
        """The end of the old connection is noticed only after the new one is made."""
        old = self.present[user]
        return [self._connect(user), Departure(user, old)]

    def _depart(self, now, user):
        self._idle = [*self._idle[-9:], user]
        if self._random.random() < LATE:
            self._plan(now + self._random.random() / 2, self._heartbeat, user)
        return [Departure(user, self.present.pop(user))]

    def _heartbeat(self, _, user):
        return [Heartbeat(user, self.present.get(user))]

    def _repeat(self, _, event):
        self.sent["repeated"] += 1
        return [event]

    def _recount(self, now):
        self._plan(now + self._random.expovariate(1 / (4 * self._holding)), self._recount)
        return [self.snapshot()]
