"""An empty database with only the exposed tables and columns.

Every statement is prepared here first. Hidden things are absent rather than denied, so no verdict
and no error message can depend on them.
"""

from collections.abc import Sequence
from typing import Any

import apsw
from msgspec import Struct

from pcx_worker.reads.sql import bytecode, text
from pcx_worker.reads.sql.messages import Params, Rejected, TableShape, Unparsed
from pcx_worker.reads.sql.policy import NOT_READ_ONLY, Guard
from pcx_worker.store.sql import quote

_BUILT_IN_TABLES = ("sqlite_", "pragma_", "jsonb_each", "jsonb_tree")


class Statement(Struct, frozen=True, eq=False, weakref=True):
    """A statement that passed every check."""

    sql: str
    columns: tuple[str, ...]
    boolean_columns: tuple[int, ...]
    explains: bool
    functions: frozenset[str]
    indexes: dict[str, set[str]]
    """For each table that it needs, the indexes that its plan uses."""
    auto_indexed: frozenset[str]


class Mirror:
    def __init__(self, tables: Sequence[TableShape], max_value_bytes: int) -> None:
        self._tables = tables
        self.connection = connection = apsw.Connection(":memory:", statementcachesize=0)
        connection.execute("PRAGMA temp_store = MEMORY; PRAGMA temp.page_size = 512")
        # TEMP, so that `main.name`, which would get past the real database's views, finds nothing.
        for table in tables:
            connection.execute(table.create("temp"))
            for index in table.indexes:
                connection.execute(index.create("temp"))
        self._roots = {
            (bytecode.TEMP, page): (table, name)
            for page, table, name in connection.execute(
                "SELECT rootpage, tbl_name, name FROM temp.sqlite_schema"
            )
        }
        self._table_functions = bytecode.table_function_handles(connection)
        self._guard = Guard(connection, tables, max_value_bytes)

    def vet(self, sql: str, params: Params) -> Statement:
        """Checks a statement. Raises Rejected, or an apsw error for bad bindings or a limit."""
        sql = text.with_numbers_bound(text.only_statement(sql))
        try:
            return self._vet(sql, params)
        except (apsw.SQLError, apsw.AuthError, Rejected) as error:
            cause = self._guard.refusal or str(error)
            kind = Unparsed if text.may_be_foreign(cause, sql) else Rejected
            raise kind(text.with_hint(cause, sql, self._tables)) from None

    def _vet(self, sql: str, params: Params) -> Statement:
        guard = self._guard
        guard.refusal, guard.functions = "", set()
        description, explains = self._prepare(sql, params)
        opened = bytecode.opened_by(self.connection, sql, params)
        if opened.roots - self._roots.keys() or opened.virtual_tables - self._table_functions:
            builtin = [word for word in text.words(sql) if word.startswith(_BUILT_IN_TABLES)]
            raise Rejected(f"no such table: {min(builtin, default='sqlite_schema')}")
        indexes: dict[str, set[str]] = {}
        for table, name in map(self._roots.__getitem__, opened.roots):
            indexes.setdefault(table, set()).update({name} - {table})
        named = text.words(sql)
        for name in (table.name for table in self._tables):
            if name not in indexes and name.lower() in named and self._needs(name, sql, params):
                indexes[name] = set()
        return Statement(
            sql=sql,
            columns=tuple(name for name, _ in description),
            boolean_columns=tuple(
                position for position, (_, kind) in enumerate(description) if kind == "BOOLEAN"
            ),
            explains=explains,
            functions=frozenset(guard.functions),
            indexes=indexes,
            auto_indexed=frozenset(self._roots[root][0] for root in opened.auto_indexed),
        )

    def _prepare(self, sql: str, params: Params) -> tuple[Sequence[tuple[str, str]], bool]:
        """The result's columns, and whether this is an EXPLAIN. Nothing is run."""
        facts: list[tuple[Sequence[tuple[str, str]], bool]] = []

        def inspect(cursor: apsw.Cursor, prepared: str, _: Any) -> bool:
            if prepared != sql:
                raise Rejected("send one statement at a time")
            if not (cursor.is_readonly and cursor.get_description()):
                raise Rejected(NOT_READ_ONLY)
            facts.append((cursor.get_description(), bool(cursor.is_explain)))
            return False

        cursor = self.connection.cursor()
        cursor.exec_trace = inspect
        try:
            cursor.execute(sql, params)
        except apsw.ExecTraceAbort:
            return facts[0]
        finally:
            cursor.close(force=True)
        raise Rejected("the statement is empty")

    def _needs(self, table: str, sql: str, params: Params) -> bool:
        """Whether a name that the plan never opens is a table that was optimised away."""
        with self._guard.lifted():
            self.connection.execute(f"BEGIN; DROP TABLE temp.{quote(table)}")
            try:
                self._prepare(sql, params)
            except apsw.SQLError:
                return True
            finally:
                self.connection.execute("ROLLBACK; SELECT 1 FROM temp.sqlite_schema").fetchall()
        return False
