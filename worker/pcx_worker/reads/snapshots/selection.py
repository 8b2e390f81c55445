"""The SQL that fills one table of a snapshot and keeps it up to date.

The statements run on a connection that has the database as `main` and the snapshot as `copy`.
Rows keep their rowid, so their order does not depend on when each was copied.
"""

import hashlib
import secrets
import zlib
from collections.abc import Iterable, Set
from functools import cached_property
from typing import NamedTuple, Protocol

import apsw
import msgspec

from pcx_worker import memory
from pcx_worker.reads.snapshots.analysis import (
    NO_ACCESS,
    Access,
    Bindings,
    Evaluator,
    Group,
    KeySet,
    Term,
    analyse,
)
from pcx_worker.reads.snapshots.filters import Filter
from pcx_worker.reads.sql.messages import TableShape
from pcx_worker.store.sql import quote
from pcx_worker.tracing import span

# Each value counts three bytes more, roughly for the quotes and the comma that it takes in JSON.
_SEPARATOR = "'\x1f,\x1f'"
MAX_CHECKSUMMED_ROWS = 5000
_COLUMNS_PER_CALL = 50
# Of the row that is being copied, or joined up for its checksum.
_COPIES_OF_A_ROW = 5
_LARGE_ROW_BYTES = memory.FREE_BYTES // _COPIES_OF_A_ROW


class Amount(NamedTuple):
    rows: int = 0
    bytes: int = 0
    checksum: int = 0
    """The sum of the rows' checksums. In a large table it starts from a random number instead."""

    def plus(self, other: "Amount", sign: int = 1) -> "Amount":
        return Amount(*(ours + sign * theirs for ours, theirs in zip(self, other, strict=True)))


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
        companion: Companion | None = None,
    ) -> None:
        """`shape` is the table in the snapshot, by default the exposed table itself."""
        self.shape = shape = shape or source.table
        self.name = shape.name
        self.source = source
        self.own_table = source.table.name.lower()
        self.other_tables = tuple(table.name.lower() for table in source.reads)
        subjects = source.follows.subjects if source.follows else ()
        self.subjects = tuple(each.table.name.lower() for each in subjects)
        """The tables of the records that its rows follow."""
        self.superseding = source.follows.superseding if source.follows else ""
        self._companion = companion
        origin, held = f"main.{quote(source.table.name)}", f"copy.{quote(shape.name)}"
        names = [quote(column.name) for column in shape.columns]
        columns = shape.column_list()
        values = [f"{name}, {_SEPARATOR}" for name in names]
        joined = " || ".join(
            f"concat({', '.join(values[start : start + _COLUMNS_PER_CALL])})"
            for start in range(0, len(values), _COLUMNS_PER_CALL)
        )
        content = f"_rowid_, CAST({joined} AS BLOB)"
        same = " AND ".join(f"{name} IS `held row`.{name} COLLATE BINARY" for name in names)
        listed = "_rowid_ IN (SELECT value FROM json_each(:rowids)) AND"
        insert = f"INSERT INTO {held} (_rowid_, {columns}) SELECT _rowid_, {columns} FROM {origin}"
        outdated = (
            f"NOT EXISTS (SELECT 1 FROM {origin} NOT INDEXED WHERE _rowid_ = `held row`._rowid_ "
            f"AND {same} AND {source.predicate})"
        )
        absent = f"_rowid_ NOT IN (SELECT _rowid_ FROM {held}) AND {source.predicate}"
        visible = _in_order(origin, source.predicate)
        self._origin = origin
        size = " + ".join(f"ifnull(octet_length({name}), 0)" for name in names)
        measure = f"SELECT count(*), ifnull(sum({size} + {3 * len(names)}), 0)"
        self._measure_source = f"{measure}, max({size}) FROM {origin} WHERE {visible}"
        is_large = f"{size} > {_LARGE_ROW_BYTES}"
        self._largest_of_all, self._largest_of_listed = (
            f"SELECT max(size) FROM (SELECT {size} AS size FROM {held} WHERE {among} {is_large} "
            f"UNION ALL SELECT {size} FROM {origin} NOT INDEXED "
            f"WHERE {among} CASE WHEN {is_large} THEN {source.predicate} END)"
            for among in ("", listed)
        )
        self._measure_held = f"{measure} FROM {held}"
        self._nth_row = f"SELECT 1 FROM {origin} WHERE {source.predicate} LIMIT 1 OFFSET "
        self._contents = f"SELECT {content} FROM {held}"
        self._fill = f"{insert} WHERE {visible}"
        find = f"SELECT json_group_array(_rowid_) FROM {held} AS `held row` WHERE"
        self._remove = f"DELETE FROM {held} WHERE {listed} 1 RETURNING {content}"
        self._compare_all = (
            f"{find} {outdated}",
            f"{insert} WHERE {_in_order(origin, absent)} RETURNING {content}",
        )
        self._compare_listed = (
            f"{find} {listed} {outdated}",
            f"{insert} NOT INDEXED WHERE {listed} {absent} RETURNING {content}",
        )

    @cached_property
    def _terms(self) -> list[Group | Term]:
        """Those of its own condition, and then of each subject's."""
        follows = self.source.follows
        return [*map(analyse, (follows.own, *follows.subjects) if follows else (self.source,))]

    def access(self, connection: apsw.Connection, evaluator: Evaluator) -> Access:
        own = evaluator.access(connection, self._terms[0])
        if not self.subjects or own == NO_ACCESS:
            return own
        subjects = (evaluator.access(connection, terms) for terms in self._terms[1:])
        return own.following(dict(zip(self.subjects, subjects, strict=True)))

    @cached_property
    def definition(self) -> str:
        """A digest of all that decides the table's content, besides the data and the account."""
        reads = sorted((table.name, table.columns) for table in self.source.reads)
        companion = self._companion.definition if self._companion else ""
        facts = self.shape, self.source.table, self.source.predicate, reads, companion
        return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()

    def has_more_than(self, connection: apsw.Connection, bindings: Bindings, rows: int) -> bool:
        return bool(connection.execute(f"{self._nth_row}{rows}", bindings).fetchall())

    def measure(self, connection: apsw.Connection, bindings: Bindings) -> Amount:
        """The rows and bytes that `build` would copy. It reserves memory for the largest row."""
        rows, size, largest = connection.execute(self._measure_source, bindings).get
        memory.reserve(_COPIES_OF_A_ROW * (largest or 0))
        return Amount(rows, size)

    def reserve_to_catch_up(
        self, connection: apsw.Connection, bindings: Bindings, rowids: set[int] | None
    ) -> None:
        """Reserves memory for the largest row that `catch_up` would copy or remove."""
        if rowids == set() or not any(column.can_be_large for column in self.shape.columns):
            return
        largest = self._largest_of_all if rowids is None else self._largest_of_listed
        found = connection.execute(largest, {**bindings, "rowids": str(list(rowids or ()))}).get
        memory.reserve(_COPIES_OF_A_ROW * (found or 0))

    def measure_built(self, connection: apsw.Connection, expected: Amount) -> Amount:
        """The amount of a new table, with its checksum."""
        if expected.rows <= MAX_CHECKSUMMED_ROWS:
            return _total(connection.execute(self._contents))
        if self.source.uses_clock:
            expected = Amount(*connection.execute(self._measure_held).get)
        # Reading every value would double the cost of the build.
        return expected._replace(checksum=secrets.randbits(60))

    def rows_with(
        self, connection: apsw.Connection, sets: list[KeySet], at_most: int = -1
    ) -> set[int]:
        """The rowids in the source that have one of these keys, up to `at_most` for each set."""
        rowids: set[int] = set()
        for each in sets:
            column = quote(each.column)
            test = f"{column} IN (SELECT value FROM json_each(?))"
            if each.negated:
                # NULL is "not in" an empty set, and in no other.
                test += f" OR {column} IS NULL"
            if each.subject:
                test = self._is_about(each.subject, test)
            rowids |= self._rows_where(connection, test, each.keys, at_most)
        return rowids

    def rows_about(self, connection: apsw.Connection, subject: str, rowids: set[int]) -> set[int]:
        """The rowids in the source of the rows that follow these rows of a subject."""
        test = self._is_about(subject, "_rowid_ IN (SELECT value FROM json_each(?))")
        return self._rows_where(connection, test, rowids, -1) if rowids else set()

    def rows_superseded(self, connection: apsw.Connection, rowids: set[int]) -> set[int]:
        """The rowids in the source of the rows that these rows of its own table may hide."""
        if not (self.source.follows and self.superseding and rowids):
            return set()
        column = quote(self.source.follows.column)
        records = (
            f"SELECT {column} FROM {self._origin} NOT INDEXED "
            f"WHERE _rowid_ IN (SELECT value FROM json_each(?)) AND {self.superseding}"
        )
        return self._rows_where(connection, f"{column} IN ({records})", rowids, -1)

    def _is_about(self, subject: str, test: str) -> str:
        assert self.source.follows
        records = f"SELECT id FROM main.{quote(subject)} WHERE {test}"
        return f"{quote(self.source.follows.column)} IN ({records})"

    def _rows_where(
        self, connection: apsw.Connection, test: str, values: Set[object], at_most: int
    ) -> set[int]:
        listed = connection.execute(
            f"SELECT json_group_array(id) FROM "
            f"(SELECT _rowid_ AS id FROM {self._origin} WHERE {test} LIMIT ?)",
            (msgspec.json.encode(values).decode(), at_most),
        ).get
        return set(msgspec.json.decode(listed))

    def drop(self, connection: apsw.Connection) -> None:
        if self._companion:
            self._companion.drop(connection)
        connection.execute(f"DROP TABLE copy.{quote(self.name)}", can_cache=False)

    def build(self, connection: apsw.Connection, bindings: Bindings) -> None:
        with span("snapshot.copy"):
            connection.execute(self.shape.create("copy"), can_cache=False)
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
        removed = _total(connection.execute(self._remove, {"rowids": outdated}))
        new: list[int] = []
        added = _total(connection.execute(add, bindings), new)
        if self._companion and new:
            self._companion.added(connection, str(new))
        return added.plus(removed, -1) if removed.rows or added.rows else None


def _in_order(table: str, condition: str) -> str:
    """The condition, made to visit rows by rowid: a filter's index order copies 4 times slower."""
    return f"_rowid_ IN (SELECT _rowid_ FROM {table} WHERE {condition} ORDER BY +_rowid_)"


def _total(contents: Iterable[tuple[int, bytes]], rowids: list[int] | None = None) -> Amount:
    rows = size = checksum = 0
    for rowid, content in contents:
        rows += 1
        size += len(content)
        checksum += zlib.crc32(content, rowid)
        if rowids is not None:
            rowids.append(rowid)
    return Amount(rows, size, checksum)
