"""Copies, checks and replaces database files."""

import hashlib
import shutil
from contextlib import closing
from pathlib import Path

import apsw

from pcx_worker.errors import CommandError
from pcx_worker.store.database import BUSY_SECONDS
from pcx_worker.store.durability import sync_directory, sync_file
from pcx_worker.store.errors import DAMAGE, is_disk_full
from pcx_worker.store.paths import database_files


def connect(path: Path, *, writable: bool = False) -> "closing[apsw.Connection]":
    if not path.is_file():
        raise CommandError(f"there is no database at {path}", "missing_database")
    flags = apsw.SQLITE_OPEN_READWRITE if writable else apsw.SQLITE_OPEN_READONLY
    connection = apsw.Connection(str(path), flags=flags)
    connection.set_busy_timeout(int(BUSY_SECONDS * 1000))
    return closing(connection)


def copy_online(database: Path, target: Path) -> None:
    """Copy one consistent state while others go on writing."""
    # To SQLite, a file that was cut to nothing is a sound database.
    if database.is_file() and not database.stat().st_size:
        raise CommandError(
            f"the database {database} is empty; restore a backup", "missing_database"
        )
    with connect(database) as source, closing(apsw.Connection(str(target))) as copy:
        copy.execute("PRAGMA journal_mode = OFF").fetchall()
        # One step: between steps, any commit would make the copy start again.
        try:
            with copy.backup("main", source, "main") as backup:
                backup.step(-1)
        except DAMAGE as error:
            raise CommandError(f"the database {database} is damaged: {error}") from error
    _make_standalone(target)


def copy_held(database: Path, target: Path) -> bool:
    """Copy the files themselves, twice as fast as `copy_online`, but with all writers kept out.

    This process must not have the database open: closing a file drops its locks on it.
    Returns False if the source is too damaged to open; its bytes are copied all the same.
    """
    with connect(database, writable=True) as source:
        try:
            # Keeps out writers that know nothing of the hold, such as the sqlite3 shell.
            source.execute("BEGIN IMMEDIATE")
            readable = True
        except DAMAGE:
            readable = False
        # Taking the log along needs no checkpoint, which a long read could block.
        if (log := Path(f"{database}-wal")).exists():
            copy_durably(log, Path(f"{target}-wal"))
        copy_durably(database, target)
    try:
        if readable:
            _make_standalone(target)
    except DAMAGE:
        return False
    return readable


def check_integrity(path: Path, subject: str) -> None:
    try:
        with connect(path) as connection:
            problems = [row[0] for row in connection.execute("PRAGMA integrity_check(3)")]
    except DAMAGE as error:
        problems = [str(error)]
    if problems != ["ok"]:
        found = "; ".join(problems).replace("\n", " ")
        raise CommandError(f"{subject} fails SQLite's integrity check: {found}")


def put_in_place(staged: Path, database: Path) -> None:
    """Make `staged`, on the same file system, the database. No writer may have that open."""
    for companion in database_files(database)[1:]:
        companion.unlink(missing_ok=True)
    sync_directory(database.parent)
    staged.replace(database)
    sync_directory(database.parent)


def put_back(copy: Path, database: Path) -> None:
    """Replace the database with a duplicate of `copy`. Safe to repeat after a crash."""
    staged = database.with_name(f".{database.name}.undo")
    try:
        copy_durably(copy, staged)
    except OSError as error:
        if not is_disk_full(error):
            raise
        # What filled the disk is most likely the very migration being undone.
        remove_database(database)
        copy_durably(copy, staged)
    put_in_place(staged, database)
    if (log := Path(f"{copy}-wal")).exists():
        copy_durably(log, Path(f"{database}-wal"))


def remove_database(database: Path) -> None:
    for path in reversed(database_files(database)):
        path.unlink(missing_ok=True)


def copy_durably(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    sync_path(target)


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _make_standalone(copy: Path) -> None:
    """Take the copy out of WAL mode, so that it is one file and opens in a read-only folder."""
    with connect(copy, writable=True) as connection:
        connection.execute("PRAGMA journal_mode = DELETE").fetchall()
    sync_path(copy)
    sync_directory(copy.parent)


def sync_path(path: Path) -> None:
    with path.open("r+b") as file:
        sync_file(file.fileno())
