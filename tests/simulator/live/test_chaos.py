from tests.simulator.live.chaos import FAULTS, Chaos


def test_no_promise_breaks_under_one_fault_of_each_kind(tmp_path):
    chaos = Chaos(tmp_path, nodes=8, sectors=12, seed=1).run(events=5_000, faults=5)
    assert chaos.auditor.breaches == []
    assert chaos.auditor.unanswered == 0
    assert set(chaos.faults) == set(FAULTS)
    assert min(map(chaos.total, ("updates", "tight_room_checks", "refusals"))) > 0
