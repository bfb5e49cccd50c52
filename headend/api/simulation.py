"""Scores a link's policy, and its rivals, on a load or a log."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from headend.api.traffic import Load, Log
from headend.controller.config.profiles import load_policy
from headend.controller.config.settings import ConfigSource, read
from headend.files import AnyPath, atomic_write, check_chart_name, check_outputs
from headend.policies.policy import Policy
from headend.progress import StageProgress, silent, stage
from headend.simulator.scoring import score
from headend.simulator.scoring.comparison import OfflineBound, rival_names, score_rival
from headend.simulator.scoring.observers import DecisionWriter, Timeline
from headend.simulator.scoring.score import Observer, Score

_GIVEN = Path("<policy>")


@dataclass(frozen=True)
class Simulation(Score):
    """The policy's score, with that of each rival that was asked for."""

    rivals: dict[str, Score | OfflineBound]


def simulate(
    config: ConfigSource,
    traffic: Load | Log,
    *,
    link: str | None = None,
    policy: Policy | None = None,
    rivals: str | Iterable[str] = (),
    decisions: AnyPath | None = None,
    plot: AnyPath | None = None,
    progress: StageProgress = silent,
) -> Simulation:
    """Score a link's policy, with the daemon's own decision functions.

    Args:
        config: A configuration file, or a mapping with the same keys.
        traffic: The users to play.
        link: Which entry of `links`, if there are several.
        policy: One to score in place of the link's own. It must match the link.
        rivals: Others to score on the same traffic, such as "headroom", "bound" or "all".
        decisions: A CSV file to write, with `time,users,channels` for each update.
        plot: A chart to draw, of the first day.
        progress: Called with the name of each stage and the share of it that is done.
    """
    settings = read(config)
    entry = settings.pick(link)
    check_chart_name(plot)
    check_outputs((decisions, plot), (settings.path, entry.policy, traffic.path))
    if policy:
        policy = load_policy(settings, replace(entry, policy=_GIVEN), {_GIVEN: policy})
    # Tables don't depend on capacity, so the link's may differ from the one they were trained for.
    policy = (policy or load_policy(settings, entry)).amended(terms=entry.terms)
    names = rival_names(entry.terms, [rivals] if isinstance(rivals, str) else rivals)
    stays, timeline = traffic.traffic(policy.header.holding), Timeline(policy)
    with ExitStack() as files:
        observers: list[Observer] = [timeline] if plot else []
        if decisions:
            file = files.enter_context(atomic_write(Path(decisions)))
            observers.append(DecisionWriter(file, entry.terms.k_max))
        own = score.simulate(policy, stays, observers, stage(progress, "Simulating"))
        if plot:
            timeline.draw(Path(plot))
    others = {
        name: score_rival(name, policy, stays, stage(progress, f"Scoring {name}")) for name in names
    }
    return Simulation(**vars(own), rivals=others)
