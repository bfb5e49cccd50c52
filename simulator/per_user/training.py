"""Trains the per-user table, on generated traffic alone.

    python -m headend.simulator.per_user.training

Each setting is a polynomial of the level, the token state and the size. An evolution strategy
moves the coefficients: it plays each of many random links with a perturbation and its opposite,
and follows the difference in log waste.
"""

import argparse
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from headend.files import atomic_write
from headend.policies.per_user import table as t
from headend.policies.per_user.terms import PerUserRules, Rates, UserClass
from headend.policies.terms import Terms
from headend.simulator.per_user.chunks import Chunk
from headend.simulator.per_user.replay import PerUserReplay
from headend.simulator.traffic import Floats

ROUNDS, _TRIALS = 400, 4
_NOISE, _STEP, _DECAY = 0.3, 0.05, 0.03
_NEGLIGIBLE = 0.003
"""Added to the waste before its log is taken, so that nearly perfect links don't lead."""
_MINIMUM = 1e6


class Trial(NamedTuple):
    rules: PerUserRules
    chunk: Chunk

    def waste(self, table: Floats) -> float:
        replay = PerUserReplay(self.rules._replace(table=table.ravel()), 0.0)  # type: ignore[arg-type]
        for _ in replay.run(self.chunk):
            pass
        return 1 - replay.fair_efficiency


def _features() -> tuple[Floats, Floats]:
    """For each row, the polynomial's terms, and the tokens for each arrival."""
    axes = (np.linspace(-1, 1, count) for count in t.SHAPE[:3])
    level, tokens, size = (axis.ravel() for axis in np.meshgrid(*axes, indexing="ij"))
    plenty = t.LOWEST_LEVEL * t.LEVEL_RATIO ** ((level + 1) / 2 * (t.LEVELS - 1))
    level, tokens, size = 1.5 * level + 0.3, 1.3 * tokens - 0.5, 1.5 * size + 0.2
    products = level * tokens, level * size, tokens * size, level**2, tokens**2, size**2
    terms = np.ones_like(level), level, tokens, size, *(each / 2 for each in products)
    return np.column_stack((*terms, np.maximum(tokens, 0) ** 4)), plenty


_TERMS, _PLENTY = _features()


def table_of(coefficients: Floats, steps: bool) -> Floats:
    """All zeros give a plain rule. Margins shrink as tokens grow plentiful, to none at the top."""
    x = coefficients @ _TERMS.T
    margin = np.where(_PLENTY[-1] > _PLENTY, 1 / np.sqrt(1 + _PLENTY), 0.0)
    rows = np.empty_like(x)
    rows[t.PAD] = margin * x[t.PAD]
    rows[t.DRIFT] = margin * x[t.DRIFT]
    for setting in (t.PRICE, t.FIRST, t.RAISE, t.CUT, t.SHED):
        rows[setting] = np.exp(0.5 * margin * x[setting])
    for setting, start in ((t.CAUTION, -1), (t.SURPLUS, -1), (t.BLEND, 0), (t.DEPTH, -2)):
        rows[setting] = np.minimum(2 * margin, 1) / (1 + np.exp(-start - 2 * x[setting]))
    if steps:  # a step is a long way, and at the full price few would ever be taken
        rows[t.PRICE] = margin * np.exp(x[t.PRICE])
    for setting in (t.RAISE_GAIN, t.CUT_GAIN):
        worth = 0.4 / (1 + _PLENTY) ** 1.5 * np.exp(2 * x[setting] - 2 * _TERMS[:, 2])
        rows[setting] = np.maximum(worth, 1e-4)
    return np.ascontiguousarray(rows.T).reshape(t.SHAPE)


def random_trial(random: np.random.Generator, steps: bool) -> Trial:
    """A link and its traffic, with a mean stay of an hour."""

    def between(low: float, high: float) -> float:
        return math.exp(random.uniform(math.log(low), math.log(high)))

    peak, budget = (
        between(3, 100) if random.random() < 0.9 else between(100, 500),
        between(0.25, 16),
    )
    cycle, sharpness, night = between(3, 400), between(0.5, 6), random.random() ** 3
    start = np.cumsum(random.exponential(1 / peak, int(max(1500, 25 * peak) * (1 + sharpness / 4))))
    wave = np.sin(np.pi * (start / cycle + random.random())) ** 2
    keep = night + (1 - night) * wave**sharpness
    spells = (start / between(0.3, 5)).astype(int)
    keep *= 1 - 0.7 * random.random() ** 2 * random.random(spells[-1] + 1)[spells]
    start = start[random.random(len(start)) < keep]
    spread = random.uniform(0.4, 1.3)
    end = start + random.lognormal(-(spread**2) / 2, spread, len(start))
    present = np.arange(1, len(start) + 1) - np.sort(end).searchsorted(start)
    k_max = int(present.max() * between(0.95, 2)) + 2
    k_min = min(int(random.choice([1, 2, 2, 4, 1 + k_max // 10])), k_max // 2)
    capacity, most = k_max * _MINIMUM, k_max * _MINIMUM / k_min
    ratio = random.choice([2, 2, 1.5])
    ladder = _MINIMUM * ratio ** np.arange(int(math.log(most / _MINIMUM, ratio) + 1e-9) + 1)
    weights = [between(1, 3), between(2, 8)] if random.random() < 0.25 else []
    classes = {str(weight): UserClass(weight) for weight in weights}
    rates = Rates(_MINIMUM, most, tuple(ladder) if steps else (), classes)
    terms = Terms(capacity, k_min, k_max, budget, int(random.choice([4, 10, 10, 10, 10, 20])))
    group = random.integers(len(weights) + 1, size=len(start), dtype=np.int32)
    changes = int(start[-1] * between(0.03, 3)) if random.random() < 0.2 else 0
    times = np.sort(random.uniform(0, start[-1], changes))
    depth = np.abs((np.cumsum(random.choice([-1, 1], changes)) + 3) % 6 - 3)
    faded = capacity * (1 - between(0.08, 0.25) * depth)
    chunk = Chunk(start * 3600, end * 3600, group, times * 3600, faded, start[-1] * 3600)
    return Trial(PerUserRules.of(terms, rates), chunk)


def _slopes(trial: Trial, coefficients: Floats, noise: Floats) -> Floats:
    """The rise in log waste along the noise, for one setting at a time."""
    logs = np.empty((t.SETTINGS, 2))
    for setting, side in np.ndindex(logs.shape):
        moved = coefficients.copy()
        moved[setting] += (1 - 2 * side) * _NOISE * noise[setting]
        logs[setting, side] = math.log(
            trial.waste(table_of(moved, bool(trial.rules.steps))) + _NEGLIGIBLE
        )
    return logs[:, 0] - logs[:, 1]


def train(steps: bool, rounds: int = ROUNDS, seed: int = 0) -> Floats:
    """The table, from the mean of the coefficients over the last quarter of the rounds."""
    random = np.random.default_rng(seed)
    coefficients = np.zeros((t.SETTINGS, _TERMS.shape[1]))
    typical, history = np.zeros(t.SETTINGS), []
    for done in range(rounds):
        noises = random.standard_normal((_TRIALS, *coefficients.shape))
        slopes = np.array([_slopes(random_trial(random, steps), coefficients, n) for n in noises])
        typical = 0.9 * typical + 0.1 * np.abs(slopes).mean(axis=0)
        slopes = np.clip(slopes * (1 - 0.9 ** (done + 1)) / (typical + 1e-9), -4, 4)
        gradient = (slopes[..., None] * noises).mean(axis=0)
        step = _STEP * (1 - 0.9 * done / rounds)
        coefficients = coefficients - step * (gradient + _DECAY * coefficients)
        history.append(coefficients)
    return table_of(np.mean(history[-(rounds // 4 + 1) :], axis=0), steps)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the table of per-user links.")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--output", type=Path, default=t.PATH)
    options = parser.parse_args()
    continuous, steps = (train(each, options.rounds).astype(np.float16) for each in (False, True))
    with atomic_write(options.output) as file:
        np.savez_compressed(file, continuous=continuous, steps=steps)


if __name__ == "__main__":
    main()
