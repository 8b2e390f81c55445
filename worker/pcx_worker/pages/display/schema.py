"""The tables and columns that pages.json may name: those that SQL exposes."""

from collections.abc import Iterable, Sequence
from contextlib import closing

import apsw

from pcx_worker.app import App
from pcx_worker.config import ConfigError, ContextConfig, suggest
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import Field, RelationField
from pcx_worker.store.sql import quote


def exposed_fields(config: ContextConfig, table: str, collection: Collection) -> list[Field]:
    listed = {name.lower() for name in config.tables[table]}
    return [
        field
        for field in collection.fields
        if not field.hidden and (not listed or field.name.lower() in listed)
    ]


def require(name: str, known: Iterable[str], problem: str, key: str) -> None:
    """Raises ConfigError, with the likely spelling, unless `name` is one of `known`."""
    known = list(known)
    if name not in known:
        guess = suggest(name, known)
        remedy = f'Did you mean "{guess}"?' if guess else f"Use one of: {', '.join(known)}."
        raise ConfigError(key, f'{problem} "{name}". {remedy if known else "Remove it."}')


class Schema:
    """Each method raises ConfigError at `key` for a name that the page could not read."""

    def __init__(self, app: App, config: ContextConfig) -> None:
        self._app = app
        self._auth_collection = config.auth_collection
        self.fields = {
            table: {
                field.name: field
                for field in exposed_fields(config, table, app.collections.require(table))
            }
            for table in config.tables
        }
        self._parameters = dict.fromkeys(["me", *(config.snapshot.sets if config.snapshot else ())])
        indexes = config.search.indexes if config.search else {}
        self.indexes = {name: index.collection for name, index in indexes.items()}
        self._statements: list[tuple[str, str]] = []

    def table(self, name: str, key: str) -> dict[str, Field]:
        require(name, self.fields, "pocketcontext.json exposes no table", key)
        return self.fields[name]

    def column(self, table: str, name: str, key: str, types: Sequence[str] = ()) -> Field:
        require(name, self.fields[table], f"{table} exposes no column", key)
        field = self.fields[table][name]
        if types and field.type not in types:
            problem = f"{table}.{name} is a {field.type} field. Name a {' or '.join(types)} field."
            raise ConfigError(key, problem)
        return field

    def target(self, table: str, relation: str, key: str) -> str:
        """Returns the name of the table that a relation points at."""
        field = self.column(table, relation, key, ["relation"])
        assert isinstance(field, RelationField)
        target = self._app.collections.require(field.collection_id).name
        self.table(target, key)
        return target

    def role(self, name: str, target: str, key: str) -> None:
        """Checks `collection.relation`, which the page reads through the record API, not SQL."""
        collections = self._app.collections
        # A directory of the accounts has their ids.
        targets = {collections.require(each).id for each in (target, self._auth_collection)}
        known = (
            f"{collection.name}.{field.name}"
            for collection in collections.all()
            for field in collection.fields
            if isinstance(field, RelationField) and field.collection_id in targets
        )
        require(name, known, f"no relation to {target} is named", key)

    def sql(self, table: str | None, expression: str, key: str) -> None:
        """Notes an expression on a row of `table`, or on no row, for `compile_sql`."""
        if expression:
            source = f" FROM {quote(table)}" if table else ""
            self._statements.append((f"EXPLAIN SELECT ({expression}\n){source}", key))

    def compile_sql(self) -> None:
        """Compiles the noted expressions against empty tables of the exposed columns."""
        if not self._statements:
            return
        with closing(apsw.Connection(":memory:")) as scratch:
            scratch.config(apsw.SQLITE_DBCONFIG_DQS_DML, 0)
            for function in ("fold", "sort_key"):
                scratch.create_scalar_function(function, lambda *_: None, 1)
            for table, fields in self.fields.items():
                scratch.execute(f"CREATE TABLE {quote(table)} ({','.join(map(quote, fields))})")
            for statement, key in self._statements:
                try:
                    _compile(scratch, statement, self._parameters)
                except KeyError as error:
                    known = ", ".join(f":{name}" for name in self._parameters)
                    problem = f"unknown parameter :{error.args[0]}. Use one of: {known}."
                    raise ConfigError(key, problem) from None
                except apsw.Error as error:
                    raise ConfigError(key, f"{error}. Correct the SQL.") from None


def _compile(scratch: apsw.Connection, statement: str, parameters: dict[str, None]) -> None:
    def only_the_whole(_cursor: apsw.Cursor, first: str, _bindings: object) -> bool:
        if first != statement:
            raise apsw.SQLError("this is more than one expression")
        return True

    cursor = scratch.cursor()
    cursor.exec_trace = only_the_whole
    cursor.execute(statement, parameters).fetchall()
