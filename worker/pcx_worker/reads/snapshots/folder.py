"""The private temporary folder for copies that outgrow memory."""

import fcntl
import itertools
import os
import shutil
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

PREFIX = "pocketcontext-snapshot-pcx-"


class SpillFolder:
    """Its owner holds a lock on it, so a folder that can be locked was left by a crash."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._numbers = itertools.count(1)
        self._held: tuple[Path, int] | None = None
        with suppress(OSError):
            for path in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
                if (descriptor := _lock(path)) is not None:
                    shutil.rmtree(path, ignore_errors=True)
                    os.close(descriptor)

    def new_file(self, content: bytes) -> Path:
        path = self._path() / f"{next(self._numbers)}.db"
        try:
            with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(content)
        except OSError:
            path.unlink(missing_ok=True)
            raise
        return path

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._path()).free

    def close(self) -> None:
        with self._mutex:
            self._release()

    def _path(self) -> Path:
        with self._mutex:
            # A cleaner of temporary files, or another worker's sweep, may have removed it.
            while self._held is None or not self._held[0].exists():
                self._release()
                path = Path(tempfile.mkdtemp(prefix=PREFIX))
                if (descriptor := _lock(path)) is not None:
                    self._held = path, descriptor
            return self._held[0]

    def _release(self) -> None:
        if self._held:
            shutil.rmtree(self._held[0], ignore_errors=True)
            os.close(self._held[1])
        self._held = None


def _lock(path: Path) -> int | None:
    """None if the folder is in use, gone, or not ours."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    with suppress(BlockingIOError):
        if os.fstat(descriptor).st_uid == os.geteuid():
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor
    os.close(descriptor)
    return None
