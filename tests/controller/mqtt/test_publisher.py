from types import SimpleNamespace

import pytest

from headend.controller.core.outputs import Update
from headend.controller.mqtt import publisher
from headend.controller.mqtt.broker_traits import BrokerTraits
from headend.controller.mqtt.payloads import Message, encode
from headend.controller.topics import Topics


def update(seq):
    return Update("a", "epoch", seq, 5, 1e6, 3, "slack", 0.0)


@pytest.mark.parametrize(("step", "works"), [(50, True), (0, False)])
async def test_echoes_that_trail_show_that_publishing_works_if_they_rise(monkeypatch, step, works):
    async def publish(*_, **__):
        pass

    second = 0
    monkeypatch.setattr(publisher, "time", SimpleNamespace(monotonic=lambda: second))
    session = SimpleNamespace(publish=publish, ask_retained=lambda topic: None, subscribing=False)
    engine = SimpleNamespace(
        current_updates=lambda most=None: [update(100 + 50 * second)],
        rates_to_restore=lambda known: [],
    )
    out = publisher.Publisher(session, Topics("h"), engine, BrokerTraits(), {})
    while (second := second + 1) < 10:
        await out.tick(in_control=False)
        out.take_echoes([Message("h/links/a/channels", encode(update(step * second)))])
    assert (out.trouble() is None) == works
