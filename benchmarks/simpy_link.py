"""The baseline for simulation speed: a link in SimPy, with callbacks, its quickest style."""

import random
import time

import simpy

from headend.policies.bucket import permit, refilled, token_state
from headend.policies.table import look_up

LOAD, HOLDING, K_MAX = 84.01, 1 / 0.00555, 100


class Link:
    """Poisson arrivals and exponential stays. With `rules`, one table also sets the channels."""

    def __init__(self, rules=None, seed=0):
        self.env, self.rules = simpy.Environment(), rules
        self.draw = random.Random(seed).expovariate
        self.users = self.events = self.updates = 0
        self.channels, self.tokens = K_MAX, float(rules.bucket) if rules else 0.0
        self.last = self.used = 0.0
        self.env.timeout(0).callbacks.append(self.arrive)

    def arrive(self, _):
        self.env.timeout(self.draw(LOAD / HOLDING)).callbacks.append(self.arrive)
        admitted = self.users < K_MAX
        if admitted:
            self.env.timeout(self.draw(1 / HOLDING)).callbacks.append(self.depart)
        self.change(admitted)

    def depart(self, _):
        self.change(-1)

    def change(self, step):
        now, rules = self.env.now, self.rules
        elapsed, self.last = now - self.last, now
        self.used += elapsed * self.users / self.channels
        self.users += step
        self.events += 1
        if rules:
            tokens = self.tokens = refilled(self.tokens, elapsed, rules.refill, rules.bucket)
            wanted = look_up(rules.bank, 0, self.users, token_state(tokens), self.channels, K_MAX)
            wanted = permit(wanted, self.channels, max(self.users, rules.k_min), K_MAX, tokens)
            if wanted != self.channels:
                self.channels, self.tokens, self.updates = wanted, tokens - 1, self.updates + 1


def events_per_second(rules=None, hours=30, repeats=3):
    """Arrivals and departures handled in a second of CPU time, at best.

    Without `rules` the link only counts its users, which is the least that a SimPy model can do.
    """
    if rules:
        rules = rules.uncompiled()
    rates = []
    for seed in range(repeats):
        link, began = Link(rules, seed), time.process_time()
        link.env.run(until=hours * 3600)
        rates.append(link.events / (time.process_time() - began))
    return max(rates)
