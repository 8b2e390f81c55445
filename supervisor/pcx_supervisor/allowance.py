"""How long work on an app's data may take. Generous, since cutting off sound work is worse."""

from pathlib import Path

from pcx_supervisor.config.model import AppConfig

_SLOWEST_BYTES_PER_SECOND = 1_000_000
# Each stored file is synced by itself, and so are its folders.
_SLOWEST_FILES_PER_SECOND = 10
# One sync of a large file, or a wait for the maintenance lock, can outlast a start.
_STARTS_OF_PATIENCE = 5


def database_bytes(folder: Path) -> int:
    """Of a data folder or a backup. 0 if it has no database."""
    file = folder / "data.db"
    return file.stat().st_size if file.is_file() else 0


def work_seconds(app: AppConfig, more_bytes: int = 0, files: int = 0) -> float:
    """For copying and migrating the app's database, and whatever a backup brings with it."""
    size = database_bytes(app.data_dir) + more_bytes
    return app.start_timeout + size / _SLOWEST_BYTES_PER_SECOND + files / _SLOWEST_FILES_PER_SECOND


def patience_seconds(app: AppConfig) -> float:
    """For a command that shows no sign of life, or has next to nothing to do."""
    return work_seconds(app) + (_STARTS_OF_PATIENCE - 1) * app.start_timeout
