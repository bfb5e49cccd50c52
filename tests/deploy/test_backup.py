"""The steps of "Back up, restore and move" in docs/operations.md."""

import json
import shutil

from tests.deploy.parts import run, snapshot
from tests.rig import EXAMPLES, Daemon, example_link, until


def test_a_move_changes_nothing_and_any_other_restore_starts_safely(tmp_path, mosquitto, wire):
    home = tmp_path / "machine"
    daemon = Daemon(home, mosquitto.url, {"x": example_link(policy="wireless.npz")})
    shutil.copy(EXAMPLES / "wireless.npz", home)

    def restore(*archives):
        """Start on a blank machine."""
        daemon.stop()
        shutil.rmtree(home)
        home.mkdir()
        for archive in archives:
            run("tar", "-C", home, "-xzf", tmp_path / archive)
        return json.loads(daemon.start().get("/api/link?name=x")[1])

    with daemon.start():
        wire.send("x", snapshot(2))
        before = until(lambda: wire.updates("x")[1:])[0]
        run("tar", "-C", home, "-czf", tmp_path / "files.tgz", "headend.yaml", "wireless.npz")
        daemon.stop()
        run("tar", "-C", home, "-czf", tmp_path / "state.tgz", "state")
        wire.send("x", {"event": "arrival", "user": "meanwhile"})

        moved = restore("files.tgz", "state.tgz")
        assert (moved["epoch"], moved["seq"], moved["users"]) == (before["epoch"], 1, 3)
        wire.send("x", snapshot(8))
        until(lambda: wire.channels("x") >= 8)

        epochs = {before["epoch"]}
        for archives in (["files.tgz", "state.tgz"], ["files.tgz"]):
            link = restore(*archives)
            assert (link["channels"], link["users"], int(link["tokens"])) == (10, 0, 0)
            assert link["epoch"] not in epochs
            epochs.add(link["epoch"])
