"""Reads from a database, without its app, what a backup has to know of it."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import apsw

from pcx_worker.backups.copies import connect
from pcx_worker.errors import CommandError, StartupError
from pcx_worker.files.store import Bucket
from pcx_worker.settings.model import load_settings
from pcx_worker.store.sql import quote
from pcx_worker.values.convert import to_text, to_text_list
from pcx_worker.values.wire import decode_json


class Table(NamedTuple):
    """A stored collection that is not a view."""

    name: str
    type: str
    fields: list[dict[str, Any]]
    """The definitions of those fields that have a column."""


def tables(connection: apsw.Connection, schema: str = "main") -> dict[str, Table]:
    """Return the collections by id, which survives a rename."""
    if not connection.table_exists(schema, "_collections"):
        return {}
    query = f"SELECT id, name, type, fields FROM {schema}._collections WHERE type != 'view'"
    found = {}
    rows: list[Any] = connection.execute(query).fetchall()
    for key, name, kind, fields in rows:
        if present := columns(connection, name, schema):
            stored = [field for field in decode_json(fields) if field["name"] in present]
            found[key] = Table(name, kind, stored)
    return found


def columns(connection: apsw.Connection, table: str, schema: str = "main") -> dict[str, str]:
    """Return a table's columns with their types, or none if there is no such table."""
    query = "SELECT name, type FROM pragma_table_info(?, ?)"
    return dict(connection.execute(query, (table, schema)))


def named_files(connection: apsw.Connection) -> Iterator[str]:
    """Yield the key of each file that a record names."""
    for key, table in tables(connection).items():
        for name in (quote(field["name"]) for field in table.fields if field["type"] == "file"):
            query = (
                f"SELECT id, CAST({name} AS BLOB) FROM {quote(table.name)}"
                f" WHERE {name} NOT IN ('', '[]')"
            )
            for record, value in connection.execute(query):
                yield from (f"{key}/{record}/{file}" for file in to_text_list(to_text(value)))


def lacking_files(database: Path, present: Collection[str]) -> set[str]:
    with connect(database) as connection:
        return {key for key in named_files(connection) if key not in present}


def describe_lacking(keys: Collection[str]) -> str:
    return f"{len(keys)} of the files that the database names are missing, such as {min(keys)}"


def bucket_of(database: Path) -> Bucket | None:
    """Return the bucket that the app keeps its files in, if its settings can be read."""
    with suppress(apsw.Error, StartupError), connect(database) as connection:
        return load_settings(connection).s3.address
    return None


def created(database: Path) -> float | None:
    """Return when the database was first made, which its copies and backups have in common."""
    with suppress(apsw.Error, CommandError, TypeError), connect(database) as connection:
        return float(connection.execute("SELECT min(applied) FROM _migrations").get) / 1e6
    return None


def applied_migrations(database: Path) -> set[str]:
    """List the app's migrations that a database has had. PocketBase's own are Go files."""
    with connect(database) as connection:
        if not columns(connection, "_migrations"):
            return set()
        query = "SELECT file FROM _migrations WHERE file NOT LIKE '%.go'"
        return {name for (name,) in connection.execute(query)}
