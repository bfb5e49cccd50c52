import pytest

from headend import read_log


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("logs") / "log.csv"


@pytest.fixture(scope="module")
def read(path):
    def read(content, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        log = read_log(path, **options)
        stays = zip(log.trace.start.tolist(), log.trace.end.tolist(), strict=True)
        return list(stays), log.reading

    return read
