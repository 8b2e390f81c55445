"""The private temporary folder for snapshots that outgrow memory, and its passing to a successor.

A worker holds a lock on its folder until it ends. It offers files by renaming them and then writing
a manifest, and whoever renames the manifest may take them. A folder with neither a lock nor a
manifest was left by a crash.
"""

import fcntl
import hashlib
import itertools
import os
import shutil
import stat
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from pcx_worker.store.durability import write_atomically

PREFIX = "pocketcontext-snapshot-pcx-"
MANIFEST = "manifest"
LEAVING = "leaving"
OFFERED = ".kept"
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
                if path.name.startswith(self._prefix) and _is_ours(path):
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

    def leave(self, names: list[str], manifest: bytes) -> None:
        """Offers these files to the next worker. Reads that still run keep the other files."""
        with self._mutex:
            if self._held:
                folder = self._held[0]
                for name in names:
                    (folder / name).rename(folder / f"{name}{OFFERED}")
                write_atomically(folder / MANIFEST, manifest)
                (folder / LEAVING).unlink(missing_ok=True)

    def inherit(self) -> list[tuple[bytes, dict[str, Path]]]:
        """Takes over what predecessors left: each manifest, and its files by their former names."""
        inherited = []
        for folder in list(self.predecessors):
            _wait_until_left(folder)
            with suppress(OSError):
                if not _is_ours(folder):
                    raise FileNotFoundError(folder)
                manifest = (folder / MANIFEST).rename(folder / "taken").read_bytes()
                offered = list(folder.glob(f"*{OFFERED}"))
                inherited.append((manifest, {p.stem: p.rename(self._new_path()) for p in offered}))
            _remove_unless_locked(folder)
            if not folder.exists():
                self.predecessors.remove(folder)
        return inherited

    def remove_others(self) -> None:
        """Removes every file of this database that no running worker uses."""
        for folder in Path(self.parent).glob(f"{self._prefix}*"):
            if _is_ours(folder):
                _wait_until_left(folder)
                for path in (folder / MANIFEST, *folder.glob(f"*{OFFERED}")):
                    path.unlink(missing_ok=True)
                _remove_unless_locked(folder)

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
            if not _is_kept(self._held[0]):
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


def _is_ours(folder: Path) -> bool:
    try:
        status = folder.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()


def _wait_until_left(folder: Path) -> None:
    with suppress(OSError):
        while time.time() - (folder / LEAVING).stat().st_mtime < SUCCESSOR_WAIT_SECONDS:
            time.sleep(POLL_SECONDS)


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
