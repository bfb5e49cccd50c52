"""The RADIUS gateway's own metrics. No label holds a user's id or an address."""

from collections.abc import Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from headend.controller.gateways.radius.core import RadiusCore

_PREFIX = "headend_radius_"


def radius_metrics(core: RadiusCore) -> Iterator[Metric]:
    requests = {status.name.lower(): count for status, count in core.requests.items()}
    yield _counter("requests", "Accounting records", "status", requests)
    yield _counter("dropped", "Packets that were not accepted", "reason", core.dropped)
    yield _counter("ignored", "Requests that were answered, but not used", "reason", core.ignored)
    yield _counter("coa", "CoA and Disconnect requests that ended", "result", core.coa.results)
    meaning = "CoA and Disconnect packets, retransmissions included"
    yield CounterMetricFamily(f"{_PREFIX}coa_sent", meaning, core.coa.sent)
    for name, meaning, value in (
        ("coa_pending", "Users whose newest limit is not acknowledged", len(core.coa.unsettled)),
        ("unrated_users", "Users who were refused, or got no rate in time", len(core.provisional)),
    ):
        yield GaugeMetricFamily(_PREFIX + name, meaning, value)


def _counter(name: str, meaning: str, label: str, counts: Mapping[str, int]) -> Metric:
    family = CounterMetricFamily(_PREFIX + name, meaning, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
