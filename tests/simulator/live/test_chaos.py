import pytest

from tests.simulator.live.chaos import FAULTS, Chaos


def check(chaos):
    assert chaos.auditor.breaches == []
    assert chaos.auditor.unanswered == 0
    assert chaos.leftover_rates == []
    assert min(map(chaos.total, ("updates", "retunes", "tight_room_checks", "refusals"))) > 0


@pytest.mark.slow
def test_no_promise_breaks_under_the_commonest_faults(tmp_path):
    check(Chaos(tmp_path, each=1, seed=1, stock=True).run(events=2_000, faults=3))


@pytest.mark.slow
@pytest.mark.parametrize("stock", [True, False], ids=["default limits", "long queue"])
def test_no_promise_breaks_under_a_fault_of_each_kind(tmp_path, stock):
    chaos = Chaos(tmp_path, each=2, seed=2, stock=stock).run(events=12_000, faults=len(FAULTS))
    check(chaos)
    assert set(chaos.faults) == set(FAULTS)
    assert bool(chaos.overflows) == stock
