"""The one module that knows the MQTT client. Messages come in batches, and are acknowledged late.

aiomqtt acknowledges on receipt, queues without bound and awaits each publication, so `_Client`
reaches into the paho client that it wraps. That is private: the versions are pinned, and the kill
and overload tests guard it.
"""

import asyncio
import random
import socket
import ssl
import struct
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from typing import Any, cast

import aiomqtt
import structlog

from headend.controller import limits
from headend.controller.config.broker import Broker
from headend.controller.mqtt.payloads import Message
from headend.errors import InputError

KEEPALIVE = 10
_TIMEOUT = 10.0
_UNWRITTEN = 1_000
_STEADY = 5.0
"""A connection that lasted this long resets the back-off."""
_CORK = getattr(socket, "TCP_CORK", 0)
_PUBACK = struct.Struct(">BBH").pack

log = structlog.get_logger()


class Disconnected(Exception):
    """The broker can't be reached, refused us, or went away."""


class _Client(aiomqtt.Client):
    def __init__(self, manual_ack: bool, **options: Any) -> None:
        super().__init__(**options)
        self.paho = cast(Any, self._client)
        self.paho.manual_ack_set(manual_ack)
        self.paho.disable_logger()
        self.paho._handle_on_message = self._take
        self.paho._handle_pubackcomp = self._confirm
        self.inbox: list[Message] = []
        self.inbox_bytes = self.packets = self.unconfirmed = 0
        self.resumed = self.paused = self.blocked = False
        self.stirred = asyncio.Event()
        self.closed = self._disconnected
        self.closed.add_done_callback(self._on_closed)

    def read(self) -> None:
        """Read on until a batch is full. A packet for each turn of the event loop costs more."""
        sock, packets = self.paho.socket(), -1
        while sock and packets != self.packets:
            if len(self.inbox) >= limits.QUEUED_MESSAGES or self.inbox_bytes >= limits.QUEUED_BYTES:
                self._loop.remove_reader(sock.fileno())
                self.paused = True
                return
            packets = self.packets
            self.paho.loop_read()
            sock = self.paho.socket()
            if isinstance(sock, ssl.SSLSocket) and sock.pending():
                packets = -1

    def resume(self) -> None:
        if sock := self.paho.socket():
            self._loop.add_reader(sock.fileno(), self.read)
            self._loop.call_soon(self.read)  # TLS may hold data that the socket doesn't show
        self.paused = False

    def write(self) -> None:
        """Write at once, and wait for the socket only if it is full."""
        if self.paho.want_write():
            self.paho.loop_write()
        if self.paho.want_write() and (sock := self.paho.socket()):
            self._loop.add_writer(sock.fileno(), self.write)
        elif self.blocked:
            self.stirred.set()

    def _take(self, message: Any) -> None:
        payload = message.payload[: limits.PAYLOAD_BYTES + 1]
        topic = message._topic.decode(errors="replace")
        self.inbox.append(Message(topic, payload, message.retain, message.dup, message.mid))
        self.inbox_bytes += len(payload) + len(topic)
        self.packets += 1
        self.stirred.set()

    def _confirm(self, _: str) -> int:
        self.packets += 1
        self.unconfirmed -= 1
        self.stirred.set()
        return 0

    def _on_socket_open(self, *details: Any) -> None:
        super()._on_socket_open(*details)
        self._loop.call_soon_threadsafe(self.resume)

    def _on_socket_register_write(self, *_: Any) -> None:
        self._loop.call_soon_threadsafe(self.write)

    def _on_connect(self, client: Any, userdata: Any, flags: Any, *rest: Any) -> None:
        self.resumed = flags.session_present
        super()._on_connect(client, userdata, flags, *rest)

    def _on_disconnect(self, *details: Any) -> None:
        # A proxy accepts and then closes while its broker is away. aiomqtt would wait that out.
        if not self._connected.done():
            self._connected.set_exception(aiomqtt.MqttError("the connection was closed at once"))
        elif not self._connected.cancelled():
            super()._on_disconnect(*details)

    def _on_subscribe(self, client: Any, userdata: Any, mid: int, *rest: Any) -> None:
        if mid in self._pending_subscribes:
            super()._on_subscribe(client, userdata, mid, *rest)

    def _on_closed(self, closed: "asyncio.Future[None]") -> None:
        if not closed.cancelled():
            closed.exception()  # or asyncio logs that nobody looked
        self.stirred.set()


class Session:
    """One connection. Waiting on it raises `Disconnected` once it has ended."""

    def __init__(self, client: _Client) -> None:
        self._client, self._paho = client, client.paho
        self.resumed = client.resumed
        """Whether the broker still had our session, and so the messages that we missed."""
        self.heard_at = time.monotonic()
        """When `receive` last found that the broker had sent anything."""
        self.refused: set[str] = set()
        """The filters that the broker would not subscribe to."""
        self._packets = 0

    async def subscribe(self, *filters: str, qos: int = 1) -> None:
        results = await self._client.subscribe([(topic, qos) for topic in filters])
        self.refused.update(f for f, code in zip(filters, results, strict=False) if code == 0x80)

    def subscribe_nowait(self, *filters: str, qos: int = 1) -> None:
        """For when the answer may be stuck behind a backlog. It precedes what is published next."""
        self._paho.subscribe([(topic, qos) for topic in filters])

    def ask_retained(self, topic: str) -> None:
        """Subscribing, even again, makes the broker send what it has retained."""
        self.subscribe_nowait(topic, qos=0)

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
        if self._packets != client.packets:
            self._packets, self.heard_at = client.packets, time.monotonic()
        if not client.inbox:
            self._check()
        batch, client.inbox, client.inbox_bytes = client.inbox, [], 0
        if client.paused:
            client.resume()
        return batch

    def interrupt(self) -> None:
        """Make a waiting `receive` return now."""
        self._client.stirred.set()

    async def publish(self, topic: str, payload: bytes, retain: bool = False, qos: int = 1) -> None:
        """Queue a message. Waits only while the socket is far behind.

        It isn't kept for its confirmation, which may be stuck behind a backlog: a connection is
        never resumed, and callers send again what matters.
        """
        if len(self._paho._out_packet) >= _UNWRITTEN:
            self._client.blocked = True
            await self._until(lambda: not self._paho.want_write(), _TIMEOUT)
            self._client.blocked = False
        self._check()
        if not qos:
            self._paho.publish(topic, payload, 0, retain)
            return
        self._client.unconfirmed += 1
        self._paho._send_publish(self._paho._mid_generate(), topic.encode(), payload, 1, retain)

    def acknowledge(self, ids: list[int]) -> None:
        """Acknowledgements go behind what was published before, so the broker takes that first."""
        if ids:  # in one write: one each would cost both ends as much as the messages did
            packets = b"".join([_PUBACK(0x40, 2, message_id) for message_id in ids])
            self._paho._packet_queue(0x40, packets, 0, 1)

    def send(self) -> None:
        """Write what is queued now, without waiting for the event loop's next turn."""
        # Corked, a batch leaves in a few segments, and wakes the broker once.
        sock = self._paho.socket() if _CORK and len(self._paho._out_packet) > 2 else None
        if sock:
            sock.setsockopt(socket.IPPROTO_TCP, _CORK, 1)
        self._client.write()
        if sock and sock.fileno() >= 0:
            sock.setsockopt(socket.IPPROTO_TCP, _CORK, 0)

    async def flush(self, timeout: float = _TIMEOUT) -> None:
        """Wait until the broker has confirmed all our messages."""
        await self._until(lambda: self._client.unconfirmed <= 0, timeout)

    async def _until(self, done: Callable[[], bool], timeout: float) -> None:
        try:
            async with asyncio.timeout(timeout):
                while not done():
                    await self._stirring()
        except TimeoutError:
            raise Disconnected("the broker stopped taking messages") from None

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
    try:
        password, tls_context = broker.password(), broker.tls_context()
    except InputError as error:  # they may be in the middle of being renewed
        raise Disconnected(str(error)) from error
    client = _Client(
        manual_ack=bool(persistent_id),
        hostname=broker.host,
        port=broker.port,
        username=broker.username,
        password=password,
        tls_context=tls_context,
        identifier=persistent_id or f"headend{random.SystemRandom().getrandbits(64):016x}",
        clean_session=not persistent_id,
        will=aiomqtt.Will(*will, qos=1, retain=True) if will else None,
        keepalive=KEEPALIVE,
        timeout=_TIMEOUT,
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


async def persist(broker: Broker, work: Callable[[], Awaitable[None]]) -> None:
    """Run `work` again each time that it loses the broker, until it returns."""
    delays = backoff()
    while True:
        began = time.monotonic()
        try:
            return await work()
        except Disconnected as error:
            if time.monotonic() - began > _STEADY:
                delays = backoff()
            delay = next(delays)
            log.warning("no broker", broker=broker.url, error=str(error), retry_in=round(delay, 2))
            await asyncio.sleep(delay)


def backoff() -> Iterator[float]:
    """Seconds to wait before each new attempt, spread so that clients don't return together."""
    delay = 0.1
    while True:
        yield delay * random.uniform(0.5, 1)
        delay = min(2 * delay, 5.0)
