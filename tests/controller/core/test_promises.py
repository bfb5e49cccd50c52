"""The three promises, over random events, losses, clocks, crashes, reloads and tables.

The test keeps its own account of who is on the link, and shares no logic with the engine.
"""

import math
from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from headend.controller.core.inputs import (
    BacklogEnds,
    BacklogStarts,
    MessagesLost,
    SavingFails,
    SavingWorks,
    StateLost,
)
from headend.policies.policy import Estimator, Header, Level, Policy
from headend.policies.rules import terms_of
from headend.policies.terms import Terms
from tests.controller.harness import Core, capacity, event, message, snapshot

SETTINGS = {"name": "a", "warmup": 20, "expire_after": "never"}
USERS = st.integers(0, 9).map(str)
EVENTS = st.one_of(
    st.builds(event, st.sampled_from(["arrival", "arrival", "departure"]), USERS),
    st.builds(snapshot, st.sets(USERS)),
)
BATCHES = st.tuples(st.just("events"), st.lists(EVENTS | st.none(), min_size=1, max_size=4))
"""None stands for messages that were lost at that point."""
STEPS = st.one_of(
    BATCHES,
    BATCHES,
    BATCHES,
    st.tuples(st.just("wait"), st.sampled_from([1e-9, 0.5, 59.999, 60, 200]) | st.floats(0, 100)),
    st.tuples(st.just("pin"), st.integers(1, 12), st.floats(0.1, 300)),
    st.tuples(st.just("crash")),
    st.tuples(st.just("capacity"), st.sampled_from([0, 5e5, 1e6, 2e6, 2e6]) | st.floats(0, 3e6)),
    st.tuples(st.just("input"), st.sampled_from([BacklogEnds(), SavingWorks()])),
    st.tuples(st.just("input"), st.sampled_from([BacklogStarts(), StateLost(), SavingFails()])),
)


@st.composite
def policies(draw, bucket=None):
    """A policy with one token a minute, whose tables may say anything at all, or are built in."""
    k_min = draw(st.integers(1, 4))
    k_max = k_min + draw(st.integers(0, 5))
    capacity = draw(st.sampled_from([1e6, 2e6]))
    terms = Terms(capacity, k_min, k_max, 60, bucket or draw(st.integers(2, 5)))
    if draw(st.integers(0, 3)) == 0:
        return terms
    levels = tuple(Level(load) for load in (1.0, 2.0, 5.0)[: draw(st.integers(1, 3))])
    header = Header(terms, 30.0, levels, Estimator(gain=draw(st.sampled_from([0.0, 0.3]))))
    low, high = draw(st.sampled_from([(0, 2), (-2, 12), (-(2**31), 2**31 - 1)]))
    random = np.random.default_rng(draw(st.integers(0, 99)))
    return Policy(header, random.integers(low, high, header.bank_shape, np.int32))


class Account:
    """Who the feed says is present, and who of those it has named since the last loss."""

    def __init__(self, core):
        self.core, self.present, self.confirmed, self.blind_until = core, set(), set(), 0.0
        self.reported = math.inf
        self.apply(("events", [snapshot([])]))

    def apply(self, step):
        core, (kind, *details) = self.core, step
        if kind == "events":
            self._events(*details)
        elif kind == "wait":
            core.wait(*details)
        elif kind == "pin":
            core.step(message({"pin": details[0], "seconds": details[1]}, kind="control"))
        elif kind == "reload":
            core.reload(*details, **SETTINGS)
        elif kind == "capacity":
            (self.reported,) = details
            core.send(capacity(self.reported))
        elif kind == "crash":
            core.restart()
        else:
            core.step(*details)
            if isinstance(details[0], StateLost | SavingFails):
                self._lose()
        self._check()

    def _events(self, items):
        core = self.core
        core.answers.clear()
        items = [item and item | {"reply_to": "me"} for item in items]
        # A reload may still be waiting for a token, and then the higher minimum rate counts.
        terms, last = core.profiles.get("a").terms, core.updates[-1:]
        least = max(terms.capacity / terms.k_max, *(update.min_rate_bps for update in last), 0)
        most = min(self._bps, *(update.rate_bps * update.channels for update in last), math.inf)
        limit = math.floor(
            min(most / (last[0].min_rate_bps if last else least), self._bps / least) + 1e-9
        )
        core.step(*(message(item) if item else MessagesLost() for item in items))
        replies = iter([body["admitted"] for _, body in core.answers if "admitted" in body])
        for item in items:
            if item is None:
                self._lose()
            elif item["event"] == "snapshot":
                self.present, self.confirmed = set(item["users"]), set(item["users"])
                self.blind_until = 0.0
            elif item["event"] == "arrival" and next(replies):
                certain = self.confirmed - {item["user"]}
                assert len(certain) < limit or item["user"] in self.present
                self.present.add(item["user"])
                self.confirmed.add(item["user"])
            else:
                if item["event"] == "arrival":  # Admission
                    assert len(self.confirmed) >= limit
                    assert item["user"] not in self.confirmed
                self.present.discard(item["user"])
                self.confirmed.discard(item["user"])

    @property
    def _bps(self):
        return min(self.reported, self.core.profiles.get("a").terms.capacity)

    def _lose(self):
        self.confirmed, self.blind_until = set(), self.core.now + 0.99 * SETTINGS["warmup"]

    def _check(self):
        core, state = self.core, self.core.link.state
        assert self.confirmed <= core.users <= self.present
        # Room
        assert state.k_min <= core.channels <= state.k_max
        fits = len(self.present) * core.updates[-1].rate_bps <= self._bps * (1 + 1e-9)
        assert core.channels == state.k_max or (fits and core.now >= self.blind_until)
        # The last-token rule
        assert core.channels == state.k_max or state.tokens_now(core.now) >= 1
        saved, roster = core.saved().links["a"]
        assert (saved, roster.everything()) == (state, core.link.roster.everything())


def check_budget(updates, bucket):
    times, seqs = [], {}
    for before, after in pairwise(updates):
        if (before.channels, before.rate_bps) != (after.channels, after.rate_bps):
            assert after.seq > seqs.get(after.epoch, -1)
            times.append(after.ts)
        seqs[after.epoch] = after.seq
    for first, start in enumerate(times):
        for count, end in enumerate(times[first:], 1):
            assert count <= bucket + (end - start) / 60 + 1e-9


@settings(max_examples=250)
@given(policies(), st.lists(STEPS, min_size=20, max_size=60))
def test_no_table_breaks_a_promise(policy, steps):
    account = Account(Core(policy, **SETTINGS))
    for step in steps:
        account.apply(step)
    check_budget(account.core.updates, terms_of(policy).bucket)


@settings(max_examples=150)
@given(policies(3), st.lists(STEPS | st.tuples(st.just("reload"), policies(3)), min_size=20))
def test_no_reload_breaks_a_promise(policy, steps):
    core = Core(policy, **SETTINGS)
    account = Account(core)
    for step in steps:
        account.apply(step)
    check_budget(core.updates, 3)
    core.step(BacklogEnds(), SavingWorks(), message(snapshot([])))
    core.wait(61)
    terms = core.profiles.get("a").terms
    assert terms.k_min <= core.channels <= terms.k_max
    assert core.updates[-1].rate_bps == terms.capacity / core.channels
