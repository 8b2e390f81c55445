"""Records which files an open transaction adds or removes, so that a crash leaves no orphan.

An upload is stored before the commit that names it, and a replaced file is removed after the commit
that drops it. A note is on disk for as long as either lasts. After a crash, the database says which
of a note's files are wanted.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from pcx_worker.store import paths
from pcx_worker.store.filelock import FileLock
from pcx_worker.values.convert import random_string


class Note(msgspec.Struct, frozen=True):
    """The files of one record that a transaction adds or removes."""

    version: Literal[1]
    collection: str
    record: str
    names: list[str]


def write_note(
    data_dir: Path, collection: str, record: str, names: list[str]
) -> Callable[[], None]:
    """Write a note, and return a function that deletes it.

    The note is not synced: at worst, power loss leaves an orphaned file.
    """
    path = paths.private(data_dir, paths.UNSETTLED) / f"{random_string(16)}.json"

    def withdraw() -> None:
        with suppress(OSError):
            path.unlink()

    # A full disk must not keep a record and its files from being deleted.
    with suppress(OSError):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(msgspec.json.encode(Note(1, collection, record, names)))
    return withdraw


def abandoned_notes(data_dir: Path) -> list[Path]:
    """The notes left by ended processes. Call with the server lock held, before any write."""
    commands = FileLock(paths.private(data_dir, paths.WRITERS_LOCK))
    if not commands.acquire():
        return []
    try:
        notes = list(paths.private(data_dir, paths.UNSETTLED).glob("*.json"))
    finally:
        commands.release()
    with suppress(OSError):
        if (data_dir / paths.DATABASE).stat().st_size:
            return notes
    # The old database may be restored, so a new, empty one must not decide which files to delete.
    for path in notes:
        with suppress(OSError):
            path.unlink()
    return []


def read_note(path: Path) -> Note | None:
    """Read a note. Returns None if it is truncated or of another version."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=Note)
    except msgspec.DecodeError:
        return None
