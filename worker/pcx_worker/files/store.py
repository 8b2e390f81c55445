"""Where uploaded files are kept, by key: `<collection id>/<record id>/<file name>`."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple, Protocol

from pcx_worker.errors import MissingError
from pcx_worker.files.upload import File

# The one key of a file's metadata that PocketBase sets.
ORIGINAL_NAME = "original-filename"
_MAX_NAME_BYTES = 255


class FileInfo(NamedTuple):
    """A stored file's key, size and modification time."""

    key: str
    size: int
    modified: float
    """Seconds since the epoch."""


class Bucket(NamedTuple):
    """Where a bucket is, and its keys."""

    name: str
    region: str
    endpoint: str
    access_key: str
    secret: str
    path_style: bool

    def __repr__(self) -> str:
        return f"<bucket {self.name}>"


class FileStore(Protocol):
    """A store of files that never change. `tests/worker/files/test_store.py` is its contract."""

    def put(self, key: str, file: File) -> None:
        """Store the file whole and durably, or not at all."""

    def open(self, key: str) -> IO[bytes]:
        """The content, seekable. Raises MissingError."""

    def get(self, key: str) -> File:
        """The file with its original name, to put elsewhere and close. Raises MissingError."""

    def stat(self, key: str) -> FileInfo | None: ...

    def content_type(self, key: str) -> str:
        """The file's media type. Raises MissingError."""

    def delete(self, key: str) -> None:
        """Delete the file, or everything below `key/`. A missing key is no error."""

    def list(self, prefix: str) -> Iterator[FileInfo]:
        """The files whose keys begin with `prefix`, in the order of their keys."""

    def path(self, key: str) -> Path:
        """Where this host can read the file."""

    def delete_partial(self, folder: str) -> None:
        """Delete what a `put` below `folder/` left when its process was killed."""


def file_key(*parts: str) -> str:
    """Join the parts of a key. Other programs can write rows, so even stored names are checked."""
    if not all(map(_is_name, parts)):
        raise MissingError(f"{'/'.join(parts)!r} is not a stored file's path")
    return "/".join(parts)


def _is_name(part: str) -> bool:
    """Whether a file system takes this as the name of one file."""
    try:
        size = len(part.encode())
    except UnicodeEncodeError:
        return False
    return 0 < size <= _MAX_NAME_BYTES and part not in (".", "..") and not set("/\\\0") & set(part)


def thumbnails_key(key: str) -> str:
    """The folder of a file's thumbnails, as PocketBase names it."""
    folder, _, name = key.rpartition("/")
    return f"{folder}/thumbs_{name}"


def is_thumbnail(key: str) -> bool:
    return any(part.startswith("thumbs_") for part in key.split("/")[2:-1])
