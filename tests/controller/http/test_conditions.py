from itertools import pairwise

from headend.controller.http.conditions import conditions, rank
from tests.controller.harness import LARGE, Core, snapshot


def test_an_empty_bucket_starves_only_a_link_whose_users_lose_by_it():
    core = Core(LARGE)
    for users in [20, 90] * 6:
        core.send(snapshot(range(users)))
    assert (core.channels, core.link.sharing.tokens(0) < 2) == (100, True)
    core.send(snapshot(range(95)))
    assert conditions(core.link, 0.5, 0) == ["ok"]
    core.send(snapshot(range(20)))
    assert conditions(core.link, 0.99, 0) == ["ok"]
    assert conditions(core.link, 0.5, 0) == ["starved"]


def test_links_rank_by_what_their_users_lose():
    links = [
        *(("overfull", 1.0), ("full", 0.99), ("ok", 0.0), ("ok", 0.1), ("starved", 0.85)),
        *(("warmup", None), ("pinned", 0.99), ("ok", 0.95), ("ok", None)),
    ]
    assert all(rank(*worse) < rank(*better) for worse, better in pairwise(links))
