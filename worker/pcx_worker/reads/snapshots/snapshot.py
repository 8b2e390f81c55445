"""One private database, and the one operation that brings it to an account and to the present.

For each table a snapshot knows the access and the commit that its rows stand for. A refresh
re-tests the rows that changed since, and those whose keys the two accesses disagree on.
"""

import hashlib
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import apsw
from msgspec import Struct
from msgspec.structs import replace

from pcx_worker import memory
from pcx_worker.reads.errors import DeadlinePassed, OverLimit, SchemaChanged
from pcx_worker.reads.slots import Deadline, Line
from pcx_worker.reads.snapshots.analysis import NO_ACCESS, Access, Bindings, Evaluator
from pcx_worker.reads.snapshots.journal import Journal
from pcx_worker.reads.snapshots.selection import Amount, Selection
from pcx_worker.reads.snapshots.storage import SPILL_BYTES, Storage
from pcx_worker.reads.sql.messages import Rules, TableShape
from pcx_worker.store.database import Database

BEFORE_ALL_COMMITS = -1
# An interrupted write discards a file that colleagues need, so one that has begun gets this long.
GRACE_SECONDS = 2.0
_BYTES_PER_KEY = 120
# With its entry in the index of ids.
_LEAST_BYTES_PER_ROW = 50


class CopiedTable(Struct, frozen=True):
    """The state of one table in a snapshot."""

    definition: str
    access: Access
    sequence: int
    amount: Amount
    pending: frozenset[int] = frozenset()
    """Rows that changed after it was refreshed and before this process started."""

    def outdated(self) -> "CopiedTable":
        """The same table, to be compared whole before its next use."""
        return replace(self, sequence=BEFORE_ALL_COMMITS)


class Limit(NamedTuple):
    rows: int
    bytes: int

    def check(self, amount: Amount) -> None:
        if amount.rows > self.rows:
            raise OverLimit(f"more than {self.rows} rows (snapshot.maxRows)")
        if amount.bytes > self.bytes:
            raise OverLimit(f"more than {self.bytes} bytes (snapshot.maxBytes)")


class Wanted(Struct, frozen=True):
    """Tables that must be fresh, all as of one moment."""

    rules: Rules
    selections: Sequence[Selection]
    bindings: Bindings
    limit: Limit
    others: Sequence[Selection] = ()
    """The tables that the same snapshot may hold as well."""

    @property
    def holder(self) -> bytes:
        """Stands for the account, together with any other value that the filters are given."""
        return hashlib.sha256(repr(self.bindings).encode()).digest()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.selections)

    def accepts(self, held: dict[str, CopiedTable]) -> bool:
        """Whether these tables were built under the present config and schema."""
        known = self.known()
        return all(
            name in known and known[name].definition == table.definition
            for name, table in held.items()
        )

    def known(self) -> dict[str, Selection]:
        return {each.name: each for each in (*self.others, *self.selections)}


class Accesses:
    """One request's evaluation of its account's access, reused until a deciding change."""

    def __init__(self, journal: Journal, bindings: Bindings) -> None:
        self._journal = journal
        self._bindings = bindings
        self._sequence = journal.finished
        self._evaluator = Evaluator(bindings)

    def of(self, connection: apsw.Connection, selection: Selection) -> Access:
        return selection.access(connection, self._evaluator)

    def drop_if_outdated(self, selections: Sequence[Selection], sequence: int) -> None:
        if any(_deciding_change(self._journal, each) > self._sequence for each in selections):
            self._sequence, self._evaluator = sequence, Evaluator(self._bindings)


class _Step(NamedTuple):
    """What a refresh does to one table."""

    selection: Selection
    access: Access
    before: CopiedTable | None
    rowids: set[int] | None = None
    """The rows to test again, or None for all."""
    measured: Amount = Amount()


class _NeedsAFile(Exception):
    pass


class Snapshot:
    def __init__(self, db: Database, journal: Journal, storage: Storage, disk_setting: str) -> None:
        self.storage = storage
        self.held: dict[str, CopiedTable] = {}
        self.derived: Any = None
        """A value that a caller computed from the content. It is dropped when that changes."""
        self._db = db
        self._journal = journal
        self._disk_setting = disk_setting
        self._rules: Rules | None = None
        # For each table: the holders that have its access, and the commit as of which they do.
        self._checked: dict[str, dict[bytes, int]] = {}
        self._known: dict[str, Selection] = {}
        self._writing = False
        self._line = Line()
        self._readers = 0
        self._reader_left = threading.Condition()

    @property
    def memory_bytes(self) -> int:
        sets = (each for table in self.held.values() for each in table.access.sets)
        keys = {id(each.keys): len(each.keys) for each in sets}
        return self.storage.memory_bytes + _BYTES_PER_KEY * sum(keys.values())

    @contextmanager
    def locked(self, deadline: Deadline, *, first: bool = False) -> Iterator[None]:
        """Locks the snapshot for a check or a refresh, so concurrent requests share one build."""
        self._line.enter(deadline, first=first)
        self.storage.deadline = deadline.at
        try:
            yield
        finally:
            self._line.leave()

    def add_reader(self) -> None:
        """Keeps the file unchanged until `remove_reader`. Call it while `locked`."""
        with self._reader_left:
            self._readers += 1

    def remove_reader(self) -> None:
        with self._reader_left:
            self._readers -= 1
            self._reader_left.notify_all()

    def wait_for_readers(self) -> None:
        with self._reader_left:
            remaining = self.storage.deadline - time.monotonic()
            if not self._reader_left.wait_for(lambda: not self._readers, remaining):
                raise DeadlinePassed

    def serves(self, holder: bytes) -> bool:
        """Whether every table was last filled for this holder, or for one with the same access."""
        checked = self._checked
        return all(holder in checked.get(name, ()) for name in self.held)

    def is_fresh(self, wanted: Wanted) -> bool:
        # The status route asks without the lock, while a refresh may replace `held`.
        self._db.poll()
        tables, checked, holder = self.held, self._checked, wanted.holder
        if self._rules is not wanted.rules or self.storage.lost or not self.serves(holder):
            return False
        for selection in wanted.selections:
            held = tables.get(selection.name)
            if (
                held is None
                or selection.source.uses_clock
                or self._journal.last_change(selection.own_table) > held.sequence
                or _deciding_change(self._journal, selection)
                > checked.get(selection.name, {}).get(holder, BEFORE_ALL_COMMITS)
            ):
                return False
        return True

    def amount(self, selections: Sequence[Selection]) -> Amount:
        return _sum([self.held[each.name].amount for each in selections])

    def refresh(self, wanted: Wanted, accesses: Accesses) -> None:
        """Makes the wanted tables exact, and the others the account's. Call it while `locked`.

        If it fails after its first write, the snapshot is emptied.
        """
        if self._rules is not wanted.rules or self.storage.lost:
            self._drop_if_unusable(wanted)
        had_rows = bool(self.held)
        try:
            self._refresh_or_spill(wanted, accesses)
        except (apsw.Error, OverLimit) as error:
            if not had_rows or self.held or isinstance(error, apsw.InterruptError):
                raise
            # What it held before must not decide the outcome.
            self._refresh_or_spill(wanted, accesses)

    def copy_from(self, other: "Snapshot") -> None:
        """Becomes a clone of a snapshot that is `locked`."""
        self.storage.copy_from(other.storage)
        self.held, self._rules, self._known = other.held, other._rules, other._known

    def for_successor(self, journal: Journal) -> dict[str, CopiedTable]:
        """The tables' states, with what the journal knows of them written out."""
        tables = {}
        for name, held in self.held.items():
            if name not in self._known:
                # It was inherited, and has not been used since.
                tables[name] = held if journal.finished == 0 else held.outdated()
                continue
            rowids = _changed_rows(journal, self._known[name], held)
            if _changed_subjects(journal, self._known[name], held) != {}:
                rowids = None
            tables[name] = (
                held.outdated()
                if rowids is None
                else replace(held, sequence=0, pending=frozenset(rowids))
            )
        return tables

    def clear(self) -> None:
        self.storage.clear()
        self.held, self.derived, self._checked = {}, None, {}

    def _drop_if_unusable(self, wanted: Wanted) -> None:
        if self.storage.lost or not wanted.accepts(self.held):
            self.wait_for_readers()
            self.clear()
        self.storage.disconnect()
        self._rules, self._checked, self.derived = wanted.rules, {}, None

    def _refresh_or_spill(self, wanted: Wanted, accesses: Accesses) -> None:
        try:
            try:
                self._refresh_in_place(wanted, accesses)
            except (_NeedsAFile, apsw.FullError):
                if self.storage.spilled:
                    raise
                self.storage.spill()
                self._refresh_in_place(wanted, accesses)
        except BaseException as error:
            if self._writing or (isinstance(error, apsw.CorruptError) and not self._readers):
                self.clear()
            self.storage.disconnect()
            if isinstance(error, apsw.IOError) and _failed_write(error):
                raise apsw.FullError(str(error)) from error
            raise
        finally:
            self._writing = False

    def _refresh_in_place(self, wanted: Wanted, accesses: Accesses) -> None:
        holder, known, names = wanted.holder, wanted.known(), wanted.names
        others = [] if self.serves(holder) else [name for name in self.held if name not in names]
        selections = [known[name] for name in (*names, *others)]
        connection = self.storage.connect(filters_read(selections))
        with self.storage.working(), memory.temporarily():
            sequence = self._journal.finished
            version = connection.execute("BEGIN; PRAGMA main.schema_version").get
            if version != wanted.rules.schema_version:
                raise SchemaChanged
            # The source is fixed from here on, and whatever it holds has been reported by now.
            self._db.poll()
            accesses.drop_if_outdated(selections, sequence)
            steps = [self._step(connection, each, wanted, accesses) for each in selections]
            self._check_room(steps, wanted.limit)
            for step in steps:
                if step.before:
                    step.selection.reserve_to_catch_up(connection, wanted.bindings, step.rowids)
            if any(step.rowids != set() for step in steps):
                self._begin_writing(building=any(step.before is None for step in steps))
            held, changed = self._apply(connection, steps, wanted, sequence)
            connection.execute("COMMIT")
        if changed:
            self.storage.publish(reshaped=held.keys() != self.held.keys())
            self.derived = None
            self._check_disk(self.storage.disk_bytes)
        checked = {name: self._checked.get(name, {}) for name in held}
        for step in steps:
            if (name := step.selection.name) in held:
                if step.before is None or step.before.access != step.access:
                    checked[name] = {}
                checked[name][holder] = sequence
        self.held, self._checked, self._known = held, checked, known

    def _step(
        self, connection: apsw.Connection, selection: Selection, wanted: Wanted, accesses: Accesses
    ) -> _Step:
        access, before = accesses.of(connection, selection), self.held.get(selection.name)
        if before is None:
            # Measuring a large table is slow, and would be repeated once there is a file.
            if not self.storage.spilled and selection.has_more_than(
                connection, wanted.bindings, SPILL_BYTES // _LEAST_BYTES_PER_ROW
            ):
                raise _NeedsAFile
            return _Step(
                selection, access, None, None, selection.measure(connection, wanted.bindings)
            )
        rowids = _changed_rows(self._journal, selection, before)
        differing = access.difference(before.access)
        subjects = _changed_subjects(self._journal, selection, before)
        if rowids is None or differing is None or subjects is None:
            return _Step(selection, access, before)
        rowids |= selection.rows_superseded(connection, rowids)
        for subject, changed in subjects.items():
            rowids |= selection.rows_about(connection, subject, changed)
        return _Step(selection, access, before, rowids | selection.rows_with(connection, differing))

    def _check_room(self, steps: list[_Step], limit: Limit) -> None:
        limit.check(_sum([step.measured for step in steps]))
        size = sum(step.measured.bytes for step in steps)
        self._check_disk(size)
        if size > SPILL_BYTES and not self.storage.spilled:
            raise _NeedsAFile

    def _check_disk(self, size: int) -> None:
        if size > (most := self.storage.max_disk_bytes):
            raise OverLimit(f"more than {most} bytes on disk ({self._disk_setting})")

    def _begin_writing(self, *, building: bool) -> None:
        # Readers of a snapshot in memory have an image of their own.
        if self.storage.spilled:
            self.wait_for_readers()
            if not building:
                self.storage.deadline = max(self.storage.deadline, time.monotonic() + GRACE_SECONDS)
        self._writing = True

    def _apply(
        self, connection: apsw.Connection, steps: list[_Step], wanted: Wanted, sequence: int
    ) -> tuple[dict[str, CopiedTable], set[str]]:
        held, changed = dict(self.held), set[str]()
        for selection, access, before, rowids, amount in steps:
            name = selection.name
            if before is None:
                selection.build(connection, wanted.bindings)
                amount = selection.measure_built(connection, amount)
                changed.add(name)
            elif selection not in wanted.selections and access.form != before.access.form:
                selection.drop(connection)
                del held[name]
                changed.add(name)
                continue
            else:
                amount = before.amount
                if rowids != set() and (
                    growth := selection.catch_up(connection, wanted.bindings, rowids)
                ):
                    amount = amount.plus(growth)
                    changed.add(name)
            held[name] = CopiedTable(selection.definition, access, sequence, amount)
        return held, changed


def filters_read(selections: Sequence[Selection]) -> set[TableShape]:
    return set().union(*(selection.source.reads for selection in selections))


def unchanged_since(journal: Journal, selection: Selection, sequence: int) -> bool:
    """Whether each account's rows of the table are as they were at that commit."""
    last = max(journal.last_change(selection.own_table), _deciding_change(journal, selection))
    return last <= sequence and not selection.source.uses_clock


def _deciding_change(journal: Journal, selection: Selection) -> int:
    """The last commit that may have changed who sees a row that it did not itself change."""
    return max(map(journal.last_deciding_change, selection.other_tables), default=0)


def _changed_rows(journal: Journal, selection: Selection, held: CopiedTable) -> set[int] | None:
    """The rows that may have come, gone or changed under the same access, or None for all."""
    if selection.source.uses_clock or (
        held.access.opaque and _deciding_change(journal, selection) > held.sequence
    ):
        return None
    rowids = journal.rows_changed(selection.own_table, held.sequence)
    return None if rowids is None else rowids | held.pending


def _changed_subjects(
    journal: Journal, selection: Selection, held: CopiedTable
) -> dict[str, set[int]] | None:
    """The changed rows of each table that the selection follows, or None if it can be any row."""
    changed: dict[str, set[int]] = {}
    if held.access == NO_ACCESS:
        return changed
    # A row that is gone may have hidden others.
    if selection.superseding and journal.last_removal(selection.own_table) > held.sequence:
        return None
    for subject in selection.subjects:
        if journal.last_deciding_change(subject) > held.sequence:
            rowids = journal.rows_changed(subject, held.sequence)
            # The journal has no ids, so what followed a record that is gone cannot be looked up.
            if rowids is None or journal.last_removal(subject) > held.sequence:
                return None
            changed[subject] = rowids
    return changed


def _failed_write(error: apsw.IOError) -> bool:
    # SQLite says "full" only for ENOSPC, and this for a quota.
    return getattr(error, "extendedresult", 0) == apsw.SQLITE_IOERR_WRITE


def _sum(amounts: Sequence[Amount]) -> Amount:
    return Amount(sum(each.rows for each in amounts), sum(each.bytes for each in amounts))
