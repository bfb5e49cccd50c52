"""Accounting as real access servers send it: late, twice, out of order or never."""

import pytest

from headend.controller.gateways.radius import sessions
from tests.controller.gateways.radius.memory import OTHER_NAS, SECTOR, Hotspot
from tests.controller.gateways.radius.packets import INTERIM, OFF, ON, START, STOP, request


@pytest.fixture
def hotspot():
    return Hotspot()


@pytest.fixture(params=["sector", "cell"], ids=["per-user", "equal"])
def links(request):
    return f"{request.param}-1", f"{request.param}-2"


def test_a_stay(hotspot):
    for status in START, INTERIM, STOP:
        hotspot.account(status, "u")
    assert [kind for _, kind in hotspot.kinds()] == ["arrival", "heartbeat", "departure"]


def test_retransmissions_make_no_events(hotspot):
    """As heartbeats three seconds apart, they would soon expire everyone else."""
    for status in ON, START, INTERIM, STOP:
        hotspot.now += 60
        hotspot.hear(data := request(status, "u", delay=0))
        hotspot.kinds()
        assert hotspot.hear(data)
        for delay in 3, 6, 9:
            hotspot.now += 3.1
            hotspot.account(status, "u", delay=delay)
        assert hotspot.kinds() == []


@pytest.mark.parametrize("delay", [None, 4])
@pytest.mark.parametrize("late", [START, INTERIM])
def test_a_record_that_its_stop_overtook(hotspot, late, delay):
    hotspot.account(STOP, "u", age=2)
    hotspot.now += 2
    hotspot.account(late, "u", delay=delay)
    assert hotspot.users() == {}


@pytest.mark.parametrize("again", [{"delay": 5}, {"timestamp": 77}])
def test_a_start_that_comes_again_after_its_stop(hotspot, again):
    hotspot.account(START, "u", timestamp=again.get("timestamp"))
    hotspot.account(STOP, "u")
    hotspot.now += 5
    hotspot.account(START, "u", **again)
    assert hotspot.users() == {}


@pytest.mark.parametrize("ending", [STOP, ON, None])
def test_a_session_id_that_is_used_again_gets_its_limit_again(hotspot, ending):
    hotspot.account(START, "u")
    assert len(hotspot.settle()) == 1
    if ending:  # in one batch with the Start, so that the rate never looks different
        hotspot.core.hear_request(request(ending, "u"), ("192.0.2.1", 1), hotspot.now)
    hotspot.now += 30
    hotspot.account(START, "u")
    if ending != ON:
        hotspot.account(STOP, "u", delay=30)
    assert (hotspot.users(), len(hotspot.settle())) == ({"sector-1": {"u"}}, 1)


def test_an_interim_for_an_unknown_session_counts_it_even_on_a_full_link(hotspot):
    for user in range(11):
        hotspot.account(INTERIM, f"u{user}", "cell-1", age=5000)
    assert len(hotspot.users()["cell-1"]) == 11


def test_roaming_with_the_old_stop_late(hotspot, links):
    old, new = links
    hotspot.account(START, "u", old)
    hotspot.now += 100
    hotspot.account(START, "u", new, session="2", sender=OTHER_NAS)
    for status in INTERIM, INTERIM, STOP:
        assert hotspot.users() == {new: {"u"}}
        hotspot.now += 400
        hotspot.account(status, "u", old)
    assert hotspot.users() == {new: {"u"}}


def test_the_old_sectors_start_comes_last(hotspot, links):
    hotspot.account(START, "u", links[1], session="2")
    hotspot.account(START, "u", links[0], delay=6)
    assert hotspot.users() == {links[1]: {"u"}}


def test_a_session_that_moves_by_interims_and_stops_elsewhere(hotspot, links):
    hotspot.account(START, "u", links[0])
    for age, link in enumerate([links[1], links[0], links[1]], 1):
        hotspot.now += 10
        hotspot.account(INTERIM, "u", link, age=10 * age)
        assert hotspot.users() == {link: {"u"}}
    hotspot.account(STOP, "u", "sector-9")
    assert hotspot.users() == {}


@pytest.mark.parametrize("link", ["sector-1", "sector-2"])
def test_a_late_stop_with_the_same_id_from_another_server(hotspot, link):
    hotspot.account(START, "u")
    hotspot.account(START, "u", link, sender=OTHER_NAS)
    hotspot.account(STOP, "u")
    assert hotspot.users() == {link: {"u"}}


def test_roaming_to_a_link_that_is_not_managed(hotspot):
    hotspot.account(START, "u")
    hotspot.account(START, "u", "office", session="2")
    assert hotspot.users() == {}


def test_a_user_with_two_open_sessions_leaves_with_the_last(hotspot):
    hotspot.account(START, "u")
    hotspot.account(START, "u", session="2")
    hotspot.account(INTERIM, "u")
    hotspot.account(STOP, "u", session="2")
    assert hotspot.retained["sector-1", "u"].conn == "u-1"
    hotspot.account(STOP, "u")
    assert hotspot.users() == {}


@pytest.mark.parametrize("rates_read", [False, True])
def test_roaming_just_after_a_restart(hotspot, rates_read):
    hotspot.account(START, "u")
    hotspot.restart()
    if rates_read:
        hotspot.run()
    hotspot.daemon_runs = False
    hotspot.account(START, "u", "sector-2", session="2")
    hotspot.daemon_runs = True
    hotspot.run(0.1)
    assert hotspot.users() == {"sector-2": {"u"}}


@pytest.mark.parametrize("stale_first", [False, True])
def test_a_stale_interim_after_a_restart_never_uncounts_the_user(hotspot, links, stale_first):
    records = [(links[0], "old", 900), (links[1], "new", 50)]
    for link, session, _ in records:
        hotspot.account(START, "u", link, session=session)
    hotspot.now += 400
    hotspot.restart()
    hotspot.run()
    for link, session, age in records if stale_first else reversed(records):
        hotspot.account(INTERIM, "u", link, session=session, age=age)
        assert "u" in hotspot.users()[links[1]]
    assert hotspot.users() == {links[1]: {"u"}}


@pytest.mark.parametrize("status", [ON, OFF])
@pytest.mark.parametrize("since_restart", [None, 0, 10])
def test_a_reboot_clears_that_server_on_every_link(hotspot, status, since_restart):
    for link in "sector-1", "sector-2", "cell-1":
        hotspot.account(START, f"a-{link}", link)
    hotspot.account(START, "b", "cell-1", sender=OTHER_NAS)
    if since_restart is not None:
        hotspot.restart()
        for _ in range(since_restart):
            hotspot.run(1, step=1)
    hotspot.account(status)
    assert hotspot.users() == {"cell-1": {"b"}}


def test_many_servers_that_reboot_together_each_reset_only_their_own_links(hotspot):
    for number in range(30):
        hotspot.account(START, f"u{number}", f"sector-{number}", nas_id=f"ap{number}")
    hotspot.run(10, step=1)
    hotspot.kinds()
    for number in range(30):
        hotspot.account(ON, nas_id=f"ap{number}")
    assert (len(hotspot.kinds()), hotspot.users()) == (30, {})


@pytest.mark.parametrize("delay", [5, 1_800_000_000])
def test_a_stop_counts_whatever_delay_it_claims(hotspot, delay):
    hotspot.account(START, "u")
    hotspot.account(STOP, "u", delay=delay)
    assert hotspot.users() == {}


def test_a_link_that_is_learned_of_just_after_a_reboot_is_cleared_too(hotspot):
    hotspot.account(ON)
    hotspot.core.sessions.add_link("cell-1")
    hotspot.account(START, "u", "cell-2")
    assert hotspot.kinds() == [("cell-1", "reset"), ("cell-2", "reset"), ("cell-2", "arrival")]


def test_a_delayed_accounting_on_spares_sessions_that_began_after_it(hotspot):
    hotspot.account(START, "before")
    hotspot.now += 60
    hotspot.account(START, "after", plan="gold")
    hotspot.now += 3
    hotspot.account(ON, delay=5)
    assert {key: rate.weight for key, rate in hotspot.retained.items()} == {
        ("sector-1", "after"): 5
    }


@pytest.mark.parametrize("ending", [STOP, ON])
def test_events_that_the_broker_lost_are_sent_again_when_the_daemon_is_back(hotspot, ending):
    hotspot.account(START, "leaves")
    hotspot.daemon_runs = False
    hotspot.account(ending, "leaves")
    hotspot.account(START, "comes")
    hotspot.kinds()
    hotspot.run(30, step=1)
    hotspot.backlog, hotspot.daemon_runs = [], True
    hotspot.run(30, step=1)
    assert (hotspot.users(), len(hotspot.kinds())) == ({"sector-1": {"comes"}}, 2)


def test_a_user_whom_the_daemon_expires_is_not_announced_again():
    hotspot = Hotspot({"*": SECTOR | {"expire_after": "10s"}})
    hotspot.account(START, "u")
    hotspot.run(40, step=1)
    assert (hotspot.users(), len(hotspot.kinds())) == ({}, 1)


def test_memory_is_bounded(hotspot, monkeypatch):
    monkeypatch.setattr(sessions, "MOST_USERS", 20)
    for user in range(50):
        hotspot.account(START, f"u{user}", f"cell-{user}")
    assert len(hotspot.core.sessions) == 20
    for user in range(50):
        hotspot.account(STOP, f"u{user}", f"cell-{user}")
    hotspot.run(301, step=301)
    assert (len(hotspot.core.sessions), hotspot.users()) == (0, {})
