"""The policy file: a NumPy `.npz` archive of `version`, `header` (JSON) and `bank`. No pickle."""

import io
import math
import zipfile
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from headend.errors import InputError
from headend.files import atomic_write
from headend.policies.policy import Header, Policy

VERSION = 1
MAX_BYTES = 256 << 20
_RETRAIN = "Restore it from a copy, or make it again with `headend train`."


def save(policy: Policy, path: Path) -> Path | None:
    """Write the file. If that replaces one, keep it, and return where."""
    if policy.bank.nbytes > MAX_BYTES:
        raise InputError(f"{path} would hold over {MAX_BYTES >> 20} MiB. Give fewer `levels=`.")
    previous = path.with_name(path.name + ".previous") if path.is_file() else None
    with atomic_write(path) as file:
        np.savez_compressed(
            file,
            version=np.array(VERSION),
            header=np.frombuffer(msgspec.json.encode(policy.header), np.uint8),
            bank=policy.bank.astype(np.int32),
        )
        if previous:
            with atomic_write(previous) as copy:
                copy.write(path.read_bytes())
    return previous


def load(path: Path) -> Policy:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"{path}: cannot read the policy file ({error.strerror}). "
            "Check its name and permissions, or make it with `headend train`."
        ) from error
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            version = _array(archive, "version").item()
            if version > VERSION:
                raise InputError(
                    f"{path} is a policy file of version {version}, and this release reads up to "
                    f"{VERSION}. Upgrade headend, or train the policy again with this release."
                )
            header = msgspec.json.decode(_array(archive, "header").tobytes(), type=Header)
            bank = np.ascontiguousarray(_array(archive, "bank"), np.int32)
            return Policy(header, bank)
    except InputError:
        raise
    except Exception as error:  # zipfile, zlib and numpy each fail in many ways of their own
        raise InputError(
            f"{path} is damaged, or not a policy file ({error}). {_RETRAIN}"
        ) from error


def _array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    """Read an array of integers, checking its stated size before any memory is set aside."""
    with archive.open(f"{name}.npy") as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if dtype.kind not in "iu":
            raise ValueError(f"{name} must hold integers")
        if math.prod(shape) * max(dtype.itemsize, 4) > MAX_BYTES:
            raise ValueError(f"{name} is larger than {MAX_BYTES >> 20} MiB")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)
