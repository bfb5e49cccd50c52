"""The one module that knows the MQTT client. Messages come in batches, and are acknowledged late.

aiomqtt opens the connection, keeps it alive and closes it. It would also acknowledge on receipt,
queue without bound and await each publication, so messages go through the public interface of the
paho client that it wraps.
"""

import asyncio
import random
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple, cast

import aiomqtt
import structlog
from paho.mqtt.client import MQTT_ERR_QUEUE_SIZE, MQTTMessage, MQTTMessageInfo

from headend.controller import limits
from headend.controller.config.broker import Broker
from headend.controller.mqtt.payloads import Message
from headend.controller.mqtt.read_ahead import read_ahead
from headend.errors import InputError

KEEPALIVE = 10
_TIMEOUT = 10.0
_UNWRITTEN = 1_000
_UNCONFIRMED = 50_000
_STEADY = 5.0
"""A connection that lasted this long resets the back-off."""
_MARKER_RETRY = 1.0
"""Mosquitto drops even its answer to a subscription while its queue is full."""
_CORK = getattr(socket, "TCP_CORK", 0)

log = structlog.get_logger()


class Disconnected(Exception):
    """The broker can't be reached, refused us, or went away."""


class Will(NamedTuple):
    """What the broker publishes if the connection breaks."""

    topic: str
    payload: bytes
    retain: bool = True


class Session:
    """One connection. Waiting on it raises `Disconnected` once it has ended."""

    def __init__(self, client: aiomqtt.Client, manual_ack: bool) -> None:
        self.resumed = False
        """Whether the broker still had our session, and so the messages that we missed."""
        self.heard_at = time.monotonic()
        """When the broker last sent anything."""
        self.refused: set[str] = set()
        """The filters that the broker has refused, or granted at a lower QoS than was asked."""
        self._client, self._loop = client, asyncio.get_running_loop()
        self._inbox: list[Message] = []
        self._inbox_bytes = self._unwritten = 0
        self._subscribing: dict[int, list[tuple[str, int]]] = {}
        self._last_published: MQTTMessageInfo | None = None
        self._paused = self._leaving = False
        self._waiting = 0
        self._activity, self._closed = asyncio.Event(), self._loop.create_future()

        paho = self._paho = client._client  # the one private name that is used
        paho.manual_ack_set(manual_ack)
        paho.disable_logger()
        self._theirs: Any = paho.on_connect, paho.on_disconnect, paho.on_socket_open
        paho.on_connect, paho.on_disconnect = self._on_connect, self._on_disconnect
        paho.on_message, paho.on_subscribe = self._on_message, self._on_subscribe
        paho.on_publish = paho.on_unsubscribe = paho.on_socket_unregister_write = None
        paho.on_socket_open = self._on_socket_open
        paho.on_socket_register_write = lambda *_: self._soon(self.send)

    @property
    def subscribing(self) -> bool:
        """Whether any subscription has yet to be answered."""
        return bool(self._subscribing)

    async def subscribe(self, *filters: str, qos: int = 1) -> None:
        self.subscribe_nowait(*filters, qos=qos)
        await self._until(lambda: not self._subscribing)

    def subscribe_nowait(self, *filters: str, qos: int = 1) -> int | None:
        """For when the answer may be stuck behind a backlog. It precedes what is published next."""
        wanted = [(topic, qos) for topic in filters]
        if packet_id := self._paho.subscribe(wanted)[1]:
            self._subscribing[packet_id] = wanted
        return packet_id

    def unsubscribe(self, *filters: str) -> None:
        self.refused.difference_update(filters)
        self._paho.unsubscribe(list(filters))

    def ask_retained(self, topic: str) -> None:
        """Subscribing, even again, makes the broker send what it has retained."""
        self.subscribe_nowait(topic, qos=0)

    async def receive(self, timeout: float) -> list[Message]:
        """Wait up to `timeout` seconds for a message, then take all that have come, if any."""
        if self._inbox or timeout <= 0:
            await asyncio.sleep(0)
        else:
            timer = self._loop.call_later(timeout, self._activity.set)
            try:
                await self._next_activity()
            finally:
                timer.cancel()
        if not self._inbox:
            self._check()
        batch, self._inbox, self._inbox_bytes = self._inbox, [], 0
        if self._paused:
            self._resume()
        return batch

    async def fetch(
        self, filters: Sequence[str], marker: str, hear: Callable[[list[Message]], None]
    ) -> None:
        """Subscribe at QoS 0, and pass messages to `hear` until all that is retained has come.

        A subscription to `marker`, a topic with no messages, is answered after them.
        """

        async def ask_again() -> None:
            while True:
                await asyncio.sleep(_MARKER_RETRY)
                self.ask_retained(marker)

        self.subscribe_nowait(*filters, qos=0)
        last, asking = self.subscribe_nowait(marker, qos=0), asyncio.create_task(ask_again())
        try:
            while last in self._subscribing:
                await self._until(lambda: bool(self._inbox) or last not in self._subscribing)
                hear(await self.receive(0))
        finally:
            asking.cancel()
        self._check()

    def interrupt(self) -> None:
        """Make a waiting `receive` return now."""
        self._activity.set()

    async def publish(self, topic: str, payload: bytes, retain: bool = False, qos: int = 1) -> None:
        """Queue a message. Waits only while the socket is far behind."""
        if self._unwritten >= _UNWRITTEN:
            await self._until(lambda: not self._paho.want_write())
        self._check()
        self._unwritten += 1
        published = self._paho.publish(topic, payload, qos, retain)
        if published.rc == MQTT_ERR_QUEUE_SIZE:
            # Packet ids have run out, since confirmations are stuck behind a backlog.
            self._paho.publish(topic, payload, 0, retain)
        elif qos and not published.rc:
            self._last_published = published

    def acknowledge(self, ids: Iterable[int]) -> None:
        """Acknowledgements go behind what was published before, so the broker takes that first."""
        ack = self._paho.ack
        for packet_id in ids:
            ack(packet_id, 1)

    def send(self) -> None:
        """Write what is queued now, without waiting for the event loop's next turn."""
        paho = self._paho
        if (sock := paho.socket()) and paho.want_write():
            # Corked, a batch leaves in a few segments, and wakes the broker once.
            self._cork(True)
            paho.loop_write()
            self._cork(False)
        if (sock := paho.socket()) and paho.want_write():
            self._loop.add_writer(sock.fileno(), self._on_writable, sock.fileno())
        else:
            self._unwritten = 0
        if self._waiting:
            self._activity.set()

    async def flush(self, timeout: float = _TIMEOUT) -> None:
        """Wait until the broker has confirmed all our messages so far."""
        if last := self._last_published:
            await self._until(last.is_published, timeout)

    # Opening and closing

    async def open(self) -> None:
        # A proxy accepts and then closes while its broker is away. aiomqtt would wait that out.
        opening = asyncio.ensure_future(self._client.__aenter__())
        opening.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            await asyncio.wait([opening, self._closed], return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait([opening], timeout=0.05)  # a refusal has a reason to give
            if not opening.done():
                raise Disconnected("the connection was closed at once")
            opening.result()
        except aiomqtt.MqttError as error:
            raise Disconnected(str(error)) from error
        finally:
            opening.cancel()

    async def close(self) -> None:
        """Disconnect cleanly, so that the broker sends no will."""
        self._leaving = True
        if not self._closed.done():
            with suppress(aiomqtt.MqttError):
                await self._client.__aexit__(None, None, None)

    def abort(self) -> None:
        """Close the socket with no DISCONNECT, so that the broker sends the will."""
        self._leaving = False
        if not self._closed.done():
            self._closed.set_result(None)
        if sock := self._paho.socket():
            self._loop.remove_reader(sock.fileno())
            self._loop.remove_writer(sock.fileno())
            sock.close()
            self._paho.loop_read()  # which finds it closed, and tidies up

    # Reading and writing

    def _read(self) -> None:
        """Read on until a batch is full. A packet for each turn of the event loop costs more."""
        paho, inbox, count = self._paho, self._inbox, -1
        sock: Any = paho.socket()
        self.heard_at = time.monotonic()
        while sock and (count != len(inbox) or sock.pending()):
            count = len(inbox)
            if count >= limits.QUEUED_MESSAGES or self._inbox_bytes >= limits.QUEUED_BYTES:
                self._loop.remove_reader(sock.fileno())
                self._paused = True
                break
            paho.loop_read()
            sock = paho.socket()
        if inbox or self._waiting:
            self._activity.set()

    def _resume(self) -> None:
        self._paused = False
        if self._closed.done():
            self.abort()  # the socket opened after we had given up on it
        elif sock := cast(Any, self._paho.socket()):
            read_ahead(sock)
            self._loop.add_reader(sock.fileno(), self._read)
            if sock.pending():
                self._loop.call_soon(self._read)

    def _cork(self, on: bool) -> None:
        if _CORK and isinstance(sock := self._paho.socket(), socket.socket):
            sock.setsockopt(socket.IPPROTO_TCP, _CORK, on)

    def _on_writable(self, descriptor: int) -> None:
        self._loop.remove_writer(descriptor)
        self.send()

    def _soon(self, callback: Callable[[], None]) -> None:
        """paho connects in another thread, which may outlast the event loop."""
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(callback)

    # paho's callbacks

    def _on_socket_open(self, *details: Any) -> None:
        self._theirs[2](*details)
        self._soon(self._resume)

    def _on_connect(self, client: Any, userdata: Any, flags: Any, *rest: Any) -> None:
        self.resumed = flags.session_present
        self._theirs[0](client, userdata, flags, *rest)

    def _on_disconnect(self, *details: Any) -> None:
        if self._leaving:
            self._theirs[1](*details)
        if not self._closed.done():
            self._closed.set_result(None)
        self._activity.set()

    def _on_message(self, _: Any, __: Any, message: MQTTMessage) -> None:
        payload = bytes(message.payload[: limits.PAYLOAD_BYTES + 1])
        try:
            topic = message.topic
        except UnicodeDecodeError:
            topic = ""
        self._inbox.append(Message(topic, payload, message.retain, message.dup, message.mid))
        self._inbox_bytes += len(payload) + len(topic)

    def _on_subscribe(self, _: Any, __: Any, packet_id: int, granted: Any, ___: Any) -> None:
        pending = list(self._subscribing)
        for dropped in pending[: pending.index(packet_id)] if packet_id in pending else ():
            del self._subscribing[dropped]  # since answers come in order
        for (topic, qos), code in zip(self._subscribing.pop(packet_id, ()), granted, strict=False):
            refused = code.is_failure or code.value < qos
            (self.refused.add if refused else self.refused.discard)(topic)

    # Waiting

    async def _until(self, done: Callable[[], bool], timeout: float = _TIMEOUT) -> None:
        self._waiting += 1
        try:
            async with asyncio.timeout(timeout):
                while not done():
                    await self._next_activity()
        except TimeoutError:
            raise Disconnected("the broker stopped taking messages") from None
        finally:
            self._waiting -= 1

    async def _next_activity(self) -> None:
        self._check()
        self._activity.clear()
        await self._activity.wait()

    def _check(self) -> None:
        if self._closed.done():
            raise Disconnected("the connection was lost")


@asynccontextmanager
async def connect(
    broker: Broker,
    client_id: str | None = None,
    will: Will | None = None,
    persistent: bool = False,
) -> AsyncIterator[Session]:
    """With a `persistent` session, the broker keeps messages until they are acknowledged."""
    try:
        password, tls_context = broker.password(), broker.tls_context()
    except InputError as error:  # they may be in the middle of being renewed
        raise Disconnected(str(error)) from error
    client = aiomqtt.Client(
        hostname=broker.host,
        port=broker.port,
        username=broker.username,
        password=password,
        tls_context=tls_context,
        identifier=client_id or f"headend{random.SystemRandom().getrandbits(64):016x}",
        clean_session=not persistent,
        will=aiomqtt.Will(will.topic, will.payload, 1, will.retain) if will else None,
        keepalive=KEEPALIVE,
        timeout=_TIMEOUT,
        max_inflight_messages=0,  # a window would let acknowledgements overtake publications
        max_queued_outgoing_messages=_UNCONFIRMED,
        # Without this, each round trip at QoS 1 stalls for some 40 ms.
        socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
    )
    session = Session(client, manual_ack=persistent)
    try:
        await session.open()
        yield session
        await session.close()
    finally:
        session.abort()


class Reconnector:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self.trouble = "not connected to the broker"
        """What to report while there is no connection. It gains the latest cause."""

    async def run(self, work: Callable[[], Awaitable[None]]) -> None:
        """Run `work` again each time that it loses the broker, until it returns."""
        delays, url = backoff(), self._broker.url
        while True:
            began = time.monotonic()
            try:
                return await work()
            except Disconnected as error:
                if time.monotonic() - began > _STEADY:
                    delays = backoff()
                delay, self.trouble = next(delays), f"not connected to the broker ({error})"
                log.warning("no broker", broker=url, error=str(error), retry_in=round(delay, 2))
                await asyncio.sleep(delay)


def backoff() -> Iterator[float]:
    """Seconds to wait before each new attempt, spread so that clients don't return together."""
    delay = 0.1
    while True:
        yield delay * random.uniform(0.5, 1)
        delay = min(2 * delay, 5.0)
