"""`maintenance.json`, which keeps the operator's lock across restarts."""

import os
import stat
from pathlib import Path
from typing import Annotated

import msgspec

from pcx_worker.errors import StartupError
from pcx_worker.store.durability import write_atomically
from pcx_worker.store.paths import LOCK_MARKER

MAX_BYTES = 4096


class Marker(msgspec.Struct, rename="camel", forbid_unknown_fields=True, frozen=True):
    read_only: bool
    generation: Annotated[int, msgspec.Meta(ge=0)]


def read_marker(data_dir: Path) -> Marker:
    """A marker that cannot be trusted stops the start: guessing could lift a lock."""
    path = data_dir / LOCK_MARKER
    try:
        status = path.lstat()
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("it is not a regular file")
        if status.st_mode & 0o077:
            raise ValueError("other users have access to it; run chmod 600 on it")
        if status.st_size > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES} bytes")
        return msgspec.json.decode(path.read_bytes(), type=Marker)
    except FileNotFoundError:
        return Marker(read_only=False, generation=0)
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise StartupError(
            f"cannot use {os.fspath(path)}: {error}. Repair it, or delete it to start unlocked"
        ) from error


def write_marker(data_dir: Path, marker: Marker) -> None:
    write_atomically(data_dir / LOCK_MARKER, msgspec.json.encode(marker) + b"\n")
