"""Scores a link's policy, and its rivals, on a load or a log."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from headend.api.traffic import Load, Log, late_start
from headend.controller.config.profiles import load_policy, make_profile
from headend.controller.config.settings import Config, ConfigSource, Entry, read
from headend.errors import InputError
from headend.files import AnyPath, atomic_write, check_chart_name, check_outputs
from headend.policies.policy import Policy
from headend.progress import StageProgress, silent, stage
from headend.simulator.capacity import Fades, read_capacity
from headend.simulator.per_user import score as per_user
from headend.simulator.per_user.chunks import Mix, check_mix
from headend.simulator.per_user.observers import RateTimeline, RateWriter
from headend.simulator.scoring.comparison import OfflineBound, rival_names, score_rival
from headend.simulator.scoring.engine_run import ENGINE_ARRIVALS, may_miscount, simulate_link
from headend.simulator.scoring.fairness import Fairness
from headend.simulator.scoring.observers import DecisionWriter, Timeline
from headend.simulator.scoring.score import Observer, Score
from headend.simulator.traffic import Traffic

_GIVEN = Path("<policy>")


@dataclass(frozen=True)
class Simulation(Score):
    """The policy's score, with that of each rival that was asked for."""

    fair_efficiency: float
    retunes_per_stay: float
    under_half_share: float
    rivals: dict[str, Score | OfflineBound]


@dataclass(frozen=True)
class PerUserSimulation(per_user.PerUserScore):
    """A per-user link's score, with that of each rival that was asked for."""

    rivals: dict[str, per_user.PerUserScore]


def simulate(
    config: ConfigSource | Config,
    traffic: Load | Log,
    *,
    link: str | None = None,
    policy: Policy | None = None,
    capacity: AnyPath | Fades | None = None,
    blind_at: float | str | None = None,
    span: float | str | None = None,
    mix: Mix | None = None,
    rivals: str | Iterable[str] = (),
    decisions: AnyPath | None = None,
    plot: AnyPath | None = None,
    progress: StageProgress = silent,
) -> Simulation | PerUserSimulation:
    """Score a link's policy, or the built-in tables, with the daemon's own decision functions.

    Args:
        config: A configuration file, or a mapping with the same keys.
        traffic: The users to play.
        link: Which entry of `links`, if there are several.
        policy: One to score in place of the link's own. It must match the link.
        capacity: A file of `seconds,bps` on the traffic's clock, or fades to generate.
        blind_at: Start the controller this long into the traffic, not knowing who is present.
        span: How long to score from there. By default, to the end.
        mix: On a per-user link, how common each class is, in place of the log's own classes.
        rivals: Others to score on the same traffic, such as "root", "bound" or "all".
        decisions: A CSV file to write, with `time,users,channels` for each update, or on a
            per-user link `time,user,rate_bps` for each first rate and retune.
        plot: A chart to draw, of the first day.
        progress: Called with the name of each stage and the share of it that is done.
    """
    settings = config if isinstance(config, Config) else read(config)
    entry = settings.pick(link)
    check_chart_name(plot)
    capacity_file = None if capacity is None or isinstance(capacity, Fades) else Path(capacity)
    check_outputs((decisions, plot), (settings.path, entry.policy, traffic.path, capacity_file))
    check_mix(mix, entry.rates)
    asked = [rivals] if isinstance(rivals, str) else rivals
    if entry.per_user:
        if policy:
            raise InputError("A per-user link runs on the built-in table. Give it no policy.")
        if blind_at is not None or span is not None:
            raise InputError("A blind start is simulated on equal links. Leave out `blind_at=`.")
        names, stays = per_user.rival_names(asked), _stays(entry, traffic, None, capacity)
        scenario = per_user.LinkTraffic(entry.terms, entry.rates, stays, mix)
        return _per_user(scenario, names, decisions, plot, progress)
    if policy:  # checked against the link as a file would be
        tables = load_policy(settings, replace(entry, policy=_GIVEN), {_GIVEN: policy})
    else:
        tables = load_policy(settings, entry)
    holding = None
    if isinstance(tables, Policy):
        # Tables don't depend on capacity, so the link's may differ from the one trained for.
        tables, holding = tables.amended(terms=entry.terms), tables.header.holding
    names = rival_names(tables, bool(capacity), asked)
    profile, start = make_profile(entry, tables), late_start(blind_at, span, bool(names))
    stays = _stays(entry, traffic, holding, capacity)
    if not (capacity_file or start) and may_miscount(profile, stays):
        stays = replace(traffic.traffic(holding, arrivals=ENGINE_ARRIVALS), capacity=stays.capacity)
    timeline, fairness = Timeline(tables, stays.holding), Fairness(entry.terms, entry.rates)
    with ExitStack() as files:
        observers: list[Observer] = [fairness, timeline] if plot else [fairness]
        if decisions:
            file = files.enter_context(atomic_write(Path(decisions)))
            observers.append(DecisionWriter(file, entry.terms.k_max))
        own = simulate_link(profile, stays, start, observers, stage(progress, "Simulating"))
        if plot:
            timeline.draw(Path(plot))
    others = {
        name: score_rival(name, tables, stays, stage(progress, f"Scoring {name}")) for name in names
    }
    return Simulation(**vars(own), **fairness.figures(), rivals=others)


def _per_user(
    scenario: per_user.LinkTraffic,
    rivals: list[str],
    decisions: AnyPath | None,
    plot: AnyPath | None,
    progress: StageProgress,
) -> PerUserSimulation:
    timeline = RateTimeline(scenario.terms.capacity, scenario.traffic.holding)
    with ExitStack() as files:
        observers: list[per_user.Observer] = [timeline] if plot else []
        if decisions:
            file = files.enter_context(atomic_write(Path(decisions)))
            observers.append(RateWriter(file, scenario.traffic))
        own = per_user.score(scenario, None, observers, stage(progress, "Simulating"))
        if plot:
            timeline.draw(Path(plot))
    others = {
        name: per_user.score_rival(name, scenario, stage(progress, f"Scoring {name}"))
        for name in rivals
    }
    return PerUserSimulation(**vars(own), rivals=others)


def _stays(
    entry: Entry, traffic: Load | Log, holding: float | None, capacity: AnyPath | Fades | None
) -> Traffic:
    """Generated traffic lasts as long as a file of capacities, unless it states its own length."""
    stays = traffic.traffic(holding)
    if capacity is None or isinstance(capacity, Fades):
        return replace(stays, capacity=capacity)
    source = read_capacity(Path(capacity), entry.terms.capacity)
    first, last = source.recorded.time[[0, -1]].tolist()
    end = stays.begin + stays.seconds
    source.check_overlap(Path(capacity), stays.begin, end)
    if last > max(first, 0):
        stays = traffic.traffic(holding, seconds=min(last, end))
    return replace(stays, capacity=source)
