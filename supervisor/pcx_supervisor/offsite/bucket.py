"""One app's part of a bucket or a mounted folder. Every call runs on a thread, with a timeout."""

import hashlib
import re
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import IO, Any, TypeVar

import trio

from pcx_supervisor import durable
from pcx_supervisor.config.environment import read_env_file
from pcx_supervisor.config.model import Offsite
from pcx_supervisor.errors import ConfigError, SupervisorError, explain

T = TypeVar("T")

# The timeout covers a whole request, so large objects travel in parts.
REQUEST_TIMEOUT = timedelta(seconds=30)
_PARTS_AT_ONCE = 3
_PART_BYTES = 8 * 1024 * 1024
_PARALLEL_OBJECTS = 8
_MAX_MESSAGE = 300
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
_LARGE_BUFFER_BYTES = 256 * 1024
_REQUEST_DETAILS = re.compile(r"^Generic S3 error: .*? - |<\?xml.*?>")
_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
_SETTINGS = {
    "AWS_ACCESS_KEY_ID": "access_key_id",
    "AWS_SECRET_ACCESS_KEY": "secret_access_key",
    "AWS_SESSION_TOKEN": "session_token",
    "AWS_REGION": "region",
    "AWS_ENDPOINT_URL": "endpoint",
}


class Unreachable(SupervisorError):
    """The bucket refused a request, or did not answer. That says nothing about its contents."""


class Damaged(SupervisorError):
    """An object is missing from the bucket, or is not what was sent."""


def s3_settings(config: Offsite) -> dict[str, str]:
    """Reads the credentials. Without keys obstore would ask the cloud's metadata service."""
    variables = read_env_file(config.env_file) if config.env_file else {}
    if not config.host_role and (absent := [key for key in _KEYS if not variables.get(key)]):
        raise ConfigError(f"{config.env_file} must set {' and '.join(absent)}")
    if not variables.get("AWS_ENDPOINT_URL", "https://").startswith(("http://", "https://")):
        raise ConfigError(f"{config.env_file}: AWS_ENDPOINT_URL must begin with https://")
    return {setting: variables[name] for name, setting in _SETTINGS.items() if variables.get(name)}


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[None]]) -> None:
    """Works on several objects at a time, and raises the first failure."""
    remaining, failures = iter(items), list[Exception]()

    async def take() -> None:
        try:
            for item in remaining:
                await work(item)
        except Exception as error:
            failures.append(error)
            nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        for _ in range(_PARALLEL_OBJECTS):
            nursery.start_soon(take)
    if failures:
        raise failures[0]


@cache
def _limit_kept_memory() -> None:
    """Stops glibc from keeping an upload's freed buffers for each thread that has made one."""
    import ctypes

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, _LARGE_BUFFER_BYTES)
        mallopt(_M_ARENA_MAX, 1)


class Bucket:
    def __init__(self, config: Offsite, app: str) -> None:
        self.url = f"{config.url}/{app}"
        self._config = config
        self._folder = Path(self.url.removeprefix("file://")) if self.url[0] == "f" else None
        self._store: Any = None
        # Threads of its own, so that a bucket that hangs starves nothing else.
        self._threads = trio.CapacityLimiter(3 * _PARALLEL_OBJECTS)

    def check_settings(self) -> None:
        """Raises if the keys or the folder are missing."""
        if not self._folder:
            s3_settings(self._config)
        # Creating it could put the copies under an empty mount point, on this very disk.
        elif not self._folder.parent.is_dir():
            raise Unreachable(f"{self._folder.parent} is not a folder; mount or create it")

    async def sizes(self, prefix: str, after: str | None = None) -> dict[str, int]:
        """Returns the size of each object under `prefix`, by the rest of its key."""

        def collect(store: Any) -> dict[str, int]:
            pages = store.list(prefix, offset=after and f"{prefix}/{after}", chunk_size=1000)
            found = ((item["path"], item["size"]) for page in pages for item in page)
            return {key.removeprefix(f"{prefix}/"): size for key, size in found}

        return await self._call(collect)

    async def folders(self, prefix: str) -> list[str]:
        found = await self._call(lambda store: store.list_with_delimiter(prefix))
        return sorted(name.rpartition("/")[2] for name in found["common_prefixes"])

    async def read(self, key: str) -> bytes:
        return await self._call(lambda store: bytes(store.get(key).bytes()), needs=key)

    async def download(self, key: str, size: int, target: Path) -> str:
        """Saves an object of known size as a file, and returns its SHA-256."""

        def save(store: Any) -> str:
            digest = hashlib.sha256()
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                for part in _parts(store, key, size):
                    trio.from_thread.check_cancelled()
                    digest.update(part)
                    file.write(part)
            return digest.hexdigest()

        return await self._call(save, needs=key)

    async def write(self, key: str, content: bytes | IO[bytes]) -> None:
        await self._call(lambda store: self._put(store, key, content, max_concurrency=2))

    async def create(self, key: str, content: bytes) -> bool:
        """Writes an object unless it exists, in one step. Says whether it wrote."""

        def put_if_absent(store: Any) -> bool:
            from obstore.exceptions import AlreadyExistsError

            try:
                self._put(store, key, content, mode="create")
            except AlreadyExistsError:
                return False
            return True

        return await self._call(put_if_absent)

    async def delete(self, keys: list[str]) -> None:
        def remove(store: Any) -> None:
            if not self._folder:
                store.delete(keys)
                return
            for key in keys:
                (self._folder / key).unlink(missing_ok=True)
                for folder in Path(key).parents[:-2]:
                    if (path := self._folder / folder).is_dir() and not any(path.iterdir()):
                        path.rmdir()

        if keys:
            await self._call(remove)

    def _put(self, store: Any, key: str, content: bytes | IO[bytes], **options: object) -> None:
        store.put(key, content, **options)
        if self._folder:
            # obstore does not sync what it writes to a folder.
            for path in (Path(key), *Path(key).parents):
                durable.fsync_path(self._folder / path)

    async def _call(self, action: Callable[[Any], T], needs: str | None = None) -> T:
        def run() -> T:
            from obstore.exceptions import BaseError, NotFoundError

            try:
                return action(self._open())
            except (BaseError, OSError, ValueError) as error:
                if needs and isinstance(error, FileNotFoundError | NotFoundError):
                    raise Damaged(f"{self.url}/{needs} is missing") from None
                self._store = None  # The next try reads the keys again: they may be rotated.
                cause = explain(error) if isinstance(error, OSError) else str(error)
                cause = " ".join(cause.partition("\n\nDebug source")[0].split())
                cause = _REQUEST_DETAILS.sub("", cause)[:_MAX_MESSAGE]
                raise Unreachable(f"cannot use {self.url}: {cause}") from None

        return await trio.to_thread.run_sync(run, abandon_on_cancel=True, limiter=self._threads)

    def _open(self) -> Any:
        from obstore.store import LocalStore, S3Store

        _limit_kept_memory()
        if self._folder:
            self.check_settings()
            self._folder.mkdir(mode=0o700, exist_ok=True)
            return LocalStore(self._folder)
        if (store := self._store) is None:
            name, _, prefix = self.url.removeprefix("s3://").partition("/")
            settings: Any = s3_settings(self._config)
            store = self._store = S3Store(
                name,
                prefix=prefix,
                config=settings,
                client_options={"timeout": REQUEST_TIMEOUT, "allow_http": True},
                retry_config={"max_retries": 2, "retry_timeout": REQUEST_TIMEOUT / 2},
            )
        return store


def _parts(store: Any, key: str, size: int) -> Iterator[bytes]:
    """An object's parts in order. The next ones are fetched while the caller saves one."""
    with ThreadPoolExecutor(_PARTS_AT_ONCE) as threads:
        coming: deque[Future[bytes]] = deque()
        for start in range(0, size, _PART_BYTES):
            end = min(start + _PART_BYTES, size)
            coming.append(threads.submit(store.get_range, key, start=start, end=end))
            if len(coming) == _PARTS_AT_ONCE:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
