"""How soon each gateway is at work, beside a daemon with few users and with many.

python -m benchmarks.gateways      (as root; it works in network namespaces of its own)
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.daemon import feed
from benchmarks.markdown import print_markdown
from tests.controller.gateways.radius.packets import START, answer, decode, request
from tests.controller.gateways.radius.rig import RadiusGateway, udp_socket
from tests.controller.gateways.shaper.router import ShaperProcess, classes, inside_router
from tests.rig import Daemon, Mosquitto, Process, until

SIZES = 10, 20_000
USERS_A_LINK, LOGINS = 100, 30
LINKS = {
    "*": {
        **{"capacity": "400 Mbps", "min_rate": "1 Mbps", "max_rate": "50 Mbps"},
        **{"updates_per_hour": 6, "sharing": "per-user", "warmup": 0},
    }
}


def timed(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def arrivals(users):
    for user in range(users):
        details = {"conn": "1", "address": f"100.64.{user >> 8}.{user & 255}", "via": "127.0.0.1"}
        yield user // USERS_A_LINK, {"event": "arrival", "user": str(user)} | details


def radius(daemon):
    with udp_socket() as server, udp_socket() as coa:
        clients = [{"address": "127.0.0.1", "coa_port": coa.getsockname()[1]}]
        with RadiusGateway(daemon, clients, coa="wispr") as gateway:

            def log_in(user):
                server.sendto(request(START, user, "0"), gateway.address)
                while True:
                    packet, sender = coa.recvfrom(4096)
                    coa.sendto(answer(packet), sender)
                    if decode(packet).get("calling") == user.encode():
                        return

            yield "radius, until ready", timed(gateway.start)
            first, *later = (timed(log_in, f"new-{number}") for number in range(LOGINS))
            yield "radius, from the first Start to its CoA", first
            yield "radius, from a later Start to its CoA", statistics.median(later)
            yield "radius, /metrics", timed(gateway.get, "/metrics")


def shape(folder, broker, users):
    with ShaperProcess(folder, broker.url, LINKS) as shaper:

        def start(metric, least):
            shaper.spawn()
            until(lambda: shaper.ready() and shaper.metric(metric) > least, 300)

        # Each user takes three steps: a class, its queue and a filter.
        yield "shape, until every user has a class", timed(start, "shape_steps_total", 3 * users)
        assert len(classes()) > users
        shaper.kill()
        yield "shape, until ready after a kill", timed(start, "shape_users", users)
        yield "shape, /metrics", timed(shaper.get, "/metrics")


def follow(folder, broker):
    ran = folder / "ran"
    command = [sys.executable, "-m", "headend", "follow", "0", "--broker", broker.url]
    command += ["--user", "camera", "--join", "--", "touch", ran]
    with Process(command, folder / "follow.log") as follower:
        seconds = timed(lambda: (follower.spawn(), until(ran.exists)))
    yield "follow --join, until its command runs", seconds


def measure(users):
    with (
        inside_router(),
        tempfile.TemporaryDirectory() as name,
        Mosquitto(folder := Path(name)) as broker,
        Daemon(folder, broker.start().url, LINKS) as daemon,
    ):
        feed(broker, daemon.start(), arrivals(users))
        return dict([*radius(daemon), *shape(folder, broker, users), *follow(folder, broker)])


def main():
    columns = [measure(users) for users in SIZES]
    print_markdown(
        "Gateways",
        ["milliseconds", *(f"{users:,} users" for users in SIZES)],
        ([name, *(f"{each[name] * 1e3:,.0f}" for each in columns)] for name in columns[0]),
    )


if __name__ == "__main__":
    main()
