"""The paths in a data folder. pcx's own files stay under `.pcx`, out of PocketBase's way."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

DATABASE = "data.db"
AUXILIARY = "auxiliary.db"
STORAGE = "storage"
LOCK_MARKER = "maintenance.json"
PRIVATE = ".pcx"

# Names under PRIVATE.
SERVER_LOCK = "server.lock"
WRITERS_LOCK = "writers.lock"
BACKUP_LOCK = "backup.lock"
GRANTS = "grants.db"
HOLD_MARKER = "hold"
RETAINED = "retained"
REHEARSAL = "rehearsal"
INCOMING = "incoming"
RESERVE = "reserve"
RULES_CHECKED = "rules-checked"
UNSETTLED = "unsettled"

RESERVE_BYTES = 32 * 1024


def private(data_dir: Path, name: str) -> Path:
    """Return the path of one of pcx's own files, and make the folders above it."""
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    (data_dir / PRIVATE).mkdir(mode=0o700, exist_ok=True)
    return data_dir / PRIVATE / name


def database_files(database: Path) -> list[Path]:
    """List a database and its side files. One left behind would corrupt the next database."""
    return [Path(f"{database}{suffix}") for suffix in ("", "-wal", "-shm", "-journal")]


@contextmanager
def reserve_released(data_dir: Path) -> Iterator[None]:
    """Free the disk space that was reserved for opening the database, and reserve it again after.

    Even to read, SQLite needs its `-shm` file, which it deletes when the last connection closes. A
    file of that size keeps its place meanwhile, so an idle app can be woken on a full disk.
    """
    reserve = data_dir / PRIVATE / RESERVE
    with suppress(OSError):
        reserve.unlink()
    try:
        yield
    finally:
        with suppress(OSError):
            # Zeros would take no room on a file system that compresses.
            reserve.write_bytes(os.urandom(RESERVE_BYTES))
