import subprocess
import sys

import pytest

from tests.rig import program

SCRIPT = """
import select, socket, sys
from headend.controller.gateways.radius.udp import UdpSocket
server, client = UdpSocket(sys.argv[1], 1813), socket.socket(type=socket.SOCK_DGRAM)
client.settimeout(10)
client.bind(("127.0.0.5", 0))
client.sendto(b"ping", ("127.0.0.9", 1813))
select.select([server._socket], [], [], 10)
(request,) = server.receive()
server.answer(request, b"pong")
print(request.sender[0], client.recvfrom(9)[1][0])
"""


@pytest.mark.slow
@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_on_every_address_it_answers_from_the_one_that_was_asked(host):
    """In a network namespace, where every address is loopback."""
    setup = f'{program("ip")} link set lo up && exec "$@"'
    command = [program("unshare"), "-rn", "sh", "-c", setup, "sh", sys.executable, "-c", SCRIPT]
    done = subprocess.run([*command, host], capture_output=True, text=True)
    assert done.stdout.split() == ["127.0.0.5", "127.0.0.9"], done.stderr
