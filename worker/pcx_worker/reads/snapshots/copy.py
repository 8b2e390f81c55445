"""One account's private database, and how it catches up with the source."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import apsw
from msgspec import Struct
from msgspec.structs import replace

from pcx_worker.reads.errors import DeadlinePassed, OverLimit, SchemaMoved
from pcx_worker.reads.snapshots.journal import Journal
from pcx_worker.reads.snapshots.selection import Amount, Bindings, Selection
from pcx_worker.reads.snapshots.vault import SPILL_BYTES, Vault
from pcx_worker.reads.sql.messages import Rules
from pcx_worker.store.database import Database


class Held(Struct, frozen=True):
    """A table of the copy."""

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


class Copy:
    def __init__(self, db: Database, journal: Journal, vault: Vault) -> None:
        self.vault = vault
        self.held: dict[str, Held] = {}
        self.derived: Any = None
        """What a user of the copy worked out from it. Dropped when the content changes."""
        self._db = db
        self._journal = journal
        self._rules: Rules | None = None
        self._turn = threading.Lock()
        self._readers = 0
        self._reader_left = threading.Condition()

    @contextmanager
    def turn(self, deadline: float) -> Iterator[None]:
        """Held to check or refresh, so that an account's concurrent requests share one build."""
        if not self._turn.acquire(timeout=max(deadline - time.monotonic(), 0)):
            raise DeadlinePassed
        self.vault.deadline = deadline
        try:
            yield
        finally:
            self._turn.release()

    def add_reader(self) -> None:
        """Call in a turn. The file then stays as it is until `remove_reader`."""
        with self._reader_left:
            self._readers += 1

    def remove_reader(self) -> None:
        with self._reader_left:
            self._readers -= 1
            self._reader_left.notify_all()

    def is_fresh(self, wanted: Wanted) -> bool:
        # The status route asks out of turn, while a refresh may replace `held`.
        epoch, tables = self._db.poll(), self.held
        if self._rules is not wanted.rules or self.vault.lost:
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
        """Call in a turn. After a failure nothing of the attempt remains."""
        if self.vault.spilled:
            self._wait_for_readers()
        if self._rules is not wanted.rules or self.vault.lost:
            self.clear()
            self._rules = wanted.rules
        had_rows = bool(self.held)
        try:
            self._refresh_somewhere(wanted)
        except apsw.FullError:
            if not had_rows:
                raise
            # Other tables and free pages took the room.
            self.clear()
            self._refresh_somewhere(wanted)

    def clear(self) -> None:
        self.vault.clear()
        self.held, self.derived = {}, None

    def _refresh_somewhere(self, wanted: Wanted) -> None:
        try:
            try:
                self._refresh_here(wanted)
            except (_NeedsAFile, apsw.FullError):
                if self.vault.spilled:
                    raise
                self.vault.spill()
                self._refresh_here(wanted)
        except BaseException:
            # Memory still has its last image, but a file may be half written.
            if self.vault.spilled:
                self.clear()
            self.vault.disconnect()
            raise

    def _refresh_here(self, wanted: Wanted) -> None:
        connection = self.vault.connect(
            table for selection in wanted.selections for table in selection.source.reads
        )
        epoch, sequence = self._db.epoch, self._journal.finished
        version = connection.execute("BEGIN; PRAGMA main.schema_version").get
        if version != wanted.rules.schema_version:
            raise SchemaMoved
        # The source is fixed from here on, and whatever it holds has been reported by now.
        epoch_now = self._db.poll()
        held, now = dict(self.held), time.time_ns()
        changed: set[str] = set()
        for selection in wanted.selections:
            before = held.get(selection.name)
            if before is None:
                amount = self._build(connection, selection, wanted)
                after = Held(epoch, sequence, amount, now)
                changed.add(selection.name)
            else:
                after = replace(before, epoch=epoch, sequence=sequence)
                everything = selection.follows in changed or self._may_see_other_rows(
                    selection, before, epoch_now
                )
                if growth := self._catch_up(connection, selection, wanted, before, everything):
                    after = Held(epoch, sequence, _sum((before.amount, growth)), now)
                    changed.add(selection.name)
            held[selection.name] = after
        if not _fits(_total(wanted.selections, held), wanted.limit):
            raise OverLimit
        connection.execute("COMMIT")
        if changed:
            self.vault.publish(reshaped=len(held) > len(self.held))
            self.derived = None
        self.held = held

    def _build(self, connection: apsw.Connection, selection: Selection, wanted: Wanted) -> Amount:
        amount = selection.measure(connection, wanted.bindings)
        if selection.counted and not _fits(amount, wanted.limit):
            raise OverLimit
        if amount.bytes > SPILL_BYTES and not self.vault.spilled:
            raise _NeedsAFile
        selection.build(connection, wanted.bindings)
        return selection.measure_held(connection) if selection.source.uses_clock else amount

    def _catch_up(
        self,
        connection: apsw.Connection,
        selection: Selection,
        wanted: Wanted,
        held: Held,
        everything: bool,
    ) -> Amount | None:
        rowids = None
        if not everything:
            rowids = self._journal.rows_changed(selection.own_table, held.sequence)
            if rowids == set():
                return None
        return selection.catch_up(connection, wanted.bindings, rowids)

    def _may_see_other_rows(self, selection: Selection, held: Held, epoch: int) -> bool:
        """Whether a row that was not itself changed may have come into view, or left it."""
        return (
            held.epoch != epoch
            or selection.source.uses_clock
            or any(
                self._journal.last_deciding_change(table) > held.sequence
                for table in selection.other_tables
            )
        )

    def _wait_for_readers(self) -> None:
        with self._reader_left:
            remaining = self.vault.deadline - time.monotonic()
            if not self._reader_left.wait_for(lambda: not self._readers, remaining):
                raise DeadlinePassed


def _sum(amounts: Sequence[Amount]) -> Amount:
    return Amount(sum(each.rows for each in amounts), sum(each.bytes for each in amounts))


def _total(selections: Sequence[Selection], held: dict[str, Held]) -> Amount:
    return _sum([held[selection.name].amount for selection in selections if selection.counted])


def _fits(amount: Amount, limit: Amount) -> bool:
    return amount.rows <= limit.rows and amount.bytes <= limit.bytes
