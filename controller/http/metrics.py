"""The metrics, read from the links at each scrape. No label holds a user's id."""

from collections.abc import Callable, Iterable, Iterator

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.samples import Sample

from headend.controller import logs
from headend.controller.core.link import Link
from headend.controller.daemon import Daemon
from headend.controller.mqtt.payloads import encode
from headend.policies.decision import level_rank

_Metrics = dict[str, tuple[str, Callable[[Link, float], float]]]

_SLICE = 1_000
_PROCESS = ProcessCollector(registry=None)

_PER_LINK: _Metrics = {
    "updates_total": ("Changes of the channel count.", lambda link, _: link.statistics.updates),
    "retunes_total": ("Changes of one user's rate.", lambda link, _: link.statistics.retunes),
    "update_budget_per_hour": (
        "The refill rate.",
        lambda link, _: round(link.state.refill * 3600, 9),
    ),
    "tokens": (
        "Tokens in the bucket, or spare in a per-user link's pool.",
        lambda link, now: link.sharing.tokens(now),
    ),
    "users": ("Users present.", lambda link, _: len(link.roster.present)),
    "excess_users": (
        "Users beyond those that fit at the minimum rate. Above 0, the link is overfull.",
        lambda link, _: max(len(link.roster.present) - link.sharing.users_that_fit, 0),
    ),
    "doubtful_users": (
        "Users who may be present, and have room but no claim to admission.",
        lambda link, _: len(link.roster.displaced) + link.members.reserve,
    ),
    "capacity_bps": ("What the link carries now.", lambda link, _: link.sharing.capacity_bps),
    "channels": ("The channel count.", lambda link, _: link.state.channels),
    "warming_up": (
        "1 while held at k_max for a warm-up.",
        lambda link, now: now < link.state.warm_at,
    ),
    "load_erlangs": ("The estimated load.", lambda link, now: link.sharing.load(now)),
    "policy_level": (
        "The table in use, from 0.",
        lambda link, _: level_rank(link.profile.rules, link.state.level)[0],
    ),
    "policy_switches_total": ("Changes of table.", lambda link, _: link.statistics.switches),
    "arrivals_total": ("Arrivals, refused ones too.", lambda link, _: link.statistics.arrivals),
    "denied_total": ("Arrivals refused.", lambda link, _: link.statistics.denied),
    "expired_total": ("Users dropped for silence.", lambda link, _: link.statistics.expired),
    "displaced_total": (
        "Silent or unconfirmed users who gave way to a newcomer.",
        lambda link, _: link.statistics.displaced,
    ),
    "corrected_total": (
        "Users that a snapshot or a heartbeat showed to be miscounted.",
        lambda link, _: link.statistics.corrected,
    ),
    "used_seconds_total": (
        "Integral of users / channels.",
        lambda link, now: link.statistics.usage(now)[0],
    ),
    "usable_seconds_total": (
        "The same with an update at every event. Efficiency is used / usable.",
        lambda link, now: link.statistics.usage(now)[1],
    ),
}
_PER_USER_LINK: _Metrics = {
    "fair_loss_seconds_total": (
        "Integral of the sum of weight * log(fair share / rate).",
        lambda link, now: max(-link.sharing.fairness(now)[0], 0.0),
    ),
    "weight_seconds_total": (
        "Integral of the sum of weights. Fair efficiency is exp(-loss / weight).",
        lambda link, now: link.sharing.fairness(now)[1],
    ),
}


def render(daemon: Daemon, reload_ok: bool) -> Iterator[bytes]:
    """The page in small pieces, so that the caller can let events through between them."""
    yield _text([*_PROCESS.collect(), *_process(daemon, reload_ok)])
    # A name has no control characters, so JSON quotes it just as Prometheus does.
    links = [(encode(name).decode(), link) for name, link in daemon.engine.links.items()]
    yield from _link_families(daemon, _PER_LINK, links)
    yield from _link_families(
        daemon, _PER_USER_LINK, [each for each in links if each[1].profile.per_user]
    )


def _link_families(
    daemon: Daemon, metrics: _Metrics, links: list[tuple[str, Link]]
) -> Iterator[bytes]:
    """The library would sort and escape each sample's labels again, at five times the cost."""
    for name, (meaning, read) in metrics.items() if links else ():
        yield _text([_family(name, meaning, ())])
        for first in range(0, len(links), _SLICE):
            now = daemon.clock.now()
            lines = [
                f"headend_{name}{{link={quoted}}} {float(read(link, now))}\n"
                for quoted, link in links[first : first + _SLICE]
            ]
            yield "".join(lines).encode()


def _process(daemon: Daemon, reload_ok: bool) -> Iterator[Metric]:
    translator = daemon.translator
    for name, meaning, value in (
        ("events_total", "Events applied.", daemon.engine.events),
        ("repeated_messages_total", "Messages resent and not applied twice.", translator.repeats),
        ("broker_losses_total", "Times messages may have been lost.", daemon.detector.losses),
        ("broker_connected", "1 while connected to the broker.", daemon.connection is not None),
        ("ready", "1 while /readyz passes.", daemon.not_ready() is None),
        ("config_reload_ok", "0 if the last reload failed.", reload_ok),
        ("state_ok", "0 while state cannot be saved.", not daemon.store.failing),
        ("shadow", "1 in shadow mode.", daemon.profiles.config.topics.shadow),
        ("log_lines_dropped_total", "Lines that the log could not take.", logs.dropped_lines()),
        ("links", "Links being served.", len(daemon.engine.links)),
    ):
        yield _family(name, meaning, [({}, value)])
    refusals = (({"reason": reason}, count) for reason, count in translator.invalid.items())
    yield _family("invalid_events_total", "Events and messages refused.", refusals)


def _family(name: str, meaning: str, values: Iterable[tuple[dict[str, str], float]]) -> Metric:
    name = f"headend_{name}"
    kind = "counter" if name.endswith("_total") else "gauge"
    family = Metric(name.removesuffix("_total"), meaning, kind)
    family.samples = [Sample(name, labels, value) for labels, value in values]
    return family


class _Families(list[Metric]):
    def collect(self) -> Iterable[Metric]:
        return self


def _text(families: list[Metric]) -> bytes:
    return generate_latest(_Families(families))
