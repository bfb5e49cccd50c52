import json

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

import headend as api
from headend.cli.plan import plan
from headend.cli.simulate import simulate
from headend.cli.train import train
from headend.policies import policy_file

LINK = {"capacity": "2 Mbps", "min_rate": "200 kbps", "max_rate": "1 Mbps", "updates_per_hour": 8}
PER_USER = LINK | {"sharing": "per-user", "classes": {"gold": {"weight": 4}}}
CONFIG = {"links": {"yard": PER_USER, "sector-*": LINK}}
LOADS = {"sector-10": 14, "sector-2": 3, "yard": 4, "other": 2}


def write(name, rows):
    with open(name, "w") as file:  # noqa: PTH123
        file.write("start,end,calledstationid,class\n")
        file.writelines(",".join(map(str, row)) + "\n" for row in rows)


def stays(loads):
    random, rows = np.random.default_rng(0), []
    for name, load in loads.items():
        for start in random.uniform(0, 20_000, 100 * load):
            end = start + random.exponential(200)
            rows.append((start, end, name, random.choice(["gold", ""])))
    return sorted(rows, key=lambda row: row[1])


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("log.csv", [*stays(LOADS), (5, 9, "sector-3", ""), (6, 9, "", "")])
    (tmp_path / "links.yaml").write_text(json.dumps(CONFIG))


@pytest.fixture
def log():
    return api.read_log("log.csv", link_column="calledstationid")


def run(line):
    app = typer.Typer()
    for command in (plan, simulate, train):
        app.command()(command)
    return CliRunner().invoke(app, line, catch_exceptions=False).stdout


def test_each_link_scores_as_it_would_from_a_log_of_its_own(log):
    rows = {row.link: row for row in api.simulate_fleet(CONFIG, log).links}
    assert list(rows) == ["other", "sector-2", "sector-3", "sector-10", "yard"]
    for name in "sector-2", "sector-10", "yard":
        write("own.csv", (row for row in stays(LOADS) if row[2] == name))
        alone = api.simulate(CONFIG, api.read_log("own.csv"), link=name)
        assert rows[name].result == alone
        assert (rows[name].efficiency, rows[name].denied_share) == (
            alone.efficiency,
            alone.denied_share,
        )
        assert rows[name].mean_load == pytest.approx(LOADS[name], rel=0.15)
    assert rows["other"].advice == ["add an entry for it under links"]
    assert "too few stays" in rows["sector-3"].advice[0]
    assert log.reading.set_aside["no_link"].rows == 1


def test_following_a_plans_advice_meets_its_targets(log):
    fleet = api.plan_fleet(CONFIG, log, target=0.95, blocking=0.02, budgets=[2])
    rows = {row.link: row for row in fleet.links}
    busy, quiet = rows["sector-10"], rows["sector-2"]
    assert busy.denied_share > 0.3
    assert busy.advice[0].startswith("raise capacity to")
    assert quiet.advice == [f"raise updates_per_hour to {quiet.least_budget:g}"]
    assert quiet.budgets[2] < quiet.efficiency

    def under(row, **changes):
        return api.simulate({"links": {"a": LINK | changes}}, log.links[row.link])

    mended = under(busy, capacity=busy.capacity_needed_bps, updates_per_hour=busy.least_budget)
    assert mended.denied_share <= 0.02 and mended.efficiency >= 0.95
    assert under(busy, capacity=0.7 * busy.capacity_needed_bps).denied_share > 0.02
    assert under(quiet, updates_per_hour=quiet.least_budget).efficiency >= 0.95
    assert under(quiet, updates_per_hour=0.8 * quiet.least_budget).efficiency < 0.95


@pytest.mark.parametrize("command", [api.plan, api.simulate, api.train])
def test_a_log_of_several_links_is_not_taken_for_one(command, log):
    with pytest.raises(api.InputError, match=r"5 links.*`link_column='calledstationid'`.*one_link"):
        command({"links": {"a": LINK}}, api.read_log("log.csv"))
    with pytest.raises(api.InputError, match="Choose one of them"):
        command({"links": {"a": LINK}}, log)


def test_unless_it_is_said_to_be_one_or_the_others_are_strays():
    assert api.read_log("log.csv", one_link=True).traffic().start.size == 2302
    write("log.csv", [*stays({"a": 1}), (1, 2, "b", "")])
    assert api.read_log("log.csv").reading.links == 1


def test_an_entry_picks_its_own_links_or_else_stands_for_all(log):
    def entries(config, **options):
        return [row.entry for row in api.simulate_fleet(config, log, **options).links]

    assert entries(CONFIG, link="sector-*") == ["sector-*"] * 3
    assert entries({"links": {"a": LINK}}) == ["a"] * 5
    assert entries({"links": {"a": LINK, "b": LINK}}, link="b") == ["b"] * 5
    with pytest.raises(api.InputError, match="no entry under links matches any"):
        entries({"links": {"a": LINK, "b": LINK}})


def test_links_are_named_as_the_radius_gateway_would():
    names = ["aa:bb:cc:00:00:01:guest", "AA-BB-CC-00-00-01:staff", "pppoe-7"]
    write("log.csv", stays(dict.fromkeys(names, 1)))
    radius = {"clients": [{"address": "192.0.2.1", "secret_file": "secret"}]}
    radius |= {"link_map": {"pppoe-7": "yard"}, "coa": "none"}
    config = {"links": {"yard": PER_USER, "AA-BB-*": LINK}, "radius": radius}
    fleet = api.simulate_fleet(config, api.read_log("log.csv", link_column="3"))
    assert [(row.link, row.stays) for row in fleet.links] == [
        ("AA-BB-CC-00-00-01", 200),
        ("yard", 100),
    ]
    write("log.csv", (row for row in stays(dict.fromkeys(names, 1)) if row[2] != "pppoe-7"))
    together = api.read_log("log.csv", one_link=True)
    assert fleet.links[0].result == api.simulate(config, together, link="AA-BB-*")


def test_an_always_on_link_that_is_too_small_needs_a_change():
    write("log.csv", ((n * 1e5, 3e6, "sector-1", "") for n in range(20)))
    (row,) = api.simulate_fleet(CONFIG, api.read_log("log.csv", link_column="3")).links
    assert row.denied_share == 0.5
    assert row.capacity_needed_bps >= 20 * 200e3


def test_one_link_of_a_fleet_names_its_stays_by_their_rows_in_the_whole_log():
    line = "simulate links.yaml --trace log.csv --link-column 3 --decisions out.csv"
    with pytest.raises(api.InputError, match="`decisions=` is for one link"):
        run(line)
    assert "fair efficiency" in run(f"{line} --link yard")
    time, user, _ = np.loadtxt("out.csv", delimiter=",", skiprows=1).T
    rows = stays(LOADS)
    assert {rows[int(row) - 1][2] for row in user} == {"yard"}
    assert time[0] == rows[int(user[0]) - 1][0]


def test_the_commands_print_a_row_for_each_link():
    line = "links.yaml --trace log.csv --link-column CalledStationId"
    got = json.loads(run(f"simulate {line} --json"))
    row = next(each for each in got["links"] if each["link"] == "sector-10")
    assert (row["arrivals"], got["trace"]["links"]) == (1400, 5)
    for command in "simulate", "plan":
        printed = next(each for each in run(f"{command} {line}").split("\n") if "sector-10" in each)
        assert f"{row['denied_share']:.2%} {row['efficiency']:.4f}" in " ".join(printed.split())


@pytest.mark.parametrize("command", ["simulate --rival bound", "plan --budgets 8"])
def test_no_table_has_an_efficiency_without_the_refusals(command):
    out = run(f"{command} links.yaml --trace log.csv --link-column 3 --link sector-10")
    tables = [each for each in out.split("\n\n") if "───" in each]
    assert tables and all("refused" in each.split("\n")[0] for each in tables)


def test_training_writes_a_policy_for_each_link_whatever_its_name(tmp_path):
    names = ["own", "../up", "A", "a", "\x1b[2J[red]x"]
    write("log.csv", stays(dict.fromkeys(names, 1) | {"yard": 1}))
    small = LINK | {"capacity": "1 Mbps", "bucket": 3}
    links = {"yard": PER_USER, "own": small | {"policy": "own.npz"}, "*": small}
    (tmp_path / "links.yaml").write_text(json.dumps({"links": links}))
    out = run("train links.yaml --trace log.csv --link-column 3 --levels 1")
    assert "\x1b" not in out and r"\x1b[2J[red]x" in out
    files = list(tmp_path.glob("links-policies/*.npz"))
    assert len({file.name.lower() for file in files}) == 4
    assert len(list(tmp_path.parent.glob("*.npz"))) == 0
    log = api.read_log("log.csv", link_column="3")
    assert policy_file.load(tmp_path / "own.npz").header.holding == log.links["own"].trace.holding
