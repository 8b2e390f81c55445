"""Where things are in a data folder. pcx's own files stay under `.pcx`, out of PocketBase's way."""

from pathlib import Path

DATABASE = "data.db"
STORAGE = "storage"
LOCK_MARKER = "maintenance.json"
PRIVATE = ".pcx"

# Names under PRIVATE.
SERVER_LOCK = "server.lock"
WRITERS_LOCK = "writers.lock"
BACKUP_LOCK = "backup.lock"
HOLD_MARKER = "hold"
RETAINED = "retained"
REHEARSAL = "rehearsal"
INCOMING = "incoming"
RESERVE = "reserve"
UNSETTLED = "unsettled"


def private(data_dir: Path, name: str) -> Path:
    """The path of one of pcx's own files, with the folders above it made."""
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    (data_dir / PRIVATE).mkdir(mode=0o700, exist_ok=True)
    return data_dir / PRIVATE / name


def database_files(database: Path) -> list[Path]:
    """The file and its companions. One left behind would corrupt the next database of that name."""
    return [Path(f"{database}{suffix}") for suffix in ("", "-wal", "-shm", "-journal")]
