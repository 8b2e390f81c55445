"""The SQL that fills one table of a snapshot and keeps it up to date.

The statements run on a connection that has the database as `main` and the snapshot as `copy`.
Rows keep their rowid, so their order does not depend on when each was copied.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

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


class Selection:
    def __init__(
        self,
        source: Filter,
        shape: TableShape | None = None,
        *,
        setup: Sequence[str] = (),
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
            f"AND {same} AND {source.predicate}) RETURNING {size}"
        )
        absent = f"_rowid_ NOT IN (SELECT _rowid_ FROM {held}) AND {source.predicate}"
        visible = _in_order(origin, source.predicate)
        measure = f"SELECT count(*), ifnull(sum({size}), 0) FROM"
        self._measure_source = f"{measure} {origin} WHERE {visible}"
        self._measure_held = f"{measure} {held}"
        self._fill = f"{insert} WHERE {visible}"
        self._compare_all = (
            f"DELETE FROM {held} AS `held row` WHERE {outdated}",
            f"{insert} WHERE {_in_order(origin, absent)} RETURNING {size}",
        )
        self._compare_listed = (
            f"DELETE FROM {held} AS `held row` WHERE {listed} {outdated}",
            f"{insert} NOT INDEXED WHERE {listed} {absent} RETURNING {size}",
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

    def catch_up(
        self, connection: apsw.Connection, bindings: Bindings, rowids: set[int] | None
    ) -> Amount | None:
        """Updates those rows, or all. Returns the growth, or None if nothing differed."""
        remove, add = self._compare_all if rowids is None else self._compare_listed
        if rowids is not None:
            bindings = {**bindings, "rowids": str(list(rowids))}
        removed = _total(connection.execute(remove, bindings))
        added = _total(connection.execute(add, bindings))
        if not (removed.rows or added.rows):
            return None
        return Amount(added.rows - removed.rows, added.bytes - removed.bytes)


def _in_order(table: str, condition: str) -> str:
    """The condition, made to visit rows by rowid: a filter's index order copies 4 times slower."""
    return f"_rowid_ IN (SELECT _rowid_ FROM {table} WHERE {condition} ORDER BY +_rowid_)"


def _total(sizes: apsw.Cursor) -> Amount:
    rows = total = 0
    for (size,) in sizes:
        rows += 1
        total += size
    return Amount(rows, total)
