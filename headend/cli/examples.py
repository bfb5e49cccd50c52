from pathlib import Path
from typing import Annotated

import typer

import headend
from headend.errors import InputError
from headend.files import atomic_write

_PACKAGED = Path(headend.__file__).with_name("examples")
_SUFFIXES = ".yaml", ".csv", ".npz"


def examples(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to put them.")] = Path(
        "examples"
    ),
) -> None:
    """Copy the manual's example files into a folder. Files that are there already are kept."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{folder}: cannot make that folder ({error.strerror}). Give another."
        ) from error
    for source in sorted(path for path in _PACKAGED.iterdir() if path.suffix in _SUFFIXES):
        if (target := folder / source.name).exists():
            print(f"Kept  {target}")
            continue
        with atomic_write(target) as file:
            file.write(source.read_bytes())
        print(f"Wrote {target}")
