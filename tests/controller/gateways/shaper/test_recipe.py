"""The recipe of docs/guide.md, from a DHCP client to its class."""

import json
import re
import signal

import pytest
import yaml

from tests.controller.gateways.shaper.router import ShaperProcess, limits
from tests.deploy.parts import ROOT, localized, run
from tests.rig import EXAMPLES, Daemon, Process, program, until

MAC = "02:00:00:00:00:01"


@pytest.mark.slow
def test_a_lease_becomes_a_class_and_its_release_removes_it(router, tmp_path, mosquitto, wire):
    blocks = re.findall(r"```shell\n(.*?)```", (ROOT / "docs/guide.md").read_text(), re.S)
    (text,) = (block for block in blocks if "DNSMASQ" in block)
    hook, configure = tmp_path / "hook", tmp_path / "configure"
    hook.write_text(localized(text, {"mosquitto_pub": f"mosquitto_pub -p {mosquitto.port}"}))
    # udhcpc's own script would also rewrite /etc/resolv.conf.
    configure.write_text('#!/bin/sh\n[ "$1" != bound ] || ip address add "$ip/24" dev cable\n')
    for script in hook, configure:
        script.chmod(0o755)
    run("ip", "address", "add", "10.0.0.1/24", "dev", "lan")
    run("ip", "-n", router, "link", "set", "cable", "address", MAC)
    server = [program("dnsmasq"), "--no-daemon", "--conf-file=", "--port=0", "--interface=lan"]
    server += ["--no-ping", f"--dhcp-script={hook}", f"--dhcp-leasefile={tmp_path}/leases"]
    server += ["--dhcp-range=10.0.0.7,10.0.0.7,2m", f"--dhcp-host={MAC},set:gold"]
    client = [program("ip"), "netns", "exec", router, program("busybox"), "udhcpc", "-f"]
    client += ["-i", "cable", "-T", 1, "-t", 20, "-s", configure]
    example = yaml.safe_load((EXAMPLES / "router.yaml").read_text())
    with (
        ShaperProcess(tmp_path, mosquitto.url, example["links"], **example["shape"]) as shaper,
        Daemon(tmp_path, mosquitto.url, example["links"]).start(),
        Process(server, tmp_path / "dnsmasq.log") as dnsmasq,
        Process(client, tmp_path / "udhcpc.log") as udhcpc,
    ):
        for process in shaper, dnsmasq, udhcpc:
            process.spawn()
        assert until(limits)["10.0.0.7"][1:] == (50, 150)
        assert (
            json.loads(wire.on(f"links/sector/rates/{MAC.replace(':', '%3A')}")[0])["weight"] == 5
        )
        until(lambda: "10.0.0.7/" in run("ip", "-n", router, "address"))
        udhcpc.signal(signal.SIGUSR2)  # release
        until(lambda: not limits())
