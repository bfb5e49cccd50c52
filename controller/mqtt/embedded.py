"""A broker inside the process, for trials."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker
from amqtt.errors import BrokerError
from amqtt.plugins.base import BaseAuthPlugin

from headend.errors import InputError

_MQTT_3_1_1 = b"\x00\x04MQTT\x04"
"""The protocol's name and version, which follow the 2 to 5 bytes of a CONNECT packet's header."""
_CONNACK_UNSUPPORTED_VERSION = b"\x20\x02\x00\x01"


class AdmitAll(BaseAuthPlugin):  # type: ignore[misc]
    """Lets every client log in. amqtt's own anonymous plugin turns off persistent sessions."""

    async def authenticate(self, **_: Any) -> bool:
        return True


class _PrefixedReader(StreamReaderAdapter):  # type: ignore[misc]
    """A stream, with bytes that were already read from it put back in front."""

    def __init__(self, prefix: bytes, reader: asyncio.StreamReader) -> None:
        super().__init__(reader)
        self._prefix = prefix

    async def read(self, n: int) -> bytes:
        head, self._prefix = self._prefix[:n], self._prefix[n:]
        rest: bytes = await super().read(n - len(head))
        return head + rest


class _Broker(Broker):  # type: ignore[misc]
    """Fixes three bugs of amqtt. Two fixes override private methods, so its version is pinned."""

    async def stream_connected(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, listener_name: str
    ) -> None:
        # amqtt parses CONNECT as 3.1.1 before it checks the version, and so hangs on MQTT 5.
        try:
            start = await reader.readexactly(5 + len(_MQTT_3_1_1))
        except (asyncio.IncompleteReadError, OSError):
            start = b""
        if _MQTT_3_1_1 in start:
            streams = _PrefixedReader(start, reader), StreamWriterAdapter(writer)
            await self.external_connected(*streams, listener_name)
        else:
            writer.write(_CONNACK_UNSUPPORTED_VERSION)
            writer.close()

    async def _handle_disconnect(self, session: Any, *rest: Any) -> None:
        # amqtt keeps a clean session after its client has left, and scans it for every message.
        await super()._handle_disconnect(session, *rest)
        if session.clean_session and self._sessions.get(session.client_id, [None])[0] is session:
            await self._delete_session(session.client_id)

    async def _publish_retained_messages_for_subscription(
        self, subscription: Any, session: Any
    ) -> None:
        # amqtt sends a new client the retained messages of every client's subscriptions, and
        # hangs if another client subscribes meanwhile. Send only those of the client's own.
        if any(owner is session for owner, _ in self._subscriptions.get(subscription[0], ())):
            await super()._publish_retained_messages_for_subscription(subscription, session)


@asynccontextmanager
async def embedded_broker(port: int) -> AsyncIterator[Broker]:
    for name in ("amqtt", "transitions"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    broker = _Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}},
            "plugins": {f"{__name__}.{AdmitAll.__name__}": {}},
        }
    )
    starting = asyncio.create_task(broker.start())
    try:
        await asyncio.shield(starting)  # cancelled part-way, it would leave the port open
        yield broker
    except BrokerError as error:
        raise InputError(
            f"The embedded broker cannot listen on 127.0.0.1:{port}. If a broker runs there, "
            f"use it with `broker: mqtt://127.0.0.1:{port}`; or choose another port with "
            "`broker: {url: mqtt://127.0.0.1:1884, embedded: true}`."
        ) from error
    finally:
        await asyncio.wait([starting])
        if not starting.exception():
            await broker.shutdown()
