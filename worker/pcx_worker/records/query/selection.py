"""The records of one collection that a search selects, and the statements that read them."""

from collections.abc import Collection as Several
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import apsw

from pcx_worker.records import lookup
from pcx_worker.records.catalog import RecordSource
from pcx_worker.records.collection import Collection
from pcx_worker.records.filters.joins import FALSE, TRUE
from pcx_worker.records.filters.plans import ROW, Search, prepare
from pcx_worker.records.filters.syntax import FilterError
from pcx_worker.records.filters.values import Inputs
from pcx_worker.records.record import Record
from pcx_worker.records.request_info import RequestInfo
from pcx_worker.store.sql import quote
from pcx_worker.values.wire import encode_stored

# A page that ends within so many records is first looked for at the table's start, in some
# multiple of its rows. That spares an account who sees most rows the computing of its sets.
_HEAD_RECORDS, _HEAD_MULTIPLE = 200, 3


class Selection:
    """A compiled search of one collection, which reads or counts the matching records."""

    def __init__(
        self,
        source: RecordSource,
        collection: Collection,
        search: Search,
        info: RequestInfo | None,
        params: Mapping[str, Any] | None = None,
    ) -> None:
        """Compile the search. With `info`, an enforced policy narrows it. Raises FilterError."""
        self._db = source.db
        self._collection = collection
        policy = source.policy.enforced_on(info)
        self._plan, self._bindings = prepare(
            source.collections.schema(), collection, search, Inputs(info, params), policy
        )
        self._where = self._plan.where

    @property
    def verdict(self) -> bool | None:
        """True or False if the request alone selects every record or none; otherwise None."""
        if self._where == FALSE:
            return False
        return True if self._where == TRUE and not self._plan.filtered else None

    @property
    def reads_the_row(self) -> bool:
        """Whether the search tests any column of the record."""
        return f"{ROW}." in self._plan.joins + self._where

    def among(self, ids: Several[str]) -> "Selection":
        """Narrow to these ids."""
        if len(ids) == 1:
            (self._bindings["ids"],) = ids
            wanted = "= :ids"
        else:
            self._bindings["ids"] = encode_stored(list(ids))
            wanted = "IN (SELECT value FROM json_each(:ids))"
        self._where = f"{ROW}.id {wanted} AND {self._plan.where}"
        return self

    def records(self, *, limit: int = -1, offset: int = 0) -> list[Record]:
        with self._reading() as connection:
            return self.read_page(connection, limit, offset)

    def ids(self) -> set[str]:
        with self._reading() as connection:
            rows = connection.execute(f"SELECT {ROW}.id {self._from()}", self._bindings)
            return {record_id for (record_id,) in rows}

    def count(self) -> int:
        with self._reading() as connection:
            return self.read_count(connection)

    def exists(self) -> bool:
        return self._exists(self._plan.table)

    def would_hold(self, columns: Mapping[str, Any]) -> bool:
        """Whether a row with these columns would be selected, were it in the table.

        The policy's filter is not tested: it says what an account sees, not what it may create.
        """
        if self._where in (TRUE, FALSE):
            return self._where == TRUE
        self._bindings.update({f"d{index}": value for index, value in enumerate(columns.values())})
        row = ", ".join(f":d{index} AS {quote(name)}" for index, name in enumerate(columns))
        return self._exists(f"(SELECT {row})")

    def read_page(self, connection: apsw.Connection, limit: int, offset: int) -> list[Record]:
        plan = self._plan

        def read(table: str, bindings: Mapping[str, Any]) -> list[Record]:
            select = (
                f"SELECT {'DISTINCT ' if plan.repeats else ''}{plan.columns} {self._from(table)}"
                f"{plan.order} LIMIT {limit:d} OFFSET {offset:d}"
            )
            return lookup.read(connection, self._collection, select, bindings)

        if plan.head and limit > 0 and offset + limit <= _HEAD_RECORDS:
            found = read(plan.head, self._bindings | {"head": _HEAD_MULTIPLE * (offset + limit)})
            if len(found) == limit:
                return found
        return read(plan.table, self._bindings)

    def read_count(self, connection: apsw.Connection) -> int:
        if self._collection.is_view:
            counted = f"DISTINCT {ROW}.id"
        else:
            counted = f"DISTINCT {ROW}._rowid_" if self._plan.repeats else "*"
        total: int = connection.execute(
            f"SELECT count({counted}) {self._from()}", self._bindings
        ).get
        return total

    @contextmanager
    def _reading(self) -> Iterator[apsw.Connection]:
        """A read connection that raises SQL errors as FilterError.

        A submitted value, such as an overlong LIKE pattern, can make a valid rule fail.
        """
        try:
            with self._db.reading_pinned() as connection:
                yield connection
        except (apsw.SQLError, apsw.TooBigError) as error:
            raise FilterError(f'cannot search "{self._collection.name}": {error}') from error

    def _exists(self, table: str) -> bool:
        with self._reading() as connection:
            statement = f"SELECT 1 {self._from(table)} LIMIT 1"
            return bool(connection.execute(statement, self._bindings).fetchall())

    def _from(self, table: str = "") -> str:
        # With no WHERE at all, SQLite counts a table's rows without reading them.
        where = "" if self._where == TRUE else f" WHERE {self._where}"
        return f"FROM {table or self._plan.table} {ROW}{self._plan.joins}{where}"
