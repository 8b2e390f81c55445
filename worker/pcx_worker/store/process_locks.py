"""The locks that a process takes before it touches a data folder."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pcx_worker.errors import CommandError
from pcx_worker.store import paths
from pcx_worker.store.filelock import FileLock
from pcx_worker.store.gate import DEFAULT_WAIT_SECONDS, WriteTicket, read_marker

# A worker whose supervisor has just died is gone within three seconds.
PREDECESSOR_SECONDS = 4.0
POLL_SECONDS = 0.05


class ServerLock(FileLock):
    """The lock of the one process that serves, or replaces, a data folder's database."""

    def __init__(self, data_dir: Path) -> None:
        super().__init__(paths.private(data_dir, paths.SERVER_LOCK))
        self._data_dir = data_dir

    def claim(self, seconds: float = PREDECESSOR_SECONDS) -> None:
        if not self.acquire(seconds):
            message = f"another pcx-worker is serving {self._data_dir}; stop it first"
            raise CommandError(message, "data_in_use")

    @contextmanager
    def claimed(self, seconds: float = PREDECESSOR_SECONDS) -> Iterator[None]:
        self.claim(seconds)
        try:
            yield
        finally:
            self.release()


@contextmanager
def writing(data_dir: Path, wait_ms: int | None = None) -> Iterator[None]:
    """Let a command write beside a running server, after waiting as a request would.

    Open the database only inside: an upgrade may replace the file until then.
    """
    seconds = DEFAULT_WAIT_SECONDS if wait_ms is None else wait_ms / 1000
    deadline = time.monotonic() + seconds
    lock = FileLock(paths.private(data_dir, paths.WRITERS_LOCK))
    announced = False
    try:
        # Whoever closes the gate writes its marker and then takes this lock, so one sees the other.
        while obstacle := _obstacle(data_dir) if lock.acquire(shared=True) else "busy":
            lock.release()
            if time.monotonic() >= deadline:
                raise CommandError(
                    f"the app is {obstacle}, so nothing was written; try again later"
                )
            if not announced:
                print(f"The app is {obstacle}; waiting up to {seconds:g} s.", file=sys.stderr)
                announced = True
            time.sleep(POLL_SECONDS)
        with WriteTicket("command", exempt=True):
            yield
    finally:
        lock.release()


def _obstacle(data_dir: Path) -> str:
    if read_marker(data_dir).read_only:
        return "locked for maintenance"
    return "being upgraded" if paths.private(data_dir, paths.HOLD_MARKER).exists() else ""
