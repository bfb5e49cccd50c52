"""The three promises, over random events, clocks, crashes, reloads and tables."""

from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from headend.policies.policy import Estimator, Header, Level, Policy
from headend.policies.terms import Terms
from tests.controller.harness import Core, event, message, snapshot

USERS = st.integers(0, 9).map(str)
EVENTS = st.one_of(
    st.builds(event, st.sampled_from(["arrival", "arrival", "departure"]), USERS),
    st.builds(snapshot, st.sets(USERS)),
)
BATCHES = st.tuples(st.just("events"), st.lists(EVENTS, min_size=1, max_size=4), st.booleans())
STEPS = st.one_of(
    BATCHES,
    BATCHES,
    BATCHES,
    st.tuples(st.just("wait"), st.sampled_from([1e-9, 0.5, 59.999, 60, 200]) | st.floats(0, 100)),
    st.tuples(st.just("pin"), st.integers(1, 12), st.floats(0.1, 300)),
    st.tuples(st.sampled_from(["crash", "lose_track", "recover"])),
)


@st.composite
def policies(draw, bucket=None):
    """A policy with one token a minute, whose tables may say anything at all."""
    k_min = draw(st.integers(1, 4))
    k_max = k_min + draw(st.integers(0, 5))
    capacity = draw(st.sampled_from([1e6, 2e6]))
    terms = Terms(capacity, k_min, k_max, 60, bucket or draw(st.integers(2, 5)))
    levels = tuple(Level(load) for load in (1.0, 2.0, 5.0)[: draw(st.integers(1, 3))])
    header = Header(terms, 30.0, levels, Estimator(gain=draw(st.sampled_from([0.0, 0.3]))))
    low, high = draw(st.sampled_from([(0, 2), (-2, 12), (-(2**31), 2**31 - 1)]))
    random = np.random.default_rng(draw(st.integers(0, 99)))
    return Policy(header, random.integers(low, high, header.bank_shape, np.int32))


def play(core, step, present):
    """Apply a step, and check admission against `present`, the test's own set of users."""
    kind, *details = step
    if kind == "events":
        events, backlog = details
        link, refused = core.hub.links["a"], []
        limit = min(link.state.k_max, core.profiles.get("a").rules.k_max)
        for item in events:
            if item["event"] == "snapshot":
                present.clear()
                present.update(item["users"])
            elif item["event"] == "departure":
                present.discard(item["user"])
            elif len(present) < limit or item["user"] in present:
                present.add(item["user"])
            else:
                refused.append({"user": item["user"]})
        core.answers.clear()
        core.batch(message(events), backlog=backlog)
        assert [body for _, body in core.answers] == refused
    elif kind == "wait":
        core.wait(*details)
    elif kind == "pin":
        core.batch(message({"pin": details[0], "seconds": details[1]}, kind="control"))
    elif kind == "reload":
        core.reload(*details, name="a", warmup=20.0, expire_after=1e9)
    elif kind == "crash":
        core.restart()
        core.batch(backlog=True)
    elif kind == "lose_track":
        core.hub.lose_track(core.now)
        core.batch()
    else:
        core.hub.recover(core.now, core.now)
        core.batch()
    assert core.users == present
    state, roster = core.saved().links["a"]
    assert (state, roster.present) == (core.link.state, core.link.roster.present)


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
    terms, present = policy.header.terms, set()
    core = Core(policy, name="a", warmup=20.0, expire_after=1e9)
    core.batch()
    for step in [("events", [snapshot([])], False), *steps]:
        play(core, step, present)
        assert max(terms.k_min, min(len(present), terms.k_max)) <= core.channels <= terms.k_max
    check_budget(core.updates, terms.bucket)


@settings(max_examples=150)
@given(policies(3), st.lists(STEPS | st.tuples(st.just("reload"), policies(3)), min_size=20))
def test_no_reload_breaks_a_promise(policy, steps):
    core, present = Core(policy, name="a", warmup=20.0, expire_after=1e9), set()
    core.batch()
    for step in [("events", [snapshot([])], False), *steps]:
        play(core, step, present)
        state = core.link.state
        assert max(state.k_min, min(len(present), state.k_max)) <= core.channels <= state.k_max
    check_budget(core.updates, 3)
    core.send(snapshot([]))
    core.wait(61)
    terms = core.profiles.get("a").entry.terms
    assert terms.k_min <= core.channels <= terms.k_max
    assert core.updates[-1].rate_bps == terms.capacity / core.channels
