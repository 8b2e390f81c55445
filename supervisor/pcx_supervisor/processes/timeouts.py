"""Timeouts for work on an app's data. They are generous, so that sound work is not cut off."""

from pathlib import Path

from pcx_supervisor.config.model import AppConfig

_SLOWEST_BYTES_PER_SECOND = 1_000_000
# Each stored file is synced by itself, and so are its folders.
_SLOWEST_FILES_PER_SECOND = 10
# One sync of a large file, or a wait for the maintenance lock, can outlast a start.
_START_TIMEOUT_MULTIPLIER = 5


def database_bytes(folder: Path) -> int:
    """Returns the size of the database in a data folder or a backup, or 0 if there is none."""
    file = folder / "data.db"
    return file.stat().st_size if file.is_file() else 0


def work_timeout(app: AppConfig, more_bytes: int = 0, files: int = 0) -> float:
    """Returns the seconds allowed to copy and migrate the database, plus a backup's contents."""
    size = database_bytes(app.data_dir) + more_bytes
    return app.start_timeout + size / _SLOWEST_BYTES_PER_SECOND + files / _SLOWEST_FILES_PER_SECOND


def stall_timeout(app: AppConfig) -> float:
    """Returns the seconds allowed to a command that makes no progress, or has little to do."""
    return work_timeout(app) + (_START_TIMEOUT_MULTIPLIER - 1) * app.start_timeout
