import json
import shutil

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from headend.cli.options import as_flag
from headend.cli.plan import plan
from headend.cli.simulate import simulate
from headend.cli.train import train
from headend.errors import InputError
from tests.rig import EXAMPLES


@pytest.fixture(autouse=True)
def examples(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def run(line):
    """The command in this process, which spares each test the start of Python and numba."""
    app = typer.Typer()
    for command in (plan, simulate, train):
        app.command()(command)
    return CliRunner().invoke(app, line, catch_exceptions=False)


def test_the_decisions_file_accounts_for_the_score(headend, tmp_path):
    start = 1.7e9 + np.sort(np.random.default_rng(0).uniform(0, 20_000, 300))
    np.savetxt("log.csv", np.c_[start, start + 200], "%.6f", ",", header="start,end", comments="")
    done = headend(
        "simulate", "wireless.yaml", "--trace", "log.csv", "--decisions", "d.csv", "--json"
    )
    got, (start, end) = json.loads(done.stdout), np.loadtxt("log.csv", delimiter=",", skiprows=1).T
    assert "Read 300 stays" in done.stderr
    assert (tmp_path / "d.csv").read_text().startswith(f"time,users,channels\n{start[0]},1,")
    time, _, channels = np.loadtxt("d.csv", delimiter=",", skiprows=1).T
    edges = np.unique(np.r_[start, end[end < start[-1]], time])
    users = start.searchsorted(edges[:-1], "right") - end.searchsorted(edges[:-1], "right")
    used = np.diff(edges) @ (users / channels[time.searchsorted(edges[:-1], "right") - 1])
    assert (got["arrivals"], got["denied_share"], got["updates"]) == (300, 0, len(time))
    assert got["efficiency"] == pytest.approx(
        used / (np.diff(edges) @ (users / np.maximum(users, 4)))
    )


def test_simulate_prints_every_rival_and_draws(tmp_path):
    out = run(
        "simulate wireless.yaml --load 1:4 --stepped --hours 48 --rival all --plot t.svg"
    ).stdout
    for word in ("95%", "MaxUR", "argiriou-4", "auto-bandwidth", "cisco", "bound"):
        assert word in out
    assert "tokens" in (tmp_path / "t.svg").read_text()


def test_bandwidth_follows_the_links_capacity_and_not_the_policy_files(tmp_path):
    config = tmp_path / "wireless.yaml"
    line = "simulate wireless.yaml --load 4 --hours 9 --json"
    before = json.loads(run(line).stdout)
    config.write_text(config.read_text().replace("Mbps", "Gbps").replace("kbps", "Mbps"))
    assert json.loads(run(line).stdout)["bandwidth_bps"] == pytest.approx(
        1000 * before["bandwidth_bps"]
    )


def test_plan_needs_no_policy_file_and_takes_a_log(tmp_path):
    (tmp_path / "calls.npz").unlink()
    got = json.loads(
        run("plan calls.yaml --trace calls.csv --budgets 5,20 --plot p.svg --json").stdout
    )
    low, high = got["budgets"]
    assert low["rivals"]["headroom"]["efficiency"] < low["efficiency"] < high["efficiency"]
    assert "auto-bandwidth" in (tmp_path / "p.svg").read_text()
    out = run("plan wireless.yaml --load 4.4 --hours 100 --target 90% --blocking 1%").stdout
    assert "* 50" in out
    assert "takes 10 channels: 2 Mbps" in out


def test_plan_copes_with_a_link_that_never_needs_an_update():
    got = json.loads(run("plan wireless.yaml --load 0.01 --hours 99 --target 1 --json").stdout)
    assert got["svc"]["updates_per_hour"] < 0.02
    assert got["least_budget"] < got["budgets"][0]["budget"]


def test_a_fitted_policy_is_saved_and_runs():
    assert "kept" in run("train calls.yaml --trace calls.csv --levels 4").stdout
    assert (
        json.loads(run("simulate calls.yaml --trace calls.csv --json").stdout)["efficiency"] > 0.83
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulate hfc.yaml", "Give the traffic"),
        ("simulate hfc.yaml --load 5 --trace calls.csv", "--load is for generated"),
        ("simulate hfc.yaml --load 5 --time-unit ms", "needs --trace"),
        ("simulate hfc.yaml --load 5 --peaks-per-day 2", "needs a range"),
        ("simulate hfc.yaml --load 1:5 --peaks-per-day 0", "above zero"),
        ("simulate hfc.yaml --load 5 --hours 1e30", "too much"),
        ("simulate hfc.yaml --load 5 --hours 1e-9", "two different times"),
        ("simulate hfc.yaml --load 5 --bursts 0.5", "--bursts from 1 to"),
        ("simulate hfc.yaml --load 5 --rival argiriou", "4 to 10 channels"),
        ("simulate hfc.yaml --load 5 --rival who", "No rival"),
        ("simulate hfc.yaml --trace calls.csv --decisions calls.csv", "already in use"),
        ("simulate hfc.yaml --trace missing.csv", "cannot read"),
        ("plan hfc.yaml --load 5 --budgets 5,0", "--budgets"),
        ("plan hfc.yaml --load 5 --budgets 0.002", "under one update"),
        ("plan hfc.yaml --load 5 --plot none/p.png", "no folder"),
        ("train hfc.yaml --load 5", "--holding"),
        ("train hfc.yaml --trace calls.csv --objective channel-time", "bandwidth"),
    ],
)
def test_bad_options_get_a_message(line, message):
    with pytest.raises(InputError) as raised:
        run(line)
    assert message in raised.value.respelled(as_flag)
