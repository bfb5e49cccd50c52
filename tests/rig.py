"""Real parts for tests and benchmarks: a Mosquitto, a daemon in a process, and a wire to tap."""

import fcntl
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

import paho.mqtt.client as paho
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

EXAMPLES = Path(__file__).parent.parent / "examples"


def program(name, *folders):
    """The path of an outside program. Without it a test skips, or fails if CI is set."""
    extra = ["/usr/sbin", "/usr/local/sbin", str(EXAMPLES.parent / ".tools" / "bin")]
    path = shutil.which(
        name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"], *extra])
    )
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def _unused_ports():
    """Below Linux's ephemeral range, or any client could take one while its server is down.

    A lock on one byte of a file keeps each from the other test processes.
    """
    with Path(tempfile.gettempdir(), f"headend-test-ports-{os.getuid()}").open("w") as locks:
        for port in itertools.cycle(range(12_000, 32_000)):
            with suppress(OSError):
                fcntl.lockf(locks, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
                for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
                    with socket.socket(type=kind) as trial:
                        trial.bind(("127.0.0.1", port))
                yield port


_PORTS = _unused_ports()


def free_port():
    """For TCP or UDP."""
    return next(_PORTS)


def until(condition, timeout=20):
    """Wait for `condition()` to give something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out waiting for a condition"
        time.sleep(0.02)
    return result


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    """A server whose output goes to a file. As a context manager, it is killed at the end."""

    def __init__(self, command, log):
        self.command, self.log, self.popen = [str(word) for word in command], log, None

    def spawn(self, **options):
        with self.log.open("ab") as log:
            self.popen = subprocess.Popen(self.command, stdout=log, stderr=log, **options)

    def stop(self, number=signal.SIGTERM):
        self.signal(number)
        return self.popen.wait(20)

    def signal(self, number):
        self.popen.send_signal(number)

    def kill(self):
        if self.popen:
            self.stop(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class Mosquitto(Process):
    """With `stock`, its limits are the program's own: 20 messages in flight, and 1,000 queued."""

    def __init__(self, folder, *lines, stock=False):
        self.port, self.config = free_port(), folder / "mosquitto.conf"
        self.url = f"mqtt://127.0.0.1:{self.port}"
        # As root it would change to a user who can't read the folder.
        usual = ["user root", "allow_anonymous true"]
        tuned = "set_tcp_nodelay true", "max_inflight_messages 1000", "max_queued_messages 1000000"
        usual += [] if stock else tuned
        own = {line.split()[0] for line in lines}
        usual = [line for line in usual if line.split()[0] not in own]
        self.config.write_text("\n".join([f"listener {self.port} 127.0.0.1", *usual, *lines, ""]))
        super().__init__([program("mosquitto"), "-c", self.config], folder / "mosquitto.log")

    def start(self):
        self.spawn()
        until(lambda: listening(self.port))
        return self


def example_link(example="wireless", **changes):
    """An entry for `links`: `wireless` has 4 to 10 channels, and `hfc` 10 to 100."""
    (entry,) = yaml.safe_load((EXAMPLES / f"{example}.yaml").read_text())["links"].values()
    return entry | {"policy": str(EXAMPLES / entry["policy"])} | changes


class Daemon(Process):
    def __init__(self, folder, url, links, **settings):
        folder.mkdir(exist_ok=True)
        self.config, self.port = folder / "headend.yaml", free_port()
        self.state = folder / "state" / "state.sqlite"
        self.settings = {"broker": {"url": url}, "http": f"127.0.0.1:{self.port}"}
        self.configure(links=links, **settings)
        command = [sys.executable, "-m", "headend", "run", self.config]
        super().__init__(command, folder / "headend.log")

    def configure(self, **settings):
        self.settings |= settings
        self.config.write_text(yaml.safe_dump(self.settings, sort_keys=False))

    def start(self, **options):
        self.spawn(**options)
        until(lambda: self.popen.poll() is not None or self.ready())
        assert self.popen.poll() is None, self.log.read_text()
        return self

    def reload(self, **settings):
        """Returns once the daemon has taken or refused the new settings."""
        before = self.log.read_text().count('"event":"reload')
        self.configure(**settings)
        self.signal(signal.SIGHUP)
        until(lambda: self.log.read_text().count('"event":"reload') > before)

    def get(self, path):
        """The status and the text of a page; 0 if nothing listens."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{self.port}{path}", timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def ready(self):
        return self.get("/readyz")[0] == 200

    def metric(self, name, **labels):
        """The sum of the matching series, or None if there are none."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == f"headend_{name}" and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None


class Wire:
    """An ordinary MQTT client, which shares no code with the daemon, and records what it hears."""

    def __init__(self, port, topic="#", prefix="headend", prepare=None):
        self.prefix, self.heard, subscribed = prefix, [], []
        self._connected_at = 0
        self.client = client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.max_inflight_messages_set(0)
        client.reconnect_delay_set(0.05, 0.2)
        client.on_connect = lambda *_: self._subscribe(topic)
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.on_message = lambda _, __, got: self.heard.append((got.topic, got.payload))
        if prepare:
            prepare(client)
        client.connect("127.0.0.1", port)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.loop_start()
        until(lambda: subscribed)

    def _subscribe(self, topic):
        self._connected_at = len(self.heard)
        self.client.subscribe(topic, 1)

    def latest(self):
        """Each topic's payload, from this connection alone: a clear may have come in between."""
        newest = dict(self.heard[self._connected_at :])
        return {topic: payload for topic, payload in newest.items() if payload}

    def publish(self, topic, payload, retain=False):
        payload = payload if isinstance(payload, str | bytes) else json.dumps(payload)
        self.client.publish(topic, payload, 1, retain).wait_for_publish(10)

    def send(self, link, payload, retain=False):
        self.publish(f"{self.prefix}/links/{link}/events", payload, retain)

    def flood(self, topic_payloads, retain=False, qos=1):
        """Publish without waiting for each confirmation, and then wait for the last."""
        for topic, payload in topic_payloads:
            body = payload if isinstance(payload, str) else json.dumps(payload)
            sent = self.client.publish(f"{self.prefix}/{topic}", body, qos, retain)
        sent.wait_for_publish(60)

    def on(self, topic):
        """The payloads heard on a topic under the prefix."""
        return [body for name, body in list(self.heard) if name == f"{self.prefix}/{topic}"]

    def updates(self, link):
        """Each distinct value published for a link, in order."""
        updates = map(json.loads, self.on(f"links/{link}/channels"))
        return list({(update["epoch"], update["seq"]): update for update in updates}.values())

    def channels(self, link):
        payloads = self.on(f"links/{link}/channels")
        return json.loads(payloads[-1])["channels"] if payloads else None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()
