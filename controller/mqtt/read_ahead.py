"""Buffers a socket's reads. paho makes three for each message, and each would be a system call."""

import io
import socket

_BYTES = 64 << 10


def read_ahead(sock: socket.socket) -> None:
    """Give a plain socket a buffer, and the `pending` by which a TLS socket shows its own."""
    buffer, size = io.BytesIO(), 0

    class Buffered(socket.socket):
        __slots__ = ()  # paho makes the socket, so only its class can change, and not its layout

        def recv(self, count: int, flags: int = 0, /) -> bytes:
            nonlocal buffer, size
            if data := buffer.read(count):
                return data
            data = super().recv(_BYTES)
            buffer, size = io.BytesIO(data), len(data)
            return buffer.read(count)

        def pending(self) -> int:
            return size - buffer.tell()

    if type(sock) is socket.socket:
        sock.__class__ = Buffered
