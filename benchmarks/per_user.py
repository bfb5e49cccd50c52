"""Per-user sharing: fair efficiency beside its rivals, the cost of an event, and memory.

python -m benchmarks.per_user [FOLDER]

FOLDER holds the real logs of benchmarks/traces.py. The second half of each is scored.
"""

import argparse
import math
import random
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import simpy

from benchmarks.markdown import print_markdown
from benchmarks.traces import LINKS, split_days
from headend import read_log
from headend.policies.per_user.link import PerUserLink
from headend.policies.per_user.terms import PerUserRules, Rates, UserClass
from headend.policies.terms import Terms
from headend.simulator.capacity import Fades
from headend.simulator.per_user.score import RIVALS, LinkTraffic, score, score_rival
from headend.simulator.traffic import DAY, Generated

MINIMUM, HOLDING = 1e6, 180.0
WEIGHTS = {str(weight): UserClass(weight) for weight in (1, 2, 5)}


def scenario(k_min, k_max, budget, traffic):
    terms = Terms(k_max * MINIMUM, k_min, k_max, budget, 10)
    return LinkTraffic(terms, Rates.of(terms), traffic)


def scenarios(folder):
    for name, file, k_max, budgets in LINKS if folder else ():
        _, unseen = split_days(read_log(folder / file).trace)
        yield from ((name, scenario(2, k_max, budget, unseen)) for budget in budgets)
    day = Generated(18, 84, HOLDING, 4 * DAY)
    yield from (("two-peak day", scenario(10, 100, budget, day)) for budget in (50, 500))


def with_steps(plain):
    doublings = int(math.log2(plain.rates.max_rate / MINIMUM))
    steps = tuple(MINIMUM * 2**power for power in range(doublings + 1))
    terms = plain.terms
    k_min = math.ceil(terms.capacity / steps[-1])
    stepped = scenario(k_min, terms.k_max, terms.updates_per_hour, plain.traffic)
    return replace(stepped, rates=Rates(MINIMUM, steps[-1], steps))


def shown(result):
    return f"{result.fair_efficiency:.4f} ({result.retunes_per_stay:.1f})"


def print_efficiency(folder):
    tables = {"Any rate": [], "Steps": [], "Weights and fades": []}
    for name, plain in scenarios(folder):
        label = name, f"{plain.terms.k_max}, {plain.terms.updates_per_hour:g}"
        for title, each in (("Steps", with_steps(plain)), ("Any rate", plain)):
            own, others = score(each), [score_rival(rival, each) for rival in RIVALS]
            row = *label, *map(shown, (*others, own)), f"{own.under_half_share:.2%}"
            tables[title].append(row)
        weighted = replace(plain.rates, classes=WEIGHTS)
        harder = (
            score(replace(plain, rates=weighted, mix=dict.fromkeys(WEIGHTS, 1))),
            score(replace(plain, traffic=replace(plain.traffic, capacity=Fades()))),
        )
        ratios = [(1 - each.fair_efficiency) / (1 - own.fair_efficiency) for each in harder]
        cells = [f"{shown(each)}, {ratio:.2f}x" for each, ratio in zip(harder, ratios, strict=True)]
        tables["Weights and fades"].append((*label, *cells))
    for title, rows in tables.items():
        columns = (*RIVALS, "per-user", "under half") if len(rows[0]) > 4 else ("1:2:5", "fades")
        print_markdown(title, ("traffic", "`k_max`, budget", *columns), rows)


class SimpyLink:
    """The daemon's own link under SimPy, with callbacks, its quickest style. It scores nothing."""

    def __init__(self, rules, load):
        self.env, self.link = simpy.Environment(), PerUserLink(rules, {}, 0.0)
        self.draw, self.rate = random.Random(0).expovariate, load / HOLDING
        self.events = self.retunes = 0
        self.timer = math.inf
        self.after(0, self.arrive)

    def after(self, delay, callback, value=None):
        self.env.timeout(delay, value).callbacks.append(callback)

    def arrive(self, _):
        self.after(self.draw(self.rate), self.arrive)
        self.events += 1
        if len(self.link) < self.link.limit:
            self.link.count_arrival(self.env.now)
            self.link.add(user := str(self.events), self.env.now)
            self.after(self.draw(1 / HOLDING), self.depart, user)
            self.retunes -= 1
        self.decide()

    def depart(self, event):
        self.events += 1
        self.link.remove(event.value, self.env.now)
        self.decide()

    def wake(self, event):
        if event.value == self.timer:
            self.decide()

    def decide(self):
        changes, self.timer = self.link.decide(self.env.now)
        self.retunes += len(changes)
        if self.timer < self.env.peek():
            self.after(self.timer - self.env.now, self.wake, self.timer)


def event_costs(users):
    """Microseconds of CPU for an event in Python and compiled, at best, and its retunes."""
    link = scenario(2, users, 50, Generated(0.8 * users, 0.8 * users, HOLDING, 0))
    model, seconds = SimpyLink(link.rules, 0.8 * users), HOLDING / (0.8 * users)
    model.env.run(until=4 * HOLDING)
    compiled = replace(link, traffic=replace(link.traffic, seconds=300_000 * seconds))
    costs = []
    for _ in range(3):
        model.retunes, events, began = 0, model.events, time.process_time()
        model.env.run(until=model.env.now + 5000 * seconds)
        events, between = model.events - events, time.process_time()
        arrivals = score(compiled).arrivals
        ended = time.process_time()
        costs.append((1e6 * (between - began) / events, 1e6 * (ended - between) / arrivals / 2))
    return *map(min, zip(*costs, strict=True)), model.retunes / events


def megabytes(links, users):
    """What the links hold, users' names included."""
    rules = PerUserRules.of(Terms(5e9, 2, 5000, 6, 10), Rates(MINIMUM, 1e8, (), WEIGHTS))
    tracemalloc.start()
    held = [PerUserLink(rules, {}, 0.0) for _ in range(links)]
    for number, link in enumerate(held):
        for user in range(users):
            link.add(f"user-{number}-{user}", 0.0)
        link.decide(0.0, floor=5000)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return size / 1e6


def print_costs():
    rows = []
    for users in (50, 5000):
        plain, compiled, retunes = event_costs(users)
        costs = f"{plain:.1f} µs", f"{compiled:.2f} µs", f"{plain / compiled:.0f}x"
        rows.append((users, f"{retunes:.2f}", *costs))
    headings = "`k_max`", "retunes an event", "SimPy", "simulator", "ratio"
    print_markdown("An event", headings, rows)
    rows = [
        (links, users, f"{megabytes(links, users):.0f} MB")
        for links, users in ((40, 5000), (10_000, 20))
    ]
    print_markdown("Memory", ("links", "users on each", "memory"), rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    print_efficiency(parser.parse_args().folder)
    print_costs()


if __name__ == "__main__":
    main()
