"""The daemon in a process of its own, on a real broker."""

import json
import ssl
import subprocess

import pytest
import trustme

from tests.controller.harness import arrivals, capacity, event, snapshot
from tests.rig import Daemon, Mosquitto, Wire, example_link, free_port, program, until


def test_from_events_to_updates_replies_and_metrics(daemon, wire):
    daemon.start()
    wire.send("a", snapshot([]))
    until(lambda: wire.channels("a") == 4)
    for user in range(11):
        wire.send("a", event("arrival", user, reply_to="desk"))
        until(lambda: len(wire.on("links/a/replies/desk")) > user)  # noqa: B023
    wire.send("a", b"{not json")
    until(lambda: daemon.metric("invalid_events_total", reason="malformed"))

    channels = admitted = 0
    for topic, payload in wire.heard:
        if topic.endswith("/channels"):
            channels = json.loads(payload)["channels"]
        elif topic.endswith("/desk"):
            admitted += json.loads(payload)["admitted"]
            assert admitted <= channels  # the update comes before the reply
    assert (admitted, wire.on("links/a/denied")) == (10, [b'{"user":"10"}'])
    updates = wire.updates("a")
    assert [update["seq"] for update in updates] == list(range(1, len(updates) + 1))
    assert updates[-1]["rate_bps"] == 200_000
    names = "updates_total", "users", "channels", "denied_total", "update_budget_per_hour"
    assert [daemon.metric(name, link="a") for name in names] == [len(updates), 10, 10, 1, 50]
    assert daemon.metric("events_total") == 12
    assert daemon.get("/healthz")[0] == 200

    assert daemon.stop() == 0
    until(lambda: wire.on("status")[-1] == b"offline")
    lines = [json.loads(line) for line in daemon.log.read_text().splitlines()]
    logged = [line["reason"] for line in lines if line["event"] == "update"]
    assert logged == [update["reason"] for update in updates]
    assert not [line for line in lines if line["level"] == "error"]


def test_many_links_make_one_valid_page_with_no_user_in_it(daemon, wire):
    daemon.start()
    odd = 'quote"back\\slash é\u2028{}'
    wire.flood((f"links/{link}/events", event("arrival", "secret-user")) for link in range(1100))
    wire.send(odd, event("arrival", "secret-user"))
    until(lambda: daemon.metric("users") == 1101)
    assert daemon.metric("users", link=odd) == 1
    page = daemon.get("/metrics")[1]
    assert "secret-user" not in page
    subprocess.run([program("promtool"), "check", "metrics"], input=page, text=True, check=True)


def test_the_embedded_broker_serves_a_trial(tmp_path):
    port = free_port()
    broker = {"url": f"mqtt://127.0.0.1:{port}", "embedded": True}
    with Daemon(tmp_path, None, {"a": example_link()}, broker=broker) as daemon:
        daemon.start()
        with Wire(port) as wire:
            wire.send("a", snapshot([1]))
            until(lambda: wire.channels("a") == 4)
        assert daemon.stop() == 0


def test_tls_and_a_password(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    server = tmp_path / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(server)
    passwords = tmp_path / "passwords"
    subprocess.run(
        [program("mosquitto_passwd"), "-c", "-b", passwords, "me", "hunter2"], check=True
    )
    monkeypatch.setenv("SECRET", "hunter2")
    settings = f"certfile {server}", f"keyfile {server}", f"password_file {passwords}"

    def log_in(client):
        client.tls_set_context(ssl.create_default_context(cafile=tmp_path / "ca.pem"))
        client.username_pw_set("me", "hunter2")

    with Mosquitto(tmp_path, *settings, "allow_anonymous false") as mosquitto:
        mosquitto.start()
        url = f"mqtts://127.0.0.1:{mosquitto.port}"
        broker = {"url": url, "username": "me", "password_env": "SECRET", "ca_file": "other.pem"}
        with Daemon(tmp_path, url, {"a": example_link()}, broker=broker) as daemon:
            daemon.spawn()
            until(lambda: "CERTIFICATE_VERIFY_FAILED" in daemon.get("/readyz")[1])
            assert daemon.get("/readyz")[0] == 503
            assert daemon.stop() == 0
            daemon.configure(broker=broker | {"ca_file": "ca.pem"})
            daemon.start()
            with Wire(mosquitto.port, prepare=log_in) as wire:
                wire.send("a", snapshot(range(9000)))  # many TLS records
                until(lambda: daemon.metric("excess_users") == 8990)
            assert "hunter2" not in daemon.log.read_text()


def test_reloads(daemon, wire):
    daemon.start()
    wire.send("a", snapshot([1]))
    wire.send("b", snapshot([1]))
    until(lambda: wire.channels("b") == 4)

    daemon.reload(links={"*": example_link(bucket=1)})
    assert (daemon.metric("config_reload_ok"), daemon.metric("links")) == (0, 2)

    wire.publish("devices/7", "online", retain=True)
    daemon.reload(links={"a": example_link(capacity="4M", min_rate="400k", max_rate="1M")})
    until(lambda: wire.channels("b") == 10 and wire.updates("a")[-1]["rate_bps"] == 1e6)
    assert (daemon.metric("config_reload_ok"), daemon.metric("links")) == (1, 1)
    assert daemon.metric("tokens") == pytest.approx(8, abs=0.4)

    daemon.reload(links={"a": example_link(presence="devices/+")})
    until(lambda: daemon.metric("users") == 2)


def test_shadow_mode_steers_nobody_and_hands_over_at_k_max(daemon, wire):
    daemon.configure(shadow=True, links={"a": example_link()})
    daemon.start()
    wire.send("a", [snapshot([]), *arrivals(range(11)), snapshot([1])])
    until(lambda: wire.on("shadow/links/a/denied"))
    assert json.loads(wire.on("shadow/links/a/channels")[-1])["channels"] == 4
    outside = {topic for topic, _ in wire.heard if not topic.startswith("headend/shadow/")}
    assert outside == {"headend/links/a/events"}

    daemon.reload(shadow=False)
    until(lambda: wire.channels("a"))
    assert [update["channels"] for update in wire.updates("a")] == [10]


def test_pin(daemon, wire, headend):
    daemon.start()
    wire.send("a", snapshot([]))
    headend("pin", daemon.config, "a", 8, "--for", "1h")
    until(lambda: (wire.channels("a") or 0) >= 8)
    headend("pin", daemon.config, "a", "--clear")
    until(lambda: wire.channels("a") == 4)
    assert "at most 10" in headend("pin", daemon.config, "a", 11, "--for", "1h", status=2).stderr
    assert "is a pattern" in headend("pin", daemon.config, "*", "--clear", status=2).stderr


def test_five_lines_serve_a_link_whose_capacity_moves(daemon, wire, headend):
    link = {"capacity": "150 Mbps", "min_rate": "2 Mbps", "max_rate": "50M", "updates_per_hour": 60}
    daemon.configure(links={"*": link})
    daemon.start()
    wire.send("a", snapshot(range(30)))
    until(lambda: wire.channels("a") and wire.channels("a") < 45)
    wire.send("a", capacity(100e6))
    until(lambda: wire.updates("a")[-1]["capacity_bps"] == 100e6)
    assert 45 <= wire.channels("a") < 75

    assert "Reported 50 Mbps" in headend("capacity", daemon.config, "a", "50 Mbps").stdout
    until(lambda: wire.channels("a") == 75)
    daemon.kill()
    daemon.start()
    assert (daemon.metric("capacity_bps"), daemon.metric("excess_users")) == (50e6, 5)
    shown = json.loads(daemon.get("/api/link?name=a")[1])
    assert (shown["condition"], shown["capacity_bps"], shown["users"]) == ("overfull", 50e6, 30)
    for rate, cure in ("1 Gbps", "at most 150 Mbps"), ("fast", "not a rate"):
        assert cure in headend("capacity", daemon.config, "a", rate, status=2).stderr
