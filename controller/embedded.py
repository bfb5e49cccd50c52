"""A broker inside the process, for trials."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from amqtt.broker import Broker
from amqtt.errors import BrokerError
from amqtt.plugins.base import BaseAuthPlugin

from policies.errors import InputError


class AdmitAll(BaseAuthPlugin):  # type: ignore[misc]
    """amqtt's own anonymous plugin would turn off persistent sessions."""

    async def authenticate(self, **_: Any) -> bool:
        return True


@asynccontextmanager
async def embedded_broker(port: int) -> AsyncIterator[None]:
    for name in ("amqtt", "transitions"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    broker = Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}},
            "plugins": {f"{__name__}.{AdmitAll.__name__}": {}},
        }
    )
    try:
        await broker.start()
    except BrokerError as error:
        raise InputError(
            f"The embedded broker cannot listen on 127.0.0.1:{port}. If a broker runs there, use it "
            f"with `broker: mqtt://127.0.0.1:{port}`; or choose another port with "
            "`broker: {url: mqtt://127.0.0.1:1884, embedded: true}`."
        ) from error
    try:
        yield
    finally:
        await broker.shutdown()
