import json
import math
import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import headend as api
from headend.policies import policy_file
from tests.rig import EXAMPLES

LINK = {"capacity": "2 Mbps", "min_rate": "200 kbps", "max_rate": 5e5, "updates_per_hour": 50}
STEADY = api.Load(4.4, holding="3 min", hours=20)


def config(policy="link.npz", **changes):
    return {"links": {"link": {**LINK, "policy": policy, **changes}}}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_importing_the_package_loads_only_the_standard_library():
    code = "import sys; old = set(sys.modules); import headend; print(*sys.modules.keys() - old)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    others = [name for name in loaded if name.split(".")[0] not in sys.stdlib_module_names]
    assert others == ["headend"]


def test_every_public_name_resolves_and_is_documented():
    manual = (EXAMPLES.resolve().parent / "docs/reference.md").read_text()
    assert {"train", "simulate", "plan", "__version__"} <= set(dir(api))
    for name in api.__all__:
        assert getattr(api, name).__doc__
        assert f"`{name}" in manual
    assert not hasattr(api, "trian")
    typed = re.findall(r"from headend\.(\S+) import (\w+) as", Path(api.__file__).read_text())
    assert {name: module for module, name in typed} == api._MODULES


def test_the_version_is_the_projects(headend):
    project = tomllib.loads((EXAMPLES.resolve().parent / "pyproject.toml").read_text())["project"]
    assert headend("--version").stdout == f"headend {project['version']}\n"
    assert api.__version__ == project["version"]


def test_a_policy_is_trained_scored_and_planned_with_no_file_and_no_output(tmp_path, capsys):
    stages = []
    policy = api.train(config(), STEADY, progress=lambda stage, _: stages.append(stage))
    assert policy.header.levels[0].certificate[0] == pytest.approx(0.7743, abs=2e-4)
    assert set(stages) == {"Solving"}
    result = api.simulate(config(), STEADY, policy=policy, rivals="pvp")
    assert result.rivals["pvp"].bandwidth_bps == pytest.approx(200e3)
    load = api.Load(4.4, hours=20)  # the mean stay is the policy's
    assert api.simulate(config(policy), load, rivals=["pvp"]) == result
    plan = api.plan(config(policy), load, budgets=[50])
    built_in = api.simulate({"links": {"link": LINK}}, STEADY)
    assert plan.budgets[0].efficiency == built_in.efficiency
    assert not list(tmp_path.iterdir())
    assert capsys.readouterr() == ("", "")


def test_the_api_and_the_command_give_the_same_figures(headend, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    log = api.read_log("calls.csv")
    result = api.simulate("calls.yaml", log, rivals=["svc"])
    done = headend("simulate", "calls.yaml", "--trace", "calls.csv", "--rival", "svc", "--json")
    assert json.loads(done.stdout) == {**asdict(result), "trace": asdict(log.reading)}


def test_saving_keeps_the_file_that_it_replaces(tmp_path):
    first = api.train(config(), STEADY, save=True)
    second = api.train(config(), api.Load(2, holding=180), save="link.npz")
    assert first.previous is None
    assert np.array_equal(policy_file.load(second.previous).bank, first.bank)
    assert policy_file.load(tmp_path / "link.npz").header == second.header
    with pytest.raises(api.InputError, match="Give a path"):
        api.train(config(first), STEADY, save=True)


def test_a_policy_for_another_link_is_refused():
    policy = api.train(config(), STEADY)
    with pytest.raises(api.InputError, match="was trained for k_max 10"):
        api.simulate(config(min_rate="100 kbps"), STEADY, policy=policy)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: api.Load(5, 2), "the lower first"),
        (lambda: api.Load(math.nan), "above 0"),
        (lambda: api.Load(5, hours=0), "`hours=`"),
        (lambda: api.Load(5, stays="normal"), "Choose from exponential"),
        (lambda: api.Load(5, seed=-1), "`seed=`"),
        (lambda: api.read_log("log.csv", time_unit="weeks"), "`time_unit='weeks'`"),
        (lambda: api.LearnerSettings(schedule="fast"), "`schedule='fast'`"),
        (lambda: api.train(config(), api.Load(5)), "`holding="),
        (lambda: api.train(config(), api.Load(5, holding="soon")), "not a duration"),
        (lambda: api.train(config(), STEADY, levels=0), "`levels=` from 1 to 256"),
        (lambda: api.train(config(), STEADY, method="guess"), "`method='guess'`"),
        (lambda: api.train(config(), STEADY, objective="speed"), "`objective='speed'`"),
        (lambda: api.train(config(), STEADY, link="other"), "`link=`"),
        (lambda: api.train(config(), STEADY, save="none/link.npz"), "no folder"),
        (lambda: api.simulate(config(), STEADY, plot="day.gif"), "must end in"),
        (lambda: api.plan(config(), STEADY, blocking=0), "`blocking=`"),
        (lambda: api.plan(config(), STEADY, target=98), "`target=`"),
        (lambda: api.plan(config(), STEADY, budgets=[-1]), "`budgets=`"),
    ],
)
def test_a_bad_argument_is_named(call, message):
    with pytest.raises(api.InputError, match=message):
        call()


def test_training_a_link_with_no_policy_names_the_cure_and_a_fit_names_its_gain():
    bare, log = {"links": {"link": LINK}}, api.read_log(EXAMPLES / "calls.csv")
    with pytest.raises(api.InputError, match="add a line such as `policy: "):
        api.train(bare, STEADY, save=True)
    held_out = api.train(bare, log, levels=2).held_out
    assert held_out.built_in_efficiency == pytest.approx(
        api.simulate(bare, log).efficiency, abs=0.01
    )
