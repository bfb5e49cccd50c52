"""`headend radius`: the sockets, the broker and the clock around `RadiusCore`."""

import asyncio
import math
import time
from collections import deque
from contextlib import suppress
from functools import lru_cache, partial
from ipaddress import ip_address

import structlog

from headend.controller import logs
from headend.controller.config.settings import ConfigSource, read
from headend.controller.gateways.feed import TICK, Listener, RateFeed, now
from headend.controller.gateways.radius.coa import Endpoint
from headend.controller.gateways.radius.core import DUPLICATE_SECONDS, RadiusCore
from headend.controller.gateways.radius.metrics import radius_metrics
from headend.controller.gateways.radius.settings import RadiusSettings, read_radius
from headend.controller.gateways.radius.udp import Datagram, UdpSocket
from headend.controller.gateways.service import run_gateway
from headend.controller.mqtt import client, payloads
from headend.errors import InputError

BACKLOG = 100_000
"""Requests that may wait for the broker. Further ones are dropped, and so come again."""
_BACKLOG_BYTES = 64 << 20
_DAEMON_RETURNS = 6.0
"""Its longest wait between attempts to connect, and a little."""
_REQUESTS_AT_ONCE = 100
_EVENTS_A_MESSAGE = 250
"""Which keeps the longest within the daemon's limit on a payload."""

log = structlog.get_logger()


def serve_radius(source: ConfigSource) -> None:
    settings = read_radius(read(source))
    server = RadiusServer(settings)
    work = server.read_accounting, server.publish_events, server.follow_rates, server.send_coa
    metrics = partial(radius_metrics, server.core)
    run_gateway(settings.gateway, server.feed, work, metrics, server.trouble)


class RadiusServer(Listener):
    def __init__(self, settings: RadiusSettings) -> None:
        self._settings, self._topics = settings, settings.gateway.topics
        self.filters = [self._topics.denied("+")]
        self.feed = RateFeed(settings.gateway, self)
        self._warn = logs.ThrottledLog("RADIUS problem", "peer")
        self.core = RadiusCore(settings, settings.read_secrets(), self.feed.rates, self._warn)
        try:
            self._socket = UdpSocket(*settings.listen)
        except OSError as error:
            raise InputError(
                f"Cannot listen on {settings.listen[0]}, UDP port {settings.listen[1]} "
                f"({error.strerror}). Stop what is using it, or set `radius.listen` to another."
            ) from error
        self._coa_sockets: dict[str, UdpSocket] = {}
        self._requests: deque[tuple[float, Datagram]] = deque()
        self._answers: dict[tuple[Endpoint, bytes], tuple[float, Datagram]] = {}
        """A request that comes again while its answer waits is answered once (RFC 5080)."""
        self._waiting_bytes = 0
        self._daemon_heard, self._hold_until = False, -math.inf
        self._denials: list[tuple[str, str]] = []
        self._received, self._to_publish, self._to_poll = (asyncio.Event() for _ in range(3))

    def trouble(self) -> str | None:
        if self._settings.gateway.shadow and self.feed.table.liveness.confirmed:
            return "the daemon is live, but this is in shadow mode and sends no CoA; restart it"
        return None

    async def read_accounting(self) -> None:
        self._socket.watch(self._take_requests)
        clients = self._settings.clients
        listen = "{} port {}".format(*self._settings.listen)
        log.info("listening", address=listen, clients=len(clients))
        per_user = any(entry.per_user for entry in self._settings.config.entries)
        if per_user and not any(each.coa for each in clients):
            log.warning("no rate will be sent; set radius.coa, unless a shaper applies them")
        while await self._received.wait():
            for _ in range(min(len(self._requests), _REQUESTS_AT_ONCE)):
                at, request = self._requests.popleft()
                answer = self.core.hear_request(request.data, request.sender, at)
                if not answer or (request.sender, answer) in self._answers:
                    self._waiting_bytes -= len(request.data)
                if answer:
                    self._answers[request.sender, answer] = at, request
            if not self._requests:
                self._received.clear()
            self._to_publish.set()
            self._to_poll.set()
            await asyncio.sleep(0)  # so that the socket is emptied before it overflows

    async def publish_events(self) -> None:
        """A request is answered only once the broker has confirmed all events up to its own."""
        while await self._to_publish.wait():
            self._to_publish.clear()
            covered = list(self._answers)
            messages = [
                (self._topics.events(link), payloads.encode(events[at : at + _EVENTS_A_MESSAGE]))
                for link, events in self.core.take_events().items()
                for at in range(0, len(events), _EVENTS_A_MESSAGE)
            ]
            while not await self._deliver(messages):
                await asyncio.sleep(TICK / 5)
            too_old = now() - DUPLICATE_SECONDS
            for sender, answer in covered:
                at, request = self._answers.pop((sender, answer))
                self._waiting_bytes -= len(request.data)
                if at > too_old:
                    with suppress(OSError):  # the request will come again
                        self._socket.answer(request, answer)

    async def follow_rates(self) -> None:
        while True:
            changes = await self.feed.changes()
            self.core.hear_rates(changes, now())
            denials, self._denials = self._denials, []
            for link, user in denials:
                self.core.hear_denial(link, user, now())
            self._to_poll.set()

    async def send_coa(self) -> None:
        while await self._to_poll.wait():
            self._to_poll.clear()
            datagrams, due = self.core.poll(now(), time.time(), self.feed.complete)
            for data, endpoint in datagrams:
                try:
                    self._coa_socket(endpoint[0]).send(data, endpoint)
                except OSError as error:  # it will time out, and be tried again
                    self._warn("unreachable", endpoint[0], str(error))
            if self.core.sessions.events:
                self._to_publish.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(min(due - now(), TICK)):
                    await self._to_poll.wait()
            self._to_poll.set()

    def hear(self, message: payloads.Message, now: float) -> None:
        link, kind = self._topics.split(message.topic)
        if kind == "channels" and message.payload:  # so that an Accounting-On reaches every link
            self.core.sessions.add_link(link)
        elif kind == "denied" and not message.retained:
            denial = payloads.read(message.payload, payloads.Denial)
            self._denials += [(link, denial.user)] if denial else []

    def disconnected(self, now: float) -> None:
        # A broker that restarts may have lost the daemon's session, so let the daemon return first.
        if self._daemon_heard:
            self._hold_until = math.inf

    async def tick(self, session: client.Session, now: float) -> None:
        confirmed = self.feed.table.liveness.confirmed
        self._daemon_heard |= confirmed
        self._hold_until = min(self._hold_until, now if confirmed else now + _DAEMON_RETURNS)

    async def _deliver(self, messages: list[tuple[str, bytes]]) -> bool:
        if not (session := self.feed.session) or now() < self._hold_until:
            return False
        try:
            for topic, payload in messages:
                await session.publish(topic, payload)
            await session.flush()
        except client.Disconnected:
            session.abort()  # so that these go again on a new connection, and not behind themselves
            return False
        return True

    def _take_requests(self, sock: UdpSocket) -> None:
        at = now()
        for request in sock.receive():
            waiting = len(self._requests) + len(self._answers)
            if waiting < BACKLOG and self._waiting_bytes < _BACKLOG_BYTES:
                self._requests.append((at, request))
                self._waiting_bytes += len(request.data)
            else:
                self.core.dropped["backlog"] += 1
        self._received.set()

    def _take_coa_answers(self, sock: UdpSocket) -> None:
        for answer in sock.receive():
            self.core.hear_coa_answer(answer.data, answer.sender[0])
        self._to_poll.set()

    def _coa_socket(self, host: str) -> UdpSocket:
        source = _coa_source(self._settings.listen[0], host)
        if source not in self._coa_sockets:
            self._coa_sockets[source] = UdpSocket(source, 0)
            self._coa_sockets[source].watch(self._take_coa_answers)
        return self._coa_sockets[source]


@lru_cache(1 << 16)
def _coa_source(listen: str, host: str) -> str:
    """An access server takes CoA from the address that it sends accounting to, if that can be."""
    own, peer = ip_address(listen), ip_address(host)
    if own.version == peer.version and (peer.is_loopback or not own.is_loopback):
        return listen
    return "0.0.0.0" if peer.version == 4 else "::"
