"""Random lives of a link, under random terms and tables, audited from its changes alone."""

import math
import random
from array import array

import pytest

from headend.policies.per_user import table
from headend.policies.per_user.link import PerUserLink
from headend.policies.per_user.terms import PerUserRules, Rates, UserClass
from headend.policies.terms import Terms

CLASSES = (None, "a", "b", "c", "unknown")
SLACK = 1e-7
ROWS = math.prod(table.SHAPE[:3])


def random_rules(rng, budget=None, minimum=None):
    minimum = minimum or rng.choice([1000.0, 1500.0, 1e4 / 3])
    capacity = minimum * rng.choice([1, 2.5, 6, 12, 30.7])
    steps = sorted({minimum, *(round(minimum * rng.uniform(1.1, 9)) for _ in range(4))})
    steps = tuple(steps[: rng.choice([0, 0, 1, 2, 5])])
    classes = {
        name: UserClass(rng.choice([0.001, 1, 2, 5, 1000]), minimum * rng.choice([1, 2.2, 50]))
        for name in rng.sample("abc", rng.randrange(4))
    }
    rates = Rates(minimum, steps[-1] if steps else minimum * rng.choice([1, 3, 40]), steps, classes)
    budget = budget or (rng.choice([1, 30, 600]), rng.choice([2, 3, 10]))
    rules = PerUserRules.of(Terms(capacity, 1, int(capacity / minimum + 1e-9), *budget), rates)
    if rng.random() < 0.6:
        wild = (
            [0, 0, 1, 1, -1, 1e9, -1e9, math.inf, math.nan] if rng.random() < 0.3 else [0, 0.5, 1]
        )
        some = [rng.choice(wild) * rng.uniform(0, 2) for _ in range(7 * table.SETTINGS)]
        rules = rules._replace(table=array("d", some) * (ROWS // 7 + 1))
    return rules, rates.class_numbers(), budget


class Audit:
    """Keeps its own buckets, which only the published changes draw on."""

    def __init__(self, rules):
        self.rules, self.now, self.rates, self.tokens = rules, 0.0, {}, {}
        self.most = self.pool = rules.k_max + rules.bucket

    def wait(self, until):
        gained, self.now = (until - self.now) * self.rules.refill, until
        self.pool = min(self.pool + gained * len(self.rates), max(self.most, self.pool))
        for user, tokens in self.tokens.items():
            self.tokens[user] = min(tokens + gained, self.rules.bucket)

    def check(self, link, changes, floor):
        assert len({change.user for change in changes}) == len(changes)
        rises = [rate > self.rates.get(user, 0) for user, rate, _ in changes]
        assert rises == sorted(rises), "cuts come first"
        for user, rate, reason in changes:
            assert (reason == "arrival") == (user not in self.rates)
            assert rate != self.rates.get(user)
            self.tokens[user] = self.tokens.get(user, self.rules.bucket + 1) - 1
            self.pool -= user in self.rates
            self.rates[user] = rate
        minimum, total = link.minimum, sum(self.rates.values())
        above = [user for user, rate in self.rates.items() if rate > minimum]
        assert self.rates == {user: saved.rate for user, saved in link.users()}
        assert link.allocated == pytest.approx(total, abs=1e-3)
        assert min(self.rates.values(), default=minimum) >= minimum
        assert min(self.tokens.values(), default=0) >= -SLACK
        assert all(self.tokens[user] >= 1 - SLACK for user in above)
        assert self.pool >= len(above) - SLACK
        absent = max(floor - len(self.rates), 0)
        assert not above or total + absent * minimum <= link.capacity * (1 + 1e-12)
        if minimum == self.rules.minimum:
            assert not (above and floor >= self.rules.k_max)
            assert link.limit == int(link.capacity / minimum + 1e-9)
            for user, rate in self.rates.items():
                assert rate <= link.ceiling(user)
                assert rate in self.rules.steps or not self.rules.steps


@pytest.mark.parametrize("seed", range(60))
def test_the_promises_hold_at_every_step(seed):
    rng = random.Random(seed)
    rules, numbers, budget = random_rules(rng)
    link, audit = PerUserLink(rules, numbers, 0.0), Audit(rules)
    pace, floor, wake, present = rng.choice([0.003, 0.1, 2]) / rules.refill, 0, math.inf, []
    for step in range(300):
        now = audit.now + rng.choice([0, 1, 1]) * rng.expovariate(1 / pace)
        audit.wait(now := min(now, wake))
        for event in range(0 if now == wake else rng.choice([1, 1, 1, 6])):
            dice = rng.random()
            if dice < 0.45 and (len(link) < link.limit or rng.random() < 0.15):
                link.count_arrival(now)
                present.append(f"{step}-{event}")
                link.add(present[-1], now, rng.choice(CLASSES))
            elif dice < 0.8 and present:
                link.remove(user := present.pop(rng.randrange(len(present))), now)
                audit.rates.pop(user, None), audit.tokens.pop(user, None)
            elif dice < 0.85 and present:
                link.add(rng.choice(present), now, rng.choice(CLASSES))
            elif dice < 0.93:
                link.set_capacity(rules.capacity * rng.choice([0, rng.random(), 1, 1, 2]), now)
            elif dice < 0.96:
                floor = rng.choice([0, 0, 0, rules.k_max, rng.randint(0, rules.k_max)])
            elif dice < 0.99:
                link = link.reloaded(rules, numbers, now)
            else:
                rules, numbers, _ = random_rules(rng, budget, rng.choice([rules.minimum, None]))
                link, audit.rules = link.reloaded(rules, numbers, now), rules
                audit.most = rules.k_max + rules.bucket
        changes, wake = link.decide(now, floor, needed_only=rng.random() < 0.05)
        assert wake > now
        assert len(link) == len(present)
        audit.check(link, changes, floor)
