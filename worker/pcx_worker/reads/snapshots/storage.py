"""Stores snapshots: in memory while they are small, then in a private temporary folder."""

import fcntl
import hashlib
import itertools
import math
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import apsw

from pcx_worker.reads.sql.messages import Location, TableShape
from pcx_worker.reads.sql.policy import harden
from pcx_worker.store.database import Database

PAGE_BYTES = 4096
SPILL_BYTES = 512 * 1024
# Two page caches, the app's schema and prepared statements.
CONNECTION_BYTES = 3 * 1024 * 1024
STEPS_BETWEEN_CLOCK_CHECKS = 50_000
_BOOKKEEPING_BYTES = 4096

_keys = itertools.count()
PREFIX = "pocketcontext-snapshot-pcx-"


class SpillFolder:
    """The temporary folder for snapshots that outgrow memory.

    Its owner holds a lock on it, so a folder that can be locked was left by a crash.
    """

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


class Storage:
    """The database of one snapshot. Its connection runs only the worker's own statements."""

    def __init__(self, db: Database, folder: SpillFolder, max_disk_bytes: int) -> None:
        self.location = Location(f"empty {next(_keys)}")
        self.disk_bytes = 0
        self.deadline = math.inf
        self._db = db
        self._folder = folder
        self._max_disk_bytes = max_disk_bytes
        self._file: Path | None = None
        self._connection: apsw.Connection | None = None
        self._file_generation = -1
        self._shadowed: set[str] = set()

    @property
    def spilled(self) -> bool:
        return self._file is not None

    @property
    def connected(self) -> bool:
        return self._connection is not None

    @property
    def memory_bytes(self) -> int:
        open_bytes = CONNECTION_BYTES if self._connection else 0
        return _BOOKKEEPING_BYTES + len(self.location.image) + open_bytes

    @property
    def lost(self) -> bool:
        return (file := self._file) is not None and not file.exists()

    def connect(self, filters_read: Iterable[TableShape] = ()) -> apsw.Connection:
        if self._connection is None or self._file_generation != self._db.file_generation:
            self.disconnect()
            self._file_generation = self._db.file_generation
            self._connection = self._open()
        for table in filters_read:
            # Filters then see just the configured columns, as they did when they were checked.
            if table.name not in self._shadowed:
                self._connection.execute(table.shadowing_view(), can_cache=False)
                self._shadowed.add(table.name)
        return self._connection

    def publish(self, *, reshaped: bool) -> None:
        """Makes the content visible to SQL runners. Call it after a commit that changed it."""
        assert self._connection
        if self._file is None:
            image = self._connection.serialize("copy")
            self.location = Location(str(next(_keys)), image=image)
            return
        self.disk_bytes = os.stat(self.location.path).st_size  # noqa: PTH116
        if reshaped:
            self.location = Location(str(next(_keys)), self.location.path)

    def spill(self) -> None:
        """Moves the last published content from memory to a file."""
        self.disconnect()
        self._file = self._folder.new_file(self.location.image)
        self.disk_bytes = len(self.location.image)
        self.location = Location(str(next(_keys)), os.fsencode(self._file))

    def disconnect(self) -> None:
        if self._connection:
            self._connection.close(force=True)
        self._connection = None
        self._shadowed = set()

    def clear(self) -> None:
        self.disconnect()
        if self._file:
            self._file.unlink(missing_ok=True)
        self._file, self.disk_bytes = None, 0
        self.location = Location(f"empty {next(_keys)}")

    def _open(self) -> apsw.Connection:
        # Opened for writing so that `copy` can be written; the URI keeps `main` read-only.
        connection = apsw.Connection(
            f"{self._db.path.absolute().as_uri()}?mode=ro",
            flags=apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_URI,
            statementcachesize=32,
        )
        try:
            connection.set_busy_timeout(1000)
            connection.execute(
                "ATTACH ? AS copy", (self._file.as_uri() if self._file else ":memory:",)
            )
            if self.location.image:
                connection.deserialize("copy", self.location.image)
            room = self._max_disk_bytes if self._file else min(SPILL_BYTES, self._max_disk_bytes)
            # No journal: a snapshot whose refresh fails is thrown away.
            connection.execute(
                f"""
                PRAGMA main.cache_size = -256;
                PRAGMA copy.journal_mode = OFF;
                PRAGMA copy.synchronous = OFF;
                PRAGMA copy.max_page_count = {room // PAGE_BYTES};
                """,
                can_cache=False,
            ).fetchall()
        except BaseException:
            connection.close(force=True)
            raise
        harden(connection)
        connection.create_scalar_function("toggle_digest", _toggle_digest, deterministic=True)
        connection.set_progress_handler(
            lambda: time.monotonic() > self.deadline, STEPS_BETWEEN_CLOCK_CHECKS
        )
        return connection


def _toggle_digest(*arguments: object) -> bytes:
    """Add a row to a digest of a set of rows, or take it out again."""
    digest, *row = arguments
    assert isinstance(digest, bytes)
    toggled = int.from_bytes(digest) ^ int.from_bytes(hashlib.sha256(repr(row).encode()).digest())
    return toggled.to_bytes(32)
