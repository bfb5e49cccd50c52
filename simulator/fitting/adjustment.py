"""Improves tables on the log itself, by stretching their bands.

A real log has bursts, ramps and stays that the model lacks. A log of weeks visits most states too
seldom to learn an action for each, so only a dozen numbers are learned. Each stretches one part of
every band, by a factor that changes smoothly with the tokens, the users and the level.
"""

import math
from concurrent.futures import Executor
from functools import partial

import numpy as np
from msgspec.structs import replace

from headend.compiled import kernel
from headend.policies.policy import Level, Policy
from headend.policies.table import HIGH, LOW, TARGET, Bank
from headend.progress import Progress, silent
from headend.simulator.scoring.sample import Sample
from headend.simulator.traffic import Floats

_ROOM, _SLACK, _EARLY, _MEMORY, _MARGIN, _PARAMETERS = 0, 4, 8, 10, 11, 12
"""Where each part's numbers begin: the target's room above the users, the slack above that, the
room left when the count rises, and the estimator's memory and margin."""

_POPULATION, _WIDEST, _NARROWEST = 24, 0.22, 0.07


def adjust(
    policy: Policy,
    sample: Sample,
    rounds: int,
    keep_memory: bool,
    pool: Executor,
    progress: Progress = silent,
) -> Policy:
    """An evolution strategy: try stretches around the present one, and move towards the best.

    The spread stays wide and the last rounds are averaged, so it settles where a whole
    neighbourhood does well, and not on a lucky point.
    """
    users = np.concatenate([piece.users for piece in sample.pieces])
    peak_users = max(float(np.quantile(users, 0.99)), 1.0)
    stretched = partial(_stretched, policy, peak_users)
    scales = np.ones(_PARAMETERS)
    scales[_MEMORY] = 0 if keep_memory else 2
    weights = np.maximum(np.log(_POPULATION / 2 + 0.5) - np.log(np.arange(1, _POPULATION + 1)), 0)
    random, path = np.random.default_rng(0), [np.zeros(_PARAMETERS)]
    for done, spread in enumerate(np.geomspace(_WIDEST, _NARROWEST, rounds), 1):
        steps = random.standard_normal((_POPULATION // 2, _PARAMETERS)) * scales * spread
        candidates = path[-1] + np.concatenate((steps, -steps))
        scores = np.array(list(pool.map(lambda each: sample.score(stretched(each)), candidates)))
        # Ties are common in a short log, and must pull in no direction.
        ranks = (scores[:, None] < scores).sum(axis=1)
        path.append(np.average(candidates, axis=0, weights=weights[ranks]))
        progress(done / rounds)
    return stretched(np.mean(path[2 * rounds // 3 :], axis=0))


def _stretched(policy: Policy, peak_users: float, parameters: Floats) -> Policy:
    header = policy.header
    memory = min(max(header.estimator.memory * math.exp(parameters[_MEMORY]), 1e-6), 1e6)
    margin = header.estimator.margin * math.exp(parameters[_MARGIN])
    header = replace(
        header,
        # The tables are no longer any model's optimum, so the certificates go.
        levels=tuple(Level(level.load) for level in header.levels),
        estimator=replace(header.estimator, memory=memory, margin=margin),
        method="fitted",
    )
    return Policy(header, _stretch(policy.bank, header.terms.k_min, peak_users, parameters))


@kernel()
def _stretch(bank: Bank, k_min: int, peak_users: float, parameters: Floats) -> Bank:
    levels, k_max, bucket = len(bank), bank.shape[1] - 1, bank.shape[2] - 1
    stretched, by_tokens = bank.copy(), np.empty((bucket + 1, 3))
    for b in range(2, bucket + 1):
        tokens = 2 * math.sqrt((b - 2) / max(bucket - 2, 1)) - 1  # all three run from -1 to 1
        for part, first in enumerate((_ROOM, _SLACK, _EARLY)):
            by_tokens[b, part] = math.exp(parameters[first] + parameters[first + 1] * tokens)
    for level in range(levels):
        load = 2 * (level + 0.5) / levels - 1
        for n in range(k_max + 1):
            users, floor = 2 * math.sqrt(min(n / peak_users, 1.3)) - 1, max(n, k_min)
            room = math.exp(parameters[_ROOM + 2] * users + parameters[_ROOM + 3] * load)
            slack = math.exp(parameters[_SLACK + 2] * users + parameters[_SLACK + 3] * load)
            for b in range(2, bucket + 1):
                low, high = bank[level, n, b, LOW], bank[level, n, b, HIGH]
                target = bank[level, n, b, TARGET]
                new_target = _above(floor, target - floor, room * by_tokens[b, 0], k_max)
                new_high = _above(new_target, high - target, slack * by_tokens[b, 1], k_max)
                new_low = _above(floor, low - floor, by_tokens[b, 2], new_target)
                stretched[level, n, b, LOW], stretched[level, n, b, HIGH] = new_low, new_high
                stretched[level, n, b, TARGET] = new_target
    return stretched


@kernel(inline="always")
def _above(base: int, gap: int, factor: float, most: int) -> int:
    """Counting `base` itself into the gap lets a gap of nothing grow."""
    return int(min(base + max((gap + 1) * factor - 0.5, 0.0), most))
