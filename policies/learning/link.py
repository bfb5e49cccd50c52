"""Link sharing as a learning problem (thesis, 4.4 to 4.6).

A step runs from one arrival or departure to the next. The after-state is (users, channels, tokens)
at a load level. Its row is the users, its column the slack, and its layer the level and tokens.
k_max has the last column to itself: it is the one count that never forces another change.

The reward is that of `solver.model`, less what an update at every event would earn. No decision
affects that part, so leaving it out changes no policy and removes most of the noise.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from headend.compiled import kernel
from headend.errors import InputError
from headend.policies.learning import learner as learning
from headend.policies.learning.learner import (
    PARTS,
    Learner,
    Transition,
    back_up,
    choose,
    explores,
    learn,
    offer,
)
from headend.policies.learning.settings import LearnerSettings
from headend.policies.learning.values import Place, Values, axis, value_at, value_at_knot, zeros
from headend.policies.solver import model as problem
from headend.policies.solver.model import Model, reward_rate
from headend.policies.terms import Terms

MAX_WEIGHTS = 20_000_000
_SMALL_LINK = 20
_HORIZON_TOKENS = 10


class LinkProblem(NamedTuple):
    """What the learner knows: the link's terms, and nothing of its traffic."""

    k_min: int
    k_max: int
    bucket: int
    refill: float
    """Tokens a second."""
    channel_time: bool
    token_states: int


class AfterState(NamedTuple):
    level: int
    users: int
    channels: int
    tokens: int


def new_learner(
    terms: Terms, objective: str, levels: int, settings: LearnerSettings
) -> tuple[LinkProblem, Learner]:
    k_min, k_max, top = terms.k_min, terms.k_max, terms.k_max - terms.k_min
    token_states = min(settings.token_states or terms.bucket, terms.bucket)
    users, slack = list(range(k_max + 1)), list(range(top + 1))
    if settings.approximates(large=k_max > _SMALL_LINK):
        # Values bend sharply at small slack, and along users only on the scale of their spread.
        users = [0, k_min, k_max, *(int((0.4 * i) ** 2) for i in range(int(k_max**0.5 / 0.4)))]
        slack = [0, max(top - 1, 0), top, *(s for i in range(40) if (s := int(1.25**i)) < top)]
    layers = levels * (token_states + 1)
    if layers * len(users) * len(slack) > MAX_WEIGHTS:
        raise InputError(
            f"That makes more than {MAX_WEIGHTS:,} values to learn. "
            "Use `values='approximation'`, or fewer `token_states=` or `levels=`."
        )
    link = LinkProblem(
        k_min, k_max, terms.bucket, terms.refill, objective == "channel-time", token_states
    )
    values = zeros(layers, axis(users), axis(slack))
    return link, Learner.of(settings, values, levels, _HORIZON_TOKENS / terms.refill)


@kernel(inline="always")
def _layer(link: LinkProblem, level: int, tokens: int) -> int:
    return level * (link.token_states + 1) + min(tokens, link.token_states)


@kernel(forceinline=True)
def _place(link: LinkProblem, state: AfterState) -> Place:
    slack = state.channels - max(state.users, link.k_min)
    column = link.k_max - link.k_min if state.channels == link.k_max else slack
    return Place(_layer(link, state.level, state.tokens), state.users, column)


@kernel(forceinline=True)
def _targets(link: LinkProblem, values: Values, users: int) -> int:
    """How many knots of slack lie below k_max. The best move is to one of them, or to k_max."""
    room = link.k_max - max(users, link.k_min)
    return int(values.columns.below[room - 1]) + 1 if room else 0


@kernel(*PARTS, forceinline=True)
def _best(link: LinkProblem, values: Values, state: AfterState) -> tuple[int, float]:
    """The best channel count that the bucket allows, and its value."""
    floor = max(state.users, link.k_min)
    found, most = state.channels, -math.inf
    if state.channels >= floor:
        most = value_at(values, _place(link, state))
        if state.tokens < 2:
            return found, most
    layer, knots = _layer(link, state.level, state.tokens - 1), values.columns.knots
    for knot in range(_targets(link, values, state.users) if state.tokens >= 2 else 0):
        value = value_at_knot(values, layer, state.users, knot)
        if value > most:
            found, most = floor + knots[knot], value
    value = value_at_knot(values, layer, state.users, len(knots) - 1)
    return (link.k_max, value) if value > most else (found, most)


@kernel(forceinline=True)
def _moved(state: AfterState, channels: int) -> AfterState:
    tokens = state.tokens - (channels != state.channels)
    return AfterState(state.level, state.users, channels, tokens)


@kernel(learning, *PARTS)
def _explore(
    link: LinkProblem, learner: Learner, state: AfterState, draw: float, rng: Generator
) -> int:
    """The actions are a move to each knot, a move to k_max, and no change if the users fit."""
    floor, knots = max(state.users, link.k_min), learner.values.columns.knots
    targets = _targets(link, learner.values, state.users)

    def channels(action: int) -> int:
        if action < targets:
            return floor + knots[action]  # type: ignore[no-any-return]
        return link.k_max if action == targets else state.channels

    count = targets + 1 + (state.channels >= floor)
    for action in range(count):
        offer(learner, action, _place(link, _moved(state, channels(action))), 0.0)
    return channels(choose(learner, count, draw, rng))


@kernel(forceinline=True)
def _random_state(link: LinkProblem, values: Values, near: AfterState, draw: float) -> AfterState:
    """An after-state with the same users and level, drawn evenly over knots and token states.

    One `draw` serves for each choice in turn, since the fraction that a choice leaves is uniform.
    """
    targets, knots = _targets(link, values, near.users), values.columns.knots
    draw *= targets + 1
    knot, channels = int(draw), link.k_max
    draw -= knot
    if knot < targets:
        draw *= knots[knot + 1] - knots[knot]
        channels = min(max(near.users, link.k_min) + knots[knot] + int(draw), link.k_max - 1)
        draw -= int(draw)
    fewest, most = int(channels < link.k_max), min(link.token_states + 1, link.bucket)
    return AfterState(near.level, near.users, channels, fewest + int(draw * (most + 1 - fewest)))


@kernel(problem, forceinline=True)
def _reward(link: LinkProblem, state: AfterState) -> float:
    model = Model(link.k_min, link.k_max, link.bucket, 0.0, 0.0, link.channel_time)
    ideal = reward_rate(model, state.users, max(state.users, link.k_min))
    return reward_rate(model, state.users, state.channels) - ideal


@kernel(learning, problem, *PARTS, _nrt=False)
def learn_from(
    link: LinkProblem,
    learner: Learner,
    state: AfterState,
    times: NDArray[np.float64],
    users: NDArray[np.int64],
    levels: NDArray[np.int64],
    rng: Generator,
) -> AfterState:
    """Take a step to each event after the first, and return the last after-state."""
    values, greedy = learner.values, False
    # Tokens come as a Poisson stream. A steady bucket's fractions would be a hidden state, which
    # makes for worse tables.
    wait = rng.standard_exponential()
    for event in range(1, len(times)):
        time, level, present = times[event] - times[event - 1], levels[event], users[event]
        wait -= time * link.refill
        # Steps skip the refills, at which the daemon also decides. Charging a silent night in full
        # to the count that it began with would be wrong, and would outweigh every other step.
        time = min(time, link.bucket / link.refill)
        earned = 0
        while wait < 0:
            earned += 1
            wait = (wait if earned < link.bucket else 0.0) + rng.standard_exponential()
        for rehearsals_left in range(learner.rehearsals, -1, -1):
            start = _random_state(link, values, state, rng.random()) if rehearsals_left else state
            tokens = min(start.tokens + earned, link.bucket)
            reached = AfterState(level, present, start.channels, tokens)
            channels, best = _best(link, values, reached)
            step = Transition(start.level, _reward(link, start) * time, time, best)
            if rehearsals_left:
                back_up(learner, _place(link, start), step)
            else:
                learn(learner, _place(link, start), step, 0.0, greedy)
        chosen, draw = channels, rng.random()
        if reached.tokens >= 2 and explores(learner, draw):
            chosen = _explore(link, learner, reached, draw, rng)
        state, greedy = _moved(reached, chosen), chosen == channels
    return state
