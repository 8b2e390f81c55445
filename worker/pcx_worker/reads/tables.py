"""Checks the tables and columns that the config names against the database."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

import apsw

from pcx_worker.config import ConfigError, suggest
from pcx_worker.reads.sql.messages import ColumnShape, IndexShape, TableShape
from pcx_worker.reads.sql.policy import TABLE_FUNCTIONS
from pcx_worker.reads.sql.targets import mirror_name
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import Field, TextField
from pcx_worker.store.sql import quote
from pcx_worker.values.wire import decode_json

Report = Callable[[ConfigError], None]
"""Handles a config error: raises it at start-up, and only logs it after a change of schema."""

# An automatic index that needs one column past these takes them all, and sorts by them.
_COLUMNS_TRACKED_BY_PLANNER = 63
_LARGE_TEXT_LENGTH = 50_000


class StoredSchema:
    """Collections and tables as one read transaction sees them.

    The app's catalog will not do: just after a commit it can lag behind the tables.
    """

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection
        self.version = schema_version(connection)
        self._rows: dict[str, tuple[Any, ...]] = {
            row[1].lower(): row
            for row in connection.execute("SELECT id, name, type, system, fields FROM _collections")
        }

    def name_of(self, collection_id: str) -> str:
        return next((row[1] for row in self._rows.values() if row[0] == collection_id), "")

    def find(self, name: str) -> Collection | None:
        """The base collection of that name, if there is one."""
        row = self._rows.get(name.lower())
        return self.collection(name, "base", "") if row and row[2:4] == ("base", 0) else None

    def collection(self, name: str, kind: str, key: str) -> Collection:
        row = self._rows.get(name.lower())
        if row is None:
            guess = suggest(name, (row[1] for row in self._rows.values() if not row[3]))
            remedy = f'Did you mean "{guess}"?' if guess else "Create it in a migration first."
            raise ConfigError(key, f'there is no collection "{name}". {remedy}')
        if row[2] != kind or row[3]:
            found = "system" if row[3] else row[2]
            raise ConfigError(
                key, f'"{name}" is a collection of type {found}. Name one of type {kind}.'
            )
        return Collection.from_json(
            {"id": row[0], "name": row[1], "type": kind, "fields": decode_json(row[4])}
        )

    def shape(self, name: str, listed: list[str], key: str, report: Report) -> TableShape:
        collection = self.collection(name, "base", key)
        if name.lower() in TABLE_FUNCTIONS:
            raise ConfigError(key, "this name belongs to SQLite. Rename the collection.")
        wanted = set()
        for column in listed or [field.name for field in collection.fields]:
            try:
                wanted.add(readable_field(collection, column, key).lower())
            except ConfigError as error:
                report(error if listed else _needs_a_list(column, key))
        stored = list(
            self._connection.execute(
                "SELECT name, type FROM pragma_table_info(?)", (collection.name,)
            )
        )
        large = {field.name.lower() for field in collection.fields if _can_be_large(field)}
        columns = tuple(
            ColumnShape(
                column,
                kind,
                self._connection.column_metadata("main", collection.name, column)[1],
                column.lower() in large,
            )
            for column, kind in stored
            if column.lower() in wanted
        )
        if missing := wanted - {column.name.lower() for column in columns}:
            problem = f'the table has no column "{min(missing)}". Repair it in a migration.'
            report(ConfigError(key, problem))
        if not columns:
            raise ConfigError(key, "none of its columns can be read. List others.")
        wide = len(columns) < len(stored) > _COLUMNS_TRACKED_BY_PLANNER
        return self._with_indexes(TableShape(collection.name, columns, has_hidden_index=wide))

    def _with_indexes(self, table: TableShape) -> TableShape:
        """Adds the indexes that SQLite can create from the exposed columns alone."""
        stored = list(
            self._connection.execute(
                "SELECT name, sql FROM sqlite_schema "
                "WHERE type = 'index' AND tbl_name = ? COLLATE NOCASE ORDER BY rowid",
                (table.name,),
            )
        )
        exposed = []
        with closing(apsw.Connection(":memory:")) as scratch:
            scratch.config(apsw.SQLITE_DBCONFIG_DQS_DDL, 0)
            scratch.execute(table.create("main"))
            for name, sql in stored:
                index = _declared_index(name, sql) if sql else self._key_index(name, table.name)
                try:
                    scratch.execute(index.create("main"))
                except apsw.SQLError:
                    continue
                exposed.append(index)
        hidden = table.has_hidden_index or len(exposed) < len(stored)
        return TableShape(table.name, table.columns, tuple(exposed), hidden)

    def _key_index(self, name: str, table: str) -> IndexShape:
        parts = self._connection.execute(
            "SELECT name, coll, desc FROM pragma_index_xinfo(?) WHERE key", (name,)
        )
        columns = ", ".join(
            f"{quote(column)} COLLATE {quote(collation)}{' DESC' if descending else ''}"
            for column, collation, descending in parts
        )
        name = mirror_name(name)
        return IndexShape(name, True, f"{quote(name)} ON {quote(table)} ({columns})")


def schema_version(connection: apsw.Connection) -> int:
    version: int = connection.execute("PRAGMA schema_version").get
    return version


def readable_field(collection: Collection, name: str, key: str) -> str:
    """The stored name of a field. Raises ConfigError unless SQL may expose it."""
    field = next((each for each in collection.fields if each.name.lower() == name.lower()), None)
    if field is None:
        guess = suggest(name, (each.name for each in collection.fields if not each.hidden))
        remedy = f'Did you mean "{guess}"?' if guess else "Remove it, or add it in a migration."
        raise ConfigError(key, f'{collection.name} has no field "{name}". {remedy}')
    if field.hidden or field.type == "password":
        raise ConfigError(key, f'"{name}" is a hidden field. Remove it from the list.')
    if field.name == "ROWID":
        # The authorizer could not tell it from the real rowid.
        raise ConfigError(key, '"ROWID" belongs to SQLite. Rename the field.')
    return field.name


def _can_be_large(field: Field) -> bool:
    if isinstance(field, TextField):
        return field.max > _LARGE_TEXT_LENGTH
    return field.type in ("editor", "json")


def _needs_a_list(column: str, key: str) -> ConfigError:
    return ConfigError(key, f'[] would cover the hidden field "{column}". List the columns.')


def _declared_index(name: str, sql: str) -> IndexShape:
    # SQLite stores the opening words in this exact form, whatever was typed.
    opening, _, definition = sql.partition(" INDEX ")
    return IndexShape(name, opening == "CREATE UNIQUE", definition)
