"""On an equal link, the auditor catches each kind of broken promise, and nothing else."""

import math
import random

import pytest

from headend.controller.mqtt.payloads import Message
from headend.simulator.live.audit.budget import BucketCheck
from headend.simulator.live.audit.progress import GRACE
from tests.controller.harness import capacity, event, message, presence, snapshot
from tests.simulator.live.audit.script import ONLINE, TOKEN, Script


def test_the_budget_check_is_the_promise_over_every_span():
    draw, verdicts = random.Random(0), set()
    for _ in range(500):
        times = sorted(draw.uniform(0, 10) for _ in range(8))
        kept = all(
            j - i + 1 <= 3 + times[j] - times[i] for j in range(len(times)) for i in range(j)
        )
        check = BucketCheck(0.0)
        assert all(check.spend(1, time, 3, 1.0) for time in times) == kept
        verdicts.add(kept)
    assert verdicts == {True, False}


@pytest.mark.parametrize(("wait", "broken"), [(TOKEN - 1, {"budget"}), (TOKEN, set())])
def test_one_update_too_soon_breaks_the_budget(wait, broken):
    script = Script()
    script.wait(500)  # which fills the bucket no further
    script.churn(10)
    script.wait(wait)
    script.churn(1)
    assert script.broken == broken


@pytest.mark.parametrize(
    "cheat",
    [
        lambda script: script.update(9, epoch="new"),
        lambda script: script.update(9, ts=1e6),
        lambda script: script.update(9, ts=-1e6),
        lambda script: script.update(6, rate_bps=3e5),
    ],
    ids=["a new epoch", "a stamp in the future", "a stamp in the past", "only the rate"],
)
def test_an_update_on_an_empty_bucket_cannot_be_disguised(cheat):
    script = Script()
    script.churn(10)
    script.update(6, step=0)  # the present value again
    assert not script.broken
    cheat(script)
    assert script.broken == {"budget"}


@pytest.mark.parametrize("step", [11, 0, -1], ids=["unheard updates", "seq reused", "seq back"])
def test_seq_accounts_for_every_change(step):
    script = Script()
    script.update(9)
    script.update(8, step)
    assert script.broken == {"budget"}


def test_updates_that_reach_us_bunched_or_stale_break_nothing():
    script = Script()
    script.now = GRACE - 1
    script.churn(10, ts=0.0)
    script.now = TOKEN
    script.churn(1)
    script.update(10, step=-5, retained=True)
    assert not script.broken


@pytest.mark.parametrize("channels", [3, 11, 6])
def test_a_count_out_of_range_or_below_the_users_breaks_room(channels):
    script = Script(users=6)
    script.ask("x")
    script.reply("x")
    script.update(7)
    assert not script.broken
    script.update(channels)
    assert script.broken == {"room"}


def test_a_reply_must_come_after_the_room_is_made():
    script = Script(users=5, channels=5)
    script.ask("x")
    script.reply("x")
    script.update(6)
    assert script.broken == {"room"}


def test_the_daemon_may_be_behind_or_have_read_on():
    script = Script(users=5, channels=5)
    script.ask("x")
    script.send(event("departure", 0))
    script.ask("y")
    script.reply("x")
    assert not script.broken
    script.reply("y")
    assert script.broken == {"room"}


@pytest.mark.parametrize("news", [event("heartbeat", "x"), snapshot("abcdef")])
@pytest.mark.parametrize("online", [True, False])
def test_saying_nothing_breaks_room_only_while_online(news, online):
    script = Script(users=5, channels=5)
    script.wait(GRACE)
    script.hear(Message("headend/status", b"online" if online else b"offline"))
    script.send(news)
    script.now += 100  # it was the listener that stalled
    script.wait(GRACE - 1)
    assert not script.broken
    script.wait(2)
    assert script.broken == ({"room"} if online else set())
    assert script.auditor.longest_shortfall == 101 + GRACE


@pytest.mark.parametrize("answer", [Script.deny, lambda script, user: script.reply(user, False)])
@pytest.mark.parametrize(
    ("news", "broken"),
    [
        ([], set()),
        ([event("departure", 0)], {"admission"}),
        ([event("departure", 0), event("heartbeat", 0)], {"admission"}),
        ([event("arrival", 0, conn=1), event("departure", 0, conn=2)], set()),
        ([event("departure", 0), event("departure", 0), event("arrival", "y")], set()),
        ([snapshot([*range(9), "x"])], {"admission"}),
    ],
)
def test_a_refusal_needs_a_full_link(answer, news, broken):
    script = Script(users=10)
    script.send(*news)
    script.ask("x")
    answer(script, "x")
    assert script.broken == broken


def test_a_full_link_must_refuse():
    script = Script(users=10)
    script.ask("x")
    script.reply("x")
    assert script.broken == {"admission"}


@pytest.mark.parametrize(
    ("silence", "admitted", "broken"),
    [
        (40, True, {"admission"}),
        (99, True, set()),
        (101, False, set()),
        (220, False, {"admission"}),
    ],
)
def test_silent_users_may_expire_and_in_time_must(silence, admitted, broken):
    script = Script(users=10, expire_after=100)
    script.wait(silence)
    script.ask("x")
    script.reply("x", admitted)
    assert script.broken == broken


def test_after_the_broker_is_lost_only_refusals_from_the_outage_are_excused():
    script = Script(users=7)
    script.ask("lost")
    script.auditor.lose_broker()
    script.ask("x")
    script.hear(ONLINE)
    script.reply("x", admitted=False)
    assert (script.auditor.lost_arrivals, script.auditor.unanswered) == (1, 0)
    assert not script.broken
    script.catch_up()
    script.update(6)
    script.ask("y")
    script.deny("y")
    assert script.broken == {"room", "admission"}
    assert script.auditor.unanswered == 1


def test_after_a_loss_users_give_way_until_they_are_confirmed():
    script = Script(users=10)
    script.auditor.lose_broker()
    script.hear(ONLINE)
    script.catch_up()
    script.wait(1)
    script.ask("x")
    script.reply("x")
    assert not script.broken
    script.send(snapshot(range(10)))
    script.ask("y")
    script.reply("y")
    assert script.broken == {"admission"}


@pytest.mark.parametrize(("heartbeat", "broken"), [(math.inf, {"room"}), (60, set())])
def test_silence_frees_room_only_on_a_feed_with_heartbeats(heartbeat, broken):
    script = Script(users=8, heartbeat=heartbeat)
    script.catch_up()
    script.wait(5_000)
    script.update(4)
    assert script.broken == broken


@pytest.mark.parametrize("kind", ["events", "control"])
@pytest.mark.parametrize(
    ("users", "bps", "channels", "broken"),
    [
        *((3, 1e6, 6, set()), (3, 1e6, 5, {"room"}), (3, 0, 10, set()), (3, 0, 9, {"room"})),
        *((0, 0, 4, set()), (6, 9e6, 5, {"room"})),
    ],
)
def test_rates_must_fit_the_present_capacity_or_be_the_minimum(kind, users, bps, channels, broken):
    script = Script(users)
    script.hear(message(capacity(bps), kind=kind))
    script.update(channels)
    assert not script.broken  # it may not have read that yet
    script.catch_up()
    assert script.broken == broken


@pytest.mark.parametrize(
    ("bps", "admitted", "broken"),
    [(1e6, False, set()), (1e6, True, {"admission"}), (1.2e6, False, {"admission"})],
)
def test_admission_follows_the_present_capacity(bps, admitted, broken):
    script = Script(users=5)
    script.send(capacity(bps))
    script.ask("x")
    script.reply("x", admitted)
    assert script.broken == broken


@pytest.mark.parametrize(
    ("news", "broken"),
    [
        (message(snapshot([])), {"room"}),
        (presence(0, b"offline"), set()),
        (presence(0, b""), set()),
    ],
)
def test_only_presence_removes_a_device(news, broken):
    script = Script(presence=True)
    script.hear(*map(presence, range(6)), news)
    script.catch_up()
    script.update(5)
    assert script.broken == broken


def test_a_reload_that_lowers_the_capacity_is_a_cut():
    script = Script(users=4, channels=4)
    script.reload(capacity=1e6, k_min=2, k_max=5)
    script.catch_up()
    assert not script.broken
    script.auditor.end_reload()
    script.catch_up()
    assert script.broken == {"room"}


def test_a_higher_minimum_rate_holds_once_an_update_has_shown_it():
    script = Script(users=2)
    script.reload(k_max=5)
    script.auditor.end_reload()
    script.update(9)
    script.update(5, min_rate_bps=4e5)
    assert not script.broken
    script.update(6)
    assert script.broken == {"room"}


@pytest.mark.parametrize(("bucket", "updates"), [(20, 20), (3, 10)])
def test_a_reload_changes_the_budget_and_keeps_the_tokens(bucket, updates):
    script = Script()
    script.reload(bucket=bucket)
    script.churn(updates)
    script.auditor.end_reload()
    for _ in range(2):
        script.wait(30 * TOKEN)
        script.churn(bucket)
    assert not script.broken
    script.churn(1)
    assert script.broken == {"budget"}


@pytest.mark.parametrize(("backlog", "broken"), [(10, {"room", "admission"}), (100, set())])
def test_what_a_full_queue_may_have_dropped_is_excused_until_the_daemon_can_know(backlog, broken):
    script = Script(users=5, channels=5, queue_limit=100)
    for _ in range(backlog):
        script.send(event("heartbeat", 0))
    script.send(event("arrival", "dropped"))
    script.ask("x")
    script.reply("x", admitted=False)
    script.catch_up()
    assert script.broken == broken
    for number in 1, 2:
        probe = {"event": "probe", "daemon": "d", "started": 0, "number": number}
        script.hear(message(probe, "_probe"))
    script.catch_up()
    assert "room" in script.broken


def test_probes_garbage_and_retained_events_are_passed_over():
    script = Script(users=5, channels=5)
    script.hear(message(snapshot(range(9)), link="_probe"), message(b"\xff"))
    script.hear(message(snapshot(range(9)), retained=True), message(b"{}", kind="channels"))
    script.wait(2 * GRACE)
    assert not script.broken


@pytest.mark.parametrize(("via", "broken"), [("nas-1", set()), ("nas-2", {"room"})])
def test_a_reset_frees_the_room_of_its_own_users(via, broken):
    script = Script()
    script.send(*(event("arrival", user, via="nas-1") for user in range(6)))
    script.send({"event": "reset", "via": via})
    script.catch_up()
    script.update(5)
    assert script.broken == broken
