"""Bad and excessive input is counted, and harms nothing else."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headend.controller import limits
from headend.controller.logs import ThrottledLog
from tests.controller.harness import LARGE, Core, arrivals, event, message, snapshot

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)
KINDS = st.sampled_from(["arrival", "heartbeat", "Arrival", "leave"])
FIELDS = {"event": KINDS | JSON, "user": JSON, "conn": JSON, "reply_to": JSON, "ts": JSON}


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"", "malformed"),
        (b'{"event": "arrival", "user": "\xff"}', "malformed"),
        (b'{"event": "arrival", "user": "u", "x": ' + b"[" * 100_000, "malformed"),
        (b" " * (limits.PAYLOAD_BYTES + 1), "payload_too_large"),
        ([0] * (limits.EVENTS + 1), "invalid"),
        ({"event": "arrival"}, "invalid"),
        (event("arrival", True), "invalid"),
        (event("arrival", ""), "invalid"),
        (event("arrival", "u" * 257), "invalid"),
        (event("arrival", 10**300), "invalid"),
        (event("arrival", "u", reply_to="a/#"), "invalid"),
        (event("arrival", "u", reply_to="\0"), "invalid"),
        (snapshot(["u", None]), "invalid"),
        (snapshot(range(limits.USERS_PER_LINK + 1)), "too_many_users"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_event_is_counted(payload, reason):
    core = Core()
    core.send(event("arrival", "good"), payload)
    assert +core.translator.invalid == {reason: 1}
    assert (core.users, core.engine.events) == ({"good"}, 1)


@given(st.fixed_dictionaries({}, optional=FIELDS) | JSON)
def test_neighbours_in_an_array_always_apply(stranger):
    core = Core()
    core.send([event("arrival", "before"), stranger, event("arrival", "after", unknown=[1])])
    assert {"before", "after"} <= core.users
    assert core.engine.events + core.translator.invalid.total() == 3
    assert not any("+" in topic or "#" in topic for topic, _ in core.answers)


@given(st.binary(max_size=30), st.sampled_from(["events", "control"]))
def test_noise_makes_no_link(payload, kind):
    core = Core()
    core.step(message(payload, kind=kind))
    assert (core.engine.links, core.updates) == ({}, [])


def test_retained_events_and_unknown_links_are_ignored():
    core = Core(name="node-*")
    core.step(message(event("arrival", 1), "node-1", retained=True), message(arrivals("ab"), "x"))
    assert (core.engine.links, +core.translator.invalid) == ({}, {"retained": 1, "unknown_link": 2})


def test_links_past_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "LINKS", 3)
    core = Core()
    core.step(*(message(event("arrival", 1), link) for link in "abcde"))
    assert [topic for topic, _ in core.answers] == [f"headend/links/{x}/denied" for x in "de"]
    assert (list(core.engine.links), core.translator.invalid["too_many_links"]) == (
        ["a", "b", "c"],
        2,
    )


def test_a_link_with_users_past_the_limit_goes_to_k_max(monkeypatch):
    monkeypatch.setattr(limits, "USERS", 12)
    core = Core(LARGE, warmup=60.0)
    core.step(message(snapshot(range(10)), "b"), message(snapshot([])))
    core.send(arrivals(range(4)), event("arrival", 4, reply_to="desk"))
    assert core.refused == ["2", "3", "4"]
    assert core.answers[-1] == ("headend/links/a/replies/desk", {"user": "4", "admitted": False})
    assert (core.engine.users, core.translator.invalid["too_many_users"], core.channels) == (
        12,
        3,
        100,
    )


def test_many_ids_leave_bounded_memory():
    core = Core()
    for first in range(0, 100_000, 1000):
        users = range(first, first + 1000)
        core.send(arrivals(users), [event("departure", user) for user in users])
    assert len(core.link.roster.absent) <= limits.DEPARTURES_PER_LINK
    assert core.link.roster.just_left("99999", None, 0)


def test_rejections_are_logged_at_a_limited_rate(capsys):
    warn = ThrottledLog()
    for _ in range(5000):
        warn("invalid", "topic", json.dumps("x" * 10_000))
    lines = capsys.readouterr().out.splitlines()
    assert 10 <= len(lines) < 30
    assert max(map(len, lines)) < 500
