import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from headend.errors import InputError
from headend.policies import policy_file
from tests.rig import EXAMPLES

GOOD = (EXAMPLES / "wireless.npz").read_bytes()
POLICY = policy_file.load(EXAMPLES / "wireless.npz")


def altered(path, **arrays):
    np.savez(path, **(dict(np.load(io.BytesIO(GOOD))) | arrays))
    return path


def test_saving_keeps_the_file_it_replaces(tmp_path):
    path = tmp_path / "link.npz"
    path.write_bytes(b"the old one")
    assert policy_file.save(POLICY, path).read_bytes() == b"the old one"
    again = policy_file.load(path)
    assert again.header == POLICY.header
    assert (again.bank == POLICY.bank).all()
    assert sorted(file.name for file in tmp_path.iterdir()) == ["link.npz", "link.npz.previous"]


def test_version_1_still_opens():
    policy = policy_file.load(Path(__file__).with_name("version-1.npz"))
    assert (policy.header.terms.k_min, policy.header.terms.k_max) == (4, 10)
    assert policy.header.levels[0].certificate[0] == pytest.approx(0.77426, abs=5e-6)
    assert policy.bank.shape == (1, 11, 11, 4)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"version": np.array(99)}, "Upgrade headend"),
        ({"bank": np.array([print], object)}, "must hold integers"),
        ({"bank": POLICY.bank[:, :5]}, "shape"),
        ({"header": np.frombuffer(b'{"holding": 1}', np.uint8)}, "missing required field"),
    ],
)
def test_a_wrong_file_names_the_cause(tmp_path, arrays, cause):
    with pytest.raises(InputError, match=cause):
        policy_file.load(altered(tmp_path / "link.npz", **arrays))


def test_a_claim_of_terabytes_is_refused_before_any_is_allocated(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w") as file, file.open("version.npy", "w") as part:
        header = {"descr": "<i4", "fortran_order": False, "shape": (10**12,)}
        np.lib.format.write_array_header_1_0(part, header)
    with pytest.raises(InputError, match="larger than 256 MiB"):
        policy_file.load(tmp_path / "bomb.npz")


@given(st.integers(0, len(GOOD) - 1), st.integers(0, 8), st.binary(max_size=8))
def test_damage_is_refused_or_harmless(tmp_path, place, removed, added):
    path = tmp_path / "link.npz"
    path.write_bytes(GOOD[:place] + added + GOOD[place + removed :])
    try:
        policy = policy_file.load(path)
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert policy.header == POLICY.header
        assert (policy.bank == POLICY.bank).all()
