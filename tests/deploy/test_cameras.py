import pytest

from tests.deploy.cameras import LINKS, play


@pytest.mark.slow
def test_controlled_encoders_deliver_their_frames(namespaces, tmp_path_factory):
    outcomes = [play(tmp_path_factory.mktemp("yard"), namespaces, link) for link in LINKS.values()]
    print(*zip(LINKS, outcomes, strict=True), sep="\n")
    uncontrolled, equal, per_user = outcomes
    assert uncontrolled.whole_share < 0.6
    assert min(equal.whole_share, per_user.whole_share) > 0.9
    assert min(equal.kbps, per_user.kbps) > 150
    assert 0 < per_user.restarts < equal.restarts
