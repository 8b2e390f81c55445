"""Records which rows each commit changed, triggers and cascades included.

A transaction's changes are published before its COMMIT; `finished` advances after. A reader that
notes `finished`, opens its read transaction, and then asks what changed, hears of every commit
that it can see. It may also hear of one that it cannot see yet, and will hear of that one again.
Other processes' commits are heard of only in `Database.poll`, so a reader calls that first.
"""

import re
import threading
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import apsw

from pcx_worker.history.recorder import AUDIT_LOG
from pcx_worker.reads.sql import text
from pcx_worker.reads.tables import schema_version
from pcx_worker.store.outside import ChangedRows, add_rowids, expire_statements

# Past this many rows of one table, comparing the whole table is as cheap as remembering them.
MAX_REMEMBERED_ROWS = 10_000
# The ways to read a column without naming it: `SELECT *`, NATURAL joins and `x IN table`.
_UNNAMED_COLUMNS = re.compile(r"(?<!\( )\*|\bnatural\b|\bin (?!\()")
# An entry that changes in one of these no longer hides the entries that it did, as if it were gone.
_AUDIT_IDENTITY = {"id", "action", "collection", "record"}


@dataclass(slots=True)
class _History:
    names_in_filters: set[str] | None
    """The names that filters use, or None for any. Only these columns decide who sees a row."""
    latest: int = 0
    latest_deciding: int = 0
    latest_removal: int = 0
    forgotten: int = 0
    remembered: int = 0
    entries: deque[tuple[int, tuple[int, ...]]] = field(default_factory=deque)

    def add(self, sequence: int, rowids: set[int], deciding: bool, removing: bool) -> None:
        self.latest = sequence
        if removing:
            self.latest_removal = sequence
        if deciding:
            self.latest_deciding = sequence
        self.entries.append((sequence, tuple(rowids)))
        self.remembered += len(rowids)
        while self.remembered > MAX_REMEMBERED_ROWS:
            self.forgotten, oldest = self.entries.popleft()
            self.remembered -= len(oldest)

    def forget(self, sequence: int) -> None:
        self.latest = self.latest_deciding = self.forgotten = sequence
        self.entries.clear()
        self.remembered = 0


class Journal:
    """Observes the write connection and numbers its commits. Table names are in lower case."""

    def __init__(self, tables: Iterable[str], predicates: list[str]) -> None:
        self.finished = 0
        self.observed_changes = 0
        self.unrelated_changes = 0
        self._histories = {
            name.lower(): _History(_names_in_filters(name.lower(), predicates)) for name in tables
        }
        self._mutex = threading.Lock()
        self._published = 0
        self._connection: apsw.Connection | None = None
        self._schema_version = -1
        self._deciding_positions: dict[str, list[int]] = {}
        self._id_positions: dict[str, list[int]] = {}
        self._rowids: dict[str, set[int]] = {}
        self._removing: set[str] = set()
        self._deciding: set[str] = set()

    def last_change(self, table: str) -> int:
        return self._histories[table].latest

    def last_deciding_change(self, table: str) -> int:
        """The last change that a filter which reads the table could notice."""
        return self._histories[table].latest_deciding

    def last_removal(self, table: str) -> int:
        """The last change that may have taken an id out of the table, among those remembered."""
        return self._histories[table].latest_removal

    def rows_changed(self, table: str, since: int) -> set[int] | None:
        """The rowids that changed after commit `since`, or None if they are no longer known."""
        history, rowids = self._histories[table], set[int]()
        with self._mutex:
            if history.forgotten > since:
                return None
            for sequence, changed in reversed(history.entries):
                if sequence <= since:
                    break
                rowids.update(changed)
        return rowids

    def frozen(self) -> "Journal":
        """A copy that hears of no later commit."""
        frozen = Journal((), [])
        with self._mutex:
            frozen.finished = self._published
            frozen._histories = {
                table: replace(history, entries=history.entries.copy())
                for table, history in self._histories.items()
            }
        return frozen

    def began(self, connection: apsw.Connection) -> None:
        if connection is not self._connection:
            self._connection = connection
            connection.preupdate_hook(self._row_changing, id=self)
            expire_statements(connection)
        version = schema_version(connection)
        if version != self._schema_version:
            for table, history in self._histories.items():
                self._deciding_positions[table] = _positions(
                    connection, table, history.names_in_filters
                )
                identity = _AUDIT_IDENTITY if table == AUDIT_LOG else {"id"}
                self._id_positions[table] = _positions(connection, table, identity)
            self._schema_version = version

    def committing(self, connection: apsw.Connection) -> None:
        reshaped = schema_version(connection) != self._schema_version
        self.observed_changes += 1
        if not (self._rowids or reshaped):
            self.unrelated_changes += 1
            return
        with self._mutex:
            self._published = sequence = self._published + 1
            for table, rowids in self._rowids.items():
                deciding, removing = table in self._deciding, table in self._removing
                self._histories[table].add(sequence, rowids, deciding, removing)
            for history in self._histories.values() if reshaped else ():
                history.forget(sequence)

    def ended(self, connection: apsw.Connection, committed: bool) -> None:
        self._rowids, self._deciding, self._removing = {}, set(), set()
        with self._mutex:
            self.finished = self._published

    def committed_outside(self, rows: ChangedRows | None) -> None:
        """Records another process's commit. With None, it may have changed any row."""
        with self._mutex:
            self._published = sequence = self._published + 1
            for table, history in self._histories.items():
                if rows is None:
                    history.forget(sequence)
                elif table in rows:
                    history.add(sequence, rows[table], deciding=True, removing=True)
            self.finished = sequence

    def _row_changing(self, change: apsw.PreUpdate) -> None:
        table = change.table_name.lower()
        if table not in self._histories:
            return
        rowids = self._rowids.setdefault(table, set())
        if len(rowids) <= MAX_REMEMBERED_ROWS:
            add_rowids(rowids, change)
        if table not in self._deciding and self._alters(change, self._deciding_positions[table]):
            self._deciding.add(table)
        may_remove = change.opcode != apsw.SQLITE_INSERT and table not in self._removing
        if may_remove and self._alters(change, self._id_positions[table]):
            self._removing.add(table)

    def _alters(self, change: apsw.PreUpdate, positions: list[int]) -> bool:
        if change.opcode != apsw.SQLITE_UPDATE or change.rowid != change.rowid_new:
            return True
        if not positions:
            return False
        try:
            values: tuple[object, ...] = change.update or ()
            return any(values[position] is not apsw.no_change for position in positions)
        except (UnicodeDecodeError, IndexError, apsw.Error):
            return True


def _positions(connection: apsw.Connection, table: str, names: set[str] | None) -> list[int]:
    """The positions of the named columns, or with None of all."""
    columns = connection.execute("SELECT cid, lower(name) FROM pragma_table_xinfo(?)", (table,))
    return [position for position, name in columns if names is None or name in names]


def _names_in_filters(table: str, predicates: list[str]) -> set[str] | None:
    names: set[str] = set()
    for predicate in predicates:
        if table in (words := text.words(predicate)):
            spaced = " ".join(token[0].lower() for token in text.tokens(predicate))
            if _UNNAMED_COLUMNS.search(spaced):
                return None
            names |= words
    return names
