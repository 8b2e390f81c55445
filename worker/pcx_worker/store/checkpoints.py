"""Keeping the write-ahead log short.

SQLite's own checkpoints never wait, and the log starts again from its beginning only at a moment
when no reader is using it. While reads overlap and writes go on, that moment never comes and the
log grows until the disk is full. So past a limit, writes pause briefly to let the readers of the
log finish; those that begin once it has been copied back do not need it. Reads never pause.
"""

import time
from collections.abc import Callable
from contextlib import suppress

import apsw

WAL_SIZE_LIMIT = 64 * 1024 * 1024
# A reader that outlasts this, such as a backup, is left alone until the log has grown again.
PAUSE_SECONDS = 1.0
RETRY_SECONDS = 0.01


class WalLimit:
    def __init__(self) -> None:
        self._threshold = WAL_SIZE_LIMIT

    def enforce(self, size: int, truncate: Callable[[], object]) -> None:
        """Call between transactions. `truncate` raises BusyError while the log has readers."""
        if size <= WAL_SIZE_LIMIT:
            self._threshold = WAL_SIZE_LIMIT
        if size <= self._threshold:
            return
        self._threshold = size + WAL_SIZE_LIMIT
        deadline = time.monotonic() + PAUSE_SECONDS
        # The last commit stands whatever happens here, so no error may reach its request.
        with suppress(apsw.Error):
            while time.monotonic() < deadline:
                try:
                    truncate()
                except apsw.BusyError:
                    time.sleep(RETRY_SECONDS)
                else:
                    self._threshold = WAL_SIZE_LIMIT
                    return
