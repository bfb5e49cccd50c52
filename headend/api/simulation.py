"""Scores a link's policy, and its rivals, on a load or a log."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from headend.api.traffic import Load, Log, late_start
from headend.controller.config.profiles import load_policy, make_profile
from headend.controller.config.settings import ConfigSource, read
from headend.errors import InputError
from headend.files import AnyPath, atomic_write, check_chart_name, check_outputs
from headend.policies.policy import Policy
from headend.progress import StageProgress, silent, stage
from headend.simulator.capacity import Fades, read_capacity
from headend.simulator.scoring.comparison import OfflineBound, rival_names, score_rival
from headend.simulator.scoring.engine_run import ENGINE_ARRIVALS, may_miscount, simulate_link
from headend.simulator.scoring.observers import DecisionWriter, Timeline
from headend.simulator.scoring.score import Observer, Score
from headend.simulator.traffic import Traffic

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
    capacity: AnyPath | Fades | None = None,
    blind_at: float | str | None = None,
    span: float | str | None = None,
    rivals: str | Iterable[str] = (),
    decisions: AnyPath | None = None,
    plot: AnyPath | None = None,
    progress: StageProgress = silent,
) -> Simulation:
    """Score a link's policy, or the built-in tables, with the daemon's own decision functions.

    Args:
        config: A configuration file, or a mapping with the same keys.
        traffic: The users to play.
        link: Which entry of `links`, if there are several.
        policy: One to score in place of the link's own. It must match the link.
        capacity: A file of `seconds,bps` on the traffic's clock, or fades to generate.
        blind_at: Start the controller this long into the traffic, not knowing who is present.
        span: How long to score from there. By default, to the end.
        rivals: Others to score on the same traffic, such as "root", "bound" or "all".
        decisions: A CSV file to write, with `time,users,channels` for each update.
        plot: A chart to draw, of the first day.
        progress: Called with the name of each stage and the share of it that is done.
    """
    settings = read(config)
    entry = settings.pick(link)
    check_chart_name(plot)
    recorded = None if capacity is None or isinstance(capacity, Fades) else Path(capacity)
    check_outputs((decisions, plot), (settings.path, entry.policy, traffic.path, recorded))
    if policy:
        tables = load_policy(settings, replace(entry, policy=_GIVEN), {_GIVEN: policy})
    else:
        tables = load_policy(settings, entry)
    holding = None
    if isinstance(tables, Policy):
        # Tables don't depend on capacity, so the link's may differ from the one trained for.
        tables, holding = tables.amended(terms=entry.terms), tables.header.holding
    names = rival_names(tables, bool(capacity), [rivals] if isinstance(rivals, str) else rivals)
    profile, start = make_profile(entry, tables), late_start(blind_at, span, bool(names))
    if recorded:
        stays = _under_recorded(traffic, holding, recorded, entry.terms.capacity)
    else:
        stays = traffic.traffic(holding)
    if isinstance(capacity, Fades):
        stays = replace(stays, capacity=capacity)
    if not (recorded or start) and may_miscount(profile, stays):
        stays = replace(traffic.traffic(holding, arrivals=ENGINE_ARRIVALS), capacity=stays.capacity)
    timeline = Timeline(tables, stays.holding)
    with ExitStack() as files:
        observers: list[Observer] = [timeline] if plot else []
        if decisions:
            file = files.enter_context(atomic_write(Path(decisions)))
            observers.append(DecisionWriter(file, entry.terms.k_max))
        own = simulate_link(profile, stays, start, observers, stage(progress, "Simulating"))
        if plot:
            timeline.draw(Path(plot))
    others = {
        name: score_rival(name, tables, stays, stage(progress, f"Scoring {name}")) for name in names
    }
    return Simulation(**vars(own), rivals=others)


def _under_recorded(
    traffic: Load | Log, holding: float | None, path: Path, configured: float
) -> Traffic:
    """Generated traffic lasts as long as the file, unless it states its own length."""
    capacity = read_capacity(path, configured)
    first, last = capacity.recorded.time[[0, -1]].tolist()
    stays = traffic.traffic(holding)
    end = stays.begin + stays.seconds
    if first >= end or (first < last < stays.begin):
        raise InputError(
            f"{path} runs from {first:,.0f} to {last:,.0f} s, and the traffic from "
            f"{stays.begin:,.0f} to {end:,.0f} s. Put its `seconds` on the traffic's clock."
        )
    if last > max(first, 0):
        stays = traffic.traffic(holding, seconds=min(last, end))
    return replace(stays, capacity=capacity)
