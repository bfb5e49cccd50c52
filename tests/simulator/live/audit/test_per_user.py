"""On a per-user link, the auditor catches each kind of broken promise, and nothing else."""

import pytest

from headend.controller.mqtt.payloads import Message
from headend.policies.terms import Terms
from tests.controller.harness import capacity, event, message, presence, profiles, snapshot
from tests.simulator.live.audit.script import ONLINE, TOKEN, Script

LINK = {"policy": Terms(2e6, 2, 10, 3600 / TOKEN, 3), "sharing": "per-user"}
"""From 200 kbps to 1 Mbps. A user's bucket holds 3 tokens, and the pool 13."""


class RateScript(Script):
    """It starts with `users`, each at the minimum rate."""

    def __init__(self, users, **settings):
        super().__init__(users, **LINK | settings)
        self.rate_seq = 0
        for user in range(users):
            self.rate(user, 2e5)
        self.settle()

    def rate(self, user, bps, step=1, **changes):
        self.rate_seq += step
        rate = {"link": "a", "user": str(user), "epoch": "e", "seq": self.rate_seq, "reason": ""}
        rate |= {"rate_bps": bps, "ts": self.now, "min_rate_bps": 2e5, "max_rate_bps": 1e6}
        self.hear(message(rate | changes, kind=f"rates/{user}"))

    def clear(self, user):
        self.hear(message(b"", kind=f"rates/{user}"))

    def retune(self, user, times=1, **changes):
        for _ in range(times):
            self.rate(user, self.auditor.links["a"].rates.rate_of(str(user)) + 1, **changes)

    def settle(self):
        """The daemon shows that it has read all, and the auditor looks over every rate."""
        user = f"call-{self.auditor.progress.heard}"
        visit = [event("arrival", user, reply_to=user), event("departure", user)]
        self.hear(message(visit, link="b"))
        self.hear(message({"user": user, "admitted": True}, link="b", kind=f"replies/{user}"))
        self.wait(1)


@pytest.mark.parametrize(("wait", "broken"), [(TOKEN - 1, {"budget"}), (TOKEN, set())])
def test_each_user_has_a_bucket_of_its_own(wait, broken):
    script = RateScript(2)
    script.retune(0, 3)
    script.retune(1, 3)
    script.wait(wait)
    script.retune(0)
    assert script.broken == broken


@pytest.mark.parametrize(("wait", "broken"), [(TOKEN / 8 - 1, {"budget"}), (TOKEN / 8, set())])
def test_the_pool_refills_with_user_time(wait, broken):
    script = RateScript(8)
    for user in range(13):
        script.retune(user % 8)
    script.wait(wait)
    script.retune(7)
    assert script.broken == broken


@pytest.mark.parametrize(
    "cheat",
    [
        lambda script: script.rate(0, 3e5, epoch="new"),
        lambda script: script.rate(0, 3e5, step=5),
        lambda script: script.rate(0, 3e5, ts=1e6),
        lambda script: (script.clear(0), script.rate(0, 3e5, reason="arrival")),
    ],
    ids=["a new epoch", "a gap in seq", "a stamp in the future", "a clear and a first rate"],
)
def test_a_retune_on_an_empty_bucket_cannot_be_disguised(cheat):
    script = RateScript(1)
    script.retune(0, 3)
    script.rate(0, 2e5 + 3, address="192.0.2.1")
    assert not script.broken
    cheat(script)
    assert script.broken == {"budget"}


def test_a_change_needs_a_new_seq():
    script = RateScript(1)
    script.retune(0, step=0)
    assert script.broken == {"budget"}


@pytest.mark.parametrize("clear_is_heard", [True, False])
def test_a_user_who_comes_back_has_a_new_bucket(clear_is_heard):
    script = RateScript(1)
    script.retune(0, 3)
    script.send(event("departure", 0), event("arrival", 0))
    if clear_is_heard:
        script.clear(0)
    script.rate(0, 3e5, step=1 if clear_is_heard else 2)
    script.retune(0, 3)
    assert not script.broken


@pytest.mark.parametrize(("order", "broken"), [(1, set()), (-1, {"room"})])
def test_a_cut_must_come_before_the_raise_that_it_makes_room_for(order, broken):
    script = RateScript(3)
    script.rate(0, 1e6)
    script.rate(1, 8e5)
    for user, bps in [(0, 9e5), (2, 3e5)][::order]:
        script.rate(user, bps)
    assert script.broken == broken


@pytest.mark.parametrize(("cleared", "broken"), [(True, set()), (False, {"room"})])
def test_a_rate_takes_room_until_it_is_cleared(cleared, broken):
    script = RateScript(2)
    script.rate(0, 1e6)
    script.rate(1, 1e6)
    script.send(event("departure", 0), event("arrival", "x"))
    if cleared:
        script.clear(0)
    script.rate("x", 2e5)
    assert script.broken == broken


@pytest.mark.parametrize(
    ("bps", "rate", "broken"),
    [(1e6, 6e5, set()), (1e6, 600_100, {"room"}), (0, 2e5, set()), (0, 200_100, {"room"})],
)
def test_after_a_fade_the_rates_fit_or_are_all_the_minimum(bps, rate, broken):
    script = RateScript(3)
    script.rate(0, 1e6)
    script.send(capacity(bps))
    script.rate(0, rate)
    assert not script.broken  # more cuts may follow
    script.settle()
    assert script.broken == broken


@pytest.mark.parametrize(
    ("settings", "bps", "changes", "broken"),
    [
        ({}, 1.1e6, {}, {"room"}),
        ({}, 1.9e5, {}, {"room"}),
        ({}, 1.9e5, {"min_rate_bps": 1.9e5}, {"room"}),
        ({"steps": [2e5, 5e5, 1e6]}, 5e5, {}, set()),
        ({"steps": [2e5, 5e5, 1e6]}, 4e5, {}, {"room"}),
    ],
)
def test_a_rate_is_in_range_and_on_a_step(settings, bps, changes, broken):
    script = RateScript(1, **settings)
    script.rate(0, bps, **changes)
    assert script.broken == broken


@pytest.mark.parametrize(
    ("name", "broken"), [("basic", {"room"}), ("Basic", {"room"}), ("x", set())]
)
def test_a_new_class_brings_its_ceiling_once_the_daemon_has_read_it(name, broken):
    script = RateScript(1, classes={"basic": {"max_rate": 3e5}})
    script.send(event("heartbeat", 0, **{"class": name}))
    script.rate(0, 4e5)
    assert not script.broken
    script.settle()
    assert script.broken == broken


@pytest.mark.parametrize("cleared", [True, False])
@pytest.mark.parametrize(
    ("user", "news"),
    [(0, message(event("departure", 0))), (0, message(snapshot([]))), ("d", presence("d", b""))],
)
def test_no_rate_outlives_its_user(user, news, cleared):
    script = RateScript(1, presence=True)
    script.hear(presence("d"))
    script.rate("d", 2e5)
    script.hear(news)
    script.wait(1)
    assert not script.broken
    if cleared:
        script.clear(user)
    script.settle()
    assert script.broken == (set() if cleared else {"room"})


def test_a_user_has_a_rate_and_is_told_no_more_in_a_reply():
    silent, overstating = RateScript(0), RateScript(0)
    silent.send(event("arrival", "x"))
    silent.settle()
    overstating.ask("x")
    overstating.rate("x", 3e5)
    overstating.reply("x", rate_bps=4e5)
    assert silent.broken == overstating.broken == {"room"}


def test_a_reload_to_equal_sharing_must_clear_every_rate():
    script = RateScript(1)
    script.auditor.begin_reload(profiles(LINK["policy"]))
    script.settle()
    assert not script.broken
    script.auditor.end_reload()
    script.settle()
    assert script.broken == {"room"}


@pytest.mark.parametrize("crash", ["daemon", "broker"])
def test_users_keep_their_rates_and_their_buckets_across_a_crash(crash):
    script = RateScript(3)
    script.retune(0, 2)
    script.rate(0, 1e6)
    if crash == "broker":
        script.auditor.lose_broker()
    script.hear(Message(ONLINE.topic, b"offline"), ONLINE)
    script.rate(0, 1e6, step=0)
    script.rate(1, 2e5, step=0, seq=2)
    script.rate(2, 2e5, step=0, seq=3)
    script.settle()
    assert not script.broken
    script.rate(1, 9e5)
    script.rate(0, 9e5)
    assert script.broken == {"room", "budget"}
