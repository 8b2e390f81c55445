"""Keeping the write-ahead log short.

SQLite would copy the log back inside COMMIT, on the write connection, which every request borrows
to look for outside writes. Here a second connection does it, between transactions, so that no read
waits for the disk.

The log starts again from its beginning only at a moment when no reader is using it. While reads
overlap and writes go on, that moment never comes. So past a limit, writes pause briefly to let the
log's readers finish; those that begin once it has been copied back do not need it.
Litestream is a reader that never finishes. It starts the log again by itself, as soon as it can.
"""

import time
from contextlib import suppress

import apsw

from pcx_worker.log import log

# Four times SQLite's default: each checkpoint holds writes for two fsyncs.
CHECKPOINT_PAGES = 4000
WAL_SIZE_LIMIT = 64 * 1024 * 1024
# A reader that outlasts this, such as a backup, is left alone until the log has grown again.
PAUSE_SECONDS = 1.0
RETRY_SECONDS = 0.01


class Checkpointer:
    def __init__(self, writer: apsw.Connection) -> None:
        self._connection = apsw.Connection(writer.filename, flags=apsw.SQLITE_OPEN_READWRITE)
        try:
            self._connection.set_busy_timeout(int(PAUSE_SECONDS * 1000))
            self._page_bytes: int = self._connection.execute(
                "PRAGMA checkpoint_fullfsync = ON; PRAGMA page_size"
            ).get
            self._connection.execute("PRAGMA schema_version").fetchall()
            self._connection.set_busy_timeout(0)
        except apsw.Error:
            self.close()
            raise
        self._pages = 0
        self.commits = 0
        """The writer's commits that changed a page. SQLite counts no others."""
        self._tolerated_bytes = 0
        self._failure = ""
        writer.set_wal_hook(self._note_commit)

    def catch_up(self) -> None:
        """Checkpoint the log if it is long. Call this after a commit, before another begins."""
        pages, self._pages = self._pages, 0
        size = pages * self._page_bytes
        if 0 < size < self._tolerated_bytes:
            self._tolerated_bytes = 0
        if size > self._tolerated_bytes + WAL_SIZE_LIMIT:
            self._tolerated_bytes = size
            self._empty_log(size)
        elif pages >= CHECKPOINT_PAGES:
            self._checkpoint(apsw.SQLITE_CHECKPOINT_PASSIVE)

    def try_to_empty(self) -> None:
        self._checkpoint(apsw.SQLITE_CHECKPOINT_TRUNCATE)

    def close(self) -> None:
        self._connection.close(force=True)

    def _empty_log(self, size: int) -> None:
        deadline = time.monotonic() + PAUSE_SECONDS
        while not self._checkpoint(apsw.SQLITE_CHECKPOINT_TRUNCATE):
            if self._is_shorter_than(size):
                return
            if time.monotonic() > deadline:
                log.warning("a long read keeps the write-ahead log from being emptied", bytes=size)
                return
            time.sleep(RETRY_SECONDS)

    def _is_shorter_than(self, size: int) -> bool:
        with suppress(apsw.Error):
            pages, _ = self._connection.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_NOOP)
            return pages * self._page_bytes < size
        return False

    def _checkpoint(self, mode: int) -> bool:
        """Run a checkpoint. Returns False if another connection was in its way.

        The commit stands whatever happens here, so a failure is logged and not raised. Every
        commit tries again, and so the same failure is logged only once.
        """
        failure = ""
        try:
            self._connection.wal_checkpoint(mode=mode)
        except apsw.BusyError:
            return False
        except apsw.Error as error:
            failure = str(error)
        if failure and failure != self._failure:
            log.error("a checkpoint failed; the write-ahead log grows meanwhile", error=failure)
        elif self._failure and not failure:
            log.info("checkpoints work again")
        self._failure = failure
        return True

    def _note_commit(self, writer: apsw.Connection, schema: str, pages: int) -> int:
        if schema == "main":
            self._pages = pages
            self.commits += 1
        return apsw.SQLITE_OK
