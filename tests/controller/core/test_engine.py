"""Links come and go, and state is lost."""

import math

import pytest

from headend.controller.core.inputs import MessagesLost, SavingFails, SavingWorks, StateLost
from tests.controller.harness import Core, arrivals, event, message, snapshot

TOKEN = 72  # seconds, on the small link


def test_an_unmatched_link_is_released_and_returns_with_no_new_tokens():
    core = Core()
    core.send(snapshot([1]))
    core.reload(name="other-*")
    assert (core.channels, core.updates[-1].reason, core.engine.links) == (10, "released", {})
    core.restart()
    core.reload()
    core.send(arrivals(range(10, 20)))
    assert (len(core.users), core.link.state.seq, core.link.state.tokens_now(0)) == (10, 2, 8)


def test_a_link_that_returns_after_a_reload_warms_up():
    core = Core(warmup=100)
    core.send(snapshot([1]))
    core.reload(name="other-*")
    core.wait(5000)
    core.reload(warmup=100)
    core.send(event("arrival", 2))
    core.wait(99)
    assert core.channels == 10
    core.wait(2)
    assert core.channels == 4


def test_a_link_first_seen_after_state_was_lost_has_only_the_tokens_earned_since():
    core = Core()
    core.wait(1000)
    core.step(StateLost())
    core.wait(TOKEN / 2)
    core.restart()
    core.send(snapshot([]))
    assert (core.channels, core.link.state.tokens_now(core.now)) == (10, pytest.approx(0.5))
    core.wait(100 * TOKEN)
    core.step(message(snapshot(range(10)), "b"))
    assert core.engine.links["b"].state.tokens_now(core.now) == 10


@pytest.mark.parametrize("forget", [False, True])
def test_lost_state_is_a_new_epoch_at_k_max_with_an_empty_bucket(forget):
    core = Core(warmup=100)
    core.step(message(snapshot(range(10)), "full"), message(snapshot([1])))
    old, core.updates = core.updates[-1], []
    core.step(StateLost(forget_users=forget))
    assert {(update.link, update.channels) for update in core.updates} == {("full", 10), ("a", 10)}
    assert old.epoch not in {update.epoch for update in core.updates}
    assert old.epoch in core.engine.metadata.former_epochs
    assert (core.link.state.tokens_now(0), core.link.state.reason) == (0, "recovery")
    assert (core.engine.users, core.warming_up) == (0 if forget else 11, True)


def test_while_nothing_can_be_saved_no_token_is_spent():
    core = Core()
    core.send(snapshot([1]))
    core.step(SavingFails())
    core.wait(20 * TOKEN)
    core.send(snapshot([1]))
    assert (core.channels, core.wake_at) == (10, math.inf)
    core.step(SavingWorks())
    assert core.channels == 4


def test_only_a_snapshot_after_a_loss_ends_its_warm_up():
    early, late = Core(warmup=100), Core(warmup=100)
    early.step(message(snapshot([1])), MessagesLost())
    late.step(message(event("arrival", 2)), MessagesLost(), message(snapshot([1])))
    assert (early.channels, late.channels) == (10, 4)


def test_losses_in_quick_succession_save_only_the_links_heard_between_them():
    core = Core(warmup=1000)
    core.step(*(message(snapshot([1]), link) for link in "abc"), MessagesLost())
    for pause, saved in (1, ["a"]), (5, ["a", "b", "c"]):
        core.wait(pause)
        inputs = core.translator.translate([message(snapshot([1])), MessagesLost()])
        assert [record.name for record in core.engine.step(inputs, core.now).records] == saved
        assert core.warming_up


def test_a_feed_at_qos_0_warms_up_after_each_outage_for_a_week():
    core = Core(warmup=100)
    core.step(message(snapshot([1]), id=0), message(snapshot([1]), "reliable"))
    core.step(message(event("heartbeat", 1), "reliable", id=0))
    for _ in range(2):
        core.restart()
        assert (core.link.state.channels, core.engine.links["reliable"].state.channels) == (10, 4)
        core.send(snapshot([1]))
        core.wait(6 * 86400 / 2)
    core.wait(2 * 86400)
    core.restart()
    assert core.link.state.channels == 4


def test_a_first_event_at_qos_0_casts_doubt_on_the_outage_before_it():
    core = Core(warmup=100)
    core.send(snapshot([1]))
    core.wait(1)
    core.restart()
    core.step(message(event("arrival", 2), id=0))
    assert core.channels == 10


def test_a_clock_that_goes_back_stands_still():
    core = Core()
    core.now = 500.0
    core.send(snapshot([1]))
    core.now = 0.0
    core.send(snapshot(range(8)))
    assert core.link.state.tokens_now(500) == 8
