"""Each way to install the last commit, tried outside the checkout. These need a package index."""

import shutil
import subprocess
import sys

import pytest

from headend.cli.main import COMMANDS
from tests.deploy.parts import ROOT, run, snapshot
from tests.rig import Daemon, Process, Wire, example_link, free_port, until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
PACKAGED = "headend", "controller", "policies", "simulator", "examples"
LIGHT_MEGABYTES = 150


@pytest.fixture(scope="module", autouse=True)
def outside_the_checkout():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        yield


def call(*command, cwd, status=0):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def clone(folder):
    run("git", "clone", "--quiet", ROOT, folder / "source")
    return folder / "source"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Of one environment, in which each test replaces headend."""
    folder = tmp_path_factory.mktemp("whole")
    call(sys.executable, "-m", "venv", folder, cwd=folder)
    call(folder / "bin" / "pip", "install", "build", cwd=folder)
    return folder / "bin" / "python"


@pytest.mark.parametrize("kind", ["sdist", "wheel", "git", "editable"])
def test_a_whole_install(kind, python, tmp_path):
    source, work = clone(tmp_path), tmp_path / "work"
    tracked = run("git", "-C", source, "ls-files", *PACKAGED).splitlines()
    files = {name.removeprefix("headend/") for name in tracked if (source / name).is_file()}
    assert {"py.typed", "examples/hfc.npz", "controller/http/page/index.html"} <= files

    target = ["-e", source] if kind == "editable" else [f"git+file://{source}"]
    if kind in ("sdist", "wheel"):
        # With no option, `build` makes the sdist, and then the wheel from that.
        options = ["--sdist"] if kind == "sdist" else []
        call(python, "-m", "build", *options, "--outdir", tmp_path, source, cwd=tmp_path)
        target = tmp_path.glob("*.tar.gz" if kind == "sdist" else "*.whl")
    pip = python, "-m", "pip"
    call(*pip, "uninstall", "--yes", "headend", cwd=tmp_path)
    call(*pip, "install", "--no-compile", "-c", source / "requirements.lock", *target, cwd=tmp_path)

    if kind != "editable":
        shutil.rmtree(source)
        (record,) = python.parent.parent.glob("lib/*/site-packages/headend-*.dist-info/RECORD")
        installed = {line.split(",")[0] for line in record.read_text().splitlines()}
        installed = {name for name in installed if not name.startswith(record.parent.name)}
        assert installed == {f"headend/{name}" for name in files} | {"../../../bin/headend"}

    # `python -m` puts the working folder first on the path.
    work.mkdir()
    own = {work / f"{name}.py" for name in PACKAGED[1:]}
    for file in own:
        file.write_text("raise SystemExit('a file of the user was imported')")
    call(python, "-m", "headend", "demo", "--duration", "3s", cwd=work)
    assert set(work.iterdir()) == own


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    """The command, installed as in the image: from only the files that .dockerignore lets in."""
    folder = tmp_path_factory.mktemp("light")
    source = clone(folder)
    lines = (source / ".dockerignore").read_text().splitlines()
    allowed = [source / line[1:] for line in lines if line.startswith("!")]
    for file in list(source.rglob("*")):
        if file.is_file() and not any(map(file.is_relative_to, allowed)):
            file.unlink()
    assert "deploy/install-light /opt/headend" in (ROOT / "deploy" / "Dockerfile").read_text()
    call(sys.executable, "deploy/install-light", folder / "headend", cwd=source)
    shutil.rmtree(source)
    return folder / "headend" / "bin" / "headend"


def test_a_light_install_is_small(light):
    megabytes = int(run("du", "-s", "--block-size=1", light.parent.parent).split()[0]) / 1e6
    print(f"{megabytes:.0f} MB")
    assert megabytes < LIGHT_MEGABYTES


def test_a_light_install_checks_runs_pins_and_follows(light, tmp_path):
    port = free_port()
    url = f"mqtt://127.0.0.1:{port}"
    follow = [light, "follow", "x", "--broker", url, "--", "printenv", "HEADEND_CHANNELS"]
    with (
        Daemon(tmp_path, url, {"x": example_link()}) as daemon,
        Process(follow, tmp_path / "follow.log") as follower,
    ):
        daemon.configure(broker={"url": url, "embedded": True})
        assert "is valid" in call(light, "check", daemon.config, cwd=tmp_path)
        daemon.command = [light, "run", daemon.config]
        daemon.start(cwd=tmp_path)
        follower.spawn(cwd=tmp_path)
        assert daemon.get("/")[0] == 200
        call(light, "pin", daemon.config, "x", 7, "--for", "1h", cwd=tmp_path)
        with Wire(port, "other") as wire:
            wire.send("x", snapshot(1))
        until(lambda: "7" in follower.log.read_text().splitlines())


def test_a_light_install_has_all_the_help(light, tmp_path):
    assert "follow" in call(light, "--help", cwd=tmp_path)
    for name in COMMANDS:
        assert f"headend {name}" in call(light, name, "--help", cwd=tmp_path)


@pytest.mark.parametrize(
    "words",
    [
        "simulate hfc.yaml --load 20",
        "plan calls.yaml --trace calls.csv",
        "train hfc.yaml --load 20",
    ],
)
def test_a_light_install_names_the_cure_for_other_commands(words, light, tmp_path):
    call(light, "examples", ".", cwd=tmp_path)
    (line,) = call(light, *words.split(), cwd=tmp_path, status=2).splitlines()
    assert "-m pip install headend==" in line


def test_that_cure_needs_no_source(light, tmp_path):
    call(light, "examples", cwd=tmp_path)
    said = call(light, "plan", "examples/hfc.yaml", "--load", 20, cwd=tmp_path, status=2)
    planned = call(*said.split("`")[1].split(), "--dry-run", cwd=tmp_path)
    would_install = planned.partition("Would install")[2]
    assert "numba" in would_install and "headend" not in would_install
