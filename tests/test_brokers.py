"""The other tests rely on these brokers to behave as described."""

import paho.mqtt.client as paho
import pytest

from tests.brokers import NATS, RabbitMQ
from tests.rig import Wire, until

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("kind", "options", "first"), [(NATS, {}, 0), (RabbitMQ, {"max_length": 5}, 5)]
)
def test_a_sessions_queue_outlasts_a_restart(kind, options, first, tmp_path):
    heard, subscribed = [], []
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, "away", clean_session=False)
    client.on_subscribe = lambda *_: subscribed.append(True)
    client.on_message = lambda _, __, message: heard.append(int(message.payload))
    with kind(tmp_path, **options) as broker:
        client.connect("127.0.0.1", broker.start().port)
        client.subscribe("numbers", 1)
        until(lambda: (client.loop(), subscribed)[1])
        client.disconnect()
        with Wire(broker.port, "other") as wire:
            for number in range(10):
                wire.publish("numbers", number)
        broker.stop()
        client.connect("127.0.0.1", broker.start().port)
        until(lambda: (client.loop(), 9 in heard)[1])
    assert heard == list(range(first, 10))
