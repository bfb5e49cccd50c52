import pytest

from headend.errors import InputError
from headend.files import atomic_write


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "out").write_bytes(b"old")
    with pytest.raises(ZeroDivisionError), atomic_write(path) as file:
        file.write(b"new")
        raise ZeroDivisionError
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


def test_a_name_too_long_for_its_temporary_file_gets_a_message(tmp_path):
    with pytest.raises(InputError, match="cannot write it"), atomic_write(tmp_path / ("x" * 250)):
        pass
