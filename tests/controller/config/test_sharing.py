import pytest

from headend.controller.config.settings import read
from headend.errors import InputError
from headend.policies.per_user.terms import Rates, UserClass

GOOD = """\
links:
  sector:
    capacity: 150 Mbps
    min_rate: 1 Mbps
    max_rate: 50 Mbps
    updates_per_hour: 6
    sharing: per-user
    classes:
      gold: {weight: 5}
      basic: {weight: 1, max_rate: 10 Mbps}
  yard:
    capacity: 10 Mbps
    steps: [250 kbps, 2 Mbps, 500 kbps, 1.1 Mbps]
    updates_per_hour: 4
    sharing: Per_User
"""


def test_classes_and_steps_are_read(tmp_path):
    (path := tmp_path / "a.yaml").write_text(GOOD)
    sector, yard = read(path).entries
    classes = {"gold": UserClass(5), "basic": UserClass(1, 10e6)}
    assert (sector.per_user, sector.rates) == (True, Rates(1e6, 50e6, (), classes))
    assert (yard.per_user, yard.rates) == (True, Rates(250e3, 2e6, (250e3, 500e3, 1.1e6, 2e6)))
    assert (sector.terms.k_max, yard.terms.k_max) == (150, 40)


def test_a_program_may_give_steps_that_no_channel_count_would():
    link = {"capacity": 10e6, "steps": ["3 Mbps"], "updates_per_hour": 1, "sharing": "per-user"}
    assert read({"links": {"a": link}}).entries[0].terms.k_max == 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sharing: per-user", "", "line 8: links.sector.classes: .*add `sharing: per-user`"),
        ("Per_User", "equal", "line 13: links.yard.steps: .*add `sharing: per-user`, or remove"),
        ("hour: 4", "hour: 4\n    policy: a.npz", "yard.policy: .*remove policy, or write"),
        ("hour: 4", "hour: 4\n    min_rate: 1 Mbps", "steps stands for .*remove min_rate"),
        ("Per_User", "fair", "write `equal` or `per-user`"),
        ("weight: 5", "weight: 0", "gold.weight: give a number from 0.001 to 1000"),
        ("weight: 5", "wieght: 5", "did you mean weight"),
        ("{weight: 5}", "5", "write a class like"),
        ("max_rate: 10 Mbps", "max_rate: 10 kbps", "below the link's minimum rate"),
        ("250 kbps,", "slow,", "'slow' is not a rate"),
        ("250 kbps,", "0,", "rates above zero"),
        ("250 kbps,", "".join(f"{n} kbps," for n in range(10, 50)), "give 1 to 32 rates"),
        ("[250 kbps, 2 Mbps, 500 kbps, 1.1 Mbps]", "2 Mbps", "a list of values"),
        ("capacity: 10 Mbps", "capacity: 10 kbps", "not one user fits at the lowest step"),
    ],
)
def test_errors_name_the_cure(tmp_path, old, new, message):
    (path := tmp_path / "a.yaml").write_text(GOOD.replace(old, new))
    with pytest.raises(InputError, match=message):
        read(path)
