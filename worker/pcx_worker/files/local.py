"""The file store in a folder of this host, laid out as PocketBase lays it out."""

import base64
import hashlib
import io
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from pcx_worker.errors import MissingError
from pcx_worker.files.sniff import HEAD_BYTES, sniff
from pcx_worker.files.store import ORIGINAL_NAME, FileInfo, file_key
from pcx_worker.files.upload import File
from pcx_worker.store.durability import sync_directory, sync_file
from pcx_worker.store.retention import delete_path, files_under
from pcx_worker.store.sqlite_locks import ordinary_file
from pcx_worker.values.convert import random_string
from pcx_worker.values.wire import decode_json, encode_json

_CHUNK = 1024 * 1024
_PARTIAL = ".partial"
ATTRIBUTES = ".attrs"
_ABSENT = (FileNotFoundError, IsADirectoryError, NotADirectoryError)
# Keeps `delete` from removing a new, still empty folder before its first file is written.
_folders = threading.Lock()


class LocalStore:
    """A `FileStore` on the local disk.

    `discard` deletes a file or folder, which need not exist.
    """

    def __init__(self, root: Path, discard: Callable[[Path], None] = delete_path) -> None:
        self._root = root
        self._discard = discard

    def path(self, key: str) -> Path:
        return self._root / file_key(*key.split("/"))

    def put(self, key: str, file: File) -> None:
        path = self.path(key)
        new_folders = [folder for folder in path.parents if not folder.exists()]
        checksum = _write_atomically(path, file.open())
        # PocketBase keeps each file's type beside it, and needs that to serve the file.
        attributes = {
            "user.content_type": file.content_type,
            "user.metadata": {ORIGINAL_NAME: file.original_name[:255]},
            "md5": base64.b64encode(checksum).decode(),
        }
        _write_atomically(_attributes(path), io.BytesIO(encode_json(attributes)))
        for folder in {path.parent, *(folder.parent for folder in new_folders)}:
            sync_directory(folder)

    def open(self, key: str) -> IO[bytes]:
        try:
            return ordinary_file(self.path(key)).open("rb")
        except _ABSENT:
            raise MissingError(f"the stored file {key} is missing") from None

    def get(self, key: str) -> File:
        name = key
        with suppress(OSError, ValueError, KeyError, TypeError):
            attributes = decode_json(_attributes(self.path(key)).read_bytes())
            name = str(attributes["user.metadata"][ORIGINAL_NAME])
        return File(self.open(key), name)

    def stat(self, key: str) -> FileInfo | None:
        try:
            status = self.path(key).stat()
        except _ABSENT:
            return None
        is_file = stat.S_ISREG(status.st_mode)
        return FileInfo(key, status.st_size, status.st_mtime) if is_file else None

    def content_type(self, key: str) -> str:
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = decode_json(_attributes(self.path(key)).read_bytes())["user.content_type"]
            if stored and stored.isascii() and stored.isprintable():
                return str(stored)
        with self.open(key) as file:
            return sniff(file.read(HEAD_BYTES))[0]

    def delete(self, key: str) -> None:
        path = self.path(key)
        self._discard(path)
        self._discard(_attributes(path))
        if path.parent != self._root:
            with _folders, suppress(OSError):
                path.parent.rmdir()

    def list(self, prefix: str) -> Iterator[FileInfo]:
        folder = prefix.rpartition("/")[0]
        paths = files_under(self.path(folder) if folder else self._root)
        for key in sorted(str(path.relative_to(self._root)) for path in paths):
            is_listed = key.startswith(prefix) and not key.endswith((ATTRIBUTES, _PARTIAL))
            if is_listed and (found := self.stat(key)):
                yield found

    def delete_partial(self, folder: str) -> None:
        for path in self.path(folder).glob(f".*{_PARTIAL}"):
            path.unlink()


def _attributes(path: Path) -> Path:
    return path.with_name(path.name + ATTRIBUTES)


def _write_atomically(path: Path, source: IO[bytes]) -> bytes:
    """Write the file atomically and return its MD5."""
    digest = hashlib.md5(usedforsecurity=False)
    partial = path.with_name(f".{random_string(12)}{_PARTIAL}")
    try:
        with _folders:
            path.parent.mkdir(parents=True, exist_ok=True)
            target = partial.open("xb")
        with target:
            while chunk := source.read(_CHUNK):
                digest.update(chunk)
                target.write(chunk)
            target.flush()
            sync_file(target.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return digest.digest()
