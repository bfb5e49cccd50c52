"""The auditor beside the real engine: as it is, and with faults injected."""

import ast
import json
import math
import random
from pathlib import Path

import pytest

from headend.controller.core.equal import EqualSharing
from headend.controller.core.link import Link
from headend.controller.core.membership import Membership
from headend.controller.core.outputs import Output
from headend.controller.core.records import LinkState
from headend.controller.core.roster import Roster
from headend.controller.mqtt.payloads import Message
from headend.controller.mqtt.publisher import publications
from headend.policies.per_user import estimates, ledger
from headend.policies.per_user.link import PerUserLink
from headend.policies.terms import Terms
from headend.simulator.live import audit
from headend.simulator.live.audit.auditor import Auditor
from tests.controller.harness import SMALL, Core, message
from tests.simulator.live.audit.script import ONLINE, assume_empty
from tests.simulator.live.feed import Feed, FeedOptions

CLASSES = {"gold": {"weight": 4}, "basic": {"max_rate": 3e5}}
EQUAL = {"policy": SMALL}
PER_USER = {"policy": Terms(2e6, 2, 10, 20, 3), "sharing": "per-user", "classes": CLASSES}
STEPS = PER_USER | {"steps": [2e5, 3e5, 5e5, 1e6]}


def test_the_auditor_imports_messages_and_settings_but_nothing_that_decides():
    imported = {
        node.module
        for file in Path(audit.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.ImportFrom)
    }
    assert {name for name in imported if ".core" in name or ".policies" in name} == {
        *(f"headend.controller.core.{name}" for name in ("inputs", "outputs", "profile")),
        "headend.policies.per_user.terms",
    }


def against_the_engine(link, seed, load=14, **options):
    """The engine reads an unreliable feed late, and in uneven batches."""
    draw, core = random.Random(seed), Core(expire_after=900, presence=True, **link)
    options = FeedOptions(SMALL.header.holding, lossy=seed % 2, classes=(*CLASSES, None), **options)
    auditor = Auditor(core.profiles, {"a": options.heartbeat})
    assume_empty(auditor)
    auditor.hear([ONLINE], 0.0)
    feed, backlog, topics = Feed(load, options, seed), [], core.profiles.config.topics
    for step in range(1000):
        core.now = 10.0 * step
        heard = [message(payload, kind=kind) for kind, payload in feed.messages(core.now)]
        backlog += heard
        if draw.random() < 0.5:
            count = draw.choice([len(backlog), draw.randint(0, len(backlog))])
            core.step(*backlog[:count])
            del backlog[:count]
        published = publications(topics, Output([], core.updates, core.rates))
        heard += [Message(topic, payload) for topic, payload, _ in published]
        heard += [Message(topic, json.dumps(body).encode()) for topic, body in core.answers]
        core.updates, core.rates, core.answers = [], [], []
        auditor.hear(heard, core.now)
    return auditor


@pytest.mark.parametrize("link", [EQUAL, PER_USER, STEPS], ids=["equal", "per-user", "steps"])
@pytest.mark.parametrize(
    ("seed", "options"),
    [
        (1, {"capacity": "jitter", "devices": 0.3}),
        pytest.param(0, {"capacity": "fades"}, marks=pytest.mark.slow),
        pytest.param(3, {"snapshots": False}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_the_real_engine_raises_no_alarm(link, seed, options):
    auditor = against_the_engine(link, seed, **options)
    assert auditor.breaches == []
    counts = auditor.links["a"].counts + auditor.links["a"].room.counts
    assert min(counts["refusals"], counts["tight_room_checks"]) > 10
    assert counts["updates" if link is EQUAL else "retunes"] > 10


def _lose_one_in_10(method):
    draw = random.Random(0)
    return lambda *arguments: draw.random() < 0.1 or method(*arguments)


def _ignore(_):
    return lambda *_: None


def _extra_tokens(real):
    return lambda *arguments: min(real(*arguments) + 0.8, 10)


def _extra_pool_tokens(real):
    return lambda rules, book, seconds: real(rules._replace(refill=9 * rules.refill), book, seconds)


def _reverse(real):
    return lambda *arguments: real(*arguments)[::-1]


def _forget_classes(real):
    return lambda link, user, now, _: real(link, user, now)


@pytest.mark.parametrize(
    ("link", "owner", "name", "inject", "promise", "words"),
    [
        (EQUAL, LinkState, "tokens_now", _extra_tokens, "budget", "bucket empty"),
        (EQUAL, Membership, "admit", _lose_one_in_10, "room", "users at"),
        (EQUAL, Membership, "depart", _lose_one_in_10, "admission", "refused"),
        (EQUAL, Membership, "report_presence", _lose_one_in_10, "room", "users at"),
        (EQUAL, EqualSharing, "report_capacity", _ignore, "room", "users at"),
        (PER_USER, ledger, "tokens_now", _extra_tokens, "budget", "bucket of"),
        (PER_USER, estimates, "accrue", _extra_pool_tokens, "budget", "pool empty"),
        (PER_USER, Link, "take_rates", _reverse, "room", "in all"),
        (PER_USER, PerUserLink, "set_capacity", _ignore, "room", "in all"),
        (PER_USER, Roster, "clear_rate", _lose_one_in_10, "room", "not cleared"),
        (PER_USER, Membership, "admit", _lose_one_in_10, "room", "has no rate"),
        (STEPS, PerUserLink, "add", _forget_classes, "room", "may not have"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_engine_is_caught(monkeypatch, link, owner, name, inject, promise, words):
    monkeypatch.setattr(owner, name, inject(getattr(owner, name)))
    monkeypatch.setattr("headend.simulator.live.audit.link.MAX_BREACHES", math.inf)
    auditor = against_the_engine(link, 0, load=8, devices=0.4, capacity="jitter")
    breaches = auditor.links["a"].breaches
    assert any(each.promise == promise and words in each.detail for each in breaches)
