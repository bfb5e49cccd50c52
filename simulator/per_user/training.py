"""Trains the per-user table, on generated traffic alone.

    python -m headend.simulator.per_user.training

An evolution strategy plays each of many random links with a perturbed table and with its opposite,
and follows the difference in log waste. A link moves the rows near its own level and size most, so
the table stays smooth.
"""

import math
from typing import NamedTuple

import numpy as np

from headend.files import atomic_write
from headend.policies.per_user import table as t
from headend.policies.per_user.terms import PerUserRules, Rates, UserClass
from headend.policies.terms import Terms
from headend.simulator.per_user.chunks import Chunk
from headend.simulator.per_user.replay import PerUserReplay
from headend.simulator.traffic import HOUR, Floats

_ROUNDS = {"continuous": 750, "steps": 300}
_TRIALS, _NOISE, _STEP, _DECAY = 24, 0.18, 0.04, 0.05
_NEGLIGIBLE = 0.002
"""Added to the waste before its log is taken, so that nearly perfect links don't lead."""
_QUIET_WORTH = 3e-5
"""Of a token, at the top level. With it, rates settle within 3% of the fair shares."""
_QUIET_PRICE = 0.9
"""At the full price, a small raise would gain nothing, and capacity would lie unused."""
_REACH = 3.0
"""How far, in levels and sizes, the rows are that a link informs."""
_MINIMUM = 1e6

# For each row of the table.
_LEVEL, _STATE, _SIZE = np.indices(t.SHAPE[:3]).reshape(3, -1)
_TOKENS_AN_ARRIVAL = t.LOWEST_LEVEL * t.LEVEL_RATIO**_LEVEL
_TOKENS = np.linspace(-1.8, 0.8, t.TOKEN_STATES)[_STATE]
"""The spare tokens, on a scale whose zero is near half of the most."""


class Trial(NamedTuple):
    rules: PerUserRules
    chunk: Chunk

    def waste(self, table: Floats) -> float:
        replay = PerUserReplay(self.rules._replace(table=table.ravel()), 0.0)  # type: ignore[arg-type]
        for _ in replay.run(self.chunk):
            pass
        return 1 - replay.fair_efficiency

    def offsets(self) -> Floats:
        """How far each row is from this link's usual level, and from its usual size."""
        level = math.log(self.rules.refill * HOUR / t.LOWEST_LEVEL, t.LEVEL_RATIO)
        size = t.size_of(int(np.median(_present(self.chunk.start, self.chunk.end))))
        return np.array([_LEVEL - level, _SIZE - size]) / _REACH


def table_of(x: Floats, steps: bool) -> Floats:
    """The table for unbounded parameters, one for each setting and row. Zeros give a plain rule.

    Margins shrink as tokens grow plentiful, to none at the top level, where a quiet link settles.
    """
    margin = np.where(_LEVEL < t.LEVELS - 1, 1 / np.sqrt(1 + _TOKENS_AN_ARRIVAL), 0.0)
    rows = np.empty_like(x)
    rows[t.USERS_MARGIN] = margin * x[t.USERS_MARGIN]
    rows[t.GROWTH_MARGIN] = margin * x[t.GROWTH_MARGIN]
    rows[t.FADE_MARGIN] = 1.3 * (margin > 0) / (1 + np.exp(2 * _TOKENS - 2 * x[t.FADE_MARGIN]))
    aims = {t.FIRST_AIM: 0.5, t.RAISE_AIM: 0.7, t.CUT_AIM: 0, t.FADE_AIM: 0}
    for setting, start in {t.PRICE: -1.3, **aims}.items():
        rows[setting] = np.exp(0.5 * margin * (start + x[setting]))
    for setting, start in {t.SURPLUS: -1, t.EVEN_SPLIT: 0.5, t.LEAST_CUT: -2}.items():
        rows[setting] = np.minimum(2 * margin, 1) / (1 + np.exp(-start - 2 * x[setting]))
    if steps:  # a step is a long way, and at the full price few would ever be taken
        rows[t.PRICE] = margin * np.exp(x[t.PRICE])
    for setting in (t.RAISE_GAIN, t.CUT_GAIN):
        worth = 0.8 / (1 + _TOKENS_AN_ARRIVAL) ** 1.5 * np.exp(2 * x[setting] - 2 * _TOKENS)
        rows[setting] = np.maximum(worth, 1e-4)
    rows[t.SCARCITY] = 0.6 * margin * np.exp(2 * x[t.SCARCITY])
    rows[t.RESERVE_PRICE] = margin * (0.5 + x[t.RESERVE_PRICE])
    rows[t.RESERVE_SPAN] = np.exp(x[t.RESERVE_SPAN])
    return np.ascontiguousarray(rows.T).reshape(t.SHAPE)


def random_trial(random: np.random.Generator, steps: bool) -> Trial:
    """A link and its traffic, with a mean stay of an hour. Some have classes, and some fade."""

    def between(low: float, high: float) -> float:
        return math.exp(random.uniform(math.log(low), math.log(high)))

    peak = between(4, 150) if random.random() < 0.9 else between(150, 600)
    budget = between(0.25, 25)
    # Poisson arrivals at the peak rate are thinned by a daily wave, and by quiet spells.
    cycle, sharpness, night = between(3, 400), between(0.5, 6), random.random() ** 3
    start = np.cumsum(random.exponential(1 / peak, int(max(2500, 30 * peak) * (1 + sharpness / 4))))
    wave = np.sin(np.pi * (start / cycle + random.random())) ** 2
    keep = night + (1 - night) * wave**sharpness
    spells = (start / between(0.3, 5)).astype(int)
    keep *= 1 - 0.7 * random.random() ** 2 * random.random(spells[-1] + 1)[spells]
    start = start[random.random(len(start)) < keep]
    if len(start) < 2:  # the run lay wholly in a night
        return random_trial(random, steps)
    spread = random.uniform(0.4, 1.3)
    end = start + random.lognormal(-(spread**2) / 2, spread, len(start))
    # A link of about that size, on which a few may be refused.
    k_max = int(_present(start, end).max() * between(0.95, 2)) + 2
    k_min = min(int(random.choice([1, 2, 2, 4, 1 + k_max // 10])), k_max // 2)
    capacity, most = k_max * _MINIMUM, k_max * _MINIMUM / k_min
    ratio = random.choice([2, 2, 1.5])
    ladder = _MINIMUM * ratio ** np.arange(int(math.log(most / _MINIMUM, ratio) + 1e-9) + 1)
    weights = [between(1, 3), between(2, 8)] if random.random() < 0.3 else []
    classes = {str(weight): UserClass(weight) for weight in weights}
    rates = Rates(_MINIMUM, most, tuple(ladder) if steps else (), classes)
    terms = Terms(capacity, k_min, k_max, budget, int(random.choice([4, 10, 10, 10, 10, 20])))
    group = random.integers(len(weights) + 1, size=len(start), dtype=np.int32).astype(np.int64)
    changes = 0  # of the capacity, which walks at random among four depths
    if random.random() < 0.2:
        changes = int(min(start[-1] * budget * between(0.03, 6), len(start)))
    times = np.sort(random.uniform(0, start[-1], changes))
    depth = np.abs((np.cumsum(random.choice([-1, 1], changes)) + 3) % 6 - 3)
    faded = capacity * (1 - between(0.08, 0.25) * depth)
    chunk = Chunk(start * HOUR, end * HOUR, group, times * HOUR, faded, start[-1] * HOUR)
    return Trial(PerUserRules.of(terms, rates), chunk)


def _present(start: Floats, end: Floats) -> Floats:
    """The users at each arrival."""
    return np.arange(1.0, len(start) + 1) - np.sort(end).searchsorted(start)


def _gradient(x: Floats, steps: bool, random: np.random.Generator) -> Floats:
    """Of log waste, scaled so that its noise is alike in every row."""
    slopes, noises, nearness = [], [], []
    for _ in range(_TRIALS):
        trial = random_trial(random, steps)
        offsets = trial.offsets()
        by_tokens = np.ones_like(_TOKENS), 0.8 * _TOKENS, 0.8 * np.maximum(_TOKENS, 0) ** 2
        shapes = np.vstack((*by_tokens, 0.6 * np.tanh(offsets)))
        noise = random.standard_normal((t.SETTINGS, len(shapes))) @ shapes
        up, down = (trial.waste(table_of(x + side * noise, steps)) for side in (_NOISE, -_NOISE))
        slopes.append(math.log((up + _NEGLIGIBLE) / (down + _NEGLIGIBLE)))
        noises.append(noise)
        nearness.append(np.exp(-(offsets**2).sum(axis=0) / 2))
    most = 2.5 * np.median(np.abs(slopes))
    weights = np.clip(slopes, -most, most)[:, None] * nearness
    weights /= np.linalg.norm(weights, axis=0) + 1e-15
    return np.asarray(np.einsum("tr,tsr->sr", weights, noises))


def train(steps: bool, rounds: int, seed: int = 0) -> Floats:
    """The table, from the mean of the parameters over the last quarter of the rounds."""
    random, averaged = np.random.default_rng(seed), rounds // 4 + 1
    x, total = np.zeros((2, t.SETTINGS, len(_LEVEL)))
    for done in range(rounds):
        x -= _STEP * (1 - 0.9 * done / rounds) * (_gradient(x, steps, random) + _DECAY * x)
        if done >= rounds - averaged:
            total += x
    return with_top_level(table_of(total / averaged, steps))


def with_top_level(table: Floats) -> Floats:
    """Training barely sees the top level, where the waste is negligible, so it is set here.

    While the pool is nearly full, tokens are cheap and rates settle at the fair shares. Otherwise
    the link is too busy to afford that, and it acts as at the level below.
    """
    table[-1, :-1] = table[-2, :-1]
    table[-1, -1, :, [t.RAISE_GAIN, t.CUT_GAIN]] = _QUIET_WORTH
    table[-1, -1, :, t.PRICE] *= _QUIET_PRICE
    return table


def main() -> None:
    steps = train(True, _ROUNDS["steps"]).astype(np.float16)
    continuous = train(False, _ROUNDS["continuous"]).astype(np.float16)
    with atomic_write(t.PATH) as file:
        np.savez_compressed(file, continuous=continuous, steps=steps)


if __name__ == "__main__":
    main()
