"""What the tests of deploy/ share."""

import subprocess
import sys

from tests.rig import EXAMPLES, Process, program

ROOT = EXAMPLES.parent
DEPLOY = ROOT / "deploy"
HUB_ADDRESS = "192.0.2.1"


def run(name, *words, ok=True, **options):
    """Run an outside program, and return what it printed, or its complaint if it should fail."""
    command = [program(name), *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    return done.stdout if ok else done.stderr


def started(folder, *words, **options):
    """A `headend` command in the background."""
    process = Process([sys.executable, "-m", "headend", *words], folder / f"{words[0]}.log")
    process.spawn(**options)
    return process


def localized(text, replacements):
    """A shipped file with this test's paths and addresses in it, and no other change."""
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, str(new))
    return text


def snapshot(count):
    return {"event": "snapshot", "users": [f"secret-{number}" for number in range(count)]}
