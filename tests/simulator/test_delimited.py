import pytest

from headend.errors import InputError
from headend.simulator.delimited import open_sheet


def test_a_table_with_no_header_is_found_below_its_title(tmp_path):
    (path := tmp_path / "demand.csv").write_text("Demand, March\n\na;b;1,5\nb;;2\n")
    cells = open_sheet(path).read()
    assert cells.text(0).to_list() == ["a", "b"]
    assert cells.numbers(2).tolist() == [1.5, 2]
    with pytest.raises(InputError, match="line 3, column 2: 'b' is not a number"):
        cells.numbers(1)
