"""`serve` in a program's own event loop, and reloads."""

import asyncio
import re
import signal
import subprocess
import sys
import time

import pytest
from aiohttp.web import Application

import headend as api
from headend.controller.config.profiles import Profiles
from headend.controller.http import listener
from headend.controller.mqtt.embedded import embedded_broker
from tests.controller.harness import snapshot
from tests.rig import EXAMPLES, Daemon, Mosquitto, example_link, free_port, listening, until


def eventually(condition):
    return asyncio.to_thread(until, condition)


async def test_serve_leaves_signals_alone_reloads_and_ends_when_cancelled(
    daemon, wire, monkeypatch
):
    numbers = signal.SIGTERM, signal.SIGINT, signal.SIGHUP
    handlers, tasks = list(map(signal.getsignal, numbers)), asyncio.all_tasks()
    reload = asyncio.Event()
    serving = asyncio.create_task(api.serve(daemon.config, reload))
    await eventually(daemon.ready)
    assert list(map(signal.getsignal, numbers)) == handlers

    with monkeypatch.context() as patch:
        patch.setattr(Profiles, "load", lambda _: 1 / 0)
        reload.set()
        await eventually(lambda: daemon.metric("config_reload_ok") == 0)
    daemon.configure(links={"new": example_link()})
    reload.set()
    await eventually(lambda: wire.channels("new") and daemon.metric("config_reload_ok"))

    serving.cancel()
    with pytest.raises(asyncio.CancelledError):
        await serving
    await eventually(lambda: wire.on("status")[-1] == b"offline")
    assert (daemon.get("/healthz")[0], asyncio.all_tasks()) == (0, tasks)
    await asyncio.to_thread(daemon.start)  # the state's lock was released


@pytest.mark.parametrize("after", [0, 0.01, 0.03, 0.1, 0.3])
async def test_serve_ends_whenever_it_is_cancelled(daemon, after):
    for url in daemon.settings["broker"]["url"], f"mqtt://127.0.0.1:{free_port()}":
        daemon.configure(broker=url)
        serving = asyncio.create_task(api.serve(daemon.config))
        await asyncio.sleep(after)
        serving.cancel()
        await asyncio.wait([serving], timeout=10)
        assert serving.cancelled()


@pytest.mark.parametrize(
    "server", [embedded_broker, lambda port: listener.listening(Application(), "127.0.0.1", port)]
)
async def test_a_port_is_released_wherever_the_start_is_cancelled(server):
    async def serve(port):
        async with server(port):
            await asyncio.Event().wait()

    for turns in range(1, 12):
        serving = asyncio.create_task(serve(port := free_port()))
        for _ in range(turns):
            await asyncio.sleep(0)
        serving.cancel()
        await asyncio.wait([serving])
        assert serving.cancelled() and not listening(port)


async def test_a_port_in_use_is_named(daemon, mosquitto):
    embedded = {"broker": {"url": mosquitto.url, "embedded": True}}
    for settings in embedded, {"http": mosquitto.port}:
        with pytest.raises(api.InputError, match=f"annot listen on 127.0.0.1:{mosquitto.port}"):
            await api.serve(daemon.settings | settings | {"state_dir": daemon.state.parent})


def test_the_manuals_example_ends_by_itself(daemon, wire):
    (code,) = re.findall(r"```py\n(.*?)```", (EXAMPLES.parent / "docs/guide.md").read_text(), re.S)
    options = {"cwd": daemon.config.parent, "capture_output": True, "text": True, "timeout": 30}
    done = subprocess.run([sys.executable, "-c", code], **options)
    assert (done.returncode, done.stderr) == (0, "")
    until(lambda: wire.on("status")[-1:] == [b"offline"])


def test_with_no_broker_run_names_the_cure_and_check_passes(tmp_path, headend):
    daemon = Daemon(tmp_path, None, {"a": example_link()}, broker=None)
    daemon.config.write_text(daemon.config.read_text().replace("broker: null\n", ""))
    headend("check", daemon.config)
    assert "broker is missing" in headend("run", daemon.config, status=2).stderr


@pytest.mark.slow
def test_shadow_on_and_off_at_once_ends_live(daemon, wire):
    daemon.configure(links={f"link-{number}": example_link() for number in range(1000)})
    daemon.start()
    for pause in 0.02, 0.1, 0.3:
        for shadow in True, False:
            daemon.configure(shadow=shadow)
            daemon.signal(signal.SIGHUP)
            time.sleep(pause)
    daemon.reload()
    wire.send("link-7", snapshot([]))
    until(lambda: daemon.ready() and daemon.metric("shadow") == 0)
    wire.send("link-7", snapshot([]))
    until(lambda: wire.channels("link-7") == 4)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("shadow", [False, True])
def test_the_mode_that_is_left_keeps_no_session(tmp_path, shadow, restart):
    with (
        Mosquitto(tmp_path, "log_type all") as broker,
        Daemon(tmp_path, broker.start().url, {"a": example_link()}, shadow=shadow) as daemon,
    ):
        daemon.start()
        if restart:
            daemon.stop()
            daemon.configure(shadow=not shadow)
            daemon.start()
        else:
            daemon.reload(shadow=not shadow)
            until(daemon.ready)
        daemon.stop()
    # The broker's log gives each connection's clean-session flag.
    flags = dict(re.findall(r"as (headend\w+) \(p2, c(\d)", broker.log.read_text()))
    assert sorted(flags.values()).count("0") == 1


def test_a_mode_whose_state_is_in_use_is_a_failed_reload(daemon, tmp_path):
    settings = {"shadow": True, "state_dir": str(daemon.state.parent)}
    url = daemon.settings["broker"]["url"]
    with Daemon(tmp_path / "other", url, {"a": example_link()}, **settings) as shadow:
        daemon.start()
        shadow.start()
        daemon.reload(shadow=True)
        until(daemon.ready)
        assert (daemon.metric("config_reload_ok"), daemon.metric("shadow")) == (0, 0)
        assert (shadow.ready(), shadow.metric("broker_losses_total")) == (True, 0)
