"""What the channel count does."""

import msgspec
import pytest

from headend.controller.core.inputs import BacklogEnds, BacklogStarts, StateLost
from headend.policies.policy import Policy
from headend.policies.terms import Terms
from tests.controller.harness import LARGE, SMALL, Core, arrivals, event, message, snapshot

STAY, TOKEN = 180, 72  # seconds, on the small link


def with_terms(policy, **changes):
    terms = msgspec.structs.replace(policy.header.terms, **changes)
    header = msgspec.structs.replace(policy.header, terms=terms)
    return Policy(header, policy.bank[:, : terms.k_max + 1, : terms.bucket + 1].copy())


def test_a_quiet_link_comes_down_from_k_max_by_itself():
    core = Core()
    core.send(snapshot([]))
    core.step(StateLost())
    core.wait(2 * TOKEN - 1)
    assert core.channels == 10
    core.wait(2 * TOKEN)
    assert core.channels == 4


def test_the_level_falls_during_silence():
    core = Core(LARGE)
    core.send(arrivals(range(900)))
    assert core.link.state.level == len(LARGE.bank) - 1
    core.wait(30 * STAY)
    assert core.link.state.level == 0


def test_a_backlog_costs_one_decision_and_is_no_surge():
    core = Core(LARGE)
    core.send(snapshot(range(60)))
    load, seq = core.link.sharing.load(0), core.link.state.seq
    core.step(BacklogStarts())
    for user in range(40):
        for item in event("departure", user), event("arrival", -user - 1):
            core.step(message(item))
        core.step(message(event("departure", -user - 1)))
    core.step(BacklogEnds())
    assert (core.link.sharing.load(0), core.link.state.seq) == (load, seq + 1)
    assert 20 <= core.channels < 30


def test_a_pin_is_a_floor_until_it_ends_and_survives_a_crash():
    core = Core(LARGE)
    core.send(snapshot(range(12)))
    core.step(message({"pin": 60, "seconds": 3600}, kind="control", retained=True))
    assert core.channels < 20
    core.step(message({"pin": 60, "seconds": 3600}, kind="control"))
    assert core.updates[-1].reason == "pin"
    core.restart()
    core.wait(3599)
    assert 60 <= core.channels < 70
    core.wait(2)
    assert core.channels < 20


def test_a_higher_minimum_rate_waits_for_the_users_to_fit():
    core = Core()
    core.send(arrivals(range(8)))
    rate = core.updates[-1].rate_bps
    core.reload(with_terms(SMALL, k_max=6))
    core.send(event("departure", 0), event("arrival", "new"))
    assert (len(core.users), core.updates[-1].rate_bps) == (7, rate)
    core.send(event("departure", 1))
    assert (core.channels, core.updates[-1].rate_bps) == (6, 2e6 / 6)


def test_a_new_capacity_is_an_update_and_waits_for_a_token():
    core = Core()
    core.send(arrivals(range(10)))
    core.step(StateLost())
    core.reload(with_terms(SMALL, capacity=4e6))
    core.wait(TOKEN - 1)
    assert (core.updates[-1].rate_bps, core.updates[-1].seq) == (2e5, 0)
    core.wait(2)
    assert (core.updates[-1].rate_bps, core.updates[-1].seq) == (4e5, 1)


def test_a_new_budget_mints_nothing():
    core = Core()
    core.send(arrivals(range(10)))
    core.step(StateLost())
    core.wait(TOKEN)
    core.reload(with_terms(SMALL, updates_per_hour=5000))
    assert core.link.state.tokens_now(core.now) == pytest.approx(1)


def test_efficiency_can_be_derived():
    core = Core(warmup=100.0)
    core.send(arrivals(range(5)))
    core.wait(50)
    assert core.link.statistics.usage(50) == (25, 50)


def test_each_link_under_one_glob_adapts_and_keeps_its_estimate_across_a_restart():
    core = Core(Terms(2e6, 2, 100, 100, 10))
    for user in range(600):
        core.wait(2)
        core.send([event("arrival", user), event("departure", user - 40)])
        if user % 20 == 0:
            core.step(message([event("arrival", user), event("departure", user - 60)], "quiet"))
    for _ in range(2):
        loads = [link.sharing.load(core.now) for link in map(core.engine.links.get, ("a", "quiet"))]
        assert loads == pytest.approx([40, 3], rel=0.3)
        core.restart()


def test_a_reload_carries_the_load_between_trained_and_built_in_tables():
    core = Core(LARGE)
    for user in range(1000):
        core.wait(4)
        core.send([event("arrival", user), event("departure", user - 45)])
    for policy in LARGE.header.terms, LARGE:
        core.reload(policy)
        assert core.link.sharing.load(core.now) == pytest.approx(45, rel=0.05)


def test_the_built_in_tables_keep_a_count_that_lies_in_their_band():
    core = Core(Terms(1e8, 2, 100, 10, 10))
    core.send(snapshot(range(40)))
    for user in range(40, 140):
        core.wait(5)
        core.send(event("arrival", user), event("departure", user - 40))
    assert len(core.updates) < 5
    assert core.channels < 70
