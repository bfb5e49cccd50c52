"""What surrounds a gateway: logs, signals, metrics and health checks."""

import asyncio
import signal
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import AsyncExitStack, suppress
from typing import Any

import structlog
from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from headend.controller import logs
from headend.controller.gateways.feed import RateFeed, now
from headend.controller.gateways.settings import Gateway
from headend.controller.http.listener import EXPOSITION, health_routes, listening

Work = Callable[[], Coroutine[Any, Any, None]]

log = structlog.get_logger()


def run_gateway(
    gateway: Gateway,
    feed: RateFeed,
    work: Iterable[Work],
    metrics: Callable[[], Iterable[Metric]] = tuple,
    trouble: Callable[[], str | None] = lambda: None,
) -> None:
    """Run the feed and each piece of work, until one fails or SIGTERM or SIGINT cancels them.

    `metrics` are served beside the feed's own, and `trouble` says why the gateway is not ready.
    """
    gateway.broker.password()
    gateway.broker.tls_context()
    logs.configure()

    def not_ready() -> str | None:
        return trouble() or (None if feed.in_shadow else feed.trouble())

    async def main() -> None:
        async with AsyncExitStack() as stack:
            if gateway.http:
                collector = _Metrics(f"headend_{gateway.name}", feed, metrics, not_ready)
                site = listening(_application(collector, not_ready), *gateway.http)
                log.info("started", http=await stack.enter_async_context(site))
            tasks = [asyncio.create_task(each()) for each in (*work, feed.run)]
            stop = asyncio.Event()
            for number in signal.SIGTERM, signal.SIGINT:
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
            stopping = asyncio.create_task(stop.wait())
            await asyncio.wait([*tasks, stopping], return_when=asyncio.FIRST_COMPLETED)
            # In order, so that the work can still use the broker while it ends.
            for task in tasks:
                task.cancel()
                await asyncio.wait([task])
            for task in tasks:
                with suppress(asyncio.CancelledError):
                    task.result()

    asyncio.run(main())


class _Metrics(Collector):
    def __init__(
        self,
        prefix: str,
        feed: RateFeed,
        own: Callable[[], Iterable[Metric]],
        not_ready: Callable[[], str | None],
    ) -> None:
        self._prefix, self._feed, self._own, self._not_ready = prefix, feed, own, not_ready

    def collect(self) -> Iterator[Metric]:
        feed = self._feed
        fallback = not (feed.in_shadow or feed.table.liveness.trusted(now()))
        for name, meaning, value in (
            ("ready", "1 while it is connected, hears the daemon and works", not self._not_ready()),
            ("broker_connected", "1 while it is connected to the broker", bool(feed.session)),
            ("fallback", "1 while the daemon is gone, and users get the minimum", fallback),
            ("users", "Users who have a rate", len(feed.rates)),
        ):
            yield GaugeMetricFamily(f"{self._prefix}_{name}", meaning, value)
        meaning = "Readings of the retained rates: at each connection, and after a possible loss"
        yield CounterMetricFamily(f"{self._prefix}_rate_readings", meaning, feed.readings)
        yield from self._own()


def _application(collector: Collector, not_ready: Callable[[], str | None]) -> web.Application:
    registry = CollectorRegistry()
    registry.register(collector)
    ProcessCollector(registry=registry)

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": EXPOSITION})

    app = web.Application()
    app.add_routes([web.get("/metrics", scrape), *health_routes(not_ready)])
    return app
