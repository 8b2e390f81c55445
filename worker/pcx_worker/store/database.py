"""One SQLite file: a single leased write connection and a pool of read-only ones."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

import apsw

from pcx_worker.activity import Activity
from pcx_worker.errors import OperationError
from pcx_worker.store.checkpoints import WAL_SIZE_LIMIT, Checkpointer
from pcx_worker.store.durability import WalSync
from pcx_worker.store.errors import DurabilityError, ReadOnlyError, as_full_disk
from pcx_worker.store.gate import WriteGate
from pcx_worker.store.outside import ChangedRows, CommitLedger, close_unused_descriptors
from pcx_worker.store.transaction import Observer, Transaction
from pcx_worker.tracing import span

BUSY_SECONDS = 10.0
IDLE_READERS = 8


class _ThreadState(threading.local):
    transaction: Transaction | None = None
    reads_committed = False
    pinned: apsw.Connection | None = None


class _LentReader:
    """A context manager for a pooled connection. Every lookup pays for it: hence no generator."""

    __slots__ = ("_db", "_taken")

    def __init__(self, db: "Database") -> None:
        self._db = db

    def __enter__(self) -> apsw.Connection:
        self._taken = self._db._take_reader()
        return self._taken[1]

    def __exit__(self, *_: object) -> None:
        self._db._return_reader(*self._taken)


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.gate = WriteGate(path.parent)
        self.epoch = 0
        """A counter that grows when another process commits or the file is swapped. See `poll`."""
        self.file_generation = 0
        """A counter that grows when `path` changes. Holders of connections then reopen them."""
        self._thread = _ThreadState()
        self._observers: list[Observer] = []
        self._readers: list[tuple[int, apsw.Connection]] = []
        self.write_turn = threading.RLock()
        """Held through each transaction. Take it before a lock that a transaction may wait for."""
        self._lease = threading.Lock()
        # Held while the writer is between states, so that `poll` can borrow it when it is idle.
        self._boundary = threading.Lock()
        self._writing = False
        self._writer = _open_writer(path)
        self._data_version = self._read_data_version()
        self._ledger = CommitLedger(path, self._writer)
        self._watchers: list[Callable[[ChangedRows | None], object]] = []
        self._wal = WalSync(path)
        self._checkpointer = Checkpointer(self._writer)
        self._home = path
        self._inode = _inode_of(path)
        self.writer_activity: Activity | None = None
        """The open transaction, named after the request or job that it belongs to."""

    @property
    def current(self) -> Transaction | None:
        """The calling thread's open transaction."""
        return self._thread.transaction

    def observe(self, observer: Observer) -> None:
        with self._lease:
            self._observers.append(observer)

    def watch_outside(self, watcher: Callable[[ChangedRows | None], object]) -> None:
        """Report from `poll` the rows that other processes change, or None for any rows."""
        self.poll()
        with self._boundary:
            self._watchers.append(watcher)

    def stamp(self, *, closing: bool = False) -> str:
        """A text that stays the same, also across processes, only while the content does.

        It is "" if there is none. With `closing`, it also outlasts `close`.
        """
        with self._lease:
            if closing and not self._writer.readonly("main"):
                self._checkpointer.try_to_empty()
            return self._ledger.stamp() if self.path == self._home else ""

    def size(self) -> int:
        """The bytes of the database, with what is still in its log."""
        with self.reading() as connection:
            size: int = connection.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).get
        return size

    def connect_read_only(self) -> apsw.Connection:
        return _open_reader(self.path)

    def reading(self) -> AbstractContextManager[apsw.Connection]:
        """Lend a connection: the writer inside a transaction, and a read-only one outside."""
        if (transaction := self._thread.transaction) and not self._thread.reads_committed:
            return nullcontext(transaction.connection)
        return _LentReader(self)

    @contextmanager
    def as_committed(self) -> Iterator[None]:
        """Hide the thread's open transaction from `reading`, within the block."""
        outer, self._thread.reads_committed = self._thread.reads_committed, True
        try:
            yield
        finally:
            self._thread.reads_committed = outer

    @contextmanager
    def pin(self) -> Iterator[apsw.Connection]:
        """Lend a connection that goes on showing the committed state of this moment."""
        generation, connection = self._take_reader()
        try:
            connection.execute("BEGIN; SELECT 1 FROM sqlite_schema LIMIT 1").fetchall()
            yield connection
        finally:
            with suppress(apsw.Error):
                connection.execute("ROLLBACK")
            self._return_reader(generation, connection)

    @contextmanager
    def as_of(self, pinned: apsw.Connection) -> Iterator[None]:
        """Within the block, `reading_pinned` on this thread shows that state."""
        self._thread.pinned = pinned
        try:
            yield
        finally:
            self._thread.pinned = None

    def reading_pinned(self) -> AbstractContextManager[apsw.Connection]:
        """As `reading`, but of the thread's pinned state if it has one. Cache nothing from it."""
        pinned = None if self._thread.transaction else self._thread.pinned
        return nullcontext(pinned) if pinned else self.reading()

    def transaction(self) -> AbstractContextManager[Transaction]:
        """Lease the write connection. A nested call joins the thread's open transaction."""
        if joined := self._thread.transaction:
            if not joined.connection.in_transaction:
                raise OperationError("the transaction was rolled back by an earlier error")
            return nullcontext(joined)
        return self._new_transaction()

    @contextmanager
    def _new_transaction(self) -> Iterator[Transaction]:
        transaction = None
        try:
            with self.gate.passing() as ticket, self.write_turn, self._lease:
                transaction = self._thread.transaction = Transaction(self._writer)
                committed = False
                self.writer_activity = Activity(f"transaction of {ticket.name}")
                try:
                    with self.writer_activity:
                        self._begin()
                        before = self._changes() if ticket.read_only else None
                        yield transaction
                        if before and before != self._changes():
                            raise ReadOnlyError
                        wal, sequence = self._wal, self._commit()
                    committed = True
                except apsw.IOError as error:
                    raise as_full_disk(error, self._writer) from None
                finally:
                    self.writer_activity = None
                    self._end(committed)
                self._checkpointer.catch_up()
        except BaseException as failure:
            if transaction:
                transaction.report(failure)
            raise
        with span("commit"):
            wal.wait(sequence)
        transaction.report(None)

    def once_committed(self, callback: Callable[[], object]) -> None:
        """Run after the calling thread's transaction commits, or now if it has none."""
        if transaction := self._thread.transaction:
            transaction.after_commit(callback)
        else:
            callback()

    def poll(self) -> int:
        """Notice commits of other processes, and return `epoch`."""
        with self._boundary:
            # While we hold SQLite's write lock nobody else can commit.
            if not self._writing:
                self._notice_outside_commits()
            return self.epoch

    def step_aside(self, copy: Path | None) -> None:
        """Give up the write connection to another process, and read from `copy` if there is one.

        Call with the gate held and drained.
        """
        path = copy or self._home
        # It takes the writer's place only so that `poll` has something to ask.
        watcher = _open_reader(path)
        with self._lease, self._boundary:
            self._wal.close()
            self._checkpointer.close()
            self._switch(path, watcher)

    def step_back(self) -> None:
        """Undo `step_aside`."""
        writer = _open_writer(self._home)
        with self._lease, self._boundary:
            self._wal, self._checkpointer = WalSync(self._home), Checkpointer(writer)
            self._switch(self._home, writer)

    def check(self) -> None:
        """Raise unless the file can be read and commits can still be made durable."""
        if _inode_of(self.path) != self._inode:
            raise DurabilityError(f"{self.path} was deleted or replaced while it was being served")
        with self.reading() as connection:
            connection.execute("SELECT count(*) FROM sqlite_schema").fetchall()
        self._wal.check()

    def compact(self) -> bool:
        """Rewrite the file, so that no deleted text stays in it. Writes wait meanwhile.

        Returns whether the write-ahead log could be emptied too.
        """
        with self.gate.passing(), self._lease:
            with self._boundary:
                self._writing = True
            try:
                self._writer.set_busy_timeout(int(BUSY_SECONDS * 1000))
                self._writer.execute("VACUUM")
                self._wal.wait(self._wal.note_commit())
                self._writer.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
            except apsw.BusyError:
                return False
            finally:
                self._writer.set_busy_timeout(0)
                with self._boundary:
                    self._writing = False
                    self.epoch += 1
        return True

    def close(self) -> None:
        with self._lease, self._boundary:
            self._close_readers()
            self._wal.close()
            self._checkpointer.close()
            self._writer.close(force=True)
        close_unused_descriptors()

    def _switch(self, path: Path, writer: apsw.Connection) -> None:
        same_file = path == self.path and _inode_of(path) == self._inode
        version = writer.execute("PRAGMA data_version").get
        if same_file:
            self._notice_outside_commits()
        previous, self._writer, self._data_version = self._writer, writer, version
        self.path, self._inode = path, _inode_of(path)
        self.file_generation += 1
        self.epoch += 1
        self._close_readers()
        previous.close(force=True)
        if not same_file:
            self._ledger = CommitLedger(path, writer)
            self._report([None])

    def _take_reader(self) -> tuple[int, apsw.Connection]:
        generation = self.file_generation
        while True:
            try:
                pooled = self._readers.pop()
            except IndexError:
                return generation, self.connect_read_only()
            if pooled[0] == generation:
                return pooled
            pooled[1].close(force=True)

    def _return_reader(self, generation: int, connection: apsw.Connection) -> None:
        # A half-read cursor would keep an old state for the connection's next user.
        reusable = generation == self.file_generation and not connection.txn_state()
        if reusable and len(self._readers) < IDLE_READERS:
            self._readers.append((generation, connection))
        else:
            connection.close(force=True)

    def _close_readers(self) -> None:
        with suppress(IndexError):
            while True:
                self._readers.pop()[1].close(force=True)

    def _changes(self) -> tuple[int, int]:
        return self._writer.total_changes(), self._writer.execute("PRAGMA schema_version").get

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
            commits = self._checkpointer.commits
            self._writer.execute("COMMIT")
            self._writing = False
            if self._checkpointer.commits > commits:
                self._ledger.count_own_commit()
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
            notes = self._ledger.explain(self._writer)
            if notes != []:
                self.epoch += 1
                self._report(notes or [None])

    def _report(self, commits: Sequence[ChangedRows | None]) -> None:
        for watcher in self._watchers:
            for rows in commits:
                watcher(rows)

    def _read_data_version(self) -> int:
        version: int = self._writer.execute("PRAGMA data_version").get
        return version


def _inode_of(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


def _open_reader(path: Path) -> apsw.Connection:
    connection = apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)
    connection.set_busy_timeout(int(BUSY_SECONDS * 1000))
    return connection


def _open_writer(path: Path) -> apsw.Connection:
    connection = apsw.Connection(str(path))
    connection.set_busy_timeout(int(BUSY_SECONDS * 1000))
    connection.execute(
        f"""
        PRAGMA journal_mode = WAL;
        PRAGMA synchronous = NORMAL;
        PRAGMA checkpoint_fullfsync = ON;
        PRAGMA journal_size_limit = {WAL_SIZE_LIMIT};
        PRAGMA foreign_keys = ON;
        SELECT count(*) FROM sqlite_schema;
        """
    ).fetchall()
    connection.set_busy_timeout(0)
    return connection
