"""Policy evaluation, by a linear system far smaller than the state space.

Between two moves the link stays in one column, so a column's states can be eliminated. That leaves
few unknowns: the value of each move (n, b), each column's anchor, and the k_max column, which stays
because eliminating its long lines would fill the matrix.
"""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array
from scipy.sparse.linalg import LinearOperator, gmres, spilu, splu

from headend.compiled import kernel
from headend.policies.solver import model as problem
from headend.policies.solver import sweeps
from headend.policies.solver.model import Model, reward_rate
from headend.policies.solver.sweeps import DISCOUNT_RATE, Floats, Iterate, anchor, rates, start

Ints = NDArray[np.int32]

_NEGLIGIBLE = 1e-15
_DIRECT_ENTRIES = 40_000
"""Beyond this, GMRES with incomplete factors is several times quicker than exact ones."""


def evaluate(model: Model, iterate: Iterate) -> float:
    """Set the iterate's values to those of its actions, and return their average reward."""
    states, moves, tops, anchors = _unknowns(model, iterate)
    entries, columns, rows, rewards = _equations(model, iterate, states, moves, tops, anchors)
    matrix = csr_array((entries, columns, rows), shape=(len(rewards), len(rewards))).tocsc()
    values = _solve(matrix, rewards)
    n, k, b = states.T
    iterate.kept[b, k * (k + 1) // 2 + n] = values[:-1]
    iterate.moved[:] = values[moves]
    average = float(values[-1])
    sweeps.relax(model, iterate, average, improve=False)
    return average


def _solve(matrix: csc_array, rewards: Floats) -> Floats:
    # The unknowns are numbered along n, which fills less than any order that SuperLU finds.
    order = {"permc_spec": "NATURAL", "diag_pivot_thresh": 0.1}
    if matrix.nnz > _DIRECT_ENTRIES:
        with suppress(RuntimeError):  # incomplete factors can be singular
            factors = spilu(matrix, drop_tol=3e-3, fill_factor=5, **order)
            inverse = LinearOperator(matrix.shape, factors.solve, dtype=float)
            values, failed = gmres(matrix, rewards, rtol=1e-12, restart=60, maxiter=3, M=inverse)
            if not failed:
                return np.asarray(values)
    return np.asarray(splu(matrix, **order).solve(rewards))


@kernel(sweeps)
def _unknowns(model: Model, iterate: Iterate) -> tuple[Ints, Ints, Ints, Ints]:
    """Each unknown's state (n, k, b), and the numbers of the moves, k_max states and anchors."""
    k_max, bucket = model.k_max, model.bucket
    states = np.zeros(((k_max + 1) * (2 * bucket + 1), 3), np.int32)
    moves = np.zeros((k_max + 1, bucket + 1), np.int32)
    tops = np.zeros((k_max + 1, bucket + 1), np.int32)
    anchors = np.zeros(k_max + 1, np.int32)
    count, likeliest = 0, anchor(model, k_max, bucket)
    # From both ends towards the load: eliminating against the users' drift gives vanishing pivots.
    for step in range(k_max + 1):
        n = step if step < likeliest else k_max - (step - likeliest)
        for b in range(1, bucket + 1):
            states[count, 0], states[count, 1], states[count, 2] = n, iterate.targets[n, b], b - 1
            moves[n, b] = count
            count += 1
            if iterate.keep[b, start(k_max) + n]:
                states[count, 0], states[count, 1], states[count, 2] = n, k_max, b
                tops[n, b] = count
                count += 1
        tops[n, 0] = moves[n, 1]
        for k in range(max(n, model.k_min), k_max):
            if n == anchor(model, k, bucket) and iterate.keep[bucket, start(k) + n]:
                states[count, 0], states[count, 1], states[count, 2] = n, k, bucket
                anchors[k] = count
                count += 1
    return states[:count], moves, tops, anchors


@kernel(problem, sweeps)
def _equations(
    model: Model, iterate: Iterate, states: Ints, moves: Ints, tops: Ints, anchors: Ints
) -> tuple[Floats, Ints, Ints, Floats]:
    """One sparse row for each unknown: value = reward - average * time + the next unknown's value.

    From its state, the probability of being at each n is carried through the column, one bucket
    level at a time, until nearly all of it has reached other unknowns.
    """
    count, size = len(states), model.k_max + 3
    entries, columns = np.empty(16 * count), np.empty(16 * count, np.int32)
    rows, rewards = np.zeros(count + 2, np.int32), np.zeros(count + 1)
    probability, refilled = np.zeros(size), np.zeros(size)
    stay = np.zeros(size)
    used = 0
    for row in range(count):
        room = used + size * (model.bucket + 1)
        if room > len(entries):
            entries = np.concatenate((entries, np.empty(room)))
            columns = np.concatenate((columns, np.empty(room, np.int32)))
        first, k, tokens = states[row, 0], states[row, 1], states[row, 2]
        up, down, refill = rates(model, first, tokens)
        time = 1 / (up + down + refill + DISCOUNT_RATE)
        reward = reward_rate(model, first, k) * time
        low, high = max(first - 1, 0), min(first + 1, model.k_max)
        probability[low] += down * time
        probability[high] += up * time
        refilled[first] = refill * time
        for b in range(tokens, model.bucket + 1):
            keep, anchored = iterate.keep[b, start(k) :], anchor(model, k, b)
            free = k if k < model.k_max else -1  # states up to here can be eliminated
            while 0 < low <= free and keep[low] and low != anchored:
                low -= 1
            while high <= free and keep[high] and high != anchored:
                high += 1
            # The time spent at each n solves the transpose of the line's tridiagonal equations.
            rising, inflow = 0.0, 0.0
            for n in range(low, high + 1):
                up, down, refill = rates(model, n, b)
                probability[n] += inflow
                passes = n <= free and keep[n] and n != anchored
                stay[n] = 1 / (up + down * (1 - rising) + refill + DISCOUNT_RATE) if passes else 0.0
                rising, inflow = up * stay[n], up * stay[n] * probability[n]
            falling, left = 0.0, 0.0
            for n in range(high, low - 1, -1):
                up, down, refill = rates(model, n, b)
                spent = (probability[n] + falling) * stay[n]
                if stay[n]:
                    time += spent
                    reward += spent * reward_rate(model, n, k)
                else:
                    reached = probability[n] + falling
                    if reached > _NEGLIGIBLE:
                        entries[used], columns[used] = -reached, moves[n, b]
                        if n <= k and keep[n]:
                            columns[used] = tops[n, b] if k == model.k_max else anchors[k]
                        used += 1
                falling = spent * down
                probability[n], refilled[n] = refilled[n] + spent * refill, 0.0
                left += probability[n]
            if left < _NEGLIGIBLE:
                break
        probability[low : high + 1] = 0.0
        entries[used], columns[used] = 1.0, row
        entries[used + 1], columns[used + 1] = time, count
        used += 2
        rows[row + 1], rewards[row] = used, reward
    # The last unknown is the average reward. Values are relative, so the last row sets one to zero.
    entries[used], columns[used] = 1.0, moves[anchor(model, model.k_max, model.bucket), 2]
    rows[count + 1] = used + 1
    return entries[: used + 1], columns[: used + 1], rows, rewards
