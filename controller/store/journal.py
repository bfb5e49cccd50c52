"""The state on disk: a journal in SQLite, with one row for each batch.

A row for each user would dirty a page for each event. Appending costs the same however many links
there are. Once the journal has trebled, each batch also carries a few links whole, and when all of
them have been carried, the rows before are deleted.
"""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from zlib import crc32

import msgspec
import structlog

from headend.controller.core.engine import Hub
from headend.controller.core.records import Entry, Receipt, Saved
from headend.errors import InputError

VERSION = 1
_LEAST_BYTES = 4 << 20
_SOUND, _FAILED = b".", b"!"
_UNUSABLE = ("SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_PERM", "SQLITE_BUSY")

log = structlog.get_logger()
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Entry).decode


class Store:
    """Opening takes a lock that lasts until `close`, or until the process dies."""

    def __init__(self, folder: Path, shadow: bool) -> None:
        name = "shadow" if shadow else "state"
        self.path = folder / f"{name}.sqlite"
        self.failing = False
        """The last commit failed, so memory is ahead of the disk."""
        self._db: sqlite3.Connection | None = None
        self._bytes = self._whole_bytes = self._first_kept = self._inode = 0
        self._marked, self._shadowed = b"", folder / "shadowed"
        self._to_carry: list[str] = []
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = os.open(folder / f"{name}.lock", os.O_RDWR | os.O_CREAT, 0o600)
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if shadow:
                self._shadowed.touch()
            self.was_shadowed = not shadow and self._shadowed.exists()
            """Shadow mode has run since this state was saved."""
        except BlockingIOError:
            os.close(self._lock)
            raise InputError(
                f"Another headend daemon is using the state in {folder}. Stop it first, or give "
                "this one its own state_dir and prefix."
            ) from None
        except OSError as error:
            raise InputError(
                f"{folder}: cannot keep state there ({error.strerror}). "
                "Set state_dir to a folder that this user can write."
            ) from error

    def load(self) -> tuple[Saved, bool]:
        """The saved state, and whether it is all there is: nothing was lost or left unsaved."""
        # The lock file holds one byte, which can be rewritten even on a full disk.
        self._marked, saved = os.pread(self._lock, 1, 0), Saved()
        if self.path.exists():
            try:
                self._replay(saved)
            except (sqlite3.Error, msgspec.DecodeError, ValueError, TypeError) as error:
                if getattr(error, "sqlite_errorname", "").startswith(_UNUSABLE):
                    raise InputError(
                        f"{self.path}: cannot open it ({error}). Check its owner and permissions."
                    ) from error
                self._set_aside(error)
                return Saved(), False
        missing = self._marked == _SOUND and not self.has_rows
        return saved, self._marked != _FAILED and not missing

    @property
    def has_rows(self) -> bool:
        return self._bytes > 0

    def commit(self, hub: Hub, receipts: list[Receipt], all_receipts: Iterable[Receipt]) -> bool:
        """Make the batch durable. Returns False, and sets `failing`, if the disk won't have it."""
        records = hub.take_unsaved()
        starting = self.failing or (
            not self._to_carry and self._bytes > max(_LEAST_BYTES, 3 * self._whole_bytes)
        )
        if starting:
            self._to_carry, receipts = [*hub.retired, *hub.links], list(all_receipts)
        carrying = starting or bool(self._to_carry)
        count = len(self._to_carry) if self.failing else 4 + len(records) // 8
        carried = hub.whole_records(self._to_carry[:count])
        del self._to_carry[:count]
        body = _encode(Entry(hub.header, records + carried, receipts))
        try:
            with self._open() as db:
                insert = "INSERT INTO journal (crc, entry) VALUES (?, ?)"
                row = db.execute(insert, (crc32(body), body)).lastrowid or 0
                if starting:
                    self._first_kept, self._bytes = row, 0
                if carrying and not self._to_carry:
                    db.execute("DELETE FROM journal WHERE id < ?", (self._first_kept,))
            # SQLite would go on writing to a file that has been deleted.
            if self.path.stat().st_ino != self._inode:
                raise FileNotFoundError("the file was replaced")
            self._mark(_SOUND)
            if self.was_shadowed:
                self.was_shadowed = False
                self._shadowed.unlink(missing_ok=True)
        except (sqlite3.Error, OSError) as error:
            self._fail(error)
            return False
        if self.failing:
            log.warning("state is being saved again", file=str(self.path))
        self._bytes, self.failing = self._bytes + len(body), False
        if carrying:
            self._whole_bytes = self._bytes
        return True

    def close(self) -> None:
        self._disconnect()
        os.close(self._lock)

    def _replay(self, saved: Saved) -> None:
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
            saved.add(_decode(body))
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
        self._mark(_FAILED)
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            self._set_aside(error)
        self._disconnect()

    def _set_aside(self, error: Exception) -> None:
        kept = f"{self.path}.damaged-{time.strftime('%Y%m%dT%H%M%S')}-{os.getpid()}"
        log.error("state is damaged; going to k_max", error=str(error), kept_as=kept)
        self._mark(_FAILED)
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

    def _mark(self, mark: bytes) -> None:
        if mark != self._marked:
            with suppress(OSError):
                os.pwrite(self._lock, mark, 0)
                os.fsync(self._lock)
                self._marked = mark
