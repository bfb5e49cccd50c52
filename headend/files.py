"""Checks the names of output files, and writes them atomically."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from headend.errors import InputError

AnyPath = str | os.PathLike[str]
CHART_SUFFIXES = (".png", ".svg", ".pdf")

_temporary_files: set[Path] = set()


def check_chart_name(path: AnyPath | None) -> None:
    if path and Path(path).suffix.lower() not in CHART_SUFFIXES:
        raise InputError(f"{path}: a chart's name must end in .png, .svg or .pdf.")


def check_outputs(outputs: Iterable[AnyPath | None], inputs: Iterable[AnyPath | None]) -> None:
    """Refuse, before any work is done, to write over an input or into a missing folder."""
    taken = {Path(path).resolve() for path in inputs if path}
    for path in (Path(path) for path in outputs if path):
        if path.resolve() in taken:
            raise InputError(f"{path} is already in use by this command. Write to another name.")
        if not path.parent.is_dir():
            raise InputError(f"{path}: there is no folder {path.parent}. Make it first.")
        taken.add(path.resolve())


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` when the block ends without an error."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file. Give the name of a file to write.")
    target = path.resolve()
    temporary = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    _temporary_files.add(temporary)
    try:
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        raise InputError(
            f"{path}: cannot write it ({error.strerror}). "
            "Choose a folder that exists, is writable and has room."
        ) from error
    finally:
        with suppress(OSError):  # it has been renamed, or could not be made
            temporary.unlink()
        _temporary_files.discard(temporary)


def remove_temporary_files() -> None:
    """Remove unfinished files, before an exit that skips the usual clean-up."""
    for temporary in list(_temporary_files):
        temporary.unlink(missing_ok=True)
