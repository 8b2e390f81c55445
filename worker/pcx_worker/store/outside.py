"""Tells harmless commits of other processes from those that may have changed anything.

SQLite's `data_version` says only that something happened, and a checkpoint moves it too. The
header of the `-shm` file counts commits exactly. Litestream adds one to `_litestream_seq` in each
of its commits, and a pcx command adds a note of its changed rows to each of its own. When these
and our own commits add up to the header's count, nobody else has written.
"""

import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import apsw
import msgspec

NOTES = "_pcx_command_notes_v1"
KEPT_NOTES = 1000
MAX_NOTED_ROWS = 10_000
# A file's times come from a clock that ticks at least this often.
CLOCK_TICK_SECONDS = 0.02

# The layout is that of https://sqlite.org/walformat.html. The file starts with two equal headers.
_HEADER_BYTES = 48
_COMMITS, _FRAMES, _LOG_IDENTITY = slice(8, 12), slice(16, 20), slice(16, 40)
_ATTEMPTS = 3

ChangedRows = dict[str, set[int]]
"""The rowids that a commit changed, by the table's name in lower case."""

_mutex = threading.Lock()
_descriptors: list[int] = []


class _Counts(NamedTuple):
    commits: int
    litestream: int
    last_note: int


class CommitLedger:
    """Accounts for each commit to one database. Its caller holds the connection for each call."""

    def __init__(self, path: Path, connection: apsw.Connection) -> None:
        self._path = path
        self._descriptor = _shared_memory(path)
        self._counts: _Counts | None = None
        self.explain(connection)

    def count_own_commit(self) -> None:
        if self._counts:
            self._counts = self._counts._replace(commits=self._counts.commits + 1)

    def explain(self, connection: apsw.Connection) -> list[ChangedRows] | None:
        """What commands changed since the last call, or None if anything else may have written."""
        before, self._counts = self._counts, None
        for _ in range(_ATTEMPTS):
            header = self._header()
            try:
                litestream, last_note, notes = _read_counters(connection, before)
            except (apsw.Error, msgspec.DecodeError):
                return None
            if header and header == self._header():
                commits = int.from_bytes(header[_COMMITS], sys.byteorder)
                self._counts = _Counts(commits, litestream, last_note)
                if before is None or litestream < before.litestream:
                    return None
                known = litestream - before.litestream + len(notes)
                return notes if commits - before.commits == known else None
        return None

    def stamp(self) -> str:
        """A text that no other content of the database will have, or "" if there is none."""
        if not (header := self._header()):
            return ""
        if any(header[_FRAMES]):
            # The log's random salt, its length and its checksum.
            return header[_LOG_IDENTITY].hex()
        status = self._path.stat()
        if not status.st_ctime_ns % 10**9:
            return ""
        # A write within the same tick would leave the times as they are.
        if time.time() - status.st_ctime < CLOCK_TICK_SECONDS:
            time.sleep(CLOCK_TICK_SECONDS)
        return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"

    def _header(self) -> bytes:
        if self._descriptor is None:
            return b""
        both = os.pread(self._descriptor, 2 * _HEADER_BYTES, 0)
        return both[:_HEADER_BYTES] if both[:_HEADER_BYTES] == both[_HEADER_BYTES:] else b""


class CommandNotes:
    """Observes a command's transactions, and notes their changed rows for a running server."""

    def __init__(self) -> None:
        self._rows: ChangedRows = {}
        self._schema_version: int | None = None

    def began(self, connection: apsw.Connection) -> None:
        self._rows, self._schema_version = {}, None
        if connection.table_exists("main", NOTES):
            self._schema_version = connection.execute("PRAGMA schema_version").get
            connection.preupdate_hook(self._row_changing, id=self)
            expire_statements(connection)

    def committing(self, connection: apsw.Connection) -> None:
        # A commit with no note counts as one that may have changed anything.
        if (
            0 < sum(map(len, self._rows.values())) <= MAX_NOTED_ROWS
            and connection.execute("PRAGMA schema_version").get == self._schema_version
        ):
            connection.execute(
                f"INSERT INTO {NOTES} (rows) VALUES (?);"
                f"DELETE FROM {NOTES} WHERE id <= last_insert_rowid() - {KEPT_NOTES}",
                (msgspec.json.encode(self._rows).decode(),),
            )

    def ended(self, connection: apsw.Connection, committed: bool) -> None:
        return

    def _row_changing(self, change: apsw.PreUpdate) -> None:
        rowids = self._rows.setdefault(change.table_name.lower(), set())
        if len(rowids) <= MAX_NOTED_ROWS:
            add_rowids(rowids, change)


def ask_for_notes(connection: apsw.Connection) -> None:
    """Creates the table whose presence makes commands note their changes."""
    connection.execute(f"CREATE TABLE IF NOT EXISTS {NOTES} (id INTEGER PRIMARY KEY, rows TEXT)")


def add_rowids(rowids: set[int], change: apsw.PreUpdate) -> None:
    if change.opcode != apsw.SQLITE_INSERT:
        rowids.add(change.rowid)
    if change.opcode != apsw.SQLITE_DELETE:
        rowids.add(change.rowid_new)


def expire_statements(connection: apsw.Connection) -> None:
    """Call after setting a pre-update hook: a DELETE that was prepared without it skips it."""
    authorizer, connection.authorizer = connection.authorizer, lambda *_: apsw.SQLITE_OK
    connection.authorizer = authorizer


def close_unused_descriptors() -> None:
    """Closes our descriptors of the `-shm` files that SQLite has deleted.

    Closing any descriptor of a file that is still in use would drop this process's locks on it.
    """
    with _mutex:
        for descriptor in [each for each in _descriptors if not os.fstat(each).st_nlink]:
            _descriptors.remove(descriptor)
            os.close(descriptor)


def _shared_memory(database: Path) -> int | None:
    path = f"{database.resolve()}-shm"
    with _mutex, suppress(FileNotFoundError):
        status = Path(path).stat()
        for descriptor in _descriptors:
            if os.path.samestat(os.fstat(descriptor), status):
                return descriptor
        _descriptors.append(os.open(path, os.O_RDONLY | os.O_CLOEXEC))
        return _descriptors[-1]
    return None


def _read_counters(
    connection: apsw.Connection, before: _Counts | None
) -> tuple[int, int, list[ChangedRows]]:
    tables = connection.execute(
        f"SELECT name FROM sqlite_schema WHERE name IN ('_litestream_seq', '{NOTES}')"
    ).fetchall()
    litestream = last_note = 0
    notes = []
    if ("_litestream_seq",) in tables:
        litestream = int(connection.execute("SELECT total(seq) FROM _litestream_seq").get)
    if (NOTES,) in tables:
        last_note = connection.execute(f"SELECT ifnull(max(id), 0) FROM {NOTES}").get
        since = before.last_note if before else last_note
        rows = connection.execute(f"SELECT CAST(rows AS BLOB) FROM {NOTES} WHERE id > ?", (since,))
        notes = [msgspec.json.decode(text or b"", type=ChangedRows) for (text,) in rows]
    return litestream, last_note, notes
