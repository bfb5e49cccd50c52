"""Plans, simulates and trains every link of a log in one run, on all cores."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from headend.api.fleet_entries import Entries, distinct_entries, match_entries, policy_paths
from headend.api.planning import check_plan
from headend.api.simulation import simulate
from headend.api.traffic import Log
from headend.api.training import train
from headend.controller.config.profiles import load_policy
from headend.controller.config.settings import Config, ConfigSource, Entry, read
from headend.errors import InputError
from headend.files import AnyPath
from headend.parallel import in_parallel
from headend.policies.policy import Policy
from headend.progress import Progress, StageProgress, silent, stage
from headend.simulator.capacity import Fades
from headend.simulator.fitting.fit import halves
from headend.simulator.per_user.chunks import Mix
from headend.simulator.planning.fleet import (
    BLOCKING,
    EFFICIENCY,
    LinkRow,
    load_row,
    measure,
    with_plan,
    with_refusals,
    with_score,
)
from headend.simulator.scoring.score import simulate as score

_LEAST_GAIN = 0.001
"""The least gain in efficiency for which a fitted policy is advised."""


@dataclass(frozen=True)
class Fleet:
    """A row for each link of a log, in order of name."""

    links: list[LinkRow]

    @property
    def denied_share(self) -> float:
        """Of the arrivals on all links that were scored."""
        scored = [(r.stays, r.denied_share) for r in self.links if r.denied_share is not None]
        return sum(n * share for n, share in scored) / max(sum(n for n, _ in scored), 1)


def simulate_fleet(
    config: ConfigSource,
    log: Log,
    *,
    link: str | None = None,
    capacity: Fades | None = None,
    mix: Mix | None = None,
    progress: StageProgress = silent,
    **options: Any,
) -> Fleet:
    """Score each link of a log, as `simulate` would.

    Args:
        config: A configuration file, or a mapping with the same keys.
        log: One that was read with `link_column`.
        link: Score only this link, or this entry's links; or all under it, if it matches none.
        capacity: Fades to generate, the same on every link.
        mix: On per-user links with classes, how common each class is.
        progress: Called with the name of each stage and the share of it that is done.
        options: `simulate`'s `rivals`, `blind_at` and `span`.
    """
    settings = read(config)
    log, entries = match_entries(settings, log, link, mix)
    refuse_single(capacity=None if isinstance(capacity, Fades) else capacity, **options)
    policies = dict(settings.policies)
    for entry in distinct_entries(entries):
        load_policy(settings, entry, policies)
    settings = replace(settings, policies=policies)

    def job(row: LinkRow, entry: Entry, own: Log, report: Progress) -> LinkRow:
        classes = mix if entry.rates.classes else None
        config = _one_entry(settings, entry)
        result = simulate(config, own, capacity=capacity, mix=classes, **options)
        row = with_score(row, entry, own.trace, result, BLOCKING)
        if measure(result) < EFFICIENCY:
            return row.with_advice("raise updates_per_hour; plan says how far")
        return row

    return _each_link(job, log, entries, stage(progress, "Simulating"))


def plan_fleet(
    config: ConfigSource,
    log: Log,
    *,
    link: str | None = None,
    budgets: Sequence[float] = (),
    target: float | None = None,
    blocking: float = BLOCKING,
    mix: Mix | None = None,
    progress: StageProgress = silent,
) -> Fleet:
    """Find the capacity and the budget that each link of a log needs, on the built-in tables.

    Args:
        config: A configuration file, or a mapping with the same keys. It needs no policy file.
        log: One that was read with `link_column`.
        link: As for `simulate_fleet`.
        budgets: More updates an hour to score each link at.
        target: The efficiency to find each link's least budget for. By default, 0.9 for the
            links that fall short of that. On a per-user link, it is a fair efficiency.
        blocking: The share of arrivals that a link may refuse.
        mix: On per-user links with classes, how common each class is.
        progress: Called with the name of each stage and the share of it that is done.
    """
    log, entries = match_entries(read(config), log, link, mix)
    check_plan(budgets, target, blocking)
    asked = sorted(set(map(float, budgets)))

    def job(row: LinkRow, entry: Entry, own: Log, report: Progress) -> LinkRow:
        classes = mix if entry.rates.classes else None
        return with_plan(row, entry, own.trace, asked, target, blocking, classes)

    return _each_link(job, log, entries, stage(progress, "Planning"))


def train_fleet(
    config: ConfigSource,
    log: Log,
    *,
    link: str | None = None,
    save: bool | AnyPath = False,
    progress: StageProgress = silent,
    **options: Any,
) -> Fleet:
    """Fit a policy to each equal link of a log, as `train` would.

    Args:
        config: A configuration file, or a mapping with the same keys.
        log: One that was read with `link_column`.
        link: As for `simulate_fleet`.
        save: A folder to write a file for each link in. True writes a link's own policy file if
            no other link runs on it, and otherwise uses a folder beside the configuration.
        progress: Called with the name of each stage and the share of it that is done.
        options: `train`'s `levels`, `method`, `memory`, `gain` and `hysteresis`.
    """
    settings = read(config)
    log, entries = match_entries(settings, log, link, None)
    refuse_single(**options)
    paths = policy_paths(settings, entries, save) if save else {}

    def job(row: LinkRow, entry: Entry, own: Log, report: Progress) -> LinkRow:
        if entry.per_user or not _long_enough(own):
            result = simulate(_one_entry(settings, replace(entry, policy=None)), own)
            row = with_score(row, entry, own.trace, result, BLOCKING)
            if entry.per_user:
                return row
            return row.with_advice("too few stays to fit; give a longer log")
        if path := paths.get(row.link):
            _make_folder(path.parent)
        policy = train(
            _one_entry(settings, entry),
            own,
            save=path or False,
            progress=lambda _, done: report(done),
            **options,
        )
        if fit := policy.held_out:
            built_in = fit.built_in_efficiency
            row = replace(row, efficiency=fit.efficiency, result=fit)
            row = with_refusals(row, entry, own.trace, fit.denied_share, BLOCKING)
        else:
            assert policy.retraining
            row = with_score(row, entry, own.trace, policy.retraining.score, BLOCKING)
            built_in = score(entry.terms, own.trace).efficiency
        row = replace(row, policy=path or Policy(policy.header, policy.bank))
        in_use = path is not None and path == entry.policy
        return _with_policy_advice(row, (row.efficiency or 0) - built_in, in_use)

    return _each_link(job, log, entries, stage(progress, "Fitting"))


def _with_policy_advice(row: LinkRow, gain: float, in_use: bool) -> LinkRow:
    """`gain` is the fitted policy's efficiency less that of the built-in tables."""
    if gain >= _LEAST_GAIN and not in_use:
        return row.with_advice(f"give it its fitted policy, which gains {100 * gain:.1f} points")
    if gain < 0 and in_use:
        return row.with_advice("leave its policy out, since the built-in tables do better")
    return row


def _each_link(
    job: Callable[[LinkRow, Entry, Log, Progress], LinkRow],
    log: Log,
    entries: Entries,
    progress: Progress,
) -> Fleet:
    def run(name: str, report: Progress) -> LinkRow:
        entry, own = entries[name], log.links[name]
        row = load_row(name, entry, own.trace, log.trace)
        if entry is None:
            return row.with_advice("add an entry for it under links")
        if not own.trace.seconds:
            return row.with_advice("too few stays to score; give a longer log")
        try:
            return job(row, entry, own, report)
        except InputError as error:
            raise InputError(f"Link {name!r}: {error}") from error

    # The largest go first, so that no core is left alone with one at the end.
    names = sorted(entries, key=lambda name: -len(log.links[name].trace.start))
    rows = in_parallel(run, names, progress)
    return Fleet(sorted(rows, key=lambda row: _natural_order(row.link)))


def _natural_order(name: str) -> tuple[str, str]:
    """Puts sector-2 before sector-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold()), name


def _one_entry(settings: Config, entry: Entry) -> Config:
    """A configuration of one entry, so that a link's work doesn't grow with the fleet."""
    policy = entry.policy and settings.policies.get(entry.policy)
    policies = {entry.policy: policy} if entry.policy and policy else {}
    return replace(settings, entries=(entry,), policies=policies)


def refuse_single(**options: Any) -> None:
    """Refuse the options that make sense for one link alone."""
    for name in ("capacity", "decisions", "plot", "policy"):
        if options.get(name):
            raise InputError(f"`{name}=` is for one link. Choose one of the log's with `link=`.")


def _long_enough(log: Log) -> bool:
    try:
        halves(log.trace)
    except InputError:
        return False
    return True


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot make it ({error.strerror}). Make it first.") from error
