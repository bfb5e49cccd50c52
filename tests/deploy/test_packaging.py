"""The units and the Compose file. No container engine or systemd runs them here."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from tests.deploy.parts import DEPLOY, localized, run, started
from tests.rig import Daemon, Mosquitto, until


@pytest.mark.parametrize("name", sorted(path.name for path in (DEPLOY / "systemd").iterdir()))
def test_a_unit_is_sound_and_hardened(name, tmp_path):
    unit, installed = tmp_path / name, {"/opt/headend/bin": Path(sys.executable).parent}
    unit.write_text(localized((DEPLOY / "systemd" / name).read_text(), installed))
    run("systemd-analyze", "verify", "--recursive-errors=no", unit)
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


@pytest.fixture(scope="module")
def services():
    file = DEPLOY / "compose" / "compose.yaml"
    return json.loads(run("docker-compose", "-f", file, "config", "--format", "json"))["services"]


def mounted(service):
    """The host's file for each path in the container."""
    binds = (volume for volume in service["volumes"] if volume["type"] == "bind")
    return {volume["target"]: Path(volume["source"]) for volume in binds}


def test_compose_mounts_files_that_exist_and_opens_only_loopback(services, tmp_path):
    assert services.keys() == {"broker", "daemon", "users", "prometheus", "grafana"}
    assert "ports" not in services["broker"]
    assert services["users"]["build"]["args"] == {"INSTALL": "whole"}
    for service in services.values():
        assert all(file.is_file() for file in mounted(service).values())
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
    for file in mounted(services["prometheus"]).values():
        shutil.copy(file, tmp_path)
    run("promtool", "check", "config", tmp_path / "prometheus.yml")


@pytest.mark.slow
def test_composes_broker_daemon_and_users_work_together(services, tmp_path):
    with Mosquitto(tmp_path) as broker, Daemon(tmp_path, broker.url, {}) as daemon:
        (file,) = mounted(services["broker"]).values()
        here = {"listener 1883": f"user root\nlistener {broker.port} 127.0.0.1"}
        broker.config.write_text(localized(file.read_text(), here | {"/mosquitto/data": tmp_path}))
        broker.start()
        files = mounted(services["daemon"])
        assert files == mounted(services["users"])
        shutil.copy(files["/etc/headend/hfc.npz"], tmp_path)
        here = {"mqtt://broker:1883": broker.url, "0.0.0.0:9464": daemon.port, "/var/lib/": ""}
        text = files[services["daemon"]["command"][1]].read_text()
        daemon.configure(**yaml.safe_load(localized(text, here)))
        daemon.start()
        words = [word.replace("/etc/headend", ".") for word in services["users"]["command"]]
        with started(tmp_path, *words, cwd=tmp_path):
            until(lambda: daemon.metric("arrivals_total") and daemon.metric("updates_total"), 60)
