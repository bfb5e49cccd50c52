"""A daemon with an embedded broker, in a child process that can't outlive its parent.

The child watches a pipe from the parent. However the parent ends, the pipe closes, and the child
removes its folder and exits.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml

from headend.controller.config.profiles import Profiles
from headend.errors import InputError


@contextmanager
def child_daemon(settings: Mapping[str, object]) -> Iterator[tuple[Profiles, str]]:
    """Yields the daemon's configuration and the address of its pages."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        broker = {"url": f"mqtt://127.0.0.1:{spare.getsockname()[1]}", "embedded": True}
    with tempfile.TemporaryDirectory(prefix="headend-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "headend.yaml")
        path.write_text(yaml.safe_dump({"broker": broker, **settings}, sort_keys=False))
        with subprocess.Popen(
            [sys.executable, "-m", __name__, str(path)],
            cwd=folder,
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,  # Ctrl-C is for the parent, whose users still have to leave
        ) as child:
            assert child.stderr
            reader = threading.Thread(target=_discard, args=[child.stderr], daemon=True)
            try:
                address = _await_start(child.stderr)
                reader.start()
                yield Profiles.load(path), address
            finally:
                child.kill()
                if reader.is_alive():
                    reader.join()


def _await_start(log: Iterator[str]) -> str:
    line = ""
    for line in log:
        with suppress(ValueError, KeyError, TypeError):
            return str(json.loads(line)["http"])
    raise InputError(line.strip() or "The daemon ended as it started.")


def _discard(log: Iterator[str]) -> None:
    for _ in log:
        pass


def _serve(path: Path) -> None:
    def exit_with_parent() -> None:
        os.read(0, 1)
        while path.parent.exists():  # the daemon may be writing there
            shutil.rmtree(path.parent, ignore_errors=True)
        os._exit(0)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    from headend.controller import service

    try:
        service.run(path)
    except InputError as error:
        sys.exit(re.sub(rf"^{re.escape(str(path))}\S*( line \d+:)? ", "", str(error)))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
