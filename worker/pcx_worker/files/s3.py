"""The file store in an S3 bucket, with PocketBase's keys and metadata.

Import this module only when a bucket is used: obstore is large.
"""

import io
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import IO, TYPE_CHECKING
from urllib.parse import quote, unquote

import obstore
import obstore.store
from obstore.exceptions import BaseError

from pcx_worker.errors import MissingError, StorageError
from pcx_worker.files.local import LocalStore
from pcx_worker.files.store import ORIGINAL_NAME, Bucket, FileInfo, file_key
from pcx_worker.files.upload import File
from pcx_worker.store.retention import files_under

if TYPE_CHECKING:
    from obstore import BytesStream, GetResult, ObjectMeta

SILENCE_SECONDS = 15.0
"""How long the bucket may take to answer, or to send more of a file."""
PAUSE_SECONDS = 5.0
"""How long calls fail at once after one has timed out, so that threads do not pile up."""
CACHE_SECONDS = 600
_PART_BYTES = 5 * 1024 * 1024
_CHUNK_BYTES = 256 * 1024


class S3Store:
    """A `FileStore` in a bucket. A failure of the bucket raises StorageError.

    `cache` is a folder for the copies that `path` makes.
    """

    def __init__(self, bucket: Bucket, cache: Path) -> None:
        # Without keys, obstore would ask the host's metadata service for some.
        if not all(bucket[:-1]):
            raise StorageError(
                "S3 needs a bucket, a region, an endpoint, an access key and a secret"
            )
        self._name = bucket.name
        self._cache_folder, self._cache = cache, LocalStore(cache)
        self._lock = threading.Lock()
        self._paused_until = 0.0
        endpoint = endpoint_url(bucket)
        with self._calling():
            self._client = obstore.store.S3Store(
                bucket.name,
                region=bucket.region,
                endpoint=endpoint,
                aws_endpoint_url_s3=endpoint,
                access_key_id=bucket.access_key,
                secret_access_key=bucket.secret,
                virtual_hosted_style_request=not bucket.path_style,
                disable_bulk_delete=True,  # Not every provider has it.
                client_options={
                    "allow_http": endpoint.startswith("http://"),
                    "read_timeout": timedelta(seconds=SILENCE_SECONDS),
                    "timeout": timedelta(days=1),  # A download goes at its client's pace.
                },
                retry_config={
                    "max_retries": 3,
                    "retry_timeout": timedelta(seconds=SILENCE_SECONDS / 5),
                },
            )

    def put(self, key: str, file: File) -> None:
        name = quote(file.original_name[:255], safe="$&+=:@", errors="replace")
        attributes = {"Content-Type": file.content_type, ORIGINAL_NAME: name}
        self._cache.delete(key)
        with _sendable(file) as content, self._calling():
            obstore.put(
                self._client,
                key,
                content,
                attributes=attributes,
                chunk_size=_PART_BYTES,
                max_concurrency=2,
            )

    def open(self, key: str) -> IO[bytes]:
        return io.BufferedReader(_Download(self, key, self._begin(key)))

    def get(self, key: str) -> File:
        found = self._begin(key)
        name = unquote(found.attributes.get(ORIGINAL_NAME, key))
        return File(io.BufferedReader(_Download(self, key, found)), name)

    def stat(self, key: str) -> FileInfo | None:
        with suppress(MissingError):
            return _described(self.request(key, head=True).meta)
        return None

    def content_type(self, key: str) -> str:
        stored = self.request(key, head=True).attributes.get("Content-Type")
        return stored or "application/octet-stream"

    def delete(self, key: str) -> None:
        self._cache.delete(key)
        for each in [*(info.key for info in self.list(f"{key}/")), key]:
            with self._calling(), suppress(FileNotFoundError):
                obstore.delete(self._client, each)

    def list(self, prefix: str) -> Iterator[FileInfo]:
        # obstore lists whole folders only.
        folder = prefix.rpartition("/")[0]
        folder = folder and file_key(*folder.split("/"))
        with self._calling():
            found = obstore.list(self._client, folder or None).collect()
        return iter(sorted(_described(meta) for meta in found if meta["path"].startswith(prefix)))

    def path(self, key: str) -> Path:
        """A copy on this host, which lasts for at least `CACHE_SECONDS`."""
        expired = time.time() - CACHE_SECONDS
        for copy in files_under(self._cache_folder):
            with suppress(OSError):
                if copy.stat().st_mtime < expired:
                    self._cache.delete(str(copy.relative_to(self._cache_folder)))
        path = self._cache.path(key)
        if path.is_file():
            path.touch()
        else:
            with suppress(MissingError), self.open(key) as content:
                self._cache.put(key, File(content, key))
        return path

    def delete_partial(self, folder: str) -> None:
        """An unfinished upload is no object. Only a rule of the bucket removes its parts."""

    def request(self, key: str, *, head: bool = False, offset: int = 0) -> "GetResult":
        """Ask for a file. Raises MissingError."""
        options: obstore.GetOptions = {"range": {"offset": offset}} if offset else {"head": head}
        with self._calling(), suppress(FileNotFoundError):
            return obstore.get(self._client, file_key(*key.split("/")), options=options)
        raise MissingError(f"the stored file {key} is missing")

    def _begin(self, key: str) -> "GetResult":
        found = self.request(key)
        if not found.meta["size"]:
            self.request(key, head=True)  # SeaweedFS answers a GET of a folder as an empty file.
        return found

    @contextmanager
    def _calling(self) -> Iterator[None]:
        """Guard a call. After a timeout and its pause, one call at a time tries the bucket."""
        began = time.monotonic()
        with self._lock:
            if began < self._paused_until:
                raise StorageError(f"the bucket {self._name} does not answer")
            if self._paused_until:
                self._paused_until = began + SILENCE_SECONDS
        paused_until = 0.0
        try:
            yield
        except (BaseError, OSError) as error:
            if (now := time.monotonic()) - began > SILENCE_SECONDS / 4:
                paused_until = now + PAUSE_SECONDS
            raise _failure(self._name, error) from None
        finally:
            self._paused_until = paused_until


def endpoint_url(bucket: Bucket) -> str:
    """The endpoint as PocketBase reads it: HTTPS by default, with the bucket in the host name."""
    scheme, _, host = bucket.endpoint.rstrip("/").rpartition("://")
    return f"{scheme.lower() or 'https'}://{'' if bucket.path_style else f'{bucket.name}.'}{host}"


class _Download(io.RawIOBase):
    """A file in the bucket, read as a stream. A read after a seek asks for a new range."""

    _chunks: "BytesStream | Iterator[bytes]"
    _chunk: memoryview
    _start: int
    """Where `_chunk` lies in the file."""

    def __init__(self, store: S3Store, key: str, found: "GetResult") -> None:
        self._store, self._key = store, key
        self._size = found.meta["size"]
        self._position = 0
        self._follow(found)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max((0, self._position, self._size)[whence] + offset, 0)
        return self._position

    def readinto(self, buffer: "bytearray | memoryview") -> int:  # type: ignore[override]
        if self._position >= self._size:
            return 0
        if not self._start <= self._position <= self._start + len(self._chunk):
            self._follow(self._store.request(self._key, offset=self._position))
        if self._position == self._start + len(self._chunk):
            try:
                self._start, self._chunk = self._position, memoryview(next(self._chunks))
            except (BaseError, OSError, StopIteration) as error:
                raise StorageError(f"the download of {self._key} broke off") from error
        part = self._chunk[self._position - self._start :][: len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)

    def close(self) -> None:
        self._chunks = iter(())  # Dropping the stream closes its connection.
        super().close()

    def _follow(self, found: "GetResult") -> None:
        self._chunks = found.stream(_CHUNK_BYTES)
        self._start, self._chunk = self._position, memoryview(b"")


@contextmanager
def _sendable(file: File) -> Iterator[bytes | IO[bytes]]:
    """The content in a form that obstore's threads can read, which a `_Download` is not."""
    stream = file.open()
    if file.size <= _PART_BYTES:
        yield stream.read()
    elif isinstance(getattr(stream, "raw", None), _Download):
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
            yield copy
    else:
        yield stream


def _described(meta: "ObjectMeta") -> FileInfo:
    return FileInfo(meta["path"], meta["size"], meta["last_modified"].timestamp())


def _failure(bucket: str, error: Exception) -> StorageError:
    summary = " ".join(str(error).partition("\n\nDebug source")[0].split())
    return StorageError(f"the bucket {bucket} failed: {summary[:500]}")
