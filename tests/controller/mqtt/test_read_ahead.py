import socket

import pytest

from headend.controller.mqtt.read_ahead import read_ahead


def test_it_gives_the_same_bytes_and_tells_an_empty_socket_from_a_closed_one():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.setblocking(False)
        read_ahead(ours)
        theirs.sendall(b"abcde")
        assert (ours.recv(1), ours.pending()) == (b"a", 4)
        read_ahead(ours)
        theirs.sendall(b"f")
        assert (ours.recv(9), ours.recv(9), ours.pending()) == (b"bcde", b"f", 0)
        with pytest.raises(BlockingIOError):
            ours.recv(1)
        theirs.close()
        assert ours.recv(1) == b""
