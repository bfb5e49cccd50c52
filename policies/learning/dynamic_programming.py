"""Dynamic programming (thesis, 2.3), for a problem whose model is known.

With V the states' relative values and g the average reward, each method solves V + g = T(V), where

    after = rewards + transitions @ V
    T(V)[row, column] = max(after[row, column], max of after[moves[row]] - price)
"""

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from headend.compiled import kernel
from headend.errors import InputError
from headend.policies.learning.settings import Planner
from headend.policies.learning.values import Floats

Choices = NDArray[np.int64]
"""For each state, the after-state that a policy picks. Both are numbered row by row."""

_TOLERANCE = 1e-9
_DISCOUNT = 1e-9
"""A discount too small to matter, which keeps a policy with several closed classes solvable."""
_DAMPING = 0.95
"""The aperiodicity transformation: damped sweeps can't cycle on a periodic problem."""
_QUICK_SWEEPS, _MAX_SWEEPS, _MAX_ROUNDS = 3_000, 100_000, 500
_BATCH_WORK, _STABLE_BATCHES, _MAX_BATCHES = 10_000_000, 3, 100


class Process(NamedTuple):
    """States in a grid. A decision stays put for nothing, or pays to go anywhere in one row."""

    rewards: Floats
    """At [row, column]: a step's mean reward from that after-state; -inf if it is not allowed."""
    transitions: sparse.csr_array
    """From after-states to states."""
    moves: NDArray[np.int64]
    """For each row, the row that paying leads to."""
    price: float


def solve_process(process: Process, method: Planner) -> tuple[Choices, Floats]:
    """The policy that a method finds, and its values of after-states.

    `exact` is relative value iteration, finished by policy iteration if it is slow to converge.
    """
    if method == "exact":
        values, converged = value_iteration(process, _QUICK_SWEEPS, relative=True)
        if not converged:
            values = policy_iteration(process, values)
    elif method == "policy-iteration":
        values = policy_iteration(process, np.zeros(process.rewards.size))
    elif method == "asynchronous":
        values = asynchronous(process, np.random.default_rng(0))
    else:
        relative = method == "relative-value-iteration"
        values, converged = value_iteration(process, _MAX_SWEEPS, relative)
        if not converged:
            raise InputError(f"{_MAX_SWEEPS:,} sweeps have not converged. Use `method='exact'`.")
    after = _after(process, values)
    return greedy(after, process.moves, process.price), after


def greedy(after: Floats, moves: NDArray[np.int64], price: float) -> Choices:
    here = np.arange(after.size).reshape(after.shape)
    best = here[moves, after.argmax(axis=1)[moves], None]
    return np.where(after >= after.flat[best] - price, here, best).ravel()


def policy_iteration(process: Process, values: Floats) -> Floats:
    """Starts from the policy that is greedy for `values`."""
    choices = greedy(_after(process, values), process.moves, process.price)
    for _ in range(_MAX_ROUNDS):
        values = _evaluate(process, choices)
        after = _after(process, values)
        best = greedy(after, process.moves, process.price)
        held = _action_values(process, after, choices)
        # The present action stays on a tie, or iteration never ends.
        better = _action_values(process, after, best) > held + _TOLERANCE + 1e-13 * np.abs(held)
        if not better.any():
            break
        choices = np.where(better, best, choices)
    return values


def value_iteration(process: Process, sweeps: int, relative: bool) -> tuple[Floats, bool]:
    """The values, and whether they converged. The relative form holds state 0's at zero."""
    values = np.zeros(process.rewards.size)
    for _ in range(sweeps):
        after = _after(process, values)
        moved = after.max(axis=1)[process.moves, None] - process.price
        change = np.maximum(after, moved).ravel() - values
        if np.ptp(change) < _TOLERANCE * max(1.0, abs(change[0])):
            return values, True
        values += _DAMPING * (change - change[0] if relative else change)
    return values, False


def asynchronous(process: Process, rng: Generator) -> Floats:
    """Jalali and Ferguson's: back up the states on a greedy walk, less the walk's mean reward.

    It needs a state that every policy comes back to, which neither problem has. So each step also
    backs up one state in rotation. The walk goes in batches, each using the last one's mean, and
    ends when the policy has stopped changing.
    """
    matrix, values = process.transitions, np.zeros(process.rewards.size)
    entries = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data
    work = (matrix.nnz // len(values) + 1) * process.rewards.shape[1]
    steps = max(_BATCH_WORK // work, len(values))
    grid = process.rewards, process.moves, float(process.price)
    walk, recent = (0, 0, 0.0), deque[bytes](maxlen=_STABLE_BATCHES)
    for _ in range(_MAX_BATCHES):
        walk = _walk(*grid, values, *entries, *walk, steps, rng)
        recent.append(greedy(_after(process, values), process.moves, process.price).tobytes())
        if recent.count(recent[0]) == _STABLE_BATCHES:
            break
    return values


def stationary_shares(process: Process, choices: Choices) -> Floats:
    """The share of steps spent in each state in the long run, starting from state 0."""
    start, size = np.eye(1, len(choices))[0], len(choices)
    matrix = (1 + _DISCOUNT) * sparse.eye_array(size) - process.transitions[choices]
    visits = splu(matrix.tocsc()).solve(start, "T").clip(0)
    return np.asarray(visits / visits.sum())


def _evaluate(process: Process, choices: Choices) -> Floats:
    """A policy's values. The unknowns are the few after-states that it picks."""
    picked, which = np.unique(choices, return_inverse=True)
    states, size = np.arange(len(choices)), len(picked)
    prices, onward = process.price * (choices != states), process.transitions[picked]
    picks = sparse.csr_array((np.ones(len(states)), (states, which)))
    matrix = (1 + _DISCOUNT) * sparse.eye_array(size, format="csr") - onward @ picks
    # The last value is held at zero, so its column is free to carry the average reward.
    matrix = sparse.hstack((matrix[:, :-1], np.ones((size, 1))))
    after = splu(matrix.tocsc()).solve(process.rewards.flat[picked] - onward @ prices)
    after[-1] = 0.0
    return np.asarray(after[which] - prices)


def _after(process: Process, values: Floats) -> Floats:
    expected: Floats = process.transitions @ values
    return process.rewards + expected.reshape(process.rewards.shape)


def _action_values(process: Process, after: Floats, choices: Choices) -> Floats:
    return np.asarray(after.flat[choices] - process.price * (choices != np.arange(len(choices))))


@kernel()
def _walk(
    rewards: Floats,
    moves: Choices,
    price: float,
    values: Floats,
    starts: Choices,
    reached: Choices,
    probabilities: Floats,
    state: int,
    turn: int,
    average_reward: float,
    steps: int,
    rng: Generator,
) -> tuple[int, int, float]:
    """Returns the walk's state, the state whose `turn` it last was, and the walk's mean reward.

    `starts`, `reached` and `probabilities` are the transitions, as CSR arrays.
    """
    width, flat, total = rewards.shape[1], rewards.ravel(), 0.0
    for _ in range(steps):
        turn = (turn + 1) % len(values)
        for here in (turn, state):
            choice, most, first = here, -np.inf, moves[here // width] * width
            for option in range(-1, width):
                after = here if option < 0 else first + option
                value = flat[after] - (0.0 if option < 0 else price)
                for entry in range(starts[after], starts[after + 1]):
                    value += probabilities[entry] * values[reached[entry]]
                if value > most:
                    choice, most = after, value
            values[here] = most - average_reward
        total += flat[choice] - (price if choice != state else 0.0)
        left = rng.random()
        for entry in range(starts[choice], starts[choice + 1]):
            state, left = reached[entry], left - probabilities[entry]
            if left < 0:
                break
    return state, turn, total / steps
