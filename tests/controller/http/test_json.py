"""The status page's JSON, from a real daemon with 10,000 links."""

import json

import pytest

from tests.controller.http.parts import MARKUP, arrival, running_hub
from tests.deploy.parts import snapshot
from tests.rig import until

LINKS = 10_000
RELEASE_0_1 = {
    "totals": "prefix shadow time_scale trouble reload_ok users conditions total matched",
    "each link": "link condition users channels rate_bps tokens efficiency updates_per_hour "
    "budget_per_hour",
    "one link": "ts epoch seq k_min k_max bucket level levels load_erlangs recent_updates "
    "recent_seconds oldest_user_seconds arrivals denied warmup_seconds pin pin_seconds decisions",
    "each decision": "ts seq channels users tokens reason",
}


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with running_hub(tmp_path_factory.mktemp("status")) as hub:
        wire, left = hub.wire, {"event": "departure", "user": "secret-0"}
        wire.send("Łódź-Süd", snapshot(3))
        wire.send("held", snapshot(1))
        hub.pin("held", 8)
        wire.send("Packed", [snapshot(10), arrival("late"), left])
        wire.send("emptied", [snapshot(10), arrival("late"), snapshot(0)])
        wire.send("spilling", snapshot(12))
        hub.pin("spilling", 5)
        wire.send("dead", {"event": "capacity", "bps": 0})
        wire.send(MARKUP, arrival(1))
        classes = enumerate(["gold", "basic", "basic", "secret-class"])
        wire.send("plans-1", [arrival(*each) for each in classes])
        wire.send("held", {"event": "arrival"})
        wire.publish("headend/links/devices/presence/secret-9", "neither")
        wire.send("held", "{")
        for users in [1, 9] * 6 + [1]:
            hub.fill("thirsty", users)
        empty = json.dumps(snapshot(0))
        for number in range(LINKS - 10):
            wire.client.publish(f"headend/links/idle-{number}/events", empty)
        until(lambda: hub.ask("links", limit=0)["total"] == LINKS, 60)
        until(lambda: hub.link("thirsty")["condition"] == "starved")
        yield hub


def listed(hub, **query):
    return [link["link"] for link in hub.ask("links", **query)["links"]]


def test_every_link_is_listed_worst_first(hub):
    links = hub.ask("links", limit=50_000)["links"]
    assert len({link["link"] for link in links}) == LINKS
    assert [(link["link"], link["conditions"]) for link in links[:3]] == [
        *(("spilling", ["overfull", "pinned"]), ("dead", ["down", "warmup"])),
        ("Packed", ["full"]),
    ]
    conditions = {link["link"]: link["condition"] for link in links[3:7]}
    warming_up = dict.fromkeys([MARKUP, "devices"], "warmup")
    assert conditions == {"thirsty": "starved", "held": "pinned", **warming_up}
    assert hub.link("emptied")["conditions"] == ["ok"]
    assert listed(hub, offset=9000, limit=2) == [link["link"] for link in links[9000:9002]]


def test_search_ignores_case_and_accents_and_a_filter_finds_a_hidden_pin(hub):
    found = hub.ask("links", search="IDLE-12", limit=3)
    assert (found["total"], found["matched"], len(found["links"])) == (LINKS, 111, 3)
    for text in "lodz-sud", " ŁÓDŹ ", "Su\u0308d":
        assert listed(hub, search=text) == ["Łódź-Süd"]
    assert listed(hub, condition="pinned") == ["spilling", "held"]
    assert (found["conditions"]["pinned"], found["links_with"]["pinned"]) == (1, 2)


def test_links_on_a_screen_are_sent_whatever_their_rank(hub):
    (last,) = hub.ask("links", offset=LINKS - 1)["links"]
    held = hub.ask("links", limit=1, held=f"{last['key']} 0")["held"]
    assert [link["link"] for link in held] == [last["link"]]


def test_a_link_agrees_with_its_bucket_and_its_history(hub):
    link = hub.link("thirsty")
    seqs = [decision["seq"] for decision in link["decisions"]]
    assert seqs == list(range(link["seq"], 0, -1))
    assert link["recent_updates"] == link["seq"]
    earned = link["recent_seconds"] * 50 / 3600
    assert link["tokens"] == pytest.approx(10 + earned - link["seq"], abs=0.05)
    assert link["oldest_user_seconds"] == pytest.approx(link["recent_seconds"])
    assert hub.link("idle-1")["oldest_user_seconds"] is None
    total = hub.ask("history", name="thirsty")["total"]
    assert (total["updates"], total["peak_users"]) == (link["seq"], 9)
    assert total["fixed_rate_bps"] == pytest.approx(link["min_rate_bps"])


def test_rates_show_by_class_and_nothing_names_a_user(hub):
    link, totals = hub.link("plans-1"), hub.ask("links")
    shares = [
        (each["class"], each["users"], each["fair_share_bps"])
        for each in link["per_user"]["classes"]
    ]
    assert sorted(shares, key=str) == [("basic", 2, 10e6), ("gold", 1, 50e6), (None, 1, 50e6)]
    assert link["ideal_rate_bps"] == pytest.approx(30e6)
    refused = [(each["reason"], each["count"], each["topic"]) for each in totals["invalid_events"]]
    assert refused == [("invalid", 2, None), ("malformed", 1, "headend/links/held/events")]
    history = hub.ask("history", name="plans-1")
    assert "secret" not in json.dumps([link, totals, history, hub.link("thirsty")])


def test_the_keys_of_release_0_1_are_there(hub):
    totals, link = hub.ask("links"), hub.link("thirsty")
    answers = totals, totals["links"][0], link, link["decisions"][0]
    for keys, answer in zip(RELEASE_0_1.values(), answers, strict=True):
        assert set(keys.split()) <= answer.keys()


def test_bad_requests_are_told_why(hub):
    bad = "links?limit=-1 links?limit=%C2%B2 links?offset= links?condition=x"
    codes = dict.fromkeys([*bad.split(), "history?name=held&seconds=1h"], 400)
    for path, code in (codes | {"link?name=no": 404, "history": 404}).items():
        status, text = hub.daemon.get(f"/api/{path}")
        assert (status, list(json.loads(text))) == (code, ["error"])
