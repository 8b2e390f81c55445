"""One account's private database, and how it catches up with the source."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import apsw
from msgspec import Struct
from msgspec.structs import replace

from pcx_worker.reads.errors import DeadlinePassed, OverLimit, SchemaChanged
from pcx_worker.reads.snapshots.journal import Journal
from pcx_worker.reads.snapshots.selection import Amount, Bindings, Selection
from pcx_worker.reads.snapshots.storage import SPILL_BYTES, Storage
from pcx_worker.reads.sql.messages import Rules
from pcx_worker.store.database import Database


class CopiedTable(Struct, frozen=True):
    """The state of one table in a snapshot."""

    epoch: int
    sequence: int
    amount: Amount
    changed_at: int
    """When its content last changed, in nanoseconds. Writes to hidden rows leave it alone."""


class Wanted(Struct, frozen=True):
    """Tables that must be fresh, all as of one moment."""

    rules: Rules
    selections: Sequence[Selection]
    bindings: Bindings
    limit: Amount


class _NeedsAFile(Exception):
    pass


class Snapshot:
    def __init__(self, db: Database, journal: Journal, storage: Storage) -> None:
        self.storage = storage
        self.held: dict[str, CopiedTable] = {}
        self.derived: Any = None
        """A value that a caller computed from the content. It is dropped when that changes."""
        self._db = db
        self._journal = journal
        self._rules: Rules | None = None
        self._bindings: Bindings = {}
        self._lock = threading.Lock()
        self._readers = 0
        self._reader_left = threading.Condition()

    @contextmanager
    def locked(self, deadline: float) -> Iterator[None]:
        """Locks the snapshot for a check or a refresh, so concurrent requests share one build."""
        if not self._lock.acquire(timeout=max(deadline - time.monotonic(), 0)):
            raise DeadlinePassed
        self.storage.deadline = deadline
        try:
            yield
        finally:
            self._lock.release()

    def add_reader(self) -> None:
        """Keeps the file unchanged until `remove_reader`. Call it while `locked`."""
        with self._reader_left:
            self._readers += 1

    def remove_reader(self) -> None:
        with self._reader_left:
            self._readers -= 1
            self._reader_left.notify_all()

    def is_fresh(self, wanted: Wanted) -> bool:
        # The status route asks without the lock, while a refresh may replace `held`.
        epoch, tables = self._db.poll(), self.held
        if self._rules is not wanted.rules or self.storage.lost:
            return False
        if self._bindings != wanted.bindings:
            return False
        for selection in wanted.selections:
            held = tables.get(selection.name)
            if (
                held is None
                or self._journal.last_change(selection.own_table) > held.sequence
                or self._may_see_other_rows(selection, held, epoch)
            ):
                return False
        return _fits(_total(wanted.selections, tables), wanted.limit)

    def refresh(self, wanted: Wanted) -> None:
        """Updates the wanted tables, or leaves no trace if it fails. Call it while `locked`."""
        if self.storage.spilled:
            self.wait_for_readers()
        if self._rules is not wanted.rules or self.storage.lost:
            self.clear()
            self._rules = wanted.rules
        had_rows = bool(self.held)
        try:
            self._refresh_or_spill(wanted)
        except apsw.FullError:
            if not had_rows:
                raise
            # Other tables and free pages took the room.
            self.clear()
            self._refresh_or_spill(wanted)

    def clear(self) -> None:
        self.storage.clear()
        self.held, self.derived = {}, None

    def _refresh_or_spill(self, wanted: Wanted) -> None:
        try:
            try:
                self._refresh_in_place(wanted)
            except (_NeedsAFile, apsw.FullError):
                if self.storage.spilled:
                    raise
                self.storage.spill()
                self._refresh_in_place(wanted)
        except BaseException:
            # Memory still has its last image, but a file may be half written.
            if self.storage.spilled:
                self.clear()
            self.storage.disconnect()
            raise

    def _refresh_in_place(self, wanted: Wanted) -> None:
        connection = self.storage.connect(
            table for selection in wanted.selections for table in selection.source.reads
        )
        epoch, sequence = self._db.epoch, self._journal.finished
        version = connection.execute("BEGIN; PRAGMA main.schema_version").get
        if version != wanted.rules.schema_version:
            raise SchemaChanged
        # The source is fixed from here on, and whatever it holds has been reported by now.
        epoch_now = self._db.poll()
        held, now = dict(self.held), time.time_ns()
        changed: set[str] = set()
        for selection in wanted.selections:
            before = held.get(selection.name)
            if before is None:
                amount = self._build(connection, selection, wanted)
                after = CopiedTable(epoch, sequence, amount, now)
                changed.add(selection.name)
            else:
                after = replace(before, epoch=epoch, sequence=sequence)
                everything = self._bindings != wanted.bindings or self._may_see_other_rows(
                    selection, before, epoch_now
                )
                if growth := self._catch_up(connection, selection, wanted, before, everything):
                    after = CopiedTable(epoch, sequence, _sum((before.amount, growth)), now)
                    changed.add(selection.name)
            held[selection.name] = after
        if not _fits(_total(wanted.selections, held), wanted.limit):
            raise OverLimit
        connection.execute("COMMIT")
        if changed:
            self.storage.publish(reshaped=len(held) > len(self.held))
            self.derived = None
        self.held, self._bindings = held, wanted.bindings

    def _build(self, connection: apsw.Connection, selection: Selection, wanted: Wanted) -> Amount:
        amount = selection.measure(connection, wanted.bindings)
        if selection.counted and not _fits(amount, wanted.limit):
            raise OverLimit
        if amount.bytes > SPILL_BYTES and not self.storage.spilled:
            raise _NeedsAFile
        selection.build(connection, wanted.bindings)
        return selection.measure_held(connection) if selection.source.uses_clock else amount

    def _catch_up(
        self,
        connection: apsw.Connection,
        selection: Selection,
        wanted: Wanted,
        held: CopiedTable,
        everything: bool,
    ) -> Amount | None:
        rowids = None
        if not everything:
            rowids = self._journal.rows_changed(selection.own_table, held.sequence)
            if rowids == set():
                return None
        return selection.catch_up(connection, wanted.bindings, rowids)

    def _may_see_other_rows(self, selection: Selection, held: CopiedTable, epoch: int) -> bool:
        """Whether a row that was not itself changed may have come into view, or left it."""
        return (
            held.epoch != epoch
            or selection.source.uses_clock
            or any(
                self._journal.last_deciding_change(table) > held.sequence
                for table in selection.other_tables
            )
        )

    def wait_for_readers(self) -> None:
        with self._reader_left:
            remaining = self.storage.deadline - time.monotonic()
            if not self._reader_left.wait_for(lambda: not self._readers, remaining):
                raise DeadlinePassed


def _sum(amounts: Sequence[Amount]) -> Amount:
    return Amount(sum(each.rows for each in amounts), sum(each.bytes for each in amounts))


def _total(selections: Sequence[Selection], held: dict[str, CopiedTable]) -> Amount:
    return _sum([held[selection.name].amount for selection in selections if selection.counted])


def _fits(amount: Amount, limit: Amount) -> bool:
    return amount.rows <= limit.rows and amount.bytes <= limit.bytes
