"""`app.db()`: raw queries, the builder of SELECT statements, and changes of schema."""

import re
from collections.abc import Mapping
from typing import Any, Self

from pcx_worker.app import App
from pcx_worker.errors import MissingError, OperationError
from pcx_worker.js.engine.errors import ArgumentError, UnsupportedError
from pcx_worker.js.engine.host import Host, names
from pcx_worker.js.stdlib.models import DynamicModel, ModelArray, scan_columns
from pcx_worker.js.stdlib.sql import Expression, joined, prepare, quote_name
from pcx_worker.records.collection import Collection
from pcx_worker.records.record import Record
from pcx_worker.values.convert import to_text

Row = dict[str, Any]
_ALIAS = re.compile(r"(.+?)(?:\s+as\s+|\s+)([\w.-]+)", re.IGNORECASE | re.DOTALL)
_DIRECTION = re.compile(r"(.+?)(\s+(?:asc|desc))?", re.IGNORECASE | re.DOTALL)


class SchemaBuilder(Host):
    """The methods of `app.db()` that change tables and indexes."""

    def new_query(self, text: str) -> Host:
        raise NotImplementedError

    def create_table(self, table: str, columns: dict[str, str], *options: str) -> Host:
        listed = ", ".join(f"{quote_name(name)} {kind}" for name, kind in sorted(columns.items()))
        return self.new_query(" ".join([f"CREATE TABLE {quote_name(table)} ({listed})", *options]))

    def rename_table(self, table: str, name: str) -> Host:
        return self._alter(table, f"RENAME TO {quote_name(name)}")

    def truncate_table(self, table: str) -> Host:
        return self.new_query(f"DELETE FROM {quote_name(table)}")

    def drop_table(self, table: str) -> Host:
        return self.new_query(f"DROP TABLE {quote_name(table)}")

    def add_column(self, table: str, column: str, kind: str) -> Host:
        return self._alter(table, f"ADD {quote_name(column)} {kind}")

    def rename_column(self, table: str, column: str, name: str) -> Host:
        return self._alter(table, f"RENAME COLUMN {quote_name(column)} TO {quote_name(name)}")

    def drop_column(self, table: str, column: str) -> Host:
        return self._alter(table, f"DROP COLUMN {quote_name(column)}")

    def create_index(self, table: str, name: str, *columns: str) -> Host:
        return self._index("INDEX", table, name, columns)

    def create_unique_index(self, table: str, name: str, *columns: str) -> Host:
        return self._index("UNIQUE INDEX", table, name, columns)

    def drop_index(self, _table: str, name: str) -> Host:
        return self.new_query(f"DROP INDEX {quote_name(name)}")

    def _alter(self, table: str, change: str) -> Host:
        return self.new_query(f"ALTER TABLE {quote_name(table)} {change}")

    def _index(self, kind: str, table: str, name: str, columns: tuple[str, ...]) -> Host:
        listed = ", ".join(map(quote_name, columns))
        return self.new_query(f"CREATE {kind} {quote_name(name)} ON {quote_name(table)} ({listed})")


class Result(Host):
    def __init__(self, changes: int, row_id: int) -> None:
        self.changes = changes
        self.row_id = row_id

    def rows_affected(self) -> int:
        return self.changes

    def last_insert_id(self) -> int:
        return self.row_id


class Rows(Host):
    """A cursor over rows that have all been read, so it holds no connection."""

    js_label = "rows()"
    js_missing = names("columnTypes nextResultSet rows scanMap")

    def __init__(self, rows: list[Row]) -> None:
        self.rest = iter(rows)
        self.first = rows[0] if rows else None
        self.current: Row | None = None

    def next(self) -> bool:
        self.current = next(self.rest, None)
        return self.current is not None

    def columns(self) -> list[str]:
        if self.first is None:
            raise UnsupportedError("rows().columns of a query that found no row")
        return list(self.first)

    def scan(self, *targets: Any) -> None:
        scan_columns(self._row(), targets)

    def scan_struct(self, model: DynamicModel) -> None:
        model.js_scan(self._row())

    def _row(self) -> Row:
        if self.current is None:
            raise OperationError("sql: Scan called without calling Next")
        return self.current

    def err(self) -> None:
        """Returns no error, since `rows()` has already thrown any."""

    def close(self) -> None:
        self.rest, self.current = iter(()), None


class _Readable(Host):
    """A query whose rows are read into DynamicModels, or into records if it has a collection."""

    js_expected = (OverflowError, ValueError)

    def __init__(self, app: App, collection: Collection | None) -> None:
        self.app = app
        self.collection = collection

    def js_statement(self) -> Expression:
        raise NotImplementedError

    def js_rows(self) -> list[Row]:
        statement = self.js_statement()
        return self.app.sql(*prepare(statement.text, statement.params))

    def js_records(self) -> list[Record]:
        return [self._record(row) for row in self.js_rows()]

    def _first_row(self) -> Row:
        if not (rows := self.js_rows()):
            raise MissingError("the query found no row")
        return rows[0]

    def row(self, *targets: Any) -> None:
        scan_columns(self._first_row(), targets)

    def one(self, model: DynamicModel | Record) -> None:
        if isinstance(model, DynamicModel):
            model.js_scan(self._first_row())
            return
        found = self._record(self._first_row())
        for slot in Record.__slots__:
            setattr(model, slot, getattr(found, slot))

    def all(self, models: ModelArray) -> None:
        models.target.extend(self._model(models.model, row) for row in self.js_rows())

    def rows(self) -> Rows:
        return Rows(self.js_rows())

    def column(self, values: ModelArray) -> None:
        firsts = (next(iter(row.values())) for row in self.js_rows())
        values.target.extend(map(to_text, firsts) if isinstance(values.model, str) else firsts)

    def _model(self, sample: object, row: Row) -> object:
        if isinstance(sample, Record):
            return self._record(row)
        if not isinstance(sample, DynamicModel):
            raise ArgumentError("all() needs arrayOf(new DynamicModel(...)) or arrayOf(new Record)")
        model = sample.js_blank()
        model.js_scan(row)
        return model

    def _record(self, row: Row) -> Record:
        if self.collection is None:
            raise OperationError("only a recordQuery() can fill a Record")
        blank = self.collection.shape.blank
        return Record.from_row(self.collection, (row.get(name, blank[name]) for name in blank))


class Query(_Readable):
    js_label = "query"
    js_missing = names(
        "close context execLogFunc fieldMapper lastError logFunc perfFunc prepare queryLogFunc "
        "withAllHook withContext withExecHook withOneHook"
    )

    def __init__(
        self, app: App, statement: Expression, collection: Collection | None = None
    ) -> None:
        super().__init__(app, collection)
        self.statement = statement

    def js_statement(self) -> Expression:
        return self.statement

    def sql(self) -> str:
        return self.statement.text

    def params(self) -> dict[str, Any]:
        return self.statement.params

    def bind(self, params: dict[str, Any]) -> Self:
        self.statement.params |= params
        return self

    def execute(self) -> Host:
        with self.app.transaction() as transaction:
            self.js_rows()
            connection = transaction.connection
            return Result(connection.changes(), connection.last_insert_rowid())


class Select(_Readable):
    js_label = "select()"
    js_missing = names(
        "context fieldMapper info model postFragment preFragment selectOption "
        "tableMapper withBuildHook withContext"
    )

    def __init__(self, app: App, collection: Collection | None = None) -> None:
        super().__init__(app, collection)
        self.columns = [f"{collection.name}.*"] if collection else []
        self.tables = [collection.name] if collection else []
        self.is_distinct = False
        self.joins: list[tuple[str, Expression | None]] = []
        self.condition: Expression | None = None
        self.groups: list[str] = []
        self.group_condition: Expression | None = None
        self.order: list[str] = []
        self.most = self.skipped = -1
        self.unions: list[tuple[str, Query]] = []
        self.values: dict[str, Any] = {}

    def js_statement(self) -> Expression:
        whole = Expression(params=self.values)

        def clause(word: str, condition: Expression | None) -> str:
            return f" {word} {whole.js_place(condition)}" if condition and condition.text else ""

        def listed(word: str, items: list[str]) -> str:
            return f" {word} {', '.join(items)}" if items else ""

        text = "SELECT DISTINCT " if self.is_distinct else "SELECT "
        text += ", ".join(map(_aliased, self.columns)) or "*"
        text += listed("FROM", [_aliased(table) for table in self.tables])
        text += "".join(f" {join}{clause('ON', condition)}" for join, condition in self.joins)
        text += clause("WHERE", self.condition)
        text += listed("GROUP BY", [quote_name(column) for column in self.groups])
        text += clause("HAVING", self.group_condition)
        text += "".join(clause(word, query.statement) for word, query in self.unions)
        text += listed("ORDER BY", [_directed(term) for term in self.order])
        if self.most >= 0 or self.skipped > 0:
            text += f" LIMIT {self.most} OFFSET {max(self.skipped, 0)}"
        whole.text = text
        return whole

    def build(self) -> Query:
        return Query(self.app, self.js_statement(), self.collection)

    def select(self, *columns: str) -> Self:
        self.columns = list(columns)
        return self

    def and_select(self, *columns: str) -> Self:
        return self.select(*self.columns, *columns)

    def distinct(self, state: bool) -> Self:
        self.is_distinct = state
        return self

    def from_(self, *tables: str) -> Self:
        self.tables = list(tables)
        return self

    def join(self, kind: str, table: str, condition: Expression | None) -> Self:
        self.joins.append((f"{kind} {_aliased(table)}", condition))
        return self

    def inner_join(self, table: str, condition: Expression | None) -> Self:
        return self.join("INNER JOIN", table, condition)

    def left_join(self, table: str, condition: Expression | None) -> Self:
        return self.join("LEFT JOIN", table, condition)

    def right_join(self, table: str, condition: Expression | None) -> Self:
        return self.join("RIGHT JOIN", table, condition)

    def where(self, condition: Expression | None) -> Self:
        self.condition = condition
        return self

    def and_where(self, condition: Expression | None) -> Self:
        return self.where(joined("AND", (self.condition, condition)))

    def or_where(self, condition: Expression | None) -> Self:
        return self.where(joined("OR", (self.condition, condition)))

    def group_by(self, *columns: str) -> Self:
        self.groups = list(columns)
        return self

    def and_group_by(self, *columns: str) -> Self:
        return self.group_by(*self.groups, *columns)

    def having(self, condition: Expression | None) -> Self:
        self.group_condition = condition
        return self

    def and_having(self, condition: Expression | None) -> Self:
        return self.having(joined("AND", (self.group_condition, condition)))

    def or_having(self, condition: Expression | None) -> Self:
        return self.having(joined("OR", (self.group_condition, condition)))

    def order_by(self, *terms: str) -> Self:
        self.order = list(terms)
        return self

    def and_order_by(self, *terms: str) -> Self:
        return self.order_by(*self.order, *terms)

    def limit(self, most: int) -> Self:
        self.most = most
        return self

    def offset(self, skipped: int) -> Self:
        self.skipped = skipped
        return self

    def union(self, query: Query) -> Self:
        self.unions.append(("UNION", query))
        return self

    def union_all(self, query: Query) -> Self:
        self.unions.append(("UNION ALL", query))
        return self

    def bind(self, params: dict[str, Any]) -> Self:
        self.values = params
        return self

    def and_bind(self, params: dict[str, Any]) -> Self:
        return self.bind(self.values | params)


def _aliased(text: str) -> str:
    found = _ALIAS.fullmatch(text)
    return f"{quote_name(found[1])} AS {quote_name(found[2])}" if found else quote_name(text)


def _directed(term: str) -> str:
    found = _DIRECTION.fullmatch(term)
    return quote_name(found[1]) + (found[2] or "") if found else term


class Db(SchemaBuilder):
    js_label = "db()"
    js_missing = names(
        "addForeignKey addPrimaryKey alterColumn begin beginTx clone close context db driverName "
        "dropForeignKey dropPrimaryKey generatePlaceholder model queryBuilder quote "
        "quoteColumnName quoteSimpleColumnName quoteSimpleTableName quoteTableName "
        "transactional transactionalContext withContext wrap"
    )

    def __init__(self, app: App) -> None:
        self.app = app

    def new_query(self, text: str) -> Query:
        return Query(self.app, Expression(text))

    def select(self, *columns: str) -> Select:
        return Select(self.app).select(*columns)

    def insert(self, table: str, values: dict[str, Any]) -> Query:
        whole = Expression()
        placed = _placed(whole, values)
        given = f"({', '.join(placed)}) VALUES ({', '.join(placed.values())})"
        text = f"INSERT INTO {quote_name(table)} {given if placed else 'DEFAULT VALUES'}"
        return self._query(whole, text, None)

    def upsert(self, table: str, values: dict[str, Any], *unique: str) -> Query:
        """Inserts a row, or updates the one that it conflicts with on the `unique` columns."""
        query = self.insert(table, values)
        target = f"({', '.join(map(quote_name, unique))}) " if unique else ""
        changes = ", ".join(f"{name} = excluded.{name}" for name in map(quote_name, values))
        query.statement.text += f" ON CONFLICT {target}DO UPDATE SET {changes}"
        return query

    def update(self, table: str, values: dict[str, Any], condition: Expression | None) -> Query:
        whole = Expression()
        changes = ", ".join(map(" = ".join, _placed(whole, values).items()))
        return self._query(whole, f"UPDATE {quote_name(table)} SET {changes}", condition)

    def delete(self, table: str, condition: Expression | None) -> Query:
        return self._query(Expression(), f"DELETE FROM {quote_name(table)}", condition)

    def _query(self, whole: Expression, text: str, condition: Expression | None) -> Query:
        where = f" WHERE {whole.js_place(condition)}" if condition and condition.text else ""
        whole.text = text + where
        return Query(self.app, whole)


def _placed(whole: Expression, values: Mapping[str, Any]) -> dict[str, str]:
    return {quote_name(column): whole.js_place(value) for column, value in values.items()}
