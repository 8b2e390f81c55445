"""Appends whole lines to the spool file, and rotates it between lines.

Two workers of one app overlap during a restart. Each takes the lock file and opens the spool
afresh for every batch, so neither can write to a file that the other has rotated.
"""

import fcntl
import os
import re
import stat
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from pcx_worker.tracing import archives

_STARTED_AT = re.compile(rb'"started_at":"([^"]+)"')


class UnsafeSpoolError(OSError):
    """The spool is not a private, regular file."""


class Rotation(Struct, frozen=True):
    max_bytes: int
    max_age_seconds: float = 0  # 0: no limit
    keep: int | None = None  # how many compressed files stay; None: one plain `.1` file


class SpoolFile:
    def __init__(self, path: Path, rotation: Rotation) -> None:
        self.path = path
        self.rotation = rotation
        self.rotations = 0

    def check(self) -> None:
        """Create the file if need be, and raise unless it is safe to write to."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _private_file(self.path):
            pass

    def append(self, lines: deque[bytes]) -> None:
        """Write the lines, removing each from `lines` once it is in the file.

        With no lines this still rotates a file that is too old.
        """
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _private_file(Path(f"{self.path}.lock")) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            while not self._fill(lines):
                self._rotate()

    def _fill(self, lines: deque[bytes]) -> bool:
        """Write as many lines as fit. Return False if the file must be rotated."""
        with _private_file(self.path) as spool:
            size = os.fstat(spool).st_size
            if size and self._is_too_old(spool):
                return False
            batch: list[bytes] = []
            end = size
            for line in lines:
                if end and end + len(line) > self.rotation.max_bytes:
                    break
                batch.append(line)
                end += len(line)
            if batch:
                _write_all_or_nothing(spool, size, b"".join(batch))
            for _ in batch:
                lines.popleft()
        return not lines

    def _is_too_old(self, spool: int) -> bool:
        if not self.rotation.max_age_seconds:
            return False
        # Linux does not give a file's time of birth, but its first line does.
        match = _STARTED_AT.search(os.pread(spool, 1024, 0))
        try:
            born = datetime.fromisoformat(match[1].decode() if match else "").timestamp()
        except ValueError:
            born = os.fstat(spool).st_mtime
        return time.time() - born >= self.rotation.max_age_seconds

    def _rotate(self) -> None:
        single = self.rotation.keep is None
        self.path.replace(f"{self.path}.1" if single else archives.next_name(self.path))
        self.rotations += 1


@contextmanager
def _private_file(path: Path) -> Iterator[int]:
    if path.is_symlink():
        raise UnsafeSpoolError(f"{path} is a symbolic link; name the file itself")
    if path.exists() and not path.is_file():
        raise UnsafeSpoolError(f"{path} is not a regular file")
    descriptor = archives.open_private(path, os.O_RDWR | os.O_APPEND | os.O_CREAT)
    try:
        if os.fstat(descriptor).st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            raise UnsafeSpoolError(f"{path} is open to other users; run chmod 600 on it")
        yield descriptor
    finally:
        os.close(descriptor)


def _write_all_or_nothing(spool: int, size: int, data: bytes) -> None:
    if size and os.pread(spool, 1, size - 1) != b"\n":
        data = b"\n" + data  # a power cut tore the last line; do not join ours to it
    remaining = memoryview(data)
    try:
        while remaining:
            remaining = remaining[os.write(spool, remaining) :]
    except OSError:
        os.ftruncate(spool, size)
        raise
