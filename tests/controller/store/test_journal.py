import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from headend.controller.config.profiles import Profiles
from headend.controller.core.engine import Engine
from headend.controller.core.inputs import Arrival, Departure, LinkEvents
from headend.controller.store import journal
from headend.controller.store.format import VERSION, Commit
from headend.controller.store.journal import Store
from headend.errors import InputError
from tests.controller.harness import LARGE, profiles
from tests.rig import EXAMPLES, program

PROFILES = profiles(LARGE)
_LINK = {"capacity": "10M", "min_rate": "1M", "max_rate": "10M", "updates_per_hour": 60}
_OWN = _LINK | {"sharing": "per-user", "classes": {"gold": {"weight": 2}}}
TWO_KINDS = {"links": {"equal": _LINK, "own": _OWN}}


def contents(engine):
    return {name: (link.state, link.roster.everything()) for name, link in engine.links.items()}


def commit_step(store, engine, step):
    item = (Departure if step % 3 else Arrival)(step % 7, conn=step % 2)
    output = engine.step([LinkEvents(f"link-{step % 20}", [item])], step)
    cursor = b"" if step % 50 else b"%d" % step
    commit = Commit(engine.metadata, output.records, [step], cursor)
    assert store.commit(commit, engine.whole_records)


def reopened(folder):
    with closing(Store(folder, shadow=False)) as store:
        return store, *store.load()


def test_compaction_bounds_the_journal_and_every_commit_reloads_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_LEAST_BYTES", 1000)
    store = Store(tmp_path / "state", shadow=False)
    engine = Engine(PROFILES, store.load()[0])
    for step in range(400):
        commit_step(store, engine, step)
        if step % 13 == 0:
            copy, saved, intact = reopened(shutil.copytree(store.path.parent, tmp_path / str(step)))
            assert intact
            assert contents(Engine(PROFILES, saved)) == contents(engine)
            assert list(copy.receipts)[-step - 1 :] == list(range(step + 1))
            assert copy.cursor == b"%d" % (step - step % 50)
    store.close()
    with closing(sqlite3.connect(store.path)) as db:
        assert db.execute("SELECT count(*) FROM journal").fetchone()[0] < 200


def test_a_missing_row_is_damage(tmp_path):
    with closing(Store(tmp_path, shadow=False)) as store:
        engine = Engine(PROFILES, store.load()[0])
        for step in range(3):
            commit_step(store, engine, step)
    with closing(sqlite3.connect(store.path)) as db, db:
        db.execute("DELETE FROM journal WHERE id = 2")
    store, saved, intact = reopened(tmp_path)
    assert (intact, saved.links, list(store.receipts)) == (False, {}, [])
    assert list(tmp_path.glob("*.damaged-*"))


COMMITS = """
import os, sys
from pathlib import Path
from tests.controller.store.test_journal import *
store = Store(Path(sys.argv[1]), shadow=False)
engine = Engine(PROFILES, store.load()[0])
for step in range(5):
    commit_step(store, engine, step)
    os.write(1, b"committed")
"""


def test_each_commit_is_flushed_to_the_disk_before_it_returns(tmp_path):
    """A kill can't show this, since the kernel's cache outlives the process."""
    trace = [program("strace"), "-y", "-e", "trace=fsync,fdatasync,write", "-o", tmp_path / "calls"]
    command = [*trace, sys.executable, "-c", COMMITS, tmp_path / "state"]
    subprocess.run(command, check=True, cwd=EXAMPLES.parent, capture_output=True)
    commits = (tmp_path / "calls").read_text().split("committed")[:-1]
    assert [bool(re.search(r"sync\(.*sqlite-wal", calls)) for calls in commits] == [True] * 5


@pytest.mark.parametrize("commits", [0, 1])
def test_version_1_opens_whole_and_is_migrated_by_the_first_commit(tmp_path, commits):
    shutil.copy(Path(__file__).with_name("version-1.sqlite"), tmp_path / "state.sqlite")
    with closing(Store(tmp_path, shadow=False)) as store:
        engine = Engine(profiles(), store.load()[0])
        for _ in range(commits):
            assert store.commit(Commit(engine.metadata, [], []), engine.whole_records)
    store, saved, intact = reopened(tmp_path)
    state, roster = saved.links["a"]
    assert intact
    assert (state.channels, state.seq, state.tokens, state.pin, state.pin_ends) == (7, 1, 9, 7, 65)
    assert {user: member.conn for user, member in roster.present.items()} == {"here": "c1"}
    assert roster.just_left("gone", None, 5)
    assert len(store.receipts) == 2
    with closing(sqlite3.connect(store.path)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == ((1, VERSION)[commits],)


def test_version_2_opens_whole(tmp_path):
    shutil.copy(Path(__file__).with_name("version-2.sqlite"), tmp_path / "state.sqlite")
    _, saved, intact = reopened(tmp_path)
    engine = Engine(Profiles.load(TWO_KINDS), saved)
    assert intact
    for link in engine.links.values():
        assert (set(link.roster.present), link.state.pin_ends) == ({"here", "other"}, 65)
        assert (link.sharing.capacity_bps, link.roster.just_left("gone", None, 5)) == (9e6, True)
    assert [(each.seq, each.channels) for each in engine.current_updates()] == [(1, 3), (0, 10)]
    cleared, here, other = engine.rates_to_restore({})
    assert (cleared.user, here.rate_bps, other.rate_bps) == ("gone", 4_725_662, 1_269_351)
    assert (here.conn, here.address, here.via, here.context) == ("c1", "192.0.2.9", "nas", "Ann")
    assert (here.weight, other.seq) == (2, 4)


def test_a_later_version_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "state.sqlite")) as db:
        db.execute(f"PRAGMA user_version = {VERSION + 1}")
    with (
        closing(Store(tmp_path, shadow=False)) as store,
        pytest.raises(InputError, match="Upgrade"),
    ):
        store.load()
    assert [file.name for file in tmp_path.glob("*.sqlite*")] == ["state.sqlite"]
