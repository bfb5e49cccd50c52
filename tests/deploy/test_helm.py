"""The chart: linted, accepted by a real API server, and its two hubs run on one broker."""

import json
import shutil
import subprocess
from contextlib import ExitStack

import pytest
import trustme
import yaml

from tests.deploy.parts import DEPLOY, run, snapshot
from tests.rig import EXAMPLES, Daemon, Process, Wire, free_port, program, until

CHART = DEPLOY / "helm" / "headend", "--values", DEPLOY / "helm" / "two-hubs.yaml"


def rendered(*options):
    return list(yaml.safe_load_all(run("helm", "template", "isp", *CHART, *options)))


def test_it_lints():
    run("helm", "lint", "--strict", *CHART)


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("hubs.south.prefix=isp/north/", "share the prefix"),
        ("hubs.south.prefx=a", "prefx"),
        ("broker.url=", "set broker.url"),
    ],
)
def test_it_refuses_mistakes(setting, complaint):
    assert complaint in run("helm", "template", *CHART, "--set", setting, ok=False)


def test_two_hubs_share_a_broker(tmp_path, mosquitto):
    with ExitStack() as stack:
        hubs = []
        for made in rendered("--set", f"broker.url={mosquitto.url},broker.caSecret="):
            if made["kind"] == "ConfigMap":
                folder = tmp_path / made["metadata"]["name"]
                shutil.copytree(EXAMPLES, folder, ignore=shutil.ignore_patterns("*.csv"))
                (folder / "secrets").mkdir()
                (folder / "secrets" / "password").write_text("any")
                settings = yaml.safe_load(made["data"]["headend.yaml"])
                del settings["http"], settings["state_dir"]
                daemon = stack.enter_context(Daemon(folder, mosquitto.url, **settings))
                daemon.spawn()
                wire = stack.enter_context(Wire(mosquitto.port, prefix=settings["prefix"]))
                hubs.append((daemon, wire))
        (north, to_north), (south, to_south) = hubs
        until(lambda: north.ready() and south.ready())

        to_north.send("node-1", snapshot(70))
        to_south.send("node-1", snapshot(20))
        to_south.send("sector-1", snapshot(10))
        until(lambda: to_north.channels("node-1") and to_south.channels("sector-1"))
        assert 20 <= to_south.channels("node-1") < 70 <= to_north.channels("node-1")
        assert to_south.updates("sector-1")[-1]["min_rate_bps"] == 200_000  # the first match won

        north.kill()
        until(lambda: to_north.on("status")[-1] == b"offline")
        to_south.send("node-1", snapshot(90))
        until(lambda: to_south.channels("node-1") >= 90)
        assert set(to_south.on("status")) == {b"online"}


@pytest.fixture
def cluster(tmp_path):
    """An API server with no nodes, on loopback. Yields a client's file, and a way to call it."""
    etcd, peers, port = (
        f"http://127.0.0.1:{free_port()}",
        f"http://127.0.0.1:{free_port()}",
        free_port(),
    )
    server, ca, key = f"https://127.0.0.1:{port}", tmp_path / "ca.crt", tmp_path / "server.pem"
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(key)
    (tmp_path / "tokens").write_text("test,admin,1,system:masters\n")
    store = [program("etcd"), f"--data-dir={tmp_path}/etcd", "--election-timeout=100"]
    store += [f"--{flag}-client-urls={etcd}" for flag in ("listen", "advertise")]
    store += [f"--{flag}-peer-urls={peers}" for flag in ("listen", "initial-advertise")]
    store += [f"--initial-cluster=default={peers}", "--heartbeat-interval=10"]
    flags = f"""
        etcd-servers={etcd} bind-address=127.0.0.1 advertise-address=127.0.0.1 secure-port={port}
        endpoint-reconciler-type=none service-cluster-ip-range=10.0.0.0/24 watch-cache=false
        tls-cert-file={key} tls-private-key-file={key} token-auth-file={tmp_path}/tokens
        service-account-key-file={key} service-account-signing-key-file={key}
        service-account-issuer=test disable-admission-plugins=ServiceAccount
    """
    api = [program("kube-apiserver"), *(f"--{flag}" for flag in flags.split())]
    curl = [program("curl"), "-sS", "--fail-with-body", "--noproxy", "*", "--cacert", ca]
    curl += ["-H", "Authorization: Bearer test", "-H", "Content-Type: application/json"]

    def call(path, body=None):
        sending = ["-d", json.dumps(body)] if body else []
        return subprocess.run([*curl, *sending, server + path], capture_output=True, text=True)

    with Process(store, tmp_path / "etcd.log") as one, Process(api, tmp_path / "api.log") as two:
        one.spawn()
        two.spawn()
        until(lambda: call("/readyz").stdout == "ok", 120)
        login = ["--kube-apiserver", server, "--kube-ca-file", ca, "--kube-token", "test"]
        yield [*login, "--kubeconfig", "/dev/null"], call


@pytest.mark.slow
def test_an_api_server_accepts_it_and_its_pods_under_the_strictest_policy(cluster):
    login, call = cluster
    strict = {"name": "hubs", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    assert call("/api/v1/namespaces", {"metadata": strict}).returncode == 0
    run("helm", "install", "isp", *CHART, "--namespace", "hubs", *login)

    sets = json.loads(call("/apis/apps/v1/namespaces/hubs/statefulsets").stdout)["items"]
    assert [each["metadata"]["name"] for each in sets] == ["isp-north", "isp-south"]
    for each in sets:  # make what the cluster's own controller would
        name, pod = each["metadata"]["name"], each["spec"]["template"]["spec"]
        (claim,) = each["spec"]["volumeClaimTemplates"]
        pod["volumes"].append({"name": "state", "persistentVolumeClaim": {"claimName": name}})
        for kind, spec in (("persistentvolumeclaims", claim["spec"]), ("pods", pod)):
            made = call(
                f"/api/v1/namespaces/hubs/{kind}", {"metadata": {"name": name}, "spec": spec}
            )
            assert made.returncode == 0, made.stdout
