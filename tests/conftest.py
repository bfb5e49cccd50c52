import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.rig import Mosquitto, Wire

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def headend(tmp_path):
    """Runs the real command in a scratch folder, and checks its exit status."""

    def run(*words, status=0):
        command = [sys.executable, "-m", "headend", *map(str, words)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def mosquitto(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker.start()


@pytest.fixture
def wire(mosquitto):
    with Wire(mosquitto.port) as client:
        yield client
