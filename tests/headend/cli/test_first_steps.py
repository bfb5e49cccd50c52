"""What a new user types first, and gets wrong. These call the commands' functions, to be quick."""

import json

import pytest
import typer

from headend.cli.capacity import capacity
from headend.cli.check import check
from headend.cli.examples import examples
from headend.controller.config.settings import read
from headend.errors import InputError
from tests.rig import EXAMPLES, until

LINK = "links: {a: {capacity: 150%s, min_rate: 1%s, max_rate: 50%s, updates_per_hour: 6}}\n"


def test_the_examples_are_copied_and_an_edited_one_is_kept(tmp_path, capsys):
    examples(folder := tmp_path / "new" / "examples")
    assert (folder / "calls.csv").read_bytes() == (EXAMPLES / "calls.csv").read_bytes()
    configs = sorted(folder.glob("*.yaml"))
    for config in configs:
        check(config)
    assert len({read(config).state_dir for config in configs}) == len(configs) > 5

    (folder / "plans.yaml").write_text("mine")
    (folder / "hfc.npz").unlink()
    capsys.readouterr()
    examples(folder)
    assert (folder / "plans.yaml").read_text() == "mine"
    assert (folder / "hfc.npz").exists()
    assert capsys.readouterr().out.count("Wrote") == 1
    with pytest.raises(InputError, match="cannot make that folder"):
        examples(folder / "plans.yaml")


def test_check_shows_the_capacity_so_that_a_forgotten_unit_is_seen(tmp_path, capsys):
    (config := tmp_path / "a.yaml").write_text(LINK % ("k", "k", "k"))
    check(config)
    assert "150 kbps" in capsys.readouterr().out
    check(config, json=True)
    assert json.loads(capsys.readouterr().out)["links"][0]["capacity_bps"] == 150e3


def test_a_capacity_may_be_two_words_and_needs_a_unit_if_small(tmp_path, mosquitto, wire):
    (config := tmp_path / "a.yaml").write_text(f"broker: {mosquitto.url}\n" + LINK % (("M",) * 3))
    with pytest.raises(InputError, match="50 has no unit"):
        capacity(config, "a", ["50"])
    with pytest.raises(typer.BadParameter, match="not a rate"):
        capacity(config, "a", ["50", "000"])
    rates = {"50 Mbps": 5e7, "5e7": 5e7, "0": 0, "50bps": 50}
    for text in rates:
        capacity(config, "a", text.split())
    sent = until(lambda: wire.on("links/a/control")[3:] and wire.on("links/a/control"))
    assert [json.loads(payload)["bps"] for payload in sent] == list(rates.values())
