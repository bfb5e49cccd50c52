import msgspec
import pytest

from tests.controller.harness import Core, event, message, snapshot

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
    core.batch(message(snapshot(range(users))))
    batch = [message(item, id=n) for n, item in enumerate([events] if as_array else events, 1)]
    core.batch(*batch)
    first, core.answers = core.answers, []
    assert [body["admitted"] for _, body in first if "admitted" in body] == admitted
    core.restart()
    core.batch(*(msgspec.structs.replace(item, resent=True) for item in batch))
    assert core.answers == first
