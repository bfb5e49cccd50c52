"""10,000 users reconnect: `headend radius`, beside FreeRADIUS calling a mosquitto_pub hook.

Both answer only once Mosquitto has the event, and feed the same daemon. The time is until every
request is answered and the daemon counts every user. Only the gateway also sends CoA.

python -m benchmarks.radius [USERS]
"""

import selectors
import socket
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from tests.controller.gateways.radius.packets import START, encode, is_answer, signed
from tests.controller.gateways.radius.rig import (
    FreeRadius,
    RadiusGateway,
    Router,
    listen,
    udp_socket,
)
from tests.rig import Daemon, Mosquitto, free_port, program, until

SECTOR = {
    **{"capacity": "500 Mbps", "min_rate": "1 Mbps", "max_rate": "50 Mbps"},
    **{"updates_per_hour": 6, "sharing": "per-user", "warmup": 0},
    "classes": {"gold": {"weight": 5}, "silver": {"weight": 2}, "basic": {"max_rate": "10 Mbps"}},
}
USERS_A_SECTOR, USERS_A_SERVER = 100, 250
RETRY, GIVE_UP = 3.0, 30.0


def start(user):
    body = encode(
        status=START,
        session=f"{user:08x}",
        name=f"user{user}",
        calling=user.to_bytes(6).hex(":"),
        called=f"sector-{user // USERS_A_SECTOR}",
        plan=["gold", "silver", "basic"][user % 3],
        ip=(10 << 24) + user,
    )
    return signed(body, identifier=user % USERS_A_SERVER)


def cpu_seconds(server):
    return sum(psutil.Process(server.popen.pid).cpu_times()[:4])


def reconnect(receiver, address, daemon, users, window):
    """Send each Start until it is answered.

    Returns the seconds taken, the CPU seconds of the receiver and its hooks, and the repeats.
    """
    used = cpu_seconds(receiver)
    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        servers = [stack.enter_context(udp_socket()) for _ in range(0, users, USERS_A_SERVER)]
        for number, server in enumerate(servers):
            server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
            selector.register(server, selectors.EVENT_READ, number)
        requests, unsent, waiting, again = [*map(start, range(users))], [*range(users)], {}, 0

        def send(user):
            servers[user // USERS_A_SERVER].sendto(requests[user], address)
            waiting[user] = time.perf_counter()

        began = checked = heard = time.perf_counter()
        while unsent or waiting:
            while unsent and len(waiting) < window:
                send(unsent.pop())
            for key, _ in selector.select(0.1):
                answer = key.fileobj.recv(4096)
                user = key.data * USERS_A_SERVER + answer[1]
                assert is_answer(answer, requests[user])
                waiting.pop(user, None)
                heard = time.perf_counter()
            if (now := time.perf_counter()) > checked + 0.1:
                assert now < heard + GIVE_UP, "no answer"
                checked = now
                for user in [user for user, at in waiting.items() if at < now - RETRY]:
                    again += 1
                    send(user)
        until(lambda: daemon.metric("users") == users, 60)  # none is lost
        return time.perf_counter() - began, cpu_seconds(receiver) - used, again


@contextmanager
def running():
    with (
        tempfile.TemporaryDirectory() as name,
        Mosquitto(folder := Path(name)) as broker,
        Daemon(folder, broker.start().url, {"sector-*": SECTOR}) as daemon,
    ):
        yield folder, broker, daemon.start()


def hook(users, window, threads):
    with running() as (folder, broker, daemon):
        fields = {
            **{"event": "arrival", "user": "%{Calling-Station-Id}", "conn": "%{Acct-Session-Id}"},
            **{"class": "%{string:Class}", "address": "%{Framed-IP-Address}"},
        }
        event = ",".join(f'\\"{key}\\":\\"{value}\\"' for key, value in fields.items())
        command = f"{program('mosquitto_pub')} -h 127.0.0.1 -p {broker.port} -q 1 --nodelay"
        command += f" -t headend/links/%{{Called-Station-Id}}/events -m '{{{event}}}'"
        address = "127.0.0.1", free_port()
        text = f'modules {{\n exec hook {{\n wait = yes\n program = "{command}"\n }}\n }}\n'
        text += f"server default {{\n {listen('acct', *address)} accounting {{\n hook\n }}\n }}"
        with FreeRadius(folder / "freeradius", text, threads) as server:
            server.start()
            return reconnect(server, address, daemon, users, window)


def gateway(users, window, **settings):
    """With a pace set, it returns when every limit was acknowledged."""
    with running() as (folder, _, daemon), Router(folder / "router", ["127.0.0.1"]) as router:
        clients = [{"address": "127.0.0.1", "coa_port": router.start().port}]
        with RadiusGateway(daemon, clients, coa="mikrotik", **settings) as radius:
            result = reconnect(radius, radius.start().address, daemon, users, window)
            if not settings:
                return result
            began = time.perf_counter()
            until(lambda: radius.metric("radius_users") == users, 120)
            until(lambda: radius.metric("radius_coa_pending") == 0, 120)
            limited = time.perf_counter() - began + result[0]
            assert len({line.split()[2] for line in router.journal.open()}) == users
            return limited


def main(users=10_000):
    def report(name, seconds, cpu, again):
        speed = f"{seconds:.2f} s, {users / seconds:,.0f} users/s, {cpu:.1f} s of CPU"
        print(f"{name}: {speed}, {again} sent again")
        return seconds

    # The hook gets the best of these on a sample, and a window that its socket can hold.
    threads = min((4, 16, 64), key=lambda count: hook(min(users, 500), 128, count)[0])
    theirs = report(f"FreeRADIUS and a hook, {threads} threads", *hook(users, 128, threads))
    paced = report("headend radius, also 128 at a time", *gateway(users, 128))
    at_once = report("headend radius, all at once", *gateway(users, users))
    print(f"ratios: {theirs / paced:.1f} and {theirs / at_once:.1f}")
    limited = gateway(users, users, coa_per_second=10_000)
    print(f"with coa_per_second: 10000, every limit was acknowledged after {limited:.1f} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
