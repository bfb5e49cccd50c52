import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from headend.controller.mqtt.redelivery import Overlap, checksum
from tests.controller.harness import Core, arrivals, departures, event, message, snapshot

ASK, ASK_AGAIN = (event("arrival", "u", reply_to=number) for number in (1, 2))


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize(
    ("users", "events", "admitted"),
    [
        (9, [ASK, event("departure", "u"), event("arrival", "v"), ASK_AGAIN], [True, False]),
        (10, [ASK, event("departure", 0), ASK_AGAIN], [False, True]),
        (10, [ASK, snapshot(["u"])], [False]),
    ],
)
def test_a_resent_arrival_gets_the_answer_that_it_first_had(as_array, users, events, admitted):
    core = Core()
    core.step(message(snapshot(range(users))))
    batch = [message(item, id=n) for n, item in enumerate([events] if as_array else events, 1)]
    core.step(*batch)
    first, core.answers = core.answers, []
    assert [body["admitted"] for _, body in first if "admitted" in body] == admitted
    core.restart(*(msgspec.structs.replace(item, resent=True) for item in batch))
    assert core.answers == first


PROBE = message({"event": "probe", "number": 1}, "_probe")


@pytest.mark.parametrize(
    "flags", [{"resent": True}, {"resent": False}, {"resent": True, "id": 7}], ids=str
)
def test_a_batch_that_comes_again_changes_nothing_whatever_its_packet_ids_and_flags(flags):
    core = Core()
    core.send(arrivals(range(10)))
    batch = [message(event("arrival", "late", reply_to="r")), message(event("departure", 0))]
    core.step(*batch)
    before = core.users, core.link.state.seq, core.answers
    core.answers = []
    core.restart(*(msgspec.structs.replace(item, **flags) for item in batch))
    assert (core.users, core.link.state.seq, core.answers) == before
    assert (core.refused, core.translator.repeats) == (["late"], 2)


def test_a_returning_users_arrival_is_no_repeat_though_its_packet_id_and_bytes_are():
    core = Core()
    core.send(event("arrival", "u"), event("departure", "u"))
    core.restart(message(event("arrival", "u"), resent=True))
    assert (core.users, core.translator.repeats) == ({"u"}, 0)


def test_a_probe_tells_a_new_message_from_the_same_one_before_it():
    core = Core(expire_after=10)
    core.send(event("arrival", "u"))
    core.wait(11)
    core.restart(PROBE, message(event("arrival", "u")))
    assert core.users == {"u"}


@given(st.lists(st.integers(0, 2), max_size=8), st.lists(st.integers(0, 2), max_size=8))
def test_the_overlap_is_the_longest_tail_that_the_connection_begins_with(old, new):
    overlap = Overlap(checksum(message(n)) for n in old)
    overlap.extend([*map(message, new), message("at QoS 0", id=0)])
    lengths = [n for n in range(len(new) + 1) if old[len(old) - n :] == new[:n] and n <= len(old)]
    assert len(overlap.repeats()) == max(lengths)
    unfinished = any(old[at : at + len(new)] == new for at in range(len(old) - len(new)))
    assert overlap.may_grow == unfinished


def test_messages_resent_behind_newer_ones_do_not_undo_them():
    core = Core()
    core.send(arrivals(["stays", "returns", "leaves"]))
    core.restart()
    core.wait(1)
    core.send(event("departure", "ghost"), event("heartbeat", "returns"), event("arrival", "new"))
    core.wait(29)
    late = [
        *arrivals(["ghost", "missed", "brief"]),
        *departures(["returns", "leaves", "brief"]),
        snapshot(["ghost", "stays", "listed"]),
    ]
    core.step(*(message(item, resent=True) for item in late))
    assert core.users == {"stays", "returns", "new", "missed", "listed"}
    core.send(snapshot(["new"]))
    core.step(message(event("arrival", "older"), resent=True))
    assert core.users == {"new"}
