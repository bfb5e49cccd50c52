import pytest

from headend.simulator.logs.layout import Layout
from headend.simulator.logs.reader import read_trace


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("logs") / "log.csv"


@pytest.fixture(scope="module")
def read(path):
    def read(content, **layout):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        trace, reading = read_trace(path, Layout(**layout))
        return list(zip(trace.start.tolist(), trace.end.tolist(), strict=True)), reading

    return read
