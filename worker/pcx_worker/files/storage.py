"""Stored files, in `storage/<collection id>/<record id>/`. A stored file never changes."""

import base64
import hashlib
import io
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO

from pcx_worker.errors import MissingError
from pcx_worker.files.sniff import HEAD_BYTES, sniff
from pcx_worker.files.upload import File
from pcx_worker.records.collection import Collection
from pcx_worker.records.record import Record
from pcx_worker.records.values import random_string
from pcx_worker.records.wire import decode_json, encode_json
from pcx_worker.store import paths
from pcx_worker.store.durability import sync_directory, sync_file
from pcx_worker.store.retention import discard

_CHUNK = 1024 * 1024
_PARTIAL = ".partial"
# A folder is removed when it is empty, as it also is between its making and its first file.
_folders = threading.Lock()


class Storage:
    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir
        self._root = data_dir / paths.STORAGE

    def path(self, record: Record, name: str) -> Path:
        return self.locate(record.collection.id, record.stored_id or record.id, name)

    def locate(self, *parts: str) -> Path:
        """Rows can be written by other programs, so even stored names are checked."""
        if any(part in ("", ".", "..") or set("/\\\0") & set(part) for part in parts):
            raise MissingError(f"{'/'.join(parts)!r} is not a stored file's path")
        return self._root.joinpath(*parts)

    def thumbnail_path(self, original: Path, size: str) -> Path:
        return _thumbnails(original) / f"{size}_{original.name}"

    def put(self, path: Path, file: File) -> None:
        """On disk, with its folders, by the time this returns."""
        new_folders = [folder for folder in path.parents if not folder.exists()]
        checksum = _write_whole(path, file.open())
        # PocketBase keeps each file's type beside it, and needs that to serve the file.
        attributes = {
            "user.content_type": file.content_type,
            "user.metadata": {"original-filename": file.original_name[:255]},
            "md5": base64.b64encode(checksum).decode(),
        }
        _write_whole(_attributes(path), io.BytesIO(encode_json(attributes)))
        for folder in {path.parent, *(folder.parent for folder in new_folders)}:
            sync_directory(folder)

    def content_type(self, path: Path) -> str:
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = decode_json(_attributes(path).read_bytes())["user.content_type"]
            if stored and stored.isascii() and stored.isprintable():
                return str(stored)
        try:
            with path.open("rb") as file:
                return sniff(file.read(HEAD_BYTES))[0]
        except FileNotFoundError:
            raise MissingError(f"the stored file {path.name} is missing") from None

    def remove(self, path: Path) -> None:
        for each in (path, _attributes(path), _thumbnails(path)):
            discard(self._data_dir, each)
        with _folders, suppress(OSError):
            path.parent.rmdir()

    def remove_partial_files(self, collection_id: str, record_id: str) -> None:
        for path in self.locate(collection_id, record_id).glob(f".*{_PARTIAL}"):
            path.unlink()

    def remove_collection(self, collection: Collection) -> None:
        if collection.id.strip(".") and "/" not in collection.id:
            discard(self._data_dir, self._root / collection.id)


def _attributes(path: Path) -> Path:
    return path.with_name(f"{path.name}.attrs")


def _thumbnails(path: Path) -> Path:
    return path.with_name(f"thumbs_{path.name}")


def _write_whole(path: Path, source: IO[bytes]) -> bytes:
    """The file appears complete or not at all. Returns its MD5."""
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
