import asyncio

import pytest

from headend.controller.config.broker import Broker
from headend.controller.mqtt import client as mqtt
from headend.controller.mqtt.embedded import embedded_broker
from tests.rig import free_port


async def test_the_embedded_broker_forgets_clients_that_left_and_keeps_to_subscriptions():
    address = Broker(port=free_port())

    async def visit(number):
        async with mqtt.connect(address) as session:
            await session.subscribe(f"own/{number}")
            await session.publish(f"own/{number}", b"hello")
            while not (heard := await session.receive(10)):
                pass
            return [message.topic for message in heard]

    async with embedded_broker(address.port) as broker, mqtt.connect(address) as first:
        await first.subscribe("kept")
        await first.publish("kept", b"value", retain=True)
        await first.flush()
        assert await asyncio.gather(*map(visit, range(20))) == [[f"own/{n}"] for n in range(20)]
        async with asyncio.timeout(20):
            while len(broker.sessions) > 1:
                await asyncio.sleep(0.01)
        assert list(broker.subscriptions) == ["kept"]


async def test_a_connection_that_is_accepted_and_then_closed_is_not_waited_out():
    async with await asyncio.start_server(lambda _, out: out.close(), "127.0.0.1", 0) as proxy:
        with pytest.raises(mqtt.Disconnected, match="closed at once"):
            async with mqtt.connect(Broker(port=proxy.sockets[0].getsockname()[1])):
                pass
