"""An app's write-ahead log, seen from outside SQLite: https://sqlite.org/walformat.html.

After a checkpoint, SQLite starts the log again from its beginning. If Litestream had not read all
of it by then, it does not notice, and its replica silently lacks those writes.
"""

import contextlib
import fcntl
import os
import secrets
from pathlib import Path

import trio

from pcx_supervisor.processes.unix_user import read_untrusted

_HEADER_BYTES = 32
# The byte of the `-shm` file that stands for the last of SQLite's read locks.
_READ_LOCK = 127
_HOLD_SECONDS = 2

Identity = tuple[int, bytes]


def identity(database: Path) -> Identity:
    """Returns the database's inode and the log's header, which changes at each restart."""
    with contextlib.suppress(OSError):
        if header := read_untrusted(Path(f"{database}-wal"), _HEADER_BYTES):
            return database.stat().st_ino, header
    return 0, secrets.token_bytes()


class Hold:
    """A reader's lock that keeps the log from starting again. Writes go on meanwhile.

    Litestream has such a lock of its own, but lets go of it before its last sync. And one that it
    takes on a fully checkpointed log lets a restart overwrite the pages of its first copy.
    """

    def __init__(self, database: Path) -> None:
        self._path = Path(f"{database}-shm")
        self._descriptor: int | None = None

    async def take(self) -> bool:
        """Returns False if another process stays in the way."""
        try:
            self._descriptor = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        except FileNotFoundError:
            return True  # No process has the database open.
        with trio.move_on_after(_HOLD_SECONDS):
            while True:
                with contextlib.suppress(BlockingIOError):
                    fcntl.lockf(self._descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, _READ_LOCK)
                    return True
                await trio.sleep(0.01)
        return False

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
