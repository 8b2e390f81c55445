"""Checks, before an operation starts, that the disk has room for it."""

import shutil
from collections import Counter
from pathlib import Path

from pcx_worker.errors import CommandError
from pcx_worker.store.paths import database_files

# Left over for the running app's own writes.
HEADROOM_BYTES = 16 * 1024 * 1024


def database_bytes(database: Path) -> int:
    return sum(size_of(path) for path in database_files(database))


def size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def require_space(*needs: tuple[Path, int]) -> None:
    """Raise unless each folder has room for its bytes. Needs on one file system add up."""
    totals: Counter[int] = Counter()
    for folder, size in needs:
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        device = existing.stat().st_dev
        totals[device] += size
        needed, free = totals[device] + HEADROOM_BYTES, shutil.disk_usage(existing).free
        if needed > free:
            raise CommandError(
                f"not enough disk space at {folder}: this needs {megabytes(needed)} "
                f"and {megabytes(free)} is free"
            )


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
