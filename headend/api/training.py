"""Makes a link's policy: solved for a load or fitted to a log, and by any other method after.

Fitting and learning are imported where they are used, which keeps the exact solver quick to start.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast, get_args

from headend.api.traffic import Load, Log
from headend.controller.config.settings import Config, ConfigSource, read
from headend.errors import InputError, check_choice, check_range
from headend.files import AnyPath, check_chart_name, check_outputs
from headend.policies import policy_file
from headend.policies.learning.settings import LearnerSettings, Method, Planner, Rule
from headend.policies.policy import MAX_LEVELS, Estimator, Header, Level, Policy
from headend.policies.solver.iteration import MAX_STATES, count_states
from headend.policies.solver.model import Model
from headend.policies.solver.training import spaced_loads, train_exact
from headend.progress import StageProgress, silent, stage
from headend.simulator.traffic import Trace

if TYPE_CHECKING:
    from headend.simulator.fitting.fit import HeldOut
    from headend.simulator.learning import Training

Objective = Literal["bandwidth", "channel-time"]


@dataclass(frozen=True, eq=False)
class TrainedPolicy(Policy):
    """A policy, with what was measured in making it."""

    held_out: "HeldOut | None"
    """For a fit to a log: how it scored on the halves that it had not seen."""
    retraining: "Training | None"
    """For a method other than the exact one: its score beside the exact policy's."""
    path: Path | None
    """The file that it was saved in."""
    previous: Path | None
    """Where the file that it replaced was kept."""


def train(
    config: ConfigSource | Config,
    traffic: Load | Log,
    *,
    link: str | None = None,
    levels: int | None = None,
    method: Method | LearnerSettings = "exact",
    objective: Objective = "bandwidth",
    memory: float | None = None,
    gain: float | None = None,
    hysteresis: float | None = None,
    save: bool | AnyPath = False,
    plot: AnyPath | None = None,
    progress: StageProgress = silent,
) -> TrainedPolicy:
    """Make a link's policy. No file is written unless `save` or `plot` asks for one.

    Args:
        config: A configuration file, or a mapping with the same keys.
        traffic: A load, which must state its `holding`, or a log to fit to.
        link: Which entry of `links`, if there are several.
        levels: How many tables to spread across the range of loads.
        method: How tables are made: by name, or a learner's settings in full.
        objective: The most bandwidth for users, or the least channel time.
        memory: The load estimate's memory, in mean stays.
        gain: Selects the fixed-gain Robbins-Monro estimate instead, such as 0.01.
        hysteresis: 0 takes the nearest level; 1 switches only on reaching the next.
        save: True writes the link's own policy file, and a path writes that one.
        plot: A chart to draw, of a learner's learning curve.
        progress: Called with the name of each stage and the share of it that is done.
    """
    settings = config if isinstance(config, Config) else read(config)
    entry, chosen = settings.pick(link), _method(method)
    if entry.per_user:
        raise InputError(
            f"{settings.path}: links.{entry.name} is a per-user link, which runs on the built-in "
            "table and needs no training. Score it with `headend simulate`."
        )
    if save is True and entry.policy is None:
        raise InputError(
            f"{settings.path}: links.{entry.name} has no policy, so it runs on the built-in tables "
            "and needs no training. To train it anyway, add a line such as `policy: link.npz`."
        )
    if save is True and entry.policy in settings.policies:
        raise InputError("The link's `policy` is an object, not a file. Give a path to save it in.")
    path = None
    if save:
        path = entry.policy if save is True else Path(save)
    check_chart_name(plot)
    check_outputs([path, plot], (settings.path, traffic.path))
    check_range("levels", levels, 1, MAX_LEVELS)
    check_choice("objective", objective, get_args(Objective))
    if plot and not isinstance(chosen, LearnerSettings):
        raise InputError("`plot=` draws a learning curve. To draw a table, use `headend show`.")
    given = {"memory": memory, "gain": gain, "hysteresis": hysteresis}
    fixed = {key: float(value) for key, value in given.items() if value is not None}
    try:
        estimator = Estimator(**fixed)
    except ValueError as error:
        raise InputError(f"{error}.") from error

    terms, stays = entry.terms, traffic.traffic(seconds=math.inf)
    held_out = retraining = None
    policy: Policy | Header
    if isinstance(stays, Trace):
        from headend.simulator.fitting.fit import fit

        if objective != "bandwidth":
            raise InputError("A log fits tables for bandwidth. For channel time, give a `load=`.")
        policy, held_out = fit(terms, stays, levels, fixed, stage(progress, "Fitting"))
    else:
        loads = spaced_loads(stays.low, stays.high, levels)
        if chosen != "exact" and count_states(Model.of(terms, 1, 1)) > MAX_STATES:
            at_loads = tuple(map(Level, loads))
            policy = Header(terms, stays.holding, at_loads, estimator, objective=objective)
        else:
            report = stage(progress, "Solving")
            policy = train_exact(terms, stays.holding, loads, estimator, objective, report)
    if chosen != "exact" or isinstance(policy, Header):
        from headend.simulator.learning import draw_curve, retrain

        retraining = retrain(policy, stays, chosen, bool(plot), stage(progress, "Training"))
        policy, held_out = retraining.policy, None
    previous = policy_file.save(policy, path) if path else None
    if retraining and plot:
        draw_curve(retraining, Path(plot))
    return TrainedPolicy(policy.header, policy.bank, held_out, retraining, path, previous)


def _method(method: Method | LearnerSettings) -> Planner | LearnerSettings:
    if isinstance(method, LearnerSettings):
        return method
    check_choice("method", method, get_args(Method))
    if method in get_args(Rule):
        return LearnerSettings(cast(Rule, method))
    return cast(Planner, method)
