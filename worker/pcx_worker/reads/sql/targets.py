"""The databases that a vetted statement runs on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

import apsw

from pcx_worker.reads.sql import bytecode, series
from pcx_worker.reads.sql.messages import Location, Params, Rejected, Rules
from pcx_worker.reads.sql.mirror import Statement
from pcx_worker.reads.sql.policy import TABLE_FUNCTIONS, Guard
from pcx_worker.store.sql import quote

BUSY_MILLISECONDS = 1000
# The 500 rows of one answer can lie on 500 pages, which overflow SQLite's default of 2,000 KiB.
PAGE_CACHE_KIB = 8192
_SCAN = "NOT INDEXED"
# OFFSET keeps the view apart from the query, which may then index its rows by itself.
_SCAN_ONCE = "NOT INDEXED LIMIT -1 OFFSET 0"


class StaleRules(Exception):
    """The schema is no longer the one that the rules were drawn from."""


def _connect(location: Location) -> apsw.Connection:
    if location.path:
        connection = apsw.Connection(os.fsdecode(location.path), flags=apsw.SQLITE_OPEN_READONLY)
        connection.set_busy_timeout(BUSY_MILLISECONDS)
    else:
        connection = apsw.Connection(":memory:")
        if location.image:
            connection.deserialize("main", location.image)
    connection.execute("SELECT count(*) FROM sqlite_schema").fetchall()
    return connection


class SnapshotDatabase:
    """One account's snapshot. It holds nothing hidden, and the app's database is not attached."""

    def __init__(self, location: Location, rules: Rules) -> None:
        self.connection = _connect(location)
        self._series = series.Series(self.connection, rules.series, rules.tables)
        # No client can call it: the mirror has no such function.
        Guard(self.connection, rules.tables, rules.max_bytes).allowed |= {series.FUNCTION}

    @contextmanager
    def ready_for(self, statement: Statement, params: Params) -> Iterator[None]:
        try:
            yield
        finally:
            self._series.forget()


class SharedDatabase:
    """The app's database, behind views that have only the exposed columns."""

    def __init__(self, location: Location, rules: Rules) -> None:
        self.connection = connection = _connect(location)
        connection.execute(f"PRAGMA cache_size = -{PAGE_CACHE_KIB}")
        self._schema_version = rules.schema_version
        self._tables = {table.name: table for table in rules.tables}
        self._access = dict.fromkeys(self._tables, "")
        self._checked: WeakKeyDictionary[Statement, dict[str, str]] = WeakKeyDictionary()
        for table in rules.tables:
            connection.execute(table.shadowing_view())
        exposed = {index.name for table in rules.tables for index in table.indexes}
        exposed |= self._tables.keys()
        objects = list(connection.execute("SELECT name, rootpage FROM main.sqlite_schema"))
        self._roots = {
            (bytecode.MAIN, page) for name, page in objects if mirror_name(name) in exposed
        }
        self._shadowed = any(name.lower() in TABLE_FUNCTIONS for name, _ in objects)
        self._table_functions = (
            set() if self._shadowed else bytecode.table_function_handles(connection)
        )
        self._guard = Guard(connection, rules.tables, rules.max_bytes)

    @contextmanager
    def ready_for(self, statement: Statement, params: Params) -> Iterator[None]:
        if self._shadowed:
            raise Rejected("a table or view named json_each or json_tree must be renamed first")
        if statement in self._checked:
            self._set_access(self._checked[statement])
        else:
            self._checked[statement] = self._find_safe_access(statement, params)
        with self._same_schema():
            yield

    @contextmanager
    def _same_schema(self) -> Iterator[None]:
        """A read transaction, so that SQLite cannot replan against a schema we have not seen."""
        try:
            if self._trusted("BEGIN; PRAGMA main.schema_version") != self._schema_version:
                raise StaleRules
            yield
        finally:
            if self.connection.in_transaction:
                self._trusted("COMMIT")

    def _trusted(self, sql: str) -> object:
        self._guard.trusting = True
        try:
            return self.connection.execute(sql).get
        finally:
            self._guard.trusting = False

    def _find_safe_access(self, statement: Statement, params: Params) -> dict[str, str]:
        """Keep the planner from indexes that would sort rows by a hidden column.

        The choice follows the plan on the mirror. Were it made only after the real planner had
        picked such an index, it would itself depend on the statistics of hidden values.
        """
        risky = [name for name in statement.indexes if self._tables[name].has_hidden_index]
        for access in (
            {name: _mirrored_access(statement, name) for name in risky},
            dict.fromkeys(risky, _SCAN_ONCE),
        ):
            self._set_access(access)
            with self._same_schema():
                try:
                    opened = bytecode.opened_by(self.connection, statement.sql, params)
                except apsw.SQLError as error:
                    if str(error) == "no query solution":
                        continue
                    raise
            if opened.roots <= self._roots and opened.virtual_tables <= self._table_functions:
                return access
        raise Rejected("the statement cannot be planned on the exposed columns")

    def _set_access(self, wanted: dict[str, str]) -> None:
        for name, access in wanted.items():
            if self._access[name] != access:
                self._access[name] = "unknown"
                with self._guard.lifted():
                    self.connection.execute(self._tables[name].shadowing_view(access))
                self._access[name] = access


def mirror_name(index: str) -> str:
    """An index's name on the mirror, where no created index may start with `sqlite_`."""
    return "_" + index if index.startswith("sqlite_") else index


def _mirrored_access(statement: Statement, table: str) -> str:
    indexes = statement.indexes[table]
    if len(indexes) > 1 or table in statement.auto_indexed:
        return _SCAN_ONCE
    if not indexes:
        return _SCAN
    (name,) = indexes
    return f"INDEXED BY {quote(name[1:] if name.startswith('_sqlite_autoindex_') else name)}"
