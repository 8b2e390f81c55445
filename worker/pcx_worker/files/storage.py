"""An app's file store: the folder `storage`, and over it a bucket if the settings name one.

With a bucket, new files go there, and the folder holds only those that came another way: from
before the bucket, from a restore, or from an upgrade that was undone. They are served from the
folder until `copy_to_bucket` has run. So a restore needs neither the bucket nor its keys.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import IO

from pcx_worker.errors import MissingError
from pcx_worker.files.local import LocalStore
from pcx_worker.files.store import Bucket, FileInfo, FileStore, is_thumbnail
from pcx_worker.files.upload import File
from pcx_worker.store import paths
from pcx_worker.store.retention import discard, is_retaining

# The folder, under `.pcx`, of the local copies that hooks ask for.
_FETCHED = "fetched"


def open_store(data_dir: Path, bucket: Bucket | None, *, rehearsal: bool = False) -> FileStore:
    """Open the store. In a rehearsal, the bucket is only read."""
    folder = LocalStore(data_dir / paths.STORAGE, partial(discard, data_dir))
    if bucket is None:
        return folder
    kind = _RehearsalStore if rehearsal else LayeredStore
    return kind(data_dir, folder, open_bucket(data_dir, bucket))


def open_bucket(data_dir: Path, bucket: Bucket) -> FileStore:
    from pcx_worker.files.s3 import S3Store

    return S3Store(bucket, data_dir / paths.PRIVATE / _FETCHED)


def copy_file(source: FileStore, target: FileStore, key: str) -> None:
    with closing(source.get(key)) as file:
        target.put(key, file)


class LayeredStore:
    """A `FileStore` that writes to a bucket, and reads from the folder first."""

    def __init__(self, data_dir: Path, folder: FileStore, bucket: FileStore) -> None:
        self._data_dir = data_dir
        self._folder = folder
        self._bucket = bucket

    def put(self, key: str, file: File) -> None:
        self._bucket.put(key, file)
        if self._folder.stat(key):
            self._folder.delete(key)

    def open(self, key: str) -> IO[bytes]:
        return self._holder(key).open(key)

    def get(self, key: str) -> File:
        return self._holder(key).get(key)

    def stat(self, key: str) -> FileInfo | None:
        return self._holder(key).stat(key)

    def content_type(self, key: str) -> str:
        return self._holder(key).content_type(key)

    def path(self, key: str) -> Path:
        return self._holder(key).path(key)

    def delete(self, key: str) -> None:
        if is_retaining(self._data_dir) and not is_thumbnail(f"{key}/"):
            # A backup or an upgrade is under way, and keeps what leaves the folder.
            for each in (key, *(info.key for info in self._bucket.list(f"{key}/"))):
                with suppress(MissingError):
                    copy_file(self._bucket, self._folder, each)
        self._folder.delete(key)
        self._bucket.delete(key)

    def list(self, prefix: str) -> Iterator[FileInfo]:
        found = {
            info.key: info for each in (self._bucket, self._folder) for info in each.list(prefix)
        }
        return (found[key] for key in sorted(found) if self._is_visible(key))

    def delete_partial(self, folder: str) -> None:
        self._folder.delete_partial(folder)

    def copy_to_bucket(self, keys: Iterable[str]) -> int:
        """Copy those of the folder's files that the bucket lacks, and return how many."""
        local = {key: info.size for key in keys if (info := self._folder.stat(key))}
        prefixes = {key.partition("/")[0] + "/" for key in local}
        stored = {info.key: info.size for each in prefixes for info in self._bucket.list(each)}
        lacking = [key for key, size in local.items() if stored.get(key) != size]
        for key in lacking:
            with suppress(MissingError):
                copy_file(self._folder, self._bucket, key)
            if not self._folder.stat(key):  # It was deleted meanwhile.
                self._bucket.delete(key)
        return len(lacking)

    def _holder(self, key: str) -> FileStore:
        is_local = self._folder.stat(key) or not self._is_visible(key)
        return self._folder if is_local else self._bucket

    def _is_visible(self, key: str) -> bool:
        return True


class _RehearsalStore(LayeredStore):
    """Keeps every change in the rehearsal's own folder."""

    def __init__(self, data_dir: Path, folder: FileStore, bucket: FileStore) -> None:
        super().__init__(data_dir, folder, bucket)
        self._deleted: set[str] = set()

    def put(self, key: str, file: File) -> None:
        self._folder.put(key, file)

    def delete(self, key: str) -> None:
        self._folder.delete(key)
        self._deleted.add(key)

    def _is_visible(self, key: str) -> bool:
        above = {key, *map(str, Path(key).parents)}
        return self._deleted.isdisjoint(above) or bool(self._folder.stat(key))
