"""Makes commits survive power loss, with one fsync for all that are waiting.

SQLite runs with `synchronous=NORMAL`, which keeps the database consistent but leaves the last
commits in the page cache. Each writer gives up the write connection first and then waits here, so
the fsync of one request covers every commit made before it began.
"""

import fcntl
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

from pcx_worker.store.errors import DurabilityError


def sync_file(descriptor: int) -> None:
    if sys.platform == "darwin":
        # fsync on macOS stops at the drive's cache.
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    else:
        os.fdatasync(descriptor)


def sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file that only its owner can read. A crash leaves the old content or the new."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
            file.flush()
            sync_file(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_directory(path.parent)


class WalSync:
    def __init__(self, database_path: Path) -> None:
        # SQLite locks the database and -shm files, never the WAL, so this breaks no lock.
        self._descriptor = os.open(f"{database_path}-wal", os.O_RDWR | os.O_CLOEXEC)
        sync_directory(database_path.parent)
        self._mutex = threading.Lock()
        self._committed = 0
        self._synced = 0
        self.failure: OSError | None = None

    def note_commit(self) -> int:
        """Count a commit, with the write connection held. Returns its number, for `wait`."""
        self._committed += 1
        return self._committed

    def wait(self, sequence: int) -> None:
        with self._mutex:
            if self._synced >= sequence:
                return
            covered = self._committed
            # After a failed fsync the kernel may have dropped the pages, so a retry proves nothing.
            if self.failure is None:
                try:
                    sync_file(self._descriptor)
                    if not os.fstat(self._descriptor).st_nlink:
                        raise OSError("it was deleted while the server was running")
                except OSError as error:
                    self.failure = error
            self.check()
            self._synced = covered

    def check(self) -> None:
        if self.failure is not None:
            raise DurabilityError(f"cannot sync the write-ahead log: {self.failure}")

    def close(self) -> None:
        """Sync and close the log. A later `wait` finds the sync done, or raises its failure."""
        with suppress(DurabilityError):
            self.wait(self._committed)
        with self._mutex:
            if self._descriptor >= 0:
                os.close(self._descriptor)
                self._descriptor = -1
