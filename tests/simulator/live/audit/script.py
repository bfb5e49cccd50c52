"""Hands the auditor the messages of a made-up run."""

import math

from msgspec.structs import replace

from headend.controller.mqtt.payloads import Message
from headend.simulator.live.audit.auditor import Auditor
from tests.controller.harness import SMALL, event, message, profiles, snapshot

TOKEN = 72.0
"""Seconds for the small link, of 4 to 10 channels and a bucket of 10, to earn one."""
ONLINE = Message("headend/status", b"online")


def assume_empty(auditor):
    """For a feed that starts now, so that no snapshot is needed to know all of a link's users."""
    for link in auditor.links.values():
        link.membership.incomplete = False


class Script:
    """Speaks for both the feed and the daemon."""

    def __init__(self, users=0, channels=10, heartbeat=math.inf, queue_limit=math.inf, **settings):
        self.auditor = Auditor(profiles(**settings), dict.fromkeys("ab", heartbeat), queue_limit)
        self.now, self.seq = -2.0, -1
        self.hear(ONLINE)
        self.update(channels)
        self.wait(2)
        self.send(snapshot(range(users)))

    def hear(self, *messages):
        self.auditor.hear(messages, self.now)

    def wait(self, seconds):
        for _ in range(int(seconds)):
            self.now += 1
            self.hear()

    def send(self, *events):
        self.hear(message(events))

    def ask(self, user):
        self.send(event("arrival", user, reply_to=user))

    def reply(self, user, admitted=True, **more):
        self.hear(message({"user": user, "admitted": admitted} | more, kind=f"replies/{user}"))

    def catch_up(self):
        """The daemon answers an arrival on another link."""
        user = f"call-{self.auditor.progress.heard}"
        self.hear(message(event("arrival", user, reply_to=user), link="b"))
        self.hear(message({"user": user, "admitted": True}, link="b", kind=f"replies/{user}"))

    def reload(self, **changes):
        self.auditor.begin_reload(profiles(replace(SMALL.header.terms, **changes)))

    def deny(self, user):
        self.hear(message({"user": user}, kind="denied"))

    def update(self, channels, step=1, retained=False, **changes):
        self.seq += step
        update = {"link": "a", "epoch": "e", "seq": self.seq, "channels": channels, "users": 0}
        update |= {"rate_bps": 2e6 / channels, "min_rate_bps": 2e5, "reason": "", "ts": self.now}
        self.hear(message(update | changes, kind="channels", retained=retained))

    def churn(self, times, **changes):
        for _ in range(times):
            self.update(5 + self.seq % 2, **changes)

    @property
    def broken(self):
        return {promise for promise, count in self.auditor.broken.items() if count}
