import subprocess
import sys

import pytest

import headend as api
from tests.controller.harness import SMALL
from tests.rig import example_link


def test_a_controller_needs_no_file_and_starts_its_clock_at_its_first_step(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    controller = api.Controller({"links": {"a": example_link(policy=SMALL)}})
    first = controller.step([], now=1e9)
    assert [(update.channels, update.ts) for update in first.updates] == [(10, 1e9)]
    assert controller.step([], now=1e9 + 1799).updates == []
    assert controller.step([], now=1e9 + 1800).updates[0].channels == 4

    crowd = api.LinkEvents("a", [api.Arrival(user) for user in range(11)])
    output = controller.step([crowd, api.LinkEvents("b", [api.Arrival(0)])], now=2e9)
    assert output.answers == [api.Answer("a", api.Arrival("10"), admitted=False)]
    assert [(each.link, each.reason) for each in output.invalid_events] == [("b", "unknown_link")]

    other = controller.reconfigured({"links": {"b": example_link(policy=SMALL)}})
    assert [update.link for update in controller.step([other], now=2e9).updates] == ["b"]
    assert list(tmp_path.iterdir()) == []


def test_mistakes_name_their_cure():
    with pytest.raises(api.InputError, match=r"configuration: links\.a\.bucket: 'x' is not a"):
        api.Controller({"links": {"a": example_link(bucket="x")}})
    with pytest.raises(TypeError, match="Put events in LinkEvents"):
        api.Controller({"links": {"a": example_link()}}).step([api.Arrival("u")], 0)


def test_embedding_and_serving_load_no_solver():
    code = "import sys, headend; headend.Controller, headend.serve; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "aiomqtt" in loaded
    assert not {"numba", "scipy", "polars", "matplotlib"} & set(loaded)


def test_an_answer_carries_the_rate():
    link = {"capacity": "2M", "min_rate": "200k", "max_rate": "500k", "updates_per_hour": 50}
    events = [api.Snapshot([]), api.Arrival("ann", reply_to="1")]
    output = api.Controller({"links": {"a": link}}).step([api.LinkEvents("a", events)], 0)
    assert output.answers[0].rate_bps == 500_000
