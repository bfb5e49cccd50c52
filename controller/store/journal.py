"""The state on disk: a journal in SQLite, with one row for each commit.

A row for each user would dirty a page for each event. Appending costs the same however many links
there are. Once the journal has trebled, each commit also holds a few links whole, and when all of
them have been written, the rows before are deleted.
"""

import os
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from zlib import crc32

import msgspec
import structlog

from headend.controller import limits
from headend.controller.core.records import Record, SavedState
from headend.controller.store.format import VERSION, Commit, Receipt, decode, encode
from headend.controller.store.lock import StateLock
from headend.errors import InputError

_LEAST_BYTES = 4 << 20
_UNUSABLE = ("SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_PERM", "SQLITE_BUSY")

log = structlog.get_logger()


class Store:
    """Opening takes a lock that lasts until `close`, or until the process dies."""

    def __init__(self, folder: Path, shadow: bool) -> None:
        self.lock = StateLock(folder, shadow)
        self.path = self.lock.path.with_suffix(".sqlite")
        self.failing = False
        """The last commit failed, so memory is ahead of the disk."""
        self.receipts: deque[Receipt] = deque(maxlen=limits.RECEIPTS)
        """Those of the latest commits, oldest first."""
        self.cursor, self.applied = b"", 0
        self._db: sqlite3.Connection | None = None
        self._version = VERSION
        self._bytes = self._whole_bytes = self._first_kept = self._inode = 0
        self._compacting: Iterator[Record] | None = None

    def load(self) -> tuple[SavedState, bool]:
        """The saved state, and whether it is all there is: nothing was lost or left unsaved."""
        saved = SavedState()
        if self.path.exists():
            try:
                self._replay(saved)
            except (sqlite3.Error, msgspec.DecodeError, ValueError, TypeError) as error:
                if getattr(error, "sqlite_errorname", "").startswith(_UNUSABLE):
                    raise InputError(
                        f"{self.path}: cannot open it ({error}). Check its owner and permissions."
                    ) from error
                self._set_aside(error)
                self.receipts.clear()
                self.cursor, self.applied = b"", 0
                return SavedState(), False
        committed = self.lock.last_commit_ok
        return saved, committed is None or (committed and self.has_rows)

    @property
    def has_rows(self) -> bool:
        return self._bytes > 0

    def commit(self, commit: Commit, whole_records: Callable[[], Iterator[Record]]) -> bool:
        """Make it durable. Returns False, and sets `failing`, if the disk won't have it.

        `whole_records` gives the whole state, for when the journal is to be written afresh.
        """
        self.receipts.extend(commit.receipts)
        self.cursor, self.applied = commit.cursor or self.cursor, commit.applied
        at_once = self.failing or self._version < VERSION
        starting = at_once or (
            not self._compacting and self._bytes > max(_LEAST_BYTES, 3 * self._whole_bytes)
        )
        records, receipts, cursor, finishing = commit.records, commit.receipts, commit.cursor, False
        if starting:
            self._compacting, receipts, cursor = whole_records(), list(self.receipts), self.cursor
        if self._compacting:
            count = None if at_once else 4 + len(records) // 8
            whole = list(islice(self._compacting, count))
            records, finishing = records + whole, len(whole) != count
        body = encode(Commit(commit.header, records, receipts, cursor, commit.applied))
        try:
            with self._open() as db:
                insert = "INSERT INTO journal (crc, entry) VALUES (?, ?)"
                row = db.execute(insert, (crc32(body), body)).lastrowid or 0
                if starting:
                    self._first_kept, self._bytes = row, 0
                if finishing:
                    db.execute("DELETE FROM journal WHERE id < ?", (self._first_kept,))
                if self._version < VERSION:
                    db.execute(f"PRAGMA user_version = {VERSION}")
            # SQLite would go on writing to a file that has been deleted.
            if self.path.stat().st_ino != self._inode:
                raise FileNotFoundError("the file was replaced")
            self.lock.note_commit(ok=True)
        except (sqlite3.Error, OSError) as error:
            self._fail(error)
            return False
        if self.failing:
            log.warning("state is being saved again", file=str(self.path))
        self._bytes, self.failing, self._version = self._bytes + len(body), False, VERSION
        if finishing:
            self._whole_bytes, self._compacting = self._bytes, None
        return True

    def close(self) -> None:
        self._disconnect()
        self.lock.release()

    def _replay(self, saved: SavedState) -> None:
        try:
            db = self._open()
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_IOERR"):
                raise
            # A full disk has no room for the shared index, which a sole reader can do without.
            self._disconnect()
            db = self._open("EXCLUSIVE")
        last = None
        for row, crc, body in db.execute("SELECT id, crc, entry FROM journal ORDER BY id"):
            if crc != crc32(body) or last not in (None, row - 1):
                raise ValueError(f"row {row} of the journal is corrupt")
            commit = decode(body, self._version)
            saved.apply(commit.header, commit.records)
            self.receipts.extend(commit.receipts)
            self.cursor, self.applied = commit.cursor or self.cursor, commit.applied
            last, self._bytes = row, self._bytes + len(body)

    def _open(self, locking: str = "NORMAL") -> sqlite3.Connection:
        if self._db is None:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            db = self._db = sqlite3.connect(self.path, timeout=1)
            db.execute(f"PRAGMA locking_mode = {locking}")
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise InputError(
                    f"{self.path} has state of version {version}, and this release reads up to "
                    f"{VERSION}. Upgrade headend, or move the file away to start afresh."
                )
            db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF"
            )
            if not version:
                db.executescript(
                    "BEGIN; CREATE TABLE journal (id INTEGER PRIMARY KEY, crc INTEGER, entry BLOB);"
                    f"PRAGMA user_version = {VERSION}; COMMIT"
                )
            self._version = version or VERSION
            self._inode = self.path.stat().st_ino
        return self._db

    def _fail(self, error: Exception) -> None:
        if not self.failing:
            log.error(
                "cannot save state; holding every link at k_max until the disk has room",
                file=str(self.path),
                error=str(error),
            )
        self.failing = True
        self.lock.note_commit(ok=False)
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            self._set_aside(error)
        self._disconnect()

    def _set_aside(self, error: Exception) -> None:
        kept = f"{self.path}.damaged-{time.strftime('%Y%m%dT%H%M%S')}-{os.getpid()}"
        log.error("state is damaged; going to k_max", error=str(error), kept_as=kept)
        self.lock.note_commit(ok=False)
        # Renaming comes first, since closing would fold the log into the damaged file.
        for suffix in ("", "-wal", "-shm"):
            with suppress(OSError):
                Path(f"{self.path}{suffix}").rename(kept + suffix)
        self._disconnect()
        self._bytes = 0

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
        self._db = None


def idle_store_id(folder: Path, shadow: bool) -> str | None:
    """The id of that mode's state, if it has any and no daemon is using it."""
    path = StateLock.path_for(folder, shadow).with_suffix(".sqlite")
    if not path.exists() or StateLock.is_held(folder, shadow):
        return None
    with suppress(sqlite3.Error, msgspec.DecodeError), closing(sqlite3.connect(path)) as db:
        for (body,) in db.execute("SELECT entry FROM journal ORDER BY id DESC LIMIT 1"):
            return decode(body, VERSION).header.store
    return None
