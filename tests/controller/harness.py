"""The daemon's own translator and engine, with a journal in memory and a clock that tests turn."""

import json

from headend.controller.config.profiles import Profiles
from headend.controller.core.engine import Engine
from headend.controller.core.inputs import BacklogEnds, BacklogStarts, ConfigurationChanged, Outage
from headend.controller.core.outputs import Output
from headend.controller.core.records import SavedState
from headend.controller.mqtt.payloads import Message
from headend.controller.mqtt.publisher import publications
from headend.controller.mqtt.redelivery import Overlap
from headend.controller.mqtt.translator import Translator
from headend.controller.store.format import VERSION, Commit, decode, encode
from headend.policies import policy_file
from headend.policies.rules import terms_of
from tests.rig import EXAMPLES

SMALL = policy_file.load(EXAMPLES / "wireless.npz")
LARGE = policy_file.load(EXAMPLES / "hfc.npz")


def profiles(policy=SMALL, name="*", **settings):
    """Links start with no warm-up, unless `warmup` is given. None gives the default."""
    terms = terms_of(policy)
    link = {
        "capacity": terms.capacity,
        "min_rate": terms.capacity / terms.k_max,
        "max_rate": terms.capacity / terms.k_min,
        "updates_per_hour": terms.updates_per_hour,
        "bucket": terms.bucket,
        "policy": None if policy is terms else policy,
        "warmup": 0,
    }
    return Profiles.load({"links": {name: link | settings}})


def event(kind, user, **more):
    return {"event": kind, "user": user, **more}


def arrivals(users):
    return [event("arrival", user) for user in users]


def heartbeats(users):
    return [event("heartbeat", user) for user in users]


def departures(users):
    return [event("departure", user) for user in users]


def snapshot(users):
    return {"event": "snapshot", "users": list(users)}


def capacity(bps):
    return {"event": "capacity", "bps": bps}


def message(payload, link="a", kind="events", id=1, **flags):
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return Message(f"headend/links/{link}/{kind}", body, id=id, **flags)


def presence(user, payload=b"online", **flags):
    return message(payload, kind=f"presence/{user}", **flags)


class Core:
    def __init__(self, policy=SMALL, **settings):
        self.profiles, self.now = profiles(policy, **settings), 0.0
        self.journal, self.receipts, self.updates, self.answers = [], [], [], []
        self.rates = []
        self._load()

    def saved(self):
        saved = SavedState()
        for body in self.journal:
            commit = decode(body, VERSION)
            saved.apply(commit.header, commit.records)
        return saved

    def _load(self):
        self.engine = Engine(self.profiles, self.saved())
        self.translator = Translator(self.profiles, lambda *_: None)
        self.wake_at = float("inf")

    def restart(self, *backlog):
        """Forget all but the journal, as a crash does, and then read what the broker has kept."""
        self._load()
        overlap = Overlap(self.receipts)
        overlap.extend(backlog)
        self.translator.connected(overlap.repeats())
        self.step(Outage(), BacklogStarts(), *backlog)
        self.step(BacklogEnds())

    def step(self, *items):
        """Takes messages, and the engine's other inputs."""
        output = self.engine.step(self.translator.translate(items), self.now)
        answers = self.translator.conclude(output)
        self.engine.fill_in_rates(answers)
        self.rates += output.rates
        receipts = self.translator.take_receipts()
        self.receipts += receipts
        self.journal.append(encode(Commit(self.engine.metadata, output.records, receipts)))
        self.updates, self.wake_at = self.updates + output.updates, output.wake_at
        for topic, body, _ in publications(self.profiles.config.topics, Output(answers=answers)):
            self.answers.append((topic, json.loads(body)))

    def send(self, *payloads):
        for payload in payloads:
            self.step(message(payload))

    def wait(self, seconds):
        end = self.now + seconds
        while self.wake_at <= end:
            self.now = max(self.now, self.wake_at)
            self.step()
        self.now = end

    def reload(self, policy=SMALL, *before, **settings):
        self.profiles = self.translator.profiles = profiles(policy, **settings)
        self.step(*before, ConfigurationChanged(self.profiles))

    @property
    def link(self):
        return self.engine.links["a"]

    @property
    def users(self):
        return set(self.link.roster.present)

    @property
    def refused(self):
        return [body["user"] for topic, body in self.answers if topic.endswith("/denied")]

    @property
    def channels(self):
        return self.updates[-1].channels

    @property
    def warming_up(self):
        return self.now < self.link.state.warm_at
