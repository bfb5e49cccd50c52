"""The daemon and a follower against deploy/mosquitto and deploy/headend.yaml."""

import json
import os
import re
import shutil
import socket

import pytest
import yaml

from tests.deploy.parts import DEPLOY, localized, snapshot, started
from tests.rig import EXAMPLES, until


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


def test_the_followers_unit_needs_no_file_but_its_credentials(site, tmp_path):
    unit = (DEPLOY / "systemd" / "headend-follow.service").read_text().replace("\\\n", "")
    (site.folder / "follow-password").write_text("cm-42!")
    for name, source in re.findall(r"^LoadCredential=(.*):/etc/headend/(.*)", unit, re.M):
        shutil.copy(site.folder / source, tmp_path / name)
    here = {"mqtts://broker.example.net": site.url, "${CREDENTIALS_DIRECTORY}": tmp_path}
    command = localized(re.search("^ExecStart=(.*)", unit, re.M)[1], here)
    assert "/etc/" not in command
    command = localized(command, {"/opt/headend/shape": "true"})
    site.login("feed").send("node-1", snapshot(1))
    with started(tmp_path, *command.split()[1:]) as follower:
        until(lambda: '"applied"' in follower.log.read_text())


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


def test_an_end_user_reads_its_own_rate_and_no_other(site):
    link = {"capacity": "9M", "min_rate": "1M", "max_rate": "5M", "updates_per_hour": 6}
    site.daemon.reload(links={"node-*": link | {"sharing": "per-user"}})
    user = site.login("cm-42")
    user.publish("headend/links/node-1/rates/cm-42", "forged", retain=True)
    site.login("feed").send("node-1", {"event": "snapshot", "users": ["cm-41", "cm-43", "cm-42"]})
    until(lambda: user.on("links/node-1/rates/cm-42") and site.daemon.ready())
    rates = {
        topic: json.loads(payload)["user"] for topic, payload in user.heard if "rates" in topic
    }
    assert rates == {"headend/links/node-1/rates/cm-42": "cm-42"}


@pytest.mark.slow
def test_a_camera_joins_under_its_own_account(site, tmp_path):
    yard = yaml.safe_load((EXAMPLES / "plans.yaml").read_text())["links"]["yard"]
    site.daemon.reload(links=site.daemon.settings["links"] | {"yard": yard | {"warmup": 0}})
    login = "--username", "camera-7", "--password-env", "WORD", "--ca-file", site.ca
    words = "yard", "--broker", site.url, *login, "--user", "camera-7", "--join"
    options = {"cwd": tmp_path, "env": os.environ | {"WORD": "camera-7!"}}
    with started(tmp_path, "follow", *words, "--", "touch", "{rate_kbps}", **options):
        until((tmp_path / "2000").exists)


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
