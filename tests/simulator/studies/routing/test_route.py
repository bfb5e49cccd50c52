"""`headend route`. One test starts the real command; the rest save its imports by calling it."""

import json

import pytest

from headend.cli.route import route
from headend.errors import InputError


def test_a_network_of_ones_own(headend, tmp_path):
    (tmp_path / "ring.csv").write_text("from,to\na,b\nb,c\nc,d\nd,a\n")
    (tmp_path / "demand.csv").write_text("from,to,demand\na,b,1\n")
    words = "--topology ring.csv --demand demand.csv --load 50% --fail a-b@100 --next-hops hops.csv"
    report = json.loads(headend("route", *words.split(), "--json").stdout)
    assert (report["load_bound"], report["load"]) == pytest.approx((1, 0.5))
    assert report["mean_delivery_time"] == pytest.approx(3.5, rel=0.02)
    assert report["delivered_share"] > 0.999
    assert report["created"] == report["delivered"] + report["in_flight"] + report["dropped"]
    assert "a,b,d" in (tmp_path / "hops.csv").read_text().splitlines()


def test_a_sweep_and_its_charts(capsys, tmp_path):
    sweep, traffic = tmp_path / "sweep.svg", tmp_path / "traffic.svg"
    route(algorithm=["q,pq"], sweep="1,2", ticks=500, plot=sweep, plot_traffic=traffic, json=True)
    results = json.loads(capsys.readouterr().out)["results"]
    assert [(r["algorithm"], r["load"]) for r in results] == [
        (a, n) for a in ("q", "pq") for n in (1, 2)
    ]
    assert "bound, 3.89" in sweep.read_text() and "pq, load 2" in traffic.read_text()


def test_a_schedule_in_which_nothing_is_sent(capsys, tmp_path):
    route(schedule="1e-9,2e-9", ticks=10, plot=tmp_path / "curve.svg")
    printed = capsys.readouterr().out
    assert "more than 3.89" in printed and "Each phase" in printed and "nan" not in printed
    assert "load 2e-09" in (tmp_path / "curve.svg").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"load": "1", "sweep": "1,2"}, "only one"),
        ({"ticks": 0}, "`ticks=0`"),
        ({"queue_limit": 10**9}, "`queue_limit="),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        route(**options)


@pytest.mark.parametrize("flag", ["--plot", "--plot-traffic"])
def test_a_charts_name_is_checked_before_the_run(headend, flag):
    done = headend("route", flag, "chart.gif", status=2)
    assert "chart.gif: a chart's name must end in .png" in done.stderr
    assert not done.stdout
