"""What is sent to the access server, in which order and how fast."""

import hmac
import random
from collections import Counter

import pytest

from tests.controller.gateways.radius.memory import NAS, OTHER_NAS, SECTOR, Hotspot, limit
from tests.controller.gateways.radius.packets import (
    INTERIM,
    SECRET,
    START,
    STOP,
    answer,
    decode,
    request,
    signed,
)

FULL = {"sector-*": SECTOR | {"capacity": "2 Mbps", "max_rate": "2 Mbps", "classes": {}}}


def with_one_user(**settings):
    hotspot = Hotspot(**settings)
    hotspot.account(START, "a")
    hotspot.settle()
    return hotspot


def crowd(hotspot, users, sender=NAS):
    for user in range(users):
        data = request(START, f"{sender}-{user}", f"sector-{sender}-{user // 10}")
        hotspot.core.hear_request(data, (sender, 1), hotspot.now)


@pytest.mark.parametrize(
    ("coa", "expected"),
    [
        ("mikrotik", {"mikrotik": b"2500k/2500k"}),
        ("WISPr", dict.fromkeys(["wispr_up", "wispr_down"], (2_500_999).to_bytes(4))),
        ({"Filter-Id": "{rate_bps} {max_rate_kbps}"}, {"filter": b"2500999 5000"}),
        ({"Class": "{rate_kbps}"}, {"plan": b"2500"}),
        ({"NAS-Port": "{rate_bps}0000"}, {"port": b"\xff" * 4}),
        (
            {"Class": "{rate_kbps}", "Event-Timestamp": "{time}"},
            {"timestamp": (1_800_001_000).to_bytes(4)},
        ),
    ],
)
def test_templates(coa, expected):
    link = SECTOR | {"steps": ["1 Mbps", "2500999 bps", "5 Mbps"], "classes": {}}
    hotspot = Hotspot({"*": link | {"min_rate": None, "max_rate": None}}, coa=coa)
    hotspot.fade("sector-1", 3e6)
    hotspot.account(START, "a")
    assert expected.items() <= hotspot.settle()[-1].items()


def test_a_coa_is_signed_twice_with_its_own_secret():
    client = {"address": NAS, "secret_file": "secret", "coa_secret_file": "other", "coa_port": 1700}
    hotspot = Hotspot(clients=[client])
    hotspot.account(START, "a")
    ((data, to),) = hotspot.take()
    assert (to, data) == ((NAS, 1700), signed(data[20:], 43, data[1], b"other"))
    zeroed = data[:4] + bytes(16) + data[20:22] + bytes(16) + data[38:]
    assert decode(data)["signature"] == hmac.digest(b"other", zeroed, "md5")
    for secret, host in (SECRET, NAS), (b"other", OTHER_NAS):
        hotspot.core.hear_coa_answer(answer(data, 503, secret), host)
    hotspot.run()
    assert (hotspot.users(), hotspot.core.dropped.total()) == ({"sector-1": {"a"}}, 2)


def test_a_first_rate_waits_for_the_cut_that_makes_room_but_not_on_another_link():
    hotspot = with_one_user()
    hotspot.account(START, "b", sender=OTHER_NAS)
    hotspot.account(START, "c", "sector-2")
    hotspot.run(1)
    cut, elsewhere = hotspot.take()
    assert (limit(cut)[0], limit(elsewhere)[0]) == ("a", "c")
    hotspot.reply(cut)
    assert [limit(each)[0] for each in hotspot.take()] == ["b"]


@pytest.mark.parametrize("cause", [None, 506], ids=["silence", "NAK"])
def test_a_cut_that_fails_lets_the_raise_go_and_is_tried_until_it_works(cause):
    hotspot = with_one_user()
    hotspot.account(START, "b")
    began, sent = hotspot.now, []
    while hotspot.now < began + 200:
        for packet in hotspot.take():
            sent.append((limit(packet)[0], round(hotspot.now - began), packet[0]))
            if limit(packet)[0] == "b" or cause:
                hotspot.reply(packet, cause if limit(packet)[0] == "a" else None)
        hotspot.run(0.125, step=0.125)
    assert [each[:2] for each in sent[:5]] == [("a", 0), ("a", 2), ("a", 4), ("b", 6), ("a", 10)]
    assert cause or sent[0][2] == sent[1][2] == sent[2][2]
    assert len(sent) < 25  # with no pauses it would be 100
    assert limit(hotspot.settle()[-1]) == ("a", hotspot.retained["sector-1", "a"].rate_bps)


def test_only_the_newest_limit_is_sent():
    hotspot = with_one_user()
    for bps in 30e6, 20e6, 10e6, 5e6:
        hotspot.fade("sector-1", bps)
    (first,) = hotspot.take()
    hotspot.reply(first)
    limits = [limit(each) for each in (first, *hotspot.settle())]
    assert limits == [("a", pytest.approx(bps, rel=0.1)) for bps in (30e6, 5e6)]


def test_each_access_server_has_its_own_pace_and_a_dead_one_holds_up_no_other():
    hotspot = Hotspot(coa_per_second=200)
    crowd(hotspot, 300, NAS)
    crowd(hotspot, 300, OTHER_NAS)
    counts = Counter()
    for _ in range(20):
        hotspot.run(0.05)
        for data, (host, _) in hotspot.take():
            counts[host] += 1
            if host == NAS:
                hotspot.core.hear_coa_answer(answer(data), host)
    assert 195 <= counts[NAS] <= 211 and counts[OTHER_NAS] == 128


@pytest.mark.parametrize(("cause", "present"), [(503, False), (0, True), (402, True)])
def test_only_a_nak_for_a_missing_session_is_a_departure(cause, present):
    hotspot = Hotspot()
    hotspot.account(START, "a")
    hotspot.reply(*hotspot.take(), cause)
    hotspot.run()
    assert bool(hotspot.users()) == present
    hotspot.account(INTERIM, "a")
    assert [limit(each) for each in hotspot.settle()] == [("a", pytest.approx(40e6, rel=0.1))]


@pytest.mark.parametrize("change", [{"session": "2"}, {"ip": "10.0.0.9"}])
def test_a_nak_for_what_the_session_was_before_is_not_a_departure(change):
    hotspot = Hotspot()
    hotspot.account(START, "a")
    (old,) = hotspot.take()
    hotspot.account(INTERIM, "a", **change)
    hotspot.reply(old, 503)
    assert change.keys() <= hotspot.settle()[-1].keys()
    assert hotspot.users() == {"sector-1": {"a"}}


@pytest.mark.parametrize(("disconnect", "code"), [(True, 40), (False, 43)])
def test_a_refused_user_gets_the_minimum_or_is_disconnected(disconnect, code):
    hotspot = Hotspot(FULL, disconnect_denied=disconnect)
    for user in "abc":
        hotspot.account(START, user)
    hotspot.account(INTERIM, "c")
    (sent,) = [each for each in hotspot.settle() if each["calling"] == b"c"]
    assert (sent["code"], sent.get("wispr_up")) == (code, None if disconnect else b"\0\x0fB@")
    hotspot.run(10)
    assert hotspot.take() == []


def test_an_equal_link_gets_no_coa_but_can_disconnect():
    hotspot = Hotspot(disconnect_denied=True)
    for user in range(11):
        hotspot.account(START, f"u{user}", "cell-1")
    assert [(each["code"], each["calling"]) for each in hotspot.settle()] == [(40, b"u10")]
    hotspot.run(10)
    assert hotspot.take() == []


def test_shadow_mode_sends_nothing():
    hotspot = Hotspot(top={"shadow": True})
    hotspot.account(START, "a")
    hotspot.run(10)
    assert hotspot.take() == []


def test_without_the_daemon_newcomers_and_then_all_get_the_minimum():
    hotspot = with_one_user()
    hotspot.daemon_runs = False
    hotspot.account(START, "b")
    for seconds, user in (5.5, "b"), (10, "a"):
        hotspot.run(seconds)
        assert [limit(each) for each in hotspot.settle()] == [(user, 1e6)]
    hotspot.daemon_runs = True
    limits = dict(map(limit, hotspot.settle()))
    assert limits == {user: rate.rate_bps for (_, user), rate in hotspot.retained.items()}


def test_retained_rates_of_a_dead_daemon_give_the_minimum():
    hotspot = with_one_user()
    hotspot.daemon_runs = False
    hotspot.restart()
    hotspot.run(5.5)
    assert [limit(each) for each in hotspot.settle()] == [("a", 1e6)]


def test_after_a_restart_limits_go_slowly_with_cuts_and_newcomers_first():
    hotspot = Hotspot()
    crowd(hotspot, 200)
    hotspot.settle()
    hotspot.fade(f"sector-{NAS}-7", 10e6)
    hotspot.take()
    hotspot.restart()
    hotspot.run(1)
    sent = [limit(each) for each in hotspot.coa]
    assert 20 <= len(sent) <= 30
    assert set(sent[:10]) == {(f"{NAS}-{user}", 1e6) for user in range(70, 80)}
    hotspot.account(START, "new")
    hotspot.run(0.05)
    assert ("new", 40e6) in map(limit, hotspot.coa)
    limits = dict(map(limit, hotspot.settle()))
    assert limits == {user: rate.rate_bps for (_, user), rate in hotspot.retained.items()}


@pytest.mark.parametrize("seed", range(2))
def test_limits_in_force_always_fit_whatever_the_order_of_delivery(seed):
    """Requests and answers are delayed at random, and time passes too slowly for a timeout."""
    draw = random.Random(seed)
    hotspot = Hotspot({"*": SECTOR | {"updates_per_hour": 36_000}}, coa_timeout="60s")
    in_force, requests, answers = {}, [], []
    for step in range(1_500):
        user, action = f"u{draw.randrange(8)}", draw.random()
        if action < 0.15 and step < 1_300:
            if open_ := next((each for each in in_force if each.startswith(user)), None):
                del in_force[open_]
                hotspot.account(STOP, user, session=open_)
            else:
                in_force[session := f"{user}-{step}"] = 0
                hotspot.account(START, user, session=session, plan=draw.choice(["gold", "silver"]))
        elif action < 0.6 and requests:
            packet = requests.pop(draw.randrange(len(requests)))
            if known := (session := decode(packet[0])["session"].decode()) in in_force:
                in_force[session] = limit(packet)[1]
            answers.append((packet, None if known else 503))
        elif answers:
            hotspot.reply(*answers.pop(draw.randrange(len(answers))))
        hotspot.run(0.02, step=0.02)
        requests += hotspot.take()
        assert sum(in_force.values()) <= 40e6
    assert hotspot.core.coa.results["ack"] > 100
    assert in_force == {rate.conn: int(rate.rate_bps) for rate in hotspot.retained.values()}
