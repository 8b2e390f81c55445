"""The SQL that fills one table of a snapshot and keeps it up to date.

The statements run on a connection that has the database as `main` and the snapshot as `copy`.
Rows keep their rowid, so their order does not depend on when each was copied.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import apsw

from pcx_worker.reads.snapshots.filters import Filter
from pcx_worker.reads.sql.messages import TableShape
from pcx_worker.store.sql import quote
from pcx_worker.tracing import span

# Roughly the quotes and the comma that a value takes in JSON.
_BYTES_PER_VALUE = 3
Bindings = Mapping[str, Any]


class Amount(NamedTuple):
    rows: int = 0
    bytes: int = 0


class Companion(Protocol):
    """A structure, such as a search index, that a table keeps beside it in the `copy` schema.

    Each call runs in the transaction that changes the table. `rowids` is a JSON array, and a
    changed row is removed and then added. A snapshot's file moves between accounts, is cloned and
    outlives the process. So keep all state in `copy`, and let no answer depend on removed rows.
    """

    @property
    def definition(self) -> str:
        """A text that differs whenever the same rows would give another structure."""

    def create(self, connection: apsw.Connection) -> None:
        """Creates the structure from the table, which is already filled."""

    def removing(self, connection: apsw.Connection, rowids: str) -> None:
        """Takes out these rows, which are still in the table."""

    def added(self, connection: apsw.Connection, rowids: str) -> None:
        """Takes in these rows, which are now in the table."""

    def drop(self, connection: apsw.Connection) -> None:
        """Drops the structure, before the table is dropped."""


class Selection:
    def __init__(
        self,
        source: Filter,
        shape: TableShape | None = None,
        *,
        setup: Sequence[str] = (),
        companion: Companion | None = None,
        follows: str = "",
        counted: bool = True,
    ) -> None:
        """`shape` is the table in the snapshot, by default the exposed table itself.

        `setup` runs once it exists. A change of the snapshot's table `follows` re-tests every row.
        """
        self.shape = shape = shape or source.table
        self.name = shape.name
        self.source = source
        self.follows = follows
        self.counted = counted
        """Whether it counts towards the limits."""
        self.own_table = source.table.name.lower()
        self.other_tables = tuple(table.name.lower() for table in source.reads)
        self._setup = setup
        self._companion = companion
        origin, held = f"main.{quote(source.table.name)}", f"copy.{quote(shape.name)}"
        names = [quote(column.name) for column in shape.columns]
        columns = shape.column_list()
        size = " + ".join(f"ifnull(octet_length({name}), 0)" for name in names)
        size += f" + {_BYTES_PER_VALUE * len(names)}"
        same = " AND ".join(f"{name} IS `held row`.{name} COLLATE BINARY" for name in names)
        listed = "_rowid_ IN (SELECT value FROM json_each(:rowids)) AND"
        insert = f"INSERT INTO {held} (_rowid_, {columns}) SELECT _rowid_, {columns} FROM {origin}"
        outdated = (
            f"NOT EXISTS (SELECT 1 FROM {origin} NOT INDEXED WHERE _rowid_ = `held row`._rowid_ "
            f"AND {same} AND {source.predicate})"
        )
        absent = f"_rowid_ NOT IN (SELECT _rowid_ FROM {held}) AND {source.predicate}"
        visible = _in_order(origin, source.predicate)
        measure = f"SELECT count(*), ifnull(sum({size}), 0) FROM"
        self._measure_source = f"{measure} {origin} WHERE {visible}"
        self._measure_held = f"{measure} {held}"
        self._fill = f"{insert} WHERE {visible}"
        find = f"SELECT json_group_array(_rowid_) FROM {held} AS `held row` WHERE"
        self._remove = f"DELETE FROM {held} WHERE {listed} 1 RETURNING _rowid_, {size}"
        self._compare_all = (
            f"{find} {outdated}",
            f"{insert} WHERE {_in_order(origin, absent)} RETURNING _rowid_, {size}",
        )
        self._compare_listed = (
            f"{find} {listed} {outdated}",
            f"{insert} NOT INDEXED WHERE {listed} {absent} RETURNING _rowid_, {size}",
        )

    def measure(self, connection: apsw.Connection, bindings: Bindings) -> Amount:
        """The rows and bytes that `build` would copy."""
        return Amount(*connection.execute(self._measure_source, bindings).get)

    def measure_held(self, connection: apsw.Connection) -> Amount:
        return Amount(*connection.execute(self._measure_held).get)

    def build(self, connection: apsw.Connection, bindings: Bindings) -> None:
        with span("snapshot.copy"):
            for statement in (self.shape.create("copy"), *self._setup):
                connection.execute(statement, can_cache=False)
            connection.execute(self._fill, bindings, can_cache=False)
        with span("snapshot.indexes"):
            for index in self.shape.indexes:
                connection.execute(index.create("copy"), can_cache=False)
            if self._companion:
                self._companion.create(connection)

    def catch_up(
        self, connection: apsw.Connection, bindings: Bindings, rowids: set[int] | None
    ) -> Amount | None:
        """Updates those rows, or all. Returns the growth, or None if nothing differed."""
        find, add = self._compare_all if rowids is None else self._compare_listed
        if rowids is not None:
            bindings = {**bindings, "rowids": str(list(rowids))}
        outdated = connection.execute(find, bindings).get
        if self._companion and outdated != "[]":
            self._companion.removing(connection, outdated)
        removed, _ = _total(connection.execute(self._remove, {"rowids": outdated}))
        added, new = _total(connection.execute(add, bindings))
        if self._companion and new:
            self._companion.added(connection, str(new))
        if not (removed.rows or added.rows):
            return None
        return Amount(added.rows - removed.rows, added.bytes - removed.bytes)


def _in_order(table: str, condition: str) -> str:
    """The condition, made to visit rows by rowid: a filter's index order copies 4 times slower."""
    return f"_rowid_ IN (SELECT _rowid_ FROM {table} WHERE {condition} ORDER BY +_rowid_)"


def _total(sizes: apsw.Cursor) -> tuple[Amount, list[int]]:
    rowids, total = [], 0
    for rowid, size in sizes:
        rowids.append(rowid)
        total += size
    return Amount(len(rowids), total), rowids
