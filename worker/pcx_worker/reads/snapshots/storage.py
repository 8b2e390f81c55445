"""Stores snapshots: in memory while they are small, then in a private temporary folder."""

import itertools
import math
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import apsw

from pcx_worker.reads.snapshots.folder import SpillFolder
from pcx_worker.reads.sql.messages import Location, TableShape
from pcx_worker.reads.sql.policy import harden
from pcx_worker.store.database import Database

PAGE_BYTES = 4096
SPILL_BYTES = 512 * 1024
# Two page caches, the app's schema and prepared statements.
CONNECTION_BYTES = 3 * 1024 * 1024
WORKING_CACHE_KIB = 8 * 1024
STEPS_BETWEEN_CLOCK_CHECKS = 50_000
_BOOKKEEPING_BYTES = 4096

_keys = itertools.count()


class Storage:
    """The database of one snapshot. Its connection runs only the worker's own statements."""

    def __init__(self, db: Database, folder: SpillFolder, max_disk_bytes: int) -> None:
        self.location = Location(f"empty {next(_keys)}")
        self.disk_bytes = 0
        self.deadline = math.inf
        self._db = db
        self._folder = folder
        self.max_disk_bytes = max_disk_bytes
        self._file: Path | None = None
        self._connection: apsw.Connection | None = None
        self._file_generation = -1
        self._shadowed: dict[str, TableShape] = {}

    @property
    def spilled(self) -> bool:
        return self._file is not None

    @property
    def file(self) -> Path | None:
        return self._file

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
            if self._shadowed.get(table.name) != table:
                self._connection.execute(table.shadowing_view(), can_cache=False)
                self._shadowed[table.name] = table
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
        self.take(self._folder.new_file(self.location.image))

    def take(self, file: Path) -> None:
        """Makes a file in the folder this storage's content."""
        self._file, self.disk_bytes = file, file.stat().st_size
        self.location = Location(str(next(_keys)), os.fsencode(file))

    def copy_from(self, other: "Storage") -> None:
        assert other.file
        self._file = self._folder.new_file(b"")
        shutil.copyfile(other.file, self._file)
        self.take(self._file)

    def give_up(self) -> None:
        """Forgets the file without deleting it."""
        self._file = None
        self.clear()

    @contextmanager
    def working(self) -> Iterator[None]:
        """Lends the connection a larger cache, so that a refresh writes few pages twice."""
        connection = self.connect()
        if self._file:
            connection.execute(f"PRAGMA copy.cache_size = -{WORKING_CACHE_KIB}")
        yield
        if self._file:
            connection.execute("PRAGMA copy.cache_size = -2000")

    def disconnect(self) -> None:
        if self._connection:
            self._connection.close(force=True)
        self._connection = None
        self._shadowed = {}

    def clear(self) -> None:
        self.disconnect()
        if self._file:
            # An idle runner may have it open, which would keep its rows on the disk.
            with suppress(FileNotFoundError):
                os.truncate(self._file, 0)
                self._file.unlink()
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
            room = min(SPILL_BYTES, self.max_disk_bytes) // PAGE_BYTES
            # No journal: a snapshot whose refresh fails is thrown away.
            connection.execute(
                f"""
                PRAGMA main.cache_size = -256;
                PRAGMA copy.journal_mode = OFF;
                PRAGMA copy.synchronous = OFF;
                PRAGMA copy.secure_delete = ON;
                {"" if self._file else f"PRAGMA copy.max_page_count = {room};"}
                """,
                can_cache=False,
            ).fetchall()
        except BaseException:
            connection.close(force=True)
            raise
        harden(connection)
        connection.set_progress_handler(
            lambda: time.monotonic() > self.deadline, STEPS_BETWEEN_CLOCK_CHECKS
        )
        return connection
