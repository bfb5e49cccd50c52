"""Solves the problem by any method, and sets the result beside the optimum."""

from collections.abc import Sequence
from dataclasses import dataclass

from headend.parallel import in_parallel
from headend.policies.learning.dynamic_programming import solve_process
from headend.policies.learning.settings import LearnerSettings, Planner
from headend.progress import Progress, silent
from headend.simulator.studies.video.learning import learned_policy
from headend.simulator.studies.video.model import video_process
from headend.simulator.studies.video.problem import Problem, RatePolicy, as_policy
from headend.simulator.studies.video.scoring import VideoScore, score
from headend.simulator.studies.video.sources import Source


@dataclass(frozen=True)
class VideoResult:
    problem: Problem
    policy: RatePolicy
    score: VideoScore
    exact: VideoScore
    """The score of the policy that is optimal for the model."""


def solve(
    problem: Problem, source: Source, method: Planner | LearnerSettings, progress: Progress = silent
) -> VideoResult:
    exact = policy = _planned_policy(problem, source, "exact")
    if isinstance(method, LearnerSettings):
        policy = learned_policy(problem, source, method, progress)
    elif method != "exact":
        policy = _planned_policy(problem, source, method)
    return VideoResult(
        problem, policy, score(problem, source, policy), score(problem, source, exact)
    )


def sweep(
    problems: Sequence[Problem],
    source: Source,
    method: Planner | LearnerSettings,
    progress: Progress = silent,
) -> list[VideoResult]:
    return in_parallel(
        lambda problem, part: solve(problem, source, method, part), problems, progress
    )


def _planned_policy(problem: Problem, source: Source, method: Planner) -> RatePolicy:
    choices, _ = solve_process(video_process(problem, source)[0], method)
    return as_policy(problem, choices)
