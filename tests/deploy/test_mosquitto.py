"""The daemon, a follower and the hooks against deploy/mosquitto and deploy/headend.yaml."""

import json
import os
import re
import shutil
import socket
from contextlib import ExitStack

import pytest
import trustme
import yaml

from tests.deploy.parts import DEPLOY, ROOT, localized, run, snapshot, started
from tests.rig import EXAMPLES, Daemon, Mosquitto, Wire, until

ACCOUNTS = "headend", "feed", "operator", "cm-42"


class Site:
    """The shipped files, with a scratch folder for /etc and /var, and a loopback port."""

    def __init__(self, folder, stack):
        self.folder, self.stack, self.ca = folder, stack, folder / "ca.crt"
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca)
        certificate = authority.issue_cert("127.0.0.1")
        (folder / "certs").mkdir()
        certificate.cert_chain_pems[0].write_to_path(folder / "certs" / "broker.crt")
        certificate.private_key_pem.write_to_path(folder / "certs" / "broker.key")
        (folder / "passwords").write_text("".join(f"{name}:{name}!\n" for name in ACCOUNTS))
        run("mosquitto_passwd", "-U", folder / "passwords")
        (folder / "broker-password").write_text("headend!\n")
        shutil.copy(DEPLOY / "mosquitto" / "acl", folder)
        shutil.copy(EXAMPLES / "hfc.npz", folder)

        self.broker = broker = stack.enter_context(Mosquitto(folder))
        self.url = f"mqtts://127.0.0.1:{broker.port}"
        places = {"/etc/mosquitto": folder, "/var/lib/mosquitto": folder}
        places["listener 8883"] = f"user root\nlistener {broker.port} 127.0.0.1"
        text = (DEPLOY / "mosquitto" / "mosquitto.conf").read_text()
        broker.config.write_text(localized(text, places))
        broker.start()

        self.daemon = daemon = stack.enter_context(Daemon(folder, self.url, {}))
        places = {"mqtts://localhost:8883": self.url, "9464": daemon.port, "/var/lib/": ""}
        settings = yaml.safe_load(localized((DEPLOY / "headend.yaml").read_text(), places))
        settings["links"]["node-*"]["presence"] = True
        daemon.configure(**settings)
        daemon.start()

    def login(self, name, will=None):
        def prepare(client):
            client.username_pw_set(name, f"{name}!")
            client.tls_set(self.ca)
            if will:
                client.will_set(*will, qos=1, retain=True)

        return self.stack.enter_context(Wire(self.broker.port, prepare=prepare))

    def publish(self, *words, ok=True):
        return run("mosquitto_pub", "-h", "127.0.0.1", "-p", self.broker.port, *words, ok=ok)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """It starts in shadow mode, as shipped, and goes live as an operator's would."""
    with ExitStack() as stack:
        site = Site(tmp_path_factory.mktemp("site"), stack)
        operator, user = site.login("operator"), site.login("cm-42")
        site.login("feed").send("node-1", snapshot(20))
        until(lambda: operator.on("shadow/links/node-1/channels"))
        assert not user.heard
        site.daemon.reload(shadow=False)
        until(lambda: user.on("status") and site.daemon.ready())
        yield site


def test_each_account_can_do_its_job(site, headend, tmp_path):
    feed, operator, user = map(site.login, ("feed", "operator", "cm-42"))
    login = "--username", "cm-42", "--password-env", "WORD", "--ca-file", site.ca
    words = "follow", "node-1", "--broker", site.url, *login, "--", "printenv", "HEADEND_CHANNELS"
    with started(tmp_path, *words, env=os.environ | {"WORD": "cm-42!"}) as follower:
        feed.send("node-1", snapshot(100))
        feed.send("node-1", {"event": "arrival", "user": "late", "reply_to": "a/b"})
        until(lambda: feed.on("links/node-1/denied") and feed.on("links/node-1/replies/a/b"))

        feed.send("node-1", snapshot(0))
        until(lambda: site.daemon.metric("users", link="node-1") == 0)
        user.publish("headend/links/node-1/presence/cm-42", "online")
        until(lambda: site.daemon.metric("users", link="node-1") == 1)

        operator.publish("headend/links/node-1/control", {"pin": 60, "seconds": 60})
        until(lambda: 60 <= operator.channels("node-1") < 100)
        until(lambda: str(operator.channels("node-1")) in follower.log.read_text().splitlines())
        assert "not online" not in headend("pin", site.daemon.config, "node-1", "--clear").stdout
        until(lambda: operator.channels("node-1") < 60)


def test_the_hook_in_the_docs_feeds_a_link(site, tmp_path):
    page = (ROOT / "docs" / "deploying.md").read_text()
    hook = re.search(r"```shell\n(.*?)```", page, re.S)[1].replace("node-1", "node-4")
    options = re.search(r"```text\n(-h .*?)```", page, re.S)[1]
    here = {"broker.example.net": "127.0.0.1", "8883": site.broker.port, "PASSWORD": "feed!"}
    (tmp_path / "mosquitto_pub").write_text(
        localized(options, here | {"/etc/headend": site.folder})
    )
    for action, users in (("add", 1), ("old", 1), ("tftp", 1), ("del", 0)):
        env = os.environ | {"XDG_CONFIG_HOME": str(tmp_path)}
        run("sh", "-c", hook, "hook", action, "02:00:00:00:00:01", "192.0.2.7", env=env)
        until(lambda users=users: site.daemon.metric("users", link="node-4") == users)


def test_an_end_user_can_only_say_that_it_is_there(site):
    forgeries = {
        "links/node-1/channels": {"channels": 1, "forged": True},
        "links/node-1/events": snapshot(0) | {"forged": True},
        "links/node-1/control": {"pin": 100, "seconds": 60, "forged": True},
        "links/node-1/presence/cm-43": "forged",
        "links/node-2/presence/cm-42": "forged",
        "links/node-1/replies/cm-42": "forged",
        "links/_probe/events": "forged",
        "shadow/status": "forged",
        "status": "forged",
    }
    tap = site.login("headend")  # it can read all those topics but the replies, which the feed can
    feed, user = site.login("feed"), site.login("cm-42", will=("headend/status", "forged"))
    for link in "node-1", "node-2":
        feed.send(link, snapshot(1))
    until(lambda: tap.updates("node-2") and user.updates("node-1"))
    for topic, payload in forgeries.items():
        user.publish(f"headend/{topic}", payload, retain=True)
    user.client.socket().shutdown(socket.SHUT_RDWR)
    site.login("cm-42").publish("headend/links/node-1/presence/cm-42", "offline")
    until(lambda: b"offline" in tap.on("links/node-1/presence/cm-42"))

    assert [heard for heard in tap.heard + feed.heard if b"forged" in heard[1]] == []
    assert dict(user.heard).keys() == {"headend/status", "headend/links/node-1/channels"}


def test_nobody_gets_in_without_tls_and_a_password(site):
    message = "-q", 1, "-t", "headend/links/node-1/events", "-m", "{}"
    assert "not authorised" in site.publish("--cafile", site.ca, *message, ok=False)
    wrong = "-u", "feed", "-P", "guess"
    assert "not authorised" in site.publish("--cafile", site.ca, *wrong, *message, ok=False)
    site.publish("-u", "feed", "-P", "feed!", *message, ok=False)


def test_a_backlog_outlasts_a_restart_of_the_broker(site):
    site.daemon.stop()
    with site.login("feed") as feed:
        for number in range(2_500):  # past Mosquitto's usual queue, even with our window
            event = json.dumps({"event": "heartbeat", "user": number})
            feed.client.publish("headend/links/node-3/events", event, 1)
        feed.send("node-3", {"event": "heartbeat", "user": "last"})
    site.broker.stop()
    site.broker.start()
    assert site.daemon.start().metric("users", link="node-3") == 2_501
