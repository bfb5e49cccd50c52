import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from headend.controller.core.engine import Hub
from headend.controller.mqtt.translator import Feed
from headend.controller.store import journal as store_module
from headend.controller.store.journal import Store
from headend.errors import InputError
from tests.controller.harness import LARGE, event, message, profiles


def contents(hub):
    return {
        name: (link.state, link.roster.present, link.roster.absent)
        for name, link in hub.links.items()
    }


def test_compaction_bounds_the_journal_and_every_commit_reloads_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "_LEAST_BYTES", 1000)
    links, store = profiles(LARGE), Store(tmp_path, shadow=False)
    saved, _ = store.load()
    hub = Hub(saved, links, 0)
    feed = Feed(hub, saved.receipts, print)
    for step in range(400):
        item = event("departure" if step % 3 else "arrival", step % 7, conn=step % 2)
        receipts = feed.apply([message(item, f"link-{step % 20}", id=step + 1)], step, step, True)
        hub.decide(step, step, hurried=True)
        assert store.commit(hub, receipts, feed.receipts)
        if step % 13 == 0:
            copy = Store(shutil.copytree(tmp_path, tmp_path.with_name(f"copy-{step}")), False)
            again, intact = copy.load()
            copy.close()
            assert intact
            assert contents(Hub(again, links, 0)) == contents(hub)
            assert set(again.receipts) == set(feed.receipts)
    store.close()
    with closing(sqlite3.connect(store.path)) as db:
        assert db.execute("SELECT count(*) FROM journal").fetchone()[0] < 200


def test_version_1_still_opens(tmp_path):
    shutil.copy(Path(__file__).with_name("version-1.sqlite"), tmp_path / "state.sqlite")
    with closing(Store(tmp_path, shadow=False)) as store:
        saved, intact = store.load()
    state, roster = saved.links["a"]
    assert intact
    assert (state.channels, state.seq, state.tokens, state.pin, state.pin_ends) == (7, 1, 9, 7, 65)
    assert {user: stay.conn for user, stay in roster.present.items()} == {"here": "c1"}
    assert roster.just_left("gone", 5)
    assert len(saved.receipts) == 2


def test_a_later_version_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "state.sqlite")) as db:
        db.execute("PRAGMA user_version = 2")
    with (
        closing(Store(tmp_path, shadow=False)) as store,
        pytest.raises(InputError, match="Upgrade"),
    ):
        store.load()
    assert [file.name for file in tmp_path.glob("*.sqlite*")] == ["state.sqlite"]
