"""The one module that knows the MQTT client. Messages come in batches, and are acknowledged late.

aiomqtt acknowledges on receipt and awaits each publication, so `_Client` reaches into the paho
client that it wraps. That is private; the version is pinned, and a kill test guards it.
"""

import asyncio
import random
import socket
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiomqtt

from controller import limits
from controller.broker import Broker
from controller.messages import Message

KEEPALIVE = 10
_TIMEOUT = 10.0
_BATCH_MESSAGES, _BATCH_BYTES = 1_000, 256 << 10
_UNCONFIRMED = 10_000


class Disconnected(Exception):
    """The broker can't be reached, refused us, or went away."""


class _Client(aiomqtt.Client):
    def __init__(self, manual_ack: bool, **options: Any) -> None:
        super().__init__(**options)
        self.paho = self._client
        self.paho.manual_ack_set(manual_ack)
        self.paho.disable_logger()
        self.inbox: list[Message] = []
        self.inbox_bytes = self.dropped = self.packets = self.unconfirmed = 0
        self.resumed = False
        self.stirred = asyncio.Event()
        self.closed = self._disconnected
        self.closed.add_done_callback(self._on_closed)

    def _on_closed(self, closed: "asyncio.Future[None]") -> None:
        if not closed.cancelled():
            closed.exception()  # or asyncio logs that nobody looked
        self.stirred.set()

    def _on_connect(self, client: Any, userdata: Any, flags: Any, *rest: Any) -> None:
        self.resumed = flags.session_present
        super()._on_connect(client, userdata, flags, *rest)

    def _on_disconnect(self, *arguments: Any) -> None:
        # A proxy accepts and then closes while its broker is away. aiomqtt would wait that out.
        if not self._connected.done():
            self._connected.set_exception(aiomqtt.MqttError("the connection was closed at once"))
        elif not self._connected.cancelled():
            super()._on_disconnect(*arguments)

    def _on_subscribe(self, client: Any, userdata: Any, mid: int, *rest: Any) -> None:
        if mid in self._pending_subscribes:
            super()._on_subscribe(client, userdata, mid, *rest)

    def _on_socket_register_write(self, *_: Any) -> None:
        self._loop.call_soon_threadsafe(self.write)

    def write(self) -> None:
        """Write at once, and wait for the socket only if it is full."""
        if self.paho.want_write():
            self.paho.loop_write()
        if self.paho.want_write() and (sock := self.paho.socket()):
            self._loop.add_writer(sock.fileno(), self.write)

    def _on_publish(self, *_: Any) -> None:
        self.packets += 1
        self.unconfirmed -= 1
        self.stirred.set()

    def _on_message(self, client: Any, userdata: Any, message: Any) -> None:
        self.packets += 1
        self.stirred.set()
        if len(self.inbox) >= limits.QUEUED_MESSAGES or self.inbox_bytes >= limits.QUEUED_BYTES:
            self.dropped += 1
            self.paho.ack(message.mid, message.qos)
            return
        payload = message.payload[: limits.PAYLOAD_BYTES + 1]
        topic = message._topic.decode(errors="replace")
        self.inbox_bytes += len(payload) + len(topic)
        self.inbox.append(Message(topic, payload, message.retain, message.dup, message.mid))


class Session:
    """One connection. Every method raises `Disconnected` once it has ended."""

    def __init__(self, client: _Client) -> None:
        self._client = client
        self.heard_at = time.monotonic()
        """When `receive` last found that the broker had sent anything."""
        self._packets = 0

    @property
    def resumed(self) -> bool:
        """Whether the broker still had our session, and so the messages that we missed."""
        return self._client.resumed

    def take_dropped(self) -> int:
        """How many messages found the queue full since the last call."""
        dropped, self._client.dropped = self._client.dropped, 0
        return dropped

    async def subscribe(self, *filters: str, qos: int = 1) -> None:
        await self._client.subscribe([(topic, qos) for topic in filters])

    def ask_retained(self, topic: str) -> None:
        """Subscribe at QoS 0 without waiting, which makes the broker send what it has retained."""
        self._client.paho.subscribe(topic)

    async def receive(self, timeout: float) -> list[Message]:
        """Wait up to `timeout` seconds for a message, then take all that have come, if any."""
        client = self._client
        if client.inbox or timeout <= 0:
            await asyncio.sleep(0)
        else:
            timer = asyncio.get_running_loop().call_later(timeout, client.stirred.set)
            try:
                await self._stirring()
            finally:
                timer.cancel()
        # The event loop reads one packet a turn; reading on here is several times cheaper.
        packets = -1
        while (
            packets != client.packets
            and len(client.inbox) < _BATCH_MESSAGES
            and client.inbox_bytes < _BATCH_BYTES
        ):
            packets = client.packets
            client.paho.loop_read()
        if self._packets != client.packets:
            self._packets, self.heard_at = client.packets, time.monotonic()
        if not client.inbox:
            self._check()
        batch, client.inbox, client.inbox_bytes = client.inbox, [], 0
        return batch

    def interrupt(self) -> None:
        """Make a waiting `receive` return now."""
        self._client.stirred.set()

    async def publish(self, topic: str, payload: bytes, retain: bool = False) -> None:
        """Queue a message at QoS 1. Waits only while the broker is far behind."""
        if self._client.unconfirmed >= _UNCONFIRMED:
            await self.flush(_UNCONFIRMED // 2)
        self._check()
        self._client.unconfirmed += 1
        self._client.paho.publish(topic, payload, 1, retain)

    def acknowledge(self, ids: Iterable[int]) -> None:
        """Acknowledgements go behind what was published before, so the broker takes that first."""
        for message_id in ids:
            self._client.paho.ack(message_id, 1)

    def send(self) -> None:
        """Write what is queued now, without waiting for the event loop's next turn."""
        self._client.write()

    async def flush(self, leave: int = 0) -> None:
        """Wait until the broker has confirmed all but `leave` of our messages."""
        try:
            async with asyncio.timeout(_TIMEOUT):
                while self._client.unconfirmed > leave:
                    await self._stirring()
        except TimeoutError:
            raise Disconnected("the broker stopped confirming messages") from None

    async def _stirring(self) -> None:
        self._check()
        self._client.stirred.clear()
        await self._client.stirred.wait()

    def _check(self) -> None:
        if self._client.closed.done():
            raise Disconnected("the connection was lost")


@asynccontextmanager
async def connect(
    broker: Broker, persistent_id: str | None = None, will: tuple[str, bytes] | None = None
) -> AsyncIterator[Session]:
    """With `persistent_id`, the broker keeps messages until they are acknowledged.

    `will` is a topic and a payload, which the broker retains if the connection breaks.
    """
    client = _Client(
        manual_ack=bool(persistent_id),
        hostname=broker.host,
        port=broker.port,
        username=broker.username,
        password=broker.password(),
        tls_context=broker.tls_context(),
        identifier=persistent_id or f"headend{random.SystemRandom().getrandbits(64):016x}",
        clean_session=not persistent_id,
        will=aiomqtt.Will(*will, qos=1, retain=True) if will else None,
        keepalive=KEEPALIVE,
        timeout=_TIMEOUT,
        max_inflight_messages=0,
        # Without this, each round trip at QoS 1 stalls for some 40 ms.
        socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
    )
    try:
        await client.__aenter__()
        yield Session(client)
        with suppress(aiomqtt.MqttError):
            await client.__aexit__(None, None, None)
    except aiomqtt.MqttError as error:
        raise Disconnected(str(error)) from error
    finally:
        # Leaving by an error closes the socket with no goodbye, so the broker sends the will.
        client.paho._sock_close()


def backoff() -> Iterator[float]:
    """Seconds to wait before each new attempt, spread so that clients don't return together."""
    delay = 0.1
    while True:
        yield delay * random.uniform(0.5, 1)
        delay = min(2 * delay, 5.0)
