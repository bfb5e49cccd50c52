"""What one link does with a feed, honest or not."""

import math

import msgspec
import numpy as np
import pytest

from headend.controller.mqtt.payloads import Message
from headend.controller.mqtt.topics import PresenceTopic
from headend.policies.estimator import load_after_arrival
from headend.policies.levels import switch_level, thresholds_for
from headend.policies.policy import Policy
from tests.controller.harness import LARGE, SMALL, Core, arrivals, event, message, snapshot

STAY, TOKEN = 180, 72  # seconds, on the small link


def with_terms(policy, **changes):
    terms = msgspec.structs.replace(policy.header.terms, **changes)
    header = msgspec.structs.replace(policy.header, terms=terms)
    return Policy(header, policy.bank[:, : terms.k_max + 1, : terms.bucket + 1].copy())


def presence(user, payload, **flags):
    return Message(f"devices/a/{user}", payload, **flags)


def test_the_departure_of_an_old_connection_is_ignored():
    core = Core()
    core.send(event("arrival", "u", conn=1), event("arrival", "u", conn=2))
    core.send(event("departure", "u", conn="1"))
    assert core.users == {"u"}
    core.send(event("departure", "u", conn="2"))
    assert core.users == set()


def test_repeats_and_strangers_change_nothing():
    core = Core()
    core.send(event("arrival", 7), event("arrival", "7"), event("departure", "nobody"))
    assert (core.users, core.link.tally.arrivals) == ({"7"}, 1)
    core.send(*[event("departure", 7)] * 3, event("arrival", "next"))
    assert core.users == {"next"}


def test_a_heartbeat_counts_the_missed_but_not_the_departed_or_refused():
    core = Core()
    core.send(arrivals(range(11)), event("departure", 0))
    core.restart()
    core.send([event("heartbeat", user) for user in (0, 10, "missed")])
    assert core.users == {*map(str, range(1, 10)), "missed"}
    core.wait(301)
    core.send(event("heartbeat", 0))
    assert len(core.users) == 11
    assert core.channels == 10


def test_silent_users_expire_and_heartbeats_keep_a_long_stay():
    core = Core(LARGE)
    core.send(event("arrival", "long"))
    for user in range(300):
        core.send(event("arrival", user), event("heartbeat", "long"))
        core.wait(10)
        if user % 100:
            core.send(event("departure", user))
    assert core.users == {"long", "0", "100", "200"}
    core.wait(49 * STAY)
    assert (core.users, core.link.tally.expired) == ({"long"}, 3)


def test_retained_presence_is_a_crowd_not_a_surge():
    core = Core(LARGE, presence=PresenceTopic.parse("devices/{link}/+"))
    core.send(snapshot([]))
    load, seq = core.link.load(0), core.link.state.seq
    for user in range(500):
        core.batch(presence(user, b"ONLINE", retained=True), backlog=True)
    core.batch()
    assert (len(core.users), core.channels) == (500, 100)
    assert (core.link.load(0), core.link.state.seq) == (load, seq + 1)
    core.wait(100 * STAY)
    core.batch(presence(0, b"Offline"), presence(1, b""), presence(2, b"sleeping"))
    assert (len(core.users), core.feed.invalid["invalid"]) == (498, 1)


def test_presence_users_expire_if_a_lost_session_hid_their_leaving():
    core = Core(presence=PresenceTopic.parse("devices/{link}/{user}"))
    core.batch(presence("gone", b"online"), presence("here", b"online"))
    core.hub.lose_track(0)
    core.batch(presence("here", b"online", retained=True))
    core.wait(53 * STAY)
    assert core.users == {"here"}


def test_a_batch_that_comes_again_after_a_crash_changes_nothing():
    core = Core()
    core.send(arrivals(range(10)))
    batch = [message(event("arrival", "late", reply_to="r"), id=1)]
    batch += [message(event("departure", 0), id=2)]
    core.batch(*batch)
    before = core.users, core.link.state.seq, list(core.answers)
    core.restart()
    core.answers.clear()
    core.batch(*(msgspec.structs.replace(item, resent=True) for item in batch), backlog=True)
    assert (core.users, core.link.state.seq, core.answers) == before
    assert core.answers[-1] == ("headend/links/a/replies/r", {"user": "late", "admitted": False})
    core.batch(message(event("arrival", "late"), id=3, resent=True))  # resent, but never applied
    assert "late" in core.users


def test_a_warm_up_holds_k_max_until_it_ends_or_a_snapshot_comes():
    waited, told = Core(warmup=None), Core(warmup=None)
    for core in waited, told:
        core.send(event("arrival", 1))
        core.wait(10 * STAY - 1)
        assert [update.channels for update in core.updates] == [10]
    waited.wait(2)
    told.send(snapshot([1]))
    assert waited.channels == told.channels == 4


def test_a_quiet_link_comes_down_from_k_max_by_itself():
    core = Core()
    core.send(snapshot([]))
    core.hub.recover(0, 0)
    core.batch()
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
    load, seq = core.link.load(0), core.link.state.seq
    for user in range(40):
        for item in event("departure", user), event("arrival", -user - 1):
            core.batch(message(item), backlog=True)
        core.batch(message(event("departure", -user - 1)), backlog=True)
    core.batch()
    assert (core.link.load(0), core.link.state.seq) == (load, seq + 1)
    assert 20 <= core.channels < 30


def test_a_pin_is_a_floor_until_it_ends_and_survives_a_crash():
    core = Core(LARGE)
    core.send(snapshot(range(12)))
    core.batch(message({"pin": 60, "seconds": 3600}, kind="control", retained=True))
    assert core.channels < 20
    core.batch(message({"pin": 60, "seconds": 3600}, kind="control"))
    assert core.updates[-1].reason == "pin"
    core.restart()
    core.batch()
    core.wait(3599)
    assert 60 <= core.channels < 70
    core.wait(2)
    assert core.channels < 20


def test_a_smaller_link_waits_for_the_users_to_fit():
    core = Core()
    core.send(arrivals(range(8)))
    rate = core.updates[-1].rate_bps
    core.reload(with_terms(SMALL, capacity=1.2e6, k_max=6))
    core.send(event("departure", 0), event("arrival", "new"))
    assert (len(core.users), core.updates[-1].rate_bps) == (7, rate)
    core.send(event("departure", 1))
    assert (core.channels, core.updates[-1].rate_bps) == (6, 2e5)


def test_a_new_capacity_is_an_update_and_waits_for_a_token():
    core = Core()
    core.send(arrivals(range(10)))
    core.hub.recover(0, 0)
    core.reload(with_terms(SMALL, capacity=4e6))
    core.wait(TOKEN - 1)
    assert (core.updates[-1].rate_bps, core.updates[-1].seq) == (2e5, 0)
    core.wait(2)
    assert (core.updates[-1].rate_bps, core.updates[-1].seq) == (4e5, 1)


def test_a_new_budget_mints_nothing():
    core = Core()
    core.send(arrivals(range(10)))
    core.hub.recover(0, 0)
    core.wait(TOKEN)
    core.reload(with_terms(SMALL, updates_per_hour=5000))
    assert core.link.state.tokens_now(core.now) == pytest.approx(1)


def test_an_unmatched_link_is_released_and_returns_with_no_new_tokens():
    core = Core()
    core.send(snapshot([1]))
    core.reload(name="other-*")
    assert (core.channels, core.updates[-1].reason, core.hub.links) == (10, "released", {})
    core.restart()
    core.reload()
    core.send(arrivals(range(10, 20)))
    assert (len(core.users), core.link.state.seq, core.link.state.tokens_now(0)) == (10, 2, 8)


def test_efficiency_can_be_derived():
    core = Core(warmup=100.0)
    core.send(arrivals(range(5)))
    core.wait(50)
    assert core.link.tally.usage(50) == (25, 50)


@pytest.mark.parametrize("gain", [0.0, 0.01])
def test_the_estimate_settles_on_the_load(gain):
    load, estimates = 1.0, []
    for gap in np.random.default_rng(0).exponential(STAY / 40, 20_000):
        load = load_after_arrival(load, gap, STAY, 2 * STAY, gain)
        estimates.append(load)
    assert np.mean(estimates[2000:]) == pytest.approx(40, rel=0.03)


def test_hysteresis_follows_the_thesis_example():
    loads = np.arange(18.0, 85, 2)
    thresholds, level, chosen = thresholds_for(loads, 1), 13, []
    for load in 19, 21.5, 18.5, 22.5, math.inf:
        level = switch_level(thresholds, level, load)
        chosen.append(loads[level])
    assert chosen == [20, 20, 20, 22, 84]
