"""Solves the problem by any method, and sets the result beside the optimum and a constant rate."""

from collections.abc import Sequence
from dataclasses import dataclass

from headend.parallel import in_parallel
from headend.policies.learning.planning import plan
from headend.policies.learning.settings import LearnerSettings, Planner
from headend.progress import Progress, silent
from headend.simulator.studies.video.learning import learned_policy
from headend.simulator.studies.video.model import video_process
from headend.simulator.studies.video.problem import Policy, Problem, as_policy
from headend.simulator.studies.video.scoring import Score, score
from headend.simulator.studies.video.sources import Source


@dataclass(frozen=True)
class Result:
    problem: Problem
    policy: Policy
    score: Score
    exact: Score
    """The score of the policy that is optimal for the model."""


def solve(
    problem: Problem, source: Source, method: Planner | LearnerSettings, progress: Progress = silent
) -> Result:
    exact = policy = _planned_policy(problem, source, "exact")
    if isinstance(method, LearnerSettings):
        policy = learned_policy(problem, source, method, progress)
    elif method != "exact":
        policy = _planned_policy(problem, source, method)
    return Result(problem, policy, score(problem, source, policy), score(problem, source, exact))


def sweep(
    problems: Sequence[Problem],
    source: Source,
    method: Planner | LearnerSettings,
    progress: Progress = silent,
) -> list[Result]:
    return in_parallel(
        lambda problem, part: solve(problem, source, method, part), problems, progress
    )


def _planned_policy(problem: Problem, source: Source, method: Planner) -> Policy:
    choices, _ = plan(video_process(problem, source)[0], method)
    return as_policy(problem, choices)
