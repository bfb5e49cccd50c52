"""One word means one thing."""

import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parent.parent
FOLDERS = "headend", "controller", "policies", "simulator"


def test_no_two_classes_share_a_name():
    names = Counter(
        name
        for folder in FOLDERS
        for path in (ROOT / folder).rglob("*.py")
        for name in re.findall(r"^class (\w+)", path.read_text(), re.MULTILINE)
    )
    assert "Policy" in names
    assert [name for name, count in names.items() if count > 1] == []
