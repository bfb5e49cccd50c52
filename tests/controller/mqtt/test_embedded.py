import asyncio

import paho.mqtt.client as paho
import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from headend.controller.mqtt.embedded import embedded_broker
from tests.rig import free_port


def connect(port, protocol, name):
    """The broker's answer, if it comes within three seconds."""
    answers = []
    client = paho.Client(
        paho.CallbackAPIVersion.VERSION2, name, protocol=protocol, reconnect_on_failure=False
    )
    client.on_connect = lambda _, __, ___, reason, ____: answers.append(str(reason))
    properties = Properties(PacketTypes.CONNECT)
    properties.ReceiveMaximum = 20  # as Mosquitto's clients send
    client.connect("127.0.0.1", port, properties=properties if protocol == paho.MQTTv5 else None)
    client.loop(3)
    client.disconnect()
    return answers


@pytest.mark.parametrize("name", ["short", "long" * 50], ids=["short", "long"])
@pytest.mark.parametrize(
    ("protocol", "answer"),
    [
        (paho.MQTTv5, "Unsupported protocol version"),
        (paho.MQTTv31, "Unsupported protocol version"),
        (paho.MQTTv311, "Success"),
    ],
)
async def test_every_version_of_mqtt_gets_an_answer(protocol, answer, name):
    port = free_port()
    async with embedded_broker(port):
        assert await asyncio.to_thread(connect, port, protocol, name) == [answer]
