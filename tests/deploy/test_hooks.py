"""The hooks in docs/guide.md, run by the real programs in the environment of a service."""

import json
import os
import re
import signal
import time
from contextlib import contextmanager

import pytest
import yaml

from tests.deploy.parts import HUB_ADDRESS, ROOT, localized, run
from tests.rig import Process, free_port, listening, program, until

pytestmark = pytest.mark.slow
PAGE = (ROOT / "docs" / "guide.md").read_text()
SERVICE = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"}
"""All that systemd gives a service with no `User=`: there is no HOME."""


@pytest.fixture
def documented(site, tmp_path):
    """Writes an account's login file, and gives a function that finds a block of the page."""

    def block(containing, link="node-1"):
        (text,) = (b for b in re.findall(r"```\w+\n(.*?)```", PAGE, re.S) if containing in b)
        return (
            text.replace("/etc/headend-client", str(tmp_path))
            .replace("node-1", link)
            .replace("/sector/", f"/{link}/")
        )

    def log_in(account):
        here = {"broker.example.net": "127.0.0.1", "8883": site.broker.port}
        here |= {"feed\n-P PASSWORD": f"{account}\n-P {account}!"}
        (tmp_path / "mosquitto_pub").write_text(localized(block("-P PASSWORD"), here))
        (tmp_path / "ca.crt").write_bytes(site.ca.read_bytes())
        return block

    return log_in


@contextmanager
def service(command, folder, name):
    """Ends the whole process group, as systemd does."""
    process = Process(command, folder / f"{name}.log")
    process.spawn(env=SERVICE, cwd=folder, start_new_session=True)
    try:
        yield process
    finally:
        os.killpg(process.popen.pid, signal.SIGKILL)
        process.popen.wait()


def executable(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


def test_dnsmasq_reports_a_lease_its_renewal_and_its_release(
    site, documented, namespaces, tmp_path
):
    at_user, at_hub = namespaces
    block = documented("feed")
    hook = executable(tmp_path / "hook", block("event=arrival", "node-4"))
    # The broker is on this namespace's loopback, so the hook comes back here to run.
    enter = f'#!/bin/sh\nexec {program("nsenter")} --net=/proc/{os.getpid()}/ns/net {hook} "$@"\n'
    executable(tmp_path / "dhcp-hook", enter)
    (tmp_path / "dnsmasq.conf").write_text(block("dhcp-script="))
    server = [program("dnsmasq"), "--no-daemon", "--port=0", "--interface=cable", "--no-ping"]
    server += [f"--conf-file={tmp_path}/dnsmasq.conf", f"--dhcp-leasefile={tmp_path}/leases"]
    server += [f"--dhcp-range={HUB_ADDRESS}0,{HUB_ADDRESS}0,2m"]
    # udhcpc's own script would also rewrite /etc/resolv.conf.
    configure = '#!/bin/sh\n[ "$1" != bound ] || ip address add "$ip/24" dev cable\n'
    client = [program("busybox"), "udhcpc", "-f", "-i", "cable", "-T", 1, "-t", 20]
    client += ["-s", executable(tmp_path / "configure", configure)]
    tap = site.login("headend")

    def hears(event, users):
        until(lambda: event.encode() in b"".join(tap.on("links/node-4/events")))
        until(lambda: site.daemon.metric("users", link="node-4") == users)

    with (
        service([*at_hub, *server], tmp_path, "dnsmasq"),
        service([*at_user, *client], tmp_path, "udhcpc") as udhcpc,
    ):
        hears("arrival", 1)
        until(lambda: f"{HUB_ADDRESS}0/" in run(*at_user, "ip", "address"))
        time.sleep(1.1)  # dnsmasq runs the hook only if the lease's end moves, in whole seconds
        udhcpc.signal(signal.SIGUSR1)  # renew
        hears("heartbeat", 1)
        udhcpc.signal(signal.SIGUSR2)  # release
        hears("departure", 0)


@pytest.mark.parametrize(("tags", "sent"), [("gold eth1", "gold"), ("eth1", "basic"), ("", "")])
def test_the_dhcp_hook_names_a_class_only_when_it_has_the_tags(tags, sent, documented, tmp_path):
    hook = executable(tmp_path / "hook", documented("feed")("event=arrival"))
    (stubs := tmp_path / "bin").mkdir()
    executable(stubs / "mosquitto_pub", "#!/bin/sh\nexec /bin/cat\n")
    environment = {"PATH": str(stubs), "DNSMASQ_TAGS": tags}
    said = run("sh", hook, "old", "02:00:00:00:00:01", "192.0.2.9", env=environment)
    assert json.loads(said)["class"] == sent


def test_mediamtx_reports_a_reader(site, documented, tmp_path):
    port, hooks = free_port(), yaml.safe_load(documented("feed")("runOnRead", "node-5"))
    settings = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {"paths": {"camera": {}}}
    settings |= {"rtspAddress": f"127.0.0.1:{port}", "rtspTransports": ["tcp"]}
    (tmp_path / "mediamtx.yml").write_text(yaml.safe_dump(settings | hooks))
    ffmpeg, url = [program("ffmpeg"), "-nostdin"], f"rtsp://127.0.0.1:{port}/camera"
    tcp = ["-rtsp_transport", "tcp"]
    send = [*ffmpeg, "-re", "-f", "lavfi", "-i", "sine=duration=60", "-f", "rtsp", *tcp, url]
    mediamtx = program("mediamtx", ROOT / ".tools" / "mediamtx" / "bin")
    with service([mediamtx, "mediamtx.yml"], tmp_path, "mediamtx") as server:
        until(lambda: listening(port))
        with service(send, tmp_path, "camera"):
            until(lambda: "is publishing" in server.log.read_text())
            with service([*ffmpeg, *tcp, "-i", url, "-f", "null", "-"], tmp_path, "reader"):
                until(lambda: site.daemon.metric("users", link="node-5") == 1)
            until(lambda: site.daemon.metric("users", link="node-5") == 0)


def test_a_device_is_present_until_it_dies(site, documented, tmp_path):
    script = executable(tmp_path / "presence", documented("cm-42")("--will-topic"))
    tap = site.login("headend")

    def reports():
        return tap.on("links/node-1/presence/cm-42")

    site.login("feed").send("node-1", {"event": "snapshot", "users": []})
    with service([script], tmp_path, "presence"):
        until(lambda: reports() and site.daemon.metric("users", link="node-1") == 1)
        # Another connection with the same id breaks the device's, which must then come back.
        run(
            "mosquitto_pub",
            "-i",
            "cm-42",
            "-t",
            "other",
            "-n",
            env=SERVICE | {"XDG_CONFIG_HOME": str(tmp_path)},
        )
        until(lambda: reports() == [b"online", b"offline", b"online"])
    until(lambda: site.daemon.metric("users", link="node-1") == 0)
