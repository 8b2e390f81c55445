"""An app's write-ahead log, seen from outside SQLite: https://sqlite.org/walformat.html.

Litestream reads the log as a plain file, and two things make its replica wrong without an error:

- SQLite starts the log again after a checkpoint, over frames that Litestream still needs.
- A writer is killed between a commit's last frame and its entry in the `-shm` file. Litestream
  takes that for a commit. SQLite does not, and writes the next ones in its place.
"""

import contextlib
import fcntl
import os
import secrets
import struct
from pathlib import Path

import trio

from pcx_supervisor.lifecycle.writers import Writers
from pcx_supervisor.offsite.local_files import database_stamp
from pcx_supervisor.processes.unix_user import read_untrusted

_HEADER_BYTES = 32
_FRAME_HEADER_BYTES = 24
_SALT_IN_HEADER, _SALT_IN_FRAME = slice(16, 24), slice(8, 16)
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


def has_uncommitted_frames(database: Path) -> bool:
    """Says whether the log goes on after its last commit. Calling this ends any `Hold` on it."""
    log = Path(f"{database}-wal")
    with contextlib.suppress(FileNotFoundError, OverflowError, struct.error):
        header = read_untrusted(log, _HEADER_BYTES)
        (page_bytes,) = struct.unpack_from(">I", header, 8)
        (committed,) = struct.unpack_from("=I", read_untrusted(Path(f"{database}-shm"), 20), 16)
        end = _HEADER_BYTES + committed * (_FRAME_HEADER_BYTES + page_bytes)
        frame = read_untrusted(log, _FRAME_HEADER_BYTES, offset=end)
        return frame[_SALT_IN_FRAME] == header[_SALT_IN_HEADER]
    return False


class CrashWatch:
    """Tells whether a writer has died in what may have been a commit, since this was made."""

    def __init__(self, database: Path, writers: Writers) -> None:
        self._database = database
        self._writers = writers
        self._crashes = writers.count_crashes()
        self._stamp = database_stamp(database)
        self._is_cut_off = False

    def renew(self) -> None:
        """Counts the writes so far as whole. Call it right after `is_cut_off` has said no."""
        self._stamp = database_stamp(self._database)

    def is_cut_off(self) -> bool:
        """Whether a crash may have cut a commit off. After a crash, asking ends any `Hold`."""
        if (crashes := self._writers.count_crashes()) > self._crashes:
            self._crashes = crashes
            # If the log has changed, such a commit may have been overwritten already.
            self._is_cut_off |= has_uncommitted_frames(
                self._database
            ) or self._stamp != database_stamp(self._database)
        return self._is_cut_off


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
