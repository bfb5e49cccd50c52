"""The core joined up in memory, as the daemon joins it, with a clock that the test turns."""

import json
from pathlib import Path

import msgspec

from headend.controller.config.broker import Broker
from headend.controller.config.profiles import Profile, Profiles
from headend.controller.config.settings import Config, Entry
from headend.controller.core.engine import Hub
from headend.controller.core.records import Entry as SavedEntry
from headend.controller.core.records import Saved
from headend.controller.mqtt.payloads import Message
from headend.controller.mqtt.topics import Topics
from headend.controller.mqtt.translator import Feed
from headend.policies import policy_file
from tests.rig import EXAMPLES

SMALL = policy_file.load(EXAMPLES / "wireless.npz")
LARGE = policy_file.load(EXAMPLES / "hfc.npz")


def profiles(policy=SMALL, name="*", **settings):
    entry = Entry(name, policy.header.terms, Path(), **({"warmup": 0.0} | settings))
    config = Config(Path(), Broker(), Topics("headend"), ("", 0), Path(), 1.0, (entry,))
    return Profiles(config, {name: Profile.of(entry, policy)})


def event(kind, user, **more):
    return {"event": kind, "user": user, **more}


def arrivals(users):
    return [event("arrival", user) for user in users]


def snapshot(users):
    return {"event": "snapshot", "users": list(users)}


def message(payload, link="a", kind="events", **flags):
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return Message(f"headend/links/{link}/{kind}", body, **flags)


class Core:
    def __init__(self, policy=SMALL, **settings):
        self.profiles, self.now = profiles(policy, **settings), 0.0
        self.journal, self.updates, self.answers = [], [], []
        self.restart()

    def saved(self):
        saved = Saved()
        for body in self.journal:
            saved.add(msgspec.msgpack.decode(body, type=SavedEntry))
        return saved

    def restart(self):
        """Forget all but the journal, as a crash does."""
        saved = self.saved()
        self.hub = Hub(saved, self.profiles, self.now)
        self.feed = Feed(self.hub, saved.receipts, lambda *_: None)

    def batch(self, *messages, backlog=False):
        hub = self.hub
        receipts = self.feed.apply(list(messages), self.now, self.now, not backlog)
        hub.decide(self.now, self.now, backlog)
        entry = SavedEntry(hub.header, hub.take_unsaved(), receipts)
        self.journal.append(msgspec.msgpack.encode(entry))
        self.updates += hub.take_updates()
        self.answers += [(topic, json.loads(body)) for topic, body in self.feed.answers]
        self.feed.answers.clear()

    def send(self, *payloads):
        for payload in payloads:
            self.batch(message(payload))

    def wait(self, seconds):
        end = self.now + seconds
        while self.hub.next_wake <= end:
            self.now = max(self.now, self.hub.next_wake)
            self.batch()
        self.now = end

    def reload(self, policy=SMALL, **settings):
        self.profiles = profiles(policy, **settings)
        self.hub.reload(self.profiles, self.now, self.now)
        self.batch()

    @property
    def link(self):
        return self.hub.links["a"]

    @property
    def users(self):
        return set(self.link.roster.present)

    @property
    def channels(self):
        return self.updates[-1].channels
