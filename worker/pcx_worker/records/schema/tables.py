"""The DDL that makes a table match its collection."""

import apsw

from pcx_worker.errors import FieldError, ValidationError
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import Field
from pcx_worker.records.schema.indexes import parse_index
from pcx_worker.store.sql import quote


def create_table(connection: apsw.Connection, collection: Collection) -> None:
    fields = collection.fields
    if collection.sorts_columns:
        fields = sorted(fields, key=lambda field: field.name)
    columns = ", ".join(f"{quote(field.name)} {field.column_type}" for field in fields)
    connection.execute(f"CREATE TABLE {quote(collection.name)} ({columns})")
    _create_indexes(connection, collection)


def alter_table(connection: apsw.Connection, old: Collection, new: Collection) -> None:
    """Alter the table to match `new`. Fields match by id, so a renamed one keeps its values."""
    table = quote(new.name)
    reshaped = _shape(old) != _shape(new)
    if not reshaped and old.indexes == new.indexes:
        return
    # Rebuilding an index of a large table is slow, so unchanged indexes are kept.
    kept = set() if _moves_columns(old, new) else set(old.indexes) & set(new.indexes)
    for statement in old.indexes:
        if statement not in kept and (index := parse_index(statement)):
            connection.execute(f"DROP INDEX IF EXISTS {quote(index.name)}")
    if old.name != new.name:
        # SQLite sees no difference between names that differ only in case.
        connection.execute(f"ALTER TABLE {quote(old.name)} RENAME TO _pcx_renamed")
        connection.execute(f"ALTER TABLE _pcx_renamed RENAME TO {table}")
    pairs = [(old.field_by_id(field.id), field) for field in new.fields]
    for field in old.fields:
        if not new.field_by_id(field.id):
            connection.execute(f"ALTER TABLE {table} DROP COLUMN {quote(field.name)}")
    # Two steps, so that fields can swap names.
    renamed = [(before, field) for before, field in pairs if before and before.name != field.name]
    for number, (before, _) in enumerate(renamed):
        connection.execute(f"ALTER TABLE {table} RENAME {quote(before.name)} TO _pcx_{number}")
    for number, (_, field) in enumerate(renamed):
        connection.execute(f"ALTER TABLE {table} RENAME _pcx_{number} TO {quote(field.name)}")
    # PocketBase places the columns that change type last, and a new list counts as one of those.
    for previous, field in sorted(pairs, key=lambda pair: bool(pair[0]) or pair[1].multiple):
        if previous is None:
            connection.execute(f"ALTER TABLE {table} ADD {quote(field.name)} {field.column_type}")
        elif previous.multiple != field.multiple:
            _change_multiplicity(connection, table, field)
    _create_indexes(connection, new, kept)


def _shape(collection: Collection) -> object:
    return collection.name, {field.id: (field.name, field.multiple) for field in collection.fields}


def _moves_columns(old: Collection, new: Collection) -> bool:
    remaining = {(field.id, field.name, field.multiple) for field in new.fields}
    return any((field.id, field.name, field.multiple) not in remaining for field in old.fields)


def _change_multiplicity(connection: apsw.Connection, table: str, field: Field) -> None:
    """Rebuild a column as a list or as one value. A list keeps only its last item."""
    column = quote(field.name)
    is_list = "json_valid(_pcx_old) AND json_type(_pcx_old) = 'array'"
    converted = (
        f"CASE WHEN _pcx_old = '' THEN '[]' WHEN {is_list} THEN _pcx_old "
        "ELSE json_array(_pcx_old) END"
        if field.multiple
        else f"CASE WHEN {is_list} THEN coalesce(_pcx_old ->> '$[#-1]', '') ELSE _pcx_old END"
    )
    # A rename would rewrite views and triggers to follow the old column.
    dependents = connection.execute(
        "SELECT type, name, sql FROM sqlite_schema WHERE type IN ('view', 'trigger') ORDER BY rowid"
    ).fetchall()
    for kind, name, _ in reversed(dependents):
        connection.execute(f"DROP {kind} IF EXISTS {quote(str(name))}")
    connection.execute(
        f"ALTER TABLE {table} RENAME {column} TO _pcx_old;"
        f"ALTER TABLE {table} ADD {column} {field.column_type};"
        f"UPDATE {table} SET {column} = {converted};"
        f"ALTER TABLE {table} DROP COLUMN _pcx_old"
    )
    for _, _, definition in dependents:
        connection.execute(str(definition))


def _create_indexes(
    connection: apsw.Connection, collection: Collection, present: set[str] | None = None
) -> None:
    for position, statement in enumerate(collection.indexes):
        if statement in (present or ()):
            continue
        index = parse_index(statement)
        try:
            if index is None:
                raise apsw.SQLError("invalid CREATE INDEX expression")
            connection.execute(index.on(collection.name).sql())
        except (apsw.SQLError, apsw.ConstraintError) as error:
            failure = FieldError(
                "validation_invalid_index_expression",
                f"Failed to create index {index.name if index else position} - {error}",
            )
            raise ValidationError({"indexes": {str(position): failure}}) from error
