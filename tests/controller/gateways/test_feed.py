"""A gateway's feed, between a real broker and a real daemon."""

import asyncio
import random
import shutil
from contextlib import asynccontextmanager

import pytest

from headend.controller.config.broker import Broker
from headend.controller.gateways.feed import RateFeed
from headend.controller.gateways.settings import Gateway
from headend.controller.topics import Topics
from tests.controller.harness import arrivals, event, snapshot
from tests.controller.test_rates import LINK
from tests.rig import Daemon, Mosquitto, Wire, until


@asynccontextmanager
async def running(broker, grace=60):
    feed = RateFeed(Gateway("test", Broker(port=broker.port), Topics("headend"), grace=grace))
    task = asyncio.create_task(feed.run())
    try:
        yield feed
    finally:
        task.cancel()


async def follow(feed, done, capacity=40e6):
    """Applies changes until `done`, and checks at each that the rates fit."""
    applied = {key: rate.rate_bps for key, rate in feed.rates.items()}
    async with asyncio.timeout(60):
        while not done():
            for change in await feed.changes():
                applied[change.link, change.user] = getattr(change, "rate_bps", 0)
                assert sum(applied.values()) <= capacity
    return {user: rate.rate_bps for (_, user), rate in feed.rates.items()}


async def test_it_follows_churn_and_falls_back(tmp_path, mosquitto, wire):
    with Daemon(tmp_path, mosquitto.url, {"*": LINK}) as daemon:
        daemon.start()
        wire.send("a", [snapshot([]), *arrivals(["aa:bb/é"])])
        async with running(mosquitto, grace=0.2) as feed:
            assert await follow(feed, lambda: feed.rates and feed.complete) == {"aa:bb/é": 20e6}
            draw = random.Random(1)
            for _ in range(100):
                kinds = draw.choices(["arrival", "departure"], k=3)
                wire.send("a", [event(kind, str(draw.randrange(20))) for kind in kinds])
            wire.send("a", snapshot(["x", "y"]))
            settled = {("a", "x"): 20e6, ("a", "y"): 20e6}
            await follow(feed, lambda: {k: r.rate_bps for k, r in feed.rates.items()} == settled)
            assert feed.readings == 1  # the daemon leaves no gap in `seq`
            daemon.kill()
            await follow(feed, lambda: all(rate.rate_bps == 1e6 for rate in feed.rates.values()))
            assert (len(feed.rates), feed.complete) == (2, False)


@pytest.mark.slow
async def test_it_reads_thousands_of_rates_from_a_default_broker(tmp_path):
    link = LINK | {"capacity": "5 Gbps", "updates_per_hour": 1, "max_rate": "2 Mbps"}
    with (
        Mosquitto(tmp_path, stock=True).start() as broker,
        Daemon(tmp_path, broker.url, {"*": link}).start(),
        Wire(broker.port, "headend/status") as wire,
    ):
        async with running(broker) as feed:
            await follow(feed, lambda: feed.complete)
            wire.send("a", snapshot(range(5_000)))
            await follow(feed, lambda: len(feed.rates) == 5_000, 5e9)
        async with running(broker) as feed:
            assert len(await follow(feed, lambda: feed.rates and feed.complete, 5e9)) == 5_000


@pytest.mark.slow
async def test_more_rates_than_a_default_broker_sends_at_once_are_all_read(tmp_path):
    link = LINK | {"capacity": "200 Mbps", "max_rate": "1 Mbps"}
    with (
        Mosquitto(tmp_path, stock=True).start() as broker,
        Daemon(tmp_path, broker.url, {"*": link}).start() as daemon,
        Wire(broker.port, "headend/links/299/#") as wire,
    ):
        wire.flood((f"links/{name}/events", snapshot(range(200))) for name in range(300))
        until(lambda: len(wire.latest()) == 202, 60)
        async with running(broker) as feed:
            async with asyncio.timeout(60):
                while not (feed.rates and feed.complete):
                    await feed.changes()
            assert len(feed.rates) == 60_000

        # The daemon reads them all too, and so can clear those that its state has lost.
        daemon.stop()
        shutil.rmtree(daemon.state.parent)
        daemon.spawn()
        until(daemon.ready, 60)
        with Wire(broker.port, "headend/links/+/rates/+") as late:
            late.publish("headend/links/a/rates/end", b"")
            until(lambda: ("headend/links/a/rates/end", b"") in late.heard)
            assert not late.latest()
