"""RabbitMQ and NATS as MQTT brokers, at their default settings, in the shape of `rig.Mosquitto`."""

import json
import os
from pathlib import Path

import paho.mqtt.client as paho

from tests.rig import EXAMPLES, Process, free_port, listening, program, until


def accepts_clients(port):
    """Both brokers open the port some time before they accept a client."""
    if not listening(port):
        return False
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.connect("127.0.0.1", port)
    client.loop(5)
    accepted = client.is_connected()
    client.disconnect()
    return accepted


class Broker(Process):
    def __init__(self, command, log, port):
        super().__init__(command, log)
        self.port, self.url = port, f"mqtt://127.0.0.1:{port}"

    def start(self, **options):
        self.spawn(**options)
        until(lambda: self.popen.poll() is not None or accepts_clients(self.port), 120)
        assert self.popen.poll() is None, self.log.read_text()
        return self


class NATS(Broker):
    def __init__(self, folder):
        port, self.config = free_port(), folder / "nats.conf"
        settings = {
            "server_name": "test",
            "listen": "127.0.0.1:-1",  # The NATS protocol itself, on any free port.
            "jetstream": {"store_dir": str(folder / "nats")},
            "mqtt": {"listen": f"127.0.0.1:{port}"},
        }
        self.config.write_text(json.dumps(settings, indent=2))
        super().__init__([program("nats-server"), "-c", self.config], folder / "nats.log", port)


class RabbitMQ(Broker):
    """With `max_length`, a queue that holds so many messages drops its oldest."""

    def __init__(self, folder, max_length=None):
        prefix = EXAMPLES.parent / ".tools" / "rabbitmq" / "bin"
        server, epmd = program("rabbitmq-server", prefix), program("epmd", prefix)
        super().__init__([server], folder / "rabbitmq.log", free_port())
        home, self.epmd_port = folder / "rabbitmq", free_port()
        home.mkdir(exist_ok=True)
        # Erlang's port mapper. Left to itself, Erlang would start one that outlives the test.
        self.epmd = Process([epmd, "-address", "127.0.0.1", "-port", self.epmd_port], self.log)

        lines = ["listeners.tcp = none", f"mqtt.listeners.tcp.1 = 127.0.0.1:{self.port}"]
        lines += ["distribution.listener.interface = 127.0.0.1"]
        if max_length:
            (home / "definitions.json").write_text(json.dumps(definitions(max_length)))
            lines += [f"load_definitions = {home / 'definitions.json'}"]
        self.config = home / "rabbitmq.conf"
        self.config.write_text("\n".join([*lines, ""]))
        (home / "plugins").write_text("[rabbitmq_mqtt].\n")
        self.environment = os.environ | {
            "PATH": f"{Path(epmd).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(home),
            "ERL_EPMD_PORT": str(self.epmd_port),
            "ERL_CRASH_DUMP": os.devnull,
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(self.config),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(home / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(home / "data"),
            "RABBITMQ_LOG_BASE": str(home),
            "RABBITMQ_LOGS": "-",
            # Makes the script exec the broker, so that the process we start is the broker.
            "RABBITMQ_ALLOW_INPUT": "true",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-noinput -start_epmd false"
            " -kernel inet_dist_use_interface {127,0,0,1}",
        }

    def start(self):
        if not self.epmd.popen or self.epmd.popen.poll() is not None:
            self.epmd.spawn()
            until(lambda: listening(self.epmd_port))
        return super().start(env=self.environment)

    def stop(self, *number):
        try:
            return super().stop(*number)
        finally:
            self.epmd.kill()

    def __exit__(self, *_):
        self.kill()
        self.epmd.kill()


def definitions(max_length):
    """A broker that loads definitions makes no default user, whom anonymous clients log in as."""
    everything = {"configure": ".*", "write": ".*", "read": ".*"}
    policy = {"name": "limit", "pattern": ".*", "apply-to": "queues", "priority": 0}
    return {
        "vhosts": [{"name": "/"}],
        "users": [{"name": "guest", "password": "guest", "tags": []}],
        "permissions": [{"user": "guest", "vhost": "/", **everything}],
        "policies": [{"vhost": "/", "definition": {"max-length": max_length}, **policy}],
    }
