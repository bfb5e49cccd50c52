"""The command itself, between real sockets, a real broker and a real daemon."""

import json
import signal

import pytest

from tests.controller.gateways.radius.memory import LINKS, limit
from tests.controller.gateways.radius.packets import (
    ON,
    SECRET,
    START,
    answer,
    decode,
    is_answer,
    request,
    signed,
)
from tests.controller.gateways.radius.rig import RadiusGateway, udp_socket
from tests.rig import Daemon, Wire, until


def ask(nas, address, data):
    nas.sendto(data, address)
    reply, source = nas.recvfrom(4096)
    assert is_answer(reply, data) and source[:2] == address


@pytest.mark.parametrize("host", ["127.0.0.1", pytest.param("::1", marks=pytest.mark.slow)])
def test_a_start_gets_its_limit(tmp_path, mosquitto, host):
    with udp_socket(host) as nas, udp_socket(host) as router:
        daemon = Daemon(tmp_path, mosquitto.url, LINKS)
        clients = [{"address": host, "coa_port": router.getsockname()[1]}]
        with daemon, RadiusGateway(daemon, clients, host, coa="wispr") as gateway:
            gateway.spawn()
            daemon.start()
            until(gateway.ready)
            for bad in b"\x04", signed(b"", secret=b"guess"):
                nas.sendto(bad, gateway.address)
            ask(nas, gateway.address, request(START, "u", plan="basic"))
            coa, source = router.recvfrom(4096)
            assert limit(decode(coa)) == ("u", 5e6)
            router.sendto(answer(coa), source)
            until(lambda: gateway.metric("radius_coa_total", result="ack"))
            for reason in "malformed", "bad_authenticator":
                assert gateway.metric("radius_dropped_total", reason=reason) == 1
            assert gateway.stop() == 0
    assert SECRET not in gateway.log.read_bytes()


@pytest.mark.slow
def test_the_answer_waits_for_the_broker(tmp_path, mosquitto):
    daemon = Daemon(tmp_path, mosquitto.url, LINKS)
    with udp_socket() as nas, RadiusGateway(daemon, [{"address": "127.0.0.1"}]) as gateway:
        gateway.spawn()
        until(lambda: gateway.metric("radius_broker_connected"))
        mosquitto.signal(signal.SIGSTOP)
        nas.sendto(data := request(START, "u"), gateway.address)
        until(lambda: gateway.metric("radius_requests_total", status="start"))
        nas.sendto(data, gateway.address)
        until(lambda: gateway.metric("radius_ignored_total", reason="duplicate"))
        mosquitto.kill()
        until(lambda: not gateway.metric("radius_broker_connected"))
        nas.setblocking(False)
        with pytest.raises(BlockingIOError):
            nas.recv(4096)
        nas.settimeout(20)
        gateway.signal(signal.SIGSTOP)
        with Wire(mosquitto.start().port) as wire:
            gateway.signal(signal.SIGCONT)
            assert is_answer(nas.recv(4096), data)
            (payload,) = until(lambda: wire.on("links/sector-1/events"))
    assert [(each["event"], each["user"]) for each in json.loads(payload)] == [("arrival", "u")]


@pytest.mark.slow
def test_a_reboot_clears_an_equal_link_that_a_new_gateway_never_saw(tmp_path, mosquitto):
    daemon = Daemon(tmp_path, mosquitto.url, LINKS)
    gateway = RadiusGateway(daemon, [{"address": "127.0.0.1"}])
    with daemon.start(), gateway.start(), udp_socket() as nas:
        ask(nas, gateway.address, request(START, "u", "cell-1"))
        until(lambda: daemon.metric("users") == 1)
        gateway.kill()
        ask(nas, gateway.start().address, request(ON))
        until(lambda: daemon.metric("users") == 0)


@pytest.mark.slow
def test_a_port_in_use_is_named(tmp_path, headend):
    with udp_socket() as other:
        daemon = Daemon(tmp_path, "mqtt://127.0.0.1:1", LINKS)
        RadiusGateway(daemon, [{"address": "127.0.0.1"}], listen=other.getsockname()[1])
        assert "set `radius.listen`" in headend("radius", daemon.config, status=2).stderr


@pytest.mark.slow
def test_in_shadow_mode_it_is_ready_until_the_daemon_goes_live_without_it(tmp_path, mosquitto):
    daemon = Daemon(tmp_path, mosquitto.url, LINKS, shadow=True)
    gateway = RadiusGateway(daemon, [{"address": "127.0.0.1"}])
    with daemon.start(), gateway.start():
        assert gateway.metric("radius_fallback") == 0
        daemon.reload(shadow=False)
        until(lambda: "restart it" in gateway.get("/readyz")[1])
        gateway.stop()
        gateway.start()
