"""A capacity that moves."""

import math
import random

import pytest

from headend.controller.core.inputs import BacklogEnds, BacklogStarts, StateLost
from headend.policies.terms import Terms
from tests.controller.harness import LARGE, Core, arrivals, capacity, event, message, snapshot

SECTOR = Terms(150e6, 3, 75, 60, 10)
TOKEN = 60


def fits(core, bps):
    return len(core.users) * core.updates[-1].rate_bps <= bps * (1 + 1e-12)


@pytest.mark.parametrize("backlog", [False, True])
@pytest.mark.parametrize("policy", [SECTOR, LARGE], ids=["built-in", "trained"])
def test_a_cut_takes_effect_at_once_and_is_saved(policy, backlog):
    core = Core(policy)
    half = core.profiles.get("a").terms.capacity / 2
    core.send(snapshot(range(30)))
    core.step(*[BacklogStarts()] * backlog, message(capacity(half)))
    update = core.updates[-1]
    assert (fits(core, half), update.reason, update.capacity_bps) == (True, "capacity", half)
    core.restart()
    core.wait(3600)
    assert (fits(core, half), core.link.sharing.capacity_bps) == (True, half)
    assert core.channels < 0.95 * core.link.state.k_max


def test_the_last_token_pays_for_a_cut_and_a_rise_waits_for_the_budget():
    core = Core(SECTOR)
    core.send(snapshot(range(10)))
    core.link.state.tokens = 1.0
    core.send(capacity(25e6))
    assert (core.channels, core.link.state.tokens) == (75, 0)
    core.send(capacity(1e12))
    core.wait(2 * TOKEN - 1)
    assert (core.channels, core.link.sharing.capacity_bps) == (75, 150e6)
    core.wait(20 * TOKEN)
    assert core.channels < 15


def test_admission_follows_the_capacity_and_nobody_is_forgotten_at_zero():
    core = Core(SECTOR)
    core.send([capacity(20e6), *arrivals(range(11)), capacity(22e6), event("arrival", 11)])
    assert (core.refused, len(core.users)) == (["10"], 11)
    core.send(capacity(0), event("arrival", "late"))
    core.wait(86400)
    assert (core.channels, len(core.users), core.refused[1:]) == (75, 11, ["late"])
    assert core.link.sharing.users_that_fit == 0
    core.step(message(capacity(150e6), kind="control"))
    assert (core.channels < 30, len(core.users)) == (True, 11)


def test_jitter_does_not_drain_the_bucket():
    core, draw, tokens = Core(SECTOR), random.Random(0), []
    core.send(snapshot(range(20)))
    for _ in range(3600):
        core.send(capacity(bps := draw.uniform(90e6, 110e6)))
        assert fits(core, bps)
        core.wait(1)
        tokens.append(core.link.state.tokens_now(core.now))
    assert min(tokens[600:]) > 2
    assert core.channels <= 1.1 * math.ceil(20 * 150 / 90)


@pytest.mark.parametrize(("k_max", "rate", "fit"), [(50, None, 50), (25, 2e6, 25)])
def test_a_reload_that_lowers_the_capacity_is_a_cut(k_max, rate, fit):
    core = Core(SECTOR)
    core.send(snapshot(range(30)))
    core.reload(Terms(50e6, 1, k_max, 60, 10))
    assert core.updates[-1].rate_bps == rate if rate else fits(core, 50e6)
    assert (core.link.sharing.users_that_fit, len(core.users)) == (fit, 30)


def test_a_lowered_capacity_limits_admission_while_it_waits_for_a_token():
    core = Core(SECTOR)
    core.step(message(snapshot(range(30))), StateLost(), message(snapshot(range(30))))
    core.reload(Terms(50e6, 1, 50, 60, 10))
    core.send(event("arrival", "new"))
    assert (core.refused, core.link.sharing.users_that_fit) == (["new"], 25)
    core.wait(TOKEN + 1)
    assert core.updates[-1].rate_bps == 1e6


def test_a_restart_into_a_lower_capacity_cuts_before_the_backlog_ends():
    core = Core(SECTOR)
    core.send(snapshot(range(20)))
    core.reload(Terms(50e6, 1, 25, 60, 10), BacklogStarts())
    assert fits(core, 50e6)
    core.step(BacklogEnds())
    assert core.link.state.k_max == 25


def test_a_report_resent_behind_a_newer_one_is_dropped():
    core = Core(SECTOR)
    core.send(snapshot([]))
    core.restart()
    core.wait(1)
    core.send(event("arrival", 1))
    core.step(message(capacity(60e6), resent=True))
    assert core.link.sharing.capacity_bps == 60e6
    core.send(capacity(30e6))
    core.step(message(capacity(90e6), resent=True))
    assert core.link.sharing.capacity_bps == 30e6


@pytest.mark.parametrize("bps", [-1, "5", None, 1e30])
@pytest.mark.parametrize("kind", ["events", "control"])
def test_a_bad_report_is_counted(bps, kind):
    core = Core(SECTOR)
    core.step(message(capacity(bps), kind=kind))
    assert +core.translator.invalid == {"invalid": 1}
