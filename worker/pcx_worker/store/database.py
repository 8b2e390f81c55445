"""One SQLite file: a single leased write connection and a pool of read-only ones."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import apsw

from pcx_worker.activity import Activity
from pcx_worker.errors import OperationError
from pcx_worker.store.durability import WalSync
from pcx_worker.store.gate import WriteGate
from pcx_worker.store.transaction import Observer, Transaction
from pcx_worker.tracing import span

BUSY_SECONDS = 10.0
IDLE_READERS = 8
# A WAL that a long read let grow is cut back to this size at the next checkpoint.
WAL_SIZE_LIMIT = 64 * 1024 * 1024


class _ThreadState(threading.local):
    transaction: Transaction | None = None


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.gate = WriteGate()
        self.epoch = 0
        """Grows when another process has committed, or the file was swapped. See `poll`."""
        self.file_generation = 0
        """Grows when `path` names another file; holders of connections then reopen them."""
        self._thread = _ThreadState()
        self._observers: list[Observer] = []
        self._readers: list[apsw.Connection] = []
        self._lease = threading.Lock()
        # Held while the writer is between states, so that `poll` can borrow it when it is idle.
        self._boundary = threading.Lock()
        self._writing = False
        self._writer = _open_writer(path)
        self._data_version = self._read_data_version()
        self._wal = WalSync(path)

    @property
    def current(self) -> Transaction | None:
        """The calling thread's open transaction."""
        return self._thread.transaction

    def observe(self, observer: Observer) -> None:
        with self._lease:
            self._observers.append(observer)

    def connect_read_only(self) -> apsw.Connection:
        connection = apsw.Connection(str(self.path), flags=apsw.SQLITE_OPEN_READONLY)
        connection.set_busy_timeout(int(BUSY_SECONDS * 1000))
        return connection

    @contextmanager
    def reading(self) -> Iterator[apsw.Connection]:
        """The write connection inside a transaction, a pooled read-only one outside."""
        if transaction := self._thread.transaction:
            yield transaction.connection
            return
        try:
            connection = self._readers.pop()
        except IndexError:
            connection = self.connect_read_only()
        try:
            yield connection
        finally:
            # A half-read cursor would pin an old snapshot for the connection's next user.
            if len(self._readers) < IDLE_READERS and not connection.txn_state():
                self._readers.append(connection)
            else:
                connection.close(force=True)

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Lease the write connection. A nested call joins the thread's open transaction."""
        if joined := self._thread.transaction:
            if not joined.connection.in_transaction:
                raise OperationError("the transaction was rolled back by an earlier error")
            yield joined
            return
        transaction = None
        try:
            with self.gate.passing(), self._lease, Activity("transaction"):
                transaction = self._thread.transaction = Transaction(self._writer)
                committed = False
                try:
                    self._begin()
                    yield transaction
                    ticket = self._commit()
                    committed = True
                finally:
                    self._end(committed)
        except BaseException as failure:
            if transaction:
                transaction.report(failure)
            raise
        with span("commit"):
            self._wal.wait(ticket)
        transaction.report(None)

    def poll(self) -> int:
        """Notice commits of other processes, and return `epoch`."""
        with self._boundary:
            # While we hold SQLite's write lock nobody else can commit.
            if not self._writing:
                self._notice_outside_commits()
            return self.epoch

    def close(self) -> None:
        with self._lease, self._boundary:
            while self._readers:
                self._readers.pop().close(force=True)
            self._wal.close()
            self._writer.close(force=True)

    def _begin(self) -> None:
        # SQLite's own busy handler would sleep with the boundary held, and stall every reader.
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                with self._boundary:
                    self._writer.execute("BEGIN IMMEDIATE")
                    self._writing = True
                    self._notice_outside_commits()
                break
            except apsw.BusyError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.005)
        for observer in self._observers:
            observer.began(self._writer)

    def _commit(self) -> int:
        if not self._writer.in_transaction:
            raise OperationError("the transaction was rolled back by an earlier error")
        for observer in self._observers:
            observer.committing(self._writer)
        with self._boundary:
            self._writer.execute("COMMIT")
            self._writing = False
        return self._wal.note_commit()

    def _end(self, committed: bool) -> None:
        self._thread.transaction = None
        if not committed:
            with self._boundary:
                self._writing = False
                if self._writer.in_transaction:
                    self._writer.execute("ROLLBACK")
        for observer in self._observers:
            observer.ended(self._writer, committed)

    def _notice_outside_commits(self) -> None:
        try:
            version = self._read_data_version()
        except apsw.BusyError:
            version = -1
        if version != self._data_version or version < 0:
            self._data_version = version
            self.epoch += 1

    def _read_data_version(self) -> int:
        version: int = self._writer.execute("PRAGMA data_version").get
        return version


def _open_writer(path: Path) -> apsw.Connection:
    connection = apsw.Connection(str(path))
    connection.set_busy_timeout(int(BUSY_SECONDS * 1000))
    connection.execute(
        f"""
        PRAGMA journal_mode = WAL;
        PRAGMA synchronous = NORMAL;
        PRAGMA journal_size_limit = {WAL_SIZE_LIMIT};
        PRAGMA foreign_keys = ON;
        SELECT count(*) FROM sqlite_schema;
        """
    ).fetchall()
    connection.set_busy_timeout(0)
    return connection
