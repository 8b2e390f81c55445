"""The private temporary folder for snapshots that outgrow memory, and its passing to a successor.

A worker holds a lock on its folder. One that can be locked was left behind: on purpose if it has a
manifest, which is written last and removed first, and otherwise by a crash.
"""

import fcntl
import hashlib
import itertools
import os
import shutil
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from pcx_worker.store.durability import write_atomically

PREFIX = "pocketcontext-snapshot-pcx-"
MANIFEST = "manifest"
LEAVING = "leaving"
KEPT_SECONDS = 24 * 3600
SUCCESSOR_WAIT_SECONDS = 8.0
POLL_SECONDS = 0.01


class SpillFolder:
    def __init__(self, database: Path) -> None:
        digest = hashlib.sha256(os.fsencode(database.absolute())).hexdigest()
        self._prefix = f"{PREFIX}{digest[:16]}-"
        self._mutex = threading.Lock()
        self._numbers = itertools.count(1)
        self._held: tuple[Path, int] | None = None
        self.parent = tempfile.gettempdir()
        self.predecessors: list[Path] = []
        """The folders of earlier workers of this database, which may still be running."""
        with suppress(OSError):
            for path in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
                if not _is_kept(path):
                    _remove_unless_locked(path)
                if path.name.startswith(self._prefix) and path.exists():
                    self.predecessors.append(path)

    def new_file(self, content: bytes) -> Path:
        path = self._new_path()
        try:
            with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(content)
        except OSError:
            path.unlink(missing_ok=True)
            raise
        return path

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._path()).free

    def announce_leaving(self) -> None:
        """Makes a successor wait for `leave`, where it would otherwise start to build."""
        with self._mutex, suppress(OSError):
            if self._held:
                (self._held[0] / LEAVING).touch()

    def leave(self, manifest: bytes) -> None:
        """Gives up the folder and its files to the next worker."""
        with self._mutex:
            if not self._held:
                return
            folder, lock = self._held
            write_atomically(folder / MANIFEST, manifest)
            self._held = None
            os.close(lock)

    def inherit(self) -> list[tuple[bytes, dict[str, Path]]]:
        """Takes over what predecessors left: each manifest, and its files by their former names."""
        inherited = []
        for folder in list(self.predecessors):
            lock = _lock_once_left(folder)
            if lock is None and folder.exists():
                continue
            self.predecessors.remove(folder)
            if lock is None:
                continue
            with suppress(OSError):
                manifest = (folder / MANIFEST).read_bytes()
                (folder / MANIFEST).unlink()
                files = {path.name: path.rename(self._new_path()) for path in folder.glob("*.db")}
                inherited.append((manifest, files))
            shutil.rmtree(folder, ignore_errors=True)
            os.close(lock)
        return inherited

    def remove_others(self) -> None:
        """Removes every folder of this database that no running worker holds."""
        for path in Path(tempfile.gettempdir()).glob(f"{self._prefix}*"):
            if (lock := _lock_once_left(path)) is not None:
                shutil.rmtree(path, ignore_errors=True)
                os.close(lock)

    def close(self) -> None:
        with self._mutex:
            self._release()

    def _new_path(self) -> Path:
        return self._path() / f"{next(self._numbers)}.db"

    def _path(self) -> Path:
        with self._mutex:
            # A cleaner of temporary files, or another worker's sweep, may have removed it.
            while self._held is None or not self._held[0].exists():
                self._release()
                path = Path(tempfile.mkdtemp(prefix=self._prefix))
                if (descriptor := _lock(path)) is not None:
                    self._held = path, descriptor
            return self._held[0]

    def _release(self) -> None:
        if self._held:
            shutil.rmtree(self._held[0], ignore_errors=True)
            os.close(self._held[1])
        self._held = None


def _is_kept(folder: Path) -> bool:
    try:
        return time.time() - (folder / MANIFEST).stat().st_mtime < KEPT_SECONDS
    except OSError:
        return False


def _remove_unless_locked(folder: Path) -> None:
    if (lock := _lock(folder)) is not None:
        # Its worker may have left it just now.
        if not _is_kept(folder):
            shutil.rmtree(folder, ignore_errors=True)
        os.close(lock)


def _lock_once_left(folder: Path) -> int | None:
    while (lock := _lock(folder)) is None:
        try:
            if time.time() - (folder / LEAVING).stat().st_mtime > SUCCESSOR_WAIT_SECONDS:
                return None
        except OSError:
            return None
        time.sleep(POLL_SECONDS)
    return lock


def _lock(path: Path) -> int | None:
    """Locks a folder and returns its descriptor, or None if it is in use, gone, or not ours."""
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
