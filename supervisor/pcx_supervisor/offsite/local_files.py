"""Reads the files that an app's processes wrote, and notices which stored files have changed."""

import contextlib
import hashlib
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import msgspec

from pcx_supervisor import durable
from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.processes.unix_user import UnixUser

# File times are coarse, so a folder that changed this recently may change again unnoticed.
_SETTLED_NS = 2_000_000_000
_UNFINISHED = ".partial"


class StoredFile(msgspec.Struct, frozen=True):
    """An entry of a backup's files.json."""

    size: int
    sha256: str
    modified: int = 0


def open_owned(path: Path, user: UnixUser | None) -> IO[bytes]:
    """Opens a plain file. It must be the app's own, so that no link can lead to another's."""
    file = os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb")
    status = os.fstat(file.fileno())
    if not stat.S_ISREG(status.st_mode) or (user and status.st_uid != user.uid):
        file.close()
        raise SupervisorError(f"{path} is not a plain file that belongs to the app's account")
    return file


def database_stamp(database: Path) -> list[int]:
    """Returns the inode, size and time of a database and then of its write-ahead log."""
    stamp = []
    for suffix in ("", "-wal"):
        try:
            status = Path(f"{database}{suffix}").stat()
            stamp += [status.st_ino, status.st_size, status.st_mtime_ns]
        except OSError:
            stamp += [0, 0, 0]
    return stamp


def sha256_of(file: IO[bytes]) -> str:
    digest = hashlib.sha256()
    while chunk := file.read(1024 * 1024):
        digest.update(chunk)
    file.seek(0)
    return digest.hexdigest()


class _Folder(NamedTuple):
    modified: int | None
    files: list[str]
    folders: list[str]


class StorageScanner:
    """Lists a storage folder again and again. It reads only the folders that have changed."""

    def __init__(self, root: Path, cache_file: Path) -> None:
        self.root = root
        self._cache_file = cache_file
        self._folders: dict[str, _Folder] = {}
        self._files: dict[str, StoredFile] = {}

    def scan(self, user: UnixUser | None) -> dict[str, StoredFile]:
        if not self._folders:
            with contextlib.suppress(SupervisorError):
                self._files = durable.read_json(self._cache_file, dict[str, StoredFile]) or {}
        folders, files = dict[str, _Folder](), dict[str, StoredFile]()
        for prefix, folder, changed in self._walk(""):
            folders[prefix] = folder
            for name in folder.files:
                # A file may be deleted at any moment.
                with contextlib.suppress(FileNotFoundError):
                    files[name] = self._describe(name, user, changed)
        self._folders, self._files = folders, files
        return files

    def save(self) -> None:
        """Saves the checksums, so that the next supervisor need not read every file."""
        durable.write_json(self._cache_file, self._files)

    def _walk(self, prefix: str) -> Iterator[tuple[str, _Folder, bool]]:
        path, known = f"{self.root}/{prefix}", self._folders.get(prefix)
        try:
            modified = os.stat(path).st_mtime_ns  # noqa: PTH116 (a Path costs more)
            folder = (
                known if known and known.modified == modified else _read(path, prefix, modified)
            )
        except FileNotFoundError:
            return
        yield prefix, folder, folder is not known
        for inner in folder.folders:
            yield from self._walk(inner)

    def _describe(self, name: str, user: UnixUser | None, changed: bool) -> StoredFile:
        known = self._files.get(name)
        if known and not changed:
            return known
        with open_owned(self.root / name, user) as file:
            status = os.fstat(file.fileno())
            if known and (known.size, known.modified) == (status.st_size, status.st_mtime_ns):
                return known
            return StoredFile(status.st_size, sha256_of(file), status.st_mtime_ns)


def _read(path: str, prefix: str, modified: int) -> _Folder:
    folder = _Folder(modified if time.time_ns() - modified > _SETTLED_NS else None, [], [])
    with os.scandir(path) as entries:
        for entry in entries:
            if entry.is_dir():
                folder.folders.append(f"{prefix}{entry.name}/")
            elif not (entry.name.startswith(".") and entry.name.endswith(_UNFINISHED)):
                folder.files.append(prefix + entry.name)
    return folder
