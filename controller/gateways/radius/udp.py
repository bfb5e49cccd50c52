"""A UDP socket that is read in batches, and answers from the address that was written to."""

import asyncio
import socket
from collections.abc import Callable, Iterator
from ipaddress import ip_address
from typing import Any, NamedTuple

from headend.controller.gateways.radius.packets import MOST_BYTES

_BUFFER_BYTES = 16 << 20
"""The kernel holds it to net.core.rmem_max."""
_BATCH = 4096
_ANY = bytes(4)
"""As an interface's index."""
_IP_PKTINFO = 8  # Linux's; `socket` names it only from Python 3.12


class Datagram(NamedTuple):
    data: bytes
    sender: tuple[str, int]
    """With no IPv6 form around an IPv4 address."""
    address: Any
    ancillary: list[tuple[int, int, bytes]]


class UdpSocket:
    def __init__(self, host: str, port: int) -> None:
        address = ip_address(host)
        family = socket.AF_INET if address.version == 4 else socket.AF_INET6
        self._socket = sock = socket.socket(family, socket.SOCK_DGRAM)
        sock.setblocking(False)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
        if address.is_unspecified and address.version == 4:
            sock.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
        elif address.is_unspecified:
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
        try:
            sock.bind((host, port))
        except OSError:
            sock.close()
            raise

    def watch(self, readable: Callable[["UdpSocket"], None]) -> None:
        asyncio.get_running_loop().add_reader(self._socket, readable, self)

    def receive(self) -> Iterator[Datagram]:
        for _ in range(_BATCH):
            try:
                data, ancillary, _, address = self._socket.recvmsg(MOST_BYTES, 64)
            except BlockingIOError:
                return
            data = data[: max(int.from_bytes(data[2:4]), 4)]  # the rest is padding
            host = address[0].removeprefix("::ffff:") if "." in address[0] else address[0]
            yield Datagram(data, (host, address[1]), address, ancillary)

    def answer(self, request: Datagram, data: bytes) -> None:
        # Only the local address goes back. With the interface too, routing would be overruled.
        ancillary = [
            (level, kind, _ANY + info[4:] if level == socket.IPPROTO_IP else info[:16] + _ANY)
            for level, kind, info in request.ancillary
        ]
        self._socket.sendmsg([data], ancillary, 0, request.address)

    def send(self, data: bytes, endpoint: tuple[str, int]) -> None:
        self._socket.sendto(data, endpoint)
