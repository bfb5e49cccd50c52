import math
from collections import Counter

import pytest

from headend.policies.per_user.link import PerUserLink
from headend.policies.per_user.shares import fair_share, water_level
from headend.policies.per_user.terms import PerUserRules, Rates, UserClass
from headend.policies.terms import Terms

M = 1e6
CLASSES = {"gold": UserClass(5), "basic": UserClass(1, 4 * M), "slow": UserClass(0.1)}
PLAIN = Rates(M, 30 * M, (), CLASSES)
STEPS = Rates(M, 8 * M, (M, 2 * M, 4 * M, 8 * M))


def rules_for(rates=PLAIN, capacity=30 * M, budget=6, bucket=10):
    terms = Terms(capacity, 1, int(capacity / rates.min_rate), budget, bucket)
    return PerUserRules.of(terms, rates)


def link_of(*classes, rates=PLAIN, floor=0, **terms):
    link = PerUserLink(rules_for(rates, **terms), rates.class_numbers(), 0.0)
    for number, user_class in enumerate(classes):
        link.count_arrival(0.0)
        link.add(str(number), 0.0, user_class)
        link.decide(0.0, floor)
    return link


def settle(link, now=0.0, floor=0):
    """Wake the link until it asks no more, and return the times."""
    times = [now]
    while (wake := link.decide(times[-1], floor)[1]) < math.inf:
        times.append(wake)
        assert len(times) < 60
    return times


def rates_of(link):
    return [user.rate / M for _, user in link.users()]


@pytest.mark.parametrize(
    ("members", "capacity", "shares"),
    [
        ([3, 0, 0, 0], 30, {0: 10}),
        ([1, 1, 0, 0], 30, {0: 5, 1: 25}),
        ([1, 0, 2, 0], 30, {0: 22, 2: 4}),  # what those at their ceiling leave goes to the others
        ([0, 1, 0, 4], 30, {1: 26, 3: 1}),  # and the minimum comes out of the others' shares
        ([1, 1, 1, 1], 29, {0: 4, 1: 20, 2: 4, 3: 1}),
        ([0, 0, 3, 0], 30, {2: 4}),
        ([2, 2, 0, 0], 3, {0: 1, 1: 1}),
        ([2, 2, 0, 0], 0, {0: 1, 1: 1}),
    ],
)
def test_water_filling(members, capacity, shares):
    level = water_level(rules := rules_for(), members, sum(members), capacity * M)
    got = {group: fair_share(rules, group, level) / M for group in shares}
    assert got == pytest.approx(shares)


def test_fair_efficiency_is_a_weighted_geometric_mean():
    link = link_of(None, "gold", floor=30)
    log_ratio, weight = link.fairness(100.0)
    assert weight == pytest.approx(600)
    assert math.exp(log_ratio / weight) == pytest.approx((1 / 5 * (1 / 25) ** 5) ** (1 / 6))


@pytest.mark.parametrize(
    ("classes", "shares"),
    [
        ([None] * 5, [6] * 5),
        ([None, "gold", "unknown"], [30 / 7, 150 / 7, 30 / 7]),
        (["basic", None, "basic"], [4, 22, 4]),
    ],
)
def test_a_quiet_link_reaches_the_fair_shares_and_then_sleeps(classes, shares):
    settle(link := link_of(*classes))
    assert rates_of(link) == pytest.approx(shares, rel=0.03)


def test_a_floor_keeps_room_as_for_that_many_users():
    link = link_of(None, None, floor=30)
    assert rates_of(link) == [1, 1]
    now = settle(link, floor=6)[-1]
    assert rates_of(link) == pytest.approx([5, 5], rel=0.03)
    assert link.allocated <= 10 * M
    settle(link, now)
    assert rates_of(link) == pytest.approx([15, 15], rel=0.03)


@pytest.mark.parametrize("newcomers", [0, 1, 50])
@pytest.mark.parametrize("classes", [[None, "gold"], [None] * 100], ids=["two", "many"])
def test_when_a_warm_up_ends_everyone_gets_the_fair_share_at_once(classes, newcomers):
    k_max = 10 * (len(classes) + newcomers)
    link = link_of(*classes, floor=k_max, capacity=k_max * M)
    for number in range(newcomers):
        link.add(f"new-{number}", 400.0)
    assert len(link.decide(400.0)[0]) == len(link)
    shares = [link.fair_share(user) / M for user, _ in link.users()]
    assert rates_of(link) == pytest.approx(shares, rel=0.01)


def test_catching_up_raises_nobody():
    link = link_of(*[None] * 10)
    for user in range(8):
        link.remove(str(user), 1.0)
    assert link.decide(1.0, needed_only=True) == ([], math.inf)
    assert {change.reason for change in link.decide(1.0)[0]} == {"slack"}


def test_no_capacity_leaves_everyone_at_the_minimum():
    link = link_of(None, "gold")
    link.set_capacity(0, 1.0)
    assert link.decide(1.0)[1] == math.inf
    assert (rates_of(link), link.limit) == ([1, 1], 0)


def test_after_a_reset_nobody_is_raised_until_two_tokens_are_earned():
    link = link_of(None, None)
    link.reset(5.0)
    assert (rates_of(link), link.spare_tokens) == ([1, 1], 0)
    assert link.decide(1204.0)[0] == []
    settle(link, 1204.0)
    assert rates_of(link) == pytest.approx([15, 15], rel=0.03)


def test_steps_fill_the_link_and_users_take_turns_on_the_lower():
    link = link_of(*[None] * 10, rates=STEPS)
    now, wake, on_upper, since, longest = 0.0, 0.0, Counter(), {}, 0.0
    while now < 86400:
        now = wake
        changes, wake = link.decide(now)
        since |= {change.user: now for change in changes}
        if now > 4 * 3600:
            assert sorted(rates_of(link)) == [2] * 5 + [4] * 5
            on_upper.update({user: wake - now for user, s in link.users() if s.rate == 4 * M})
            longest = max(longest, wake - min(since[u] for u, s in link.users() if s.rate == 2 * M))
    assert longest < 3600
    assert [on_upper[str(user)] / 3600 for user in range(10)] == pytest.approx([10] * 10, rel=0.2)


def test_a_new_class_or_new_steps_take_effect_at_once():
    link = link_of(None, None)
    link.add("0", 1.0, "basic")
    assert link.decide(1.0)[0][0][:2] == ("0", 4 * M)
    link = link.reloaded(rules_for(STEPS), {}, 2.0)
    link.decide(2.0)
    assert set(rates_of(link)) <= {4, 8}


def test_a_new_class_leaves_the_fairness_of_the_time_before_it():
    link = link_of(None, None, floor=30)
    link.add("0", 100.0, "gold")
    link.decide(100.0, floor=30)
    assert link.fairness(100.0) == pytest.approx((200 * math.log(1 / 15), 200))


def test_a_higher_minimum_waits_for_a_token():
    link = link_of(None, None)
    link.reset(0.0)
    link = link.reloaded(rules_for(Rates(2 * M, 30 * M)), {}, 0.0)
    changes, wake = link.decide(0.0)
    assert (changes, wake, link.minimum, link.limit) == ([], pytest.approx(600), M, 15)
    link.decide(wake)
    assert (rates_of(link), link.minimum) == ([2, 2], 2 * M)


def test_a_new_budget_carries_tokens_over_at_the_old_rate():
    link = link_of(None)
    link.reset(0.0)
    link = link.reloaded(rules_for(budget=600), {}, 300.0)
    assert link.user("0")[1:3] == pytest.approx((0.5, 300))
    assert link.spare_tokens == pytest.approx(0.5)


def test_a_rebuilt_link_decides_as_the_original():
    link = link_of(None, "gold", "basic", "slow")
    twin = PerUserLink(rules_for(), PLAIN.class_numbers(), 0.0, link.saved(), link.users())
    for each in (link, twin):
        each.remove("1", 50.0)
        each.add("4", 50.0, "gold")
    assert twin.decide(50.0) == link.decide(50.0)
    assert twin.saved() == link.saved()
