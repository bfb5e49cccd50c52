import pytest

from tests.rig import Daemon, example_link


@pytest.fixture
def daemon(tmp_path, mosquitto):
    """Not yet started. Every link has 4 to 10 channels, and a token each 72 seconds."""
    with Daemon(tmp_path, mosquitto.url, {"*": example_link()}) as process:
        yield process
