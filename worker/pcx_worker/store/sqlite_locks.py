"""Protects SQLite's locks from app code that opens a database as a plain file.

They are POSIX locks, and a process loses all of those that it holds on a file when it closes any
descriptor of that file. SQLite does not notice. Another process then takes itself for the last user
of the database, and deletes the write-ahead log from under this one.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pcx_worker.errors import OperationError
from pcx_worker.store.errors import DurabilityError


def ordinary_file(path: str | Path) -> Path:
    """The path, unless it leads to a file of a database in use. Then it raises OperationError."""
    database = os.path.realpath(path).removesuffix("-shm").removesuffix("-wal")
    if os.path.lexists(f"{database}-shm") and os.path.lexists(database):
        raise OperationError(
            f"{path} belongs to a database in use, and using it as a file would break SQLite's"
            " locks; query it, or make a backup and read that"
        )
    return Path(path)


class LockWatch:
    """Notices that this process has lost its locks on a database. Only Linux can tell."""

    def __init__(self) -> None:
        self._holders: dict[Path, int] = {}
        """The descriptor through which each file was last seen to be locked."""

    def check(self, database: Path) -> None:
        """Raise DurabilityError unless the locks of an open connection in WAL mode are held."""
        files = database, Path(f"{database}-shm")
        lost = [file for file in files if not self._is_locked(file)]
        if lost and self._holders:
            raise DurabilityError(
                f"SQLite's lock on {lost[0]} is lost: the app's code has opened it as a file,"
                " or with another SQLite library"
            )

    def _is_locked(self, file: Path) -> bool:
        for descriptor in self._candidates(file):
            with suppress(OSError):
                is_file = os.path.samestat(os.fstat(descriptor), file.stat())
                if is_file and "POSIX" in Path(f"/proc/self/fdinfo/{descriptor}").read_text():
                    self._holders[file] = descriptor
                    return True
        return False

    def _candidates(self, file: Path) -> Iterator[int]:
        if file in self._holders:
            yield self._holders[file]
        with suppress(FileNotFoundError):
            yield from (int(entry.name) for entry in Path("/proc/self/fdinfo").iterdir())
