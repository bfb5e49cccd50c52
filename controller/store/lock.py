"""The lock on a state folder, and the two facts that are kept beside the journal."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from headend.errors import InputError

_OK, _FAILED = b".", b"!"


class StateLock:
    """Live and shadow mode each have their own."""

    def __init__(self, folder: Path, shadow: bool) -> None:
        folder = folder.absolute()
        self.path, self._shadowed = self.path_for(folder, shadow), folder / "shadowed"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if shadow:
                self._shadowed.touch()
            self.was_shadowed = not shadow and self._shadowed.exists()
            """Shadow mode has run since this state was saved."""
            # The file holds one byte, which can be rewritten even on a full disk.
            self._mark = os.pread(self._file, 1, 0)
        except BlockingIOError:
            os.close(self._file)
            raise InputError(
                f"Another headend daemon is using the state in {folder}. Stop it first, or give "
                "this one its own state_dir and prefix."
            ) from None
        except OSError as error:
            raise InputError(
                f"{folder}: cannot keep state there ({error.strerror}). "
                "Set state_dir to a folder that this user can write."
            ) from error

    @staticmethod
    def path_for(folder: Path, shadow: bool) -> Path:
        return folder / ("shadow.lock" if shadow else "state.lock")

    @staticmethod
    def is_held(folder: Path, shadow: bool) -> bool:
        try:
            with StateLock.path_for(folder, shadow).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    @property
    def last_commit_ok(self) -> bool | None:
        """None if there has been none."""
        return {_OK: True, _FAILED: False}.get(self._mark)

    def note_commit(self, ok: bool) -> None:
        if (mark := _OK if ok else _FAILED) != self._mark:
            with suppress(OSError):
                os.pwrite(self._file, mark, 0)
                os.fsync(self._file)
                self._mark = mark
        if ok and self.was_shadowed:
            self.was_shadowed = False
            self._shadowed.unlink(missing_ok=True)

    def release(self) -> None:
        if self._file >= 0:
            os.close(self._file)
        self._file = -1
