"""Room to open the database on a full disk.

Even to read, SQLite needs its `-shm` file, which it deletes when the last connection closes. So a
file of that size keeps its place meanwhile, and an idle app can still be woken for reads.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pcx_worker.store import paths

RESERVE_BYTES = 32 * 1024


@contextmanager
def reserve_released(data_dir: Path) -> Iterator[None]:
    """Open and close the database within the block."""
    reserve = data_dir / paths.PRIVATE / paths.RESERVE
    with suppress(OSError):
        reserve.unlink()
    try:
        yield
    finally:
        with suppress(OSError):
            # Zeros would take no room on a file system that compresses.
            reserve.write_bytes(os.urandom(RESERVE_BYTES))
