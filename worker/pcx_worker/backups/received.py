"""Checks a copy that the supervisor has downloaded, and compares it with the live database."""

import hashlib
import http.client
import json
import marshal
import os
import shutil
import socket
from contextlib import closing
from pathlib import Path

import apsw
import msgspec

from pcx_worker.backups import contents, copies
from pcx_worker.backups.catalog import FILE_LIST, StoredFile
from pcx_worker.backups.making import seal
from pcx_worker.errors import CommandError
from pcx_worker.log import log
from pcx_worker.store import paths
from pcx_worker.store.durability import sync_directory
from pcx_worker.store.errors import DAMAGE
from pcx_worker.store.process_locks import ServerLock
from pcx_worker.store.sql import quote

# The app's writes wait for Litestream's answer, and fail after ten seconds.
SYNC_SECONDS = 4.0
_SYNC_TRIES = 3


class Received:
    """A folder with a database, stored files and their list, but no manifest."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._database = folder / paths.DATABASE
        listed = (folder / FILE_LIST).read_bytes()
        self.files = msgspec.json.decode(listed, type=dict[str, StoredFile])

    def check(self, *, strict: bool) -> None:
        """Check the databases. Unless `strict`, damaged grants are dropped to save the rest."""
        _check(self._database)
        if (grants := self._folder / paths.GRANTS).exists():
            try:
                _check(grants)
            except CommandError as error:
                if strict:
                    raise
                log.warning("the grants are not recovered", error=str(error))
                copies.remove_database(grants)

    def missing_files(self) -> list[str]:
        """List the files that records name and the copy lacks, unless they are kept in S3."""
        if contents.bucket_of(self._database):
            return []
        return sorted(contents.lacking_files(self._database, self.files))

    def migrations(self) -> list[str]:
        return sorted(contents.applied_migrations(self._database))

    def replace_grants(self, data_dir: Path) -> None:
        with ServerLock(data_dir).claimed():
            grants = paths.private(data_dir, paths.GRANTS)
            if (copy := self._folder / paths.GRANTS).exists():
                copies.put_back(copy, grants)
            else:
                copies.remove_database(grants)

    def checksums(self) -> tuple[dict[str, str], int]:
        with copies.connect(self._database) as connection:
            return _checksums(connection)

    def seal(self, taken: float) -> None:
        """Make the folder a backup, which `restore` can install over other data."""
        seal(self._folder, self.files, taken=taken, kind="offsite", release="", whole=False)

    def install(self, data_dir: Path) -> None:
        """Move the copy into a data folder that has no database. The database goes last."""
        with ServerLock(data_dir).claimed():
            database, storage = data_dir / paths.DATABASE, data_dir / paths.STORAGE
            if database.is_file() and database.stat().st_size:
                raise CommandError(f"{data_dir} has a database already")
            for name in self.files:
                _move(self._folder / paths.STORAGE / name, storage / name)
            for folder, _, _ in os.walk(storage):
                sync_directory(Path(folder))
            staged = data_dir / f".{paths.DATABASE}.received"
            _move(self._database, staged)
            copies.put_in_place(staged, database)


def live_checksums(database: Path, control: Path) -> tuple[int, dict[str, str]]:
    """Return a transaction of Litestream's, and the checksum of each table at exactly that point.

    Writes are kept out only while Litestream syncs. A read that began then does the rest.
    """
    os.chdir(control.parent)  # A socket's full path may be too long.
    for tries_left in reversed(range(_SYNC_TRIES)):
        _sync(database, control.name, None)  # This leaves little for the sync that blocks writes.
        with copies.connect(database, writable=True) as writer, copies.connect(database) as reader:
            writer.execute("BEGIN IMMEDIATE")
            try:
                reader.execute("BEGIN; SELECT count(*) FROM sqlite_schema").fetchall()
                txid = _sync(database, control.name, SYNC_SECONDS)
            except (CommandError, TimeoutError):
                if tries_left:
                    continue
                raise
            finally:
                writer.execute("ROLLBACK")
            return txid, _checksums(reader)[0]
    raise AssertionError


def _check(database: Path) -> None:
    """Make a database a single file, and run the integrity check on it."""
    try:
        with copies.connect(database, writable=True) as connection:
            connection.execute("PRAGMA journal_mode = DELETE").fetchall()
        copies.check_integrity(database, f"its {database.name}")
    except (CommandError, *DAMAGE) as error:
        raise CommandError(str(error), "damaged") from error


def _sync(database: Path, control: str, seconds: float | None) -> int:
    with closing(http.client.HTTPConnection("litestream")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(seconds)
        connection.sock.connect(control)
        # With `wait` or `timeout`, Litestream's read lock could end with this request.
        connection.request("POST", "/sync", json.dumps({"path": str(database)}))
        with connection.getresponse() as answer:
            body = answer.read().decode(errors="replace")
    if answer.status != 200:
        raise CommandError(f"Litestream failed: {body.strip()}")
    return int(json.loads(body)["txid"])


def _checksums(connection: apsw.Connection) -> tuple[dict[str, str], int]:
    """Return a checksum of each table's rows, and the number of rows."""
    stored = "SELECT name FROM sqlite_schema WHERE type = 'table' AND rootpage"
    found, rows = {}, 0
    for table in ["sqlite_schema", *(str(name) for (name,) in connection.execute(stored))]:
        names = connection.execute("SELECT name FROM pragma_table_info(?)", (table,)).fetchall()
        # As bytes, since text need not be valid UTF-8.
        columns = ", ".join(f"CAST({quote(str(name))} AS BLOB)" for (name,) in names)
        digest = hashlib.sha256()
        for row in connection.execute(f"SELECT {columns} FROM {quote(table)} NOT INDEXED"):
            digest.update(marshal.dumps(row, 2))  # Later versions depend on objects' identity.
            rows += 1
        found[table] = digest.hexdigest()
    return found, rows


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)
    copies.sync_path(target)
