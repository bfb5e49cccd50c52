"""What the tests of the status page share."""

import json
from contextlib import contextmanager
from urllib.parse import urlencode

from tests.deploy.parts import snapshot
from tests.rig import Daemon, Mosquitto, Wire, example_link, until

MARKUP = '<img src=x onerror="document.title=1">&%2e ü'
PLANS = {
    "capacity": "150 Mbps",
    "min_rate": "1 Mbps",
    "max_rate": "50 Mbps",
    "updates_per_hour": 6,
    "sharing": "per-user",
    "classes": {"gold": {"weight": 5}, "basic": {"max_rate": "10 Mbps"}},
    "warmup": 0,
}
LINKS = {
    "node-*": example_link("hfc"),
    "plans-*": PLANS,
    "devices": example_link(presence=True),
    "*": example_link(),
}


class Hub:
    """A real broker and daemon."""

    def __init__(self, broker, daemon, wire):
        self.broker, self.daemon, self.wire = broker, daemon, wire
        self.url = f"http://127.0.0.1:{daemon.port}/"

    def ask(self, path, **query):
        return json.loads(self.daemon.get(f"/api/{path}?{urlencode(query)}")[1])

    def link(self, name):
        return self.ask("link", name=name)

    def fill(self, name, users):
        self.wire.send(name, snapshot(users))
        until(lambda: self.link(name).get("users") == users)

    def pin(self, name, channels):
        self.wire.publish(f"headend/links/{name}/control", {"pin": channels, "seconds": 3600})
        until(lambda: self.link(name).get("pin") == channels)


@contextmanager
def running_hub(folder, links=LINKS):
    with (
        Mosquitto(folder).start() as broker,
        Daemon(folder, broker.url, links).start() as daemon,
        Wire(broker.port, "headend/status") as wire,
    ):
        yield Hub(broker, daemon, wire)


def arrival(user, user_class=None):
    return {"event": "arrival", "user": f"secret-{user}", "class": user_class}
