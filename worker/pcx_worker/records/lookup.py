"""Finding records by exact values, with no rule language involved."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain, islice
from typing import Any

import apsw

from pcx_worker import memory
from pcx_worker.errors import OperationError
from pcx_worker.records.catalog import RecordSource
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import RelationField
from pcx_worker.records.record import Record
from pcx_worker.records.schema.indexes import unique_index_on
from pcx_worker.store.sql import quote
from pcx_worker.values.convert import to_text

_LONG = 1000
# A value is held as loaded, as a record's and as JSON.
_COPIES = 3
_BYTES_A_RECORD = 500
_BYTES_A_WRITE = 1500
_BYTES_AN_ID = 80
# Short values are weighed only in so many rows, which spares the usual page.
_ROWS_AT_ONCE = 100


def read(
    connection: apsw.Connection, collection: Collection, select: str, bindings: Any = None
) -> list[Record]:
    """Run `select` and return its records. It must give `collection.fields`, in order."""
    try:
        rows = _fetch(connection.execute(select, bindings), collection.shape.large)
    except UnicodeDecodeError:
        # PocketBase stores a form's text unchecked. One bad byte must not fail a whole page.
        columns = map(quote, collection.shape.names)
        raw = (f"iif(typeof({each}) = 'text', CAST({each} AS BLOB), {each})" for each in columns)
        rows = [
            tuple(to_text(value) if isinstance(value, bytes) else value for value in row)
            for row in _fetch(
                connection.execute(f"SELECT {', '.join(raw)} FROM ({select})", bindings),
                collection.shape.large,
            )
        ]
    return [Record.from_row(collection, row) for row in rows]


def reserve_for(record: Record, *, is_answered: bool = False) -> None:
    """Reserve for a stored record that a write holds until it commits. Raises ShortOfMemory."""
    values = record.columns.values()
    size = _BYTES_A_WRITE + 2 * sum(map(sys.getsizeof, values))
    if is_answered:
        # An answer repeats it as JSON, which a batch decodes and encodes again.
        long = (each for each in values if isinstance(each, str) and len(each) > _LONG)
        size += sum(memory.weigh_text(each, 2) for each in long)
    memory.reserve(size)


def _fetch(cursor: apsw.Cursor, large: list[int]) -> list[Any]:
    """A client's read reserves memory as it goes."""
    if not memory.counts_rows():
        return cursor.fetchall()
    rows: list[Any] = []
    source = _reserving(cursor, large) if large else cursor
    try:
        while len(part := list(islice(source, _ROWS_AT_ONCE))) == _ROWS_AT_ONCE:
            rows += part
            columns = (
                each for place, each in enumerate(zip(*part, strict=True)) if place not in large
            )
            size = sum(map(sys.getsizeof, chain.from_iterable(columns)))
            memory.reserve(_COPIES * size + _ROWS_AT_ONCE * _BYTES_A_RECORD)
    except memory.ShortOfMemory:
        cursor.close(force=True)
        raise
    return rows + part


def _reserving(rows: Iterable[Any], large: list[int]) -> Iterator[Any]:
    for row in rows:
        for place in large:
            if isinstance(value := row[place], str | bytes) and len(value) > _LONG:
                memory.reserve(memory.weigh_text(to_text(value), _COPIES))
        yield row


def where(
    source: RecordSource, collection: Collection, clause: str, params: Sequence[Any]
) -> list[Record]:
    """The records that match `clause`, which is trusted SQL that follows WHERE."""
    with source.db.reading_pinned() as connection:
        return read(connection, collection, f"{collection.shape.select} WHERE {clause}", params)


def by_id(source: RecordSource, collection: Collection, record_id: str) -> Record | None:
    found = where(source, collection, "id = ? LIMIT 1", (record_id,))
    return found[0] if found else None


def by_values(
    source: RecordSource, collection: Collection, equal: Mapping[str, Any], *, limit: int = -1
) -> list[Record]:
    fields = collection.shape.fields
    if unknown := [name for name in equal if name not in fields]:
        raise OperationError(f"{collection.name} has no field {unknown[0]!r}")
    tests = " AND ".join(f"{quote(name)} IS ?" for name in equal) or "1"
    order = "" if collection.is_view else " ORDER BY _rowid_"
    values = [fields[name].coerce(value) for name, value in equal.items()]
    return where(source, collection, f"{tests}{order} LIMIT ?", [*values, limit])


def by_identity(
    source: RecordSource, collection: Collection, name: str, value: str
) -> Record | None:
    """Find an account by a field's value. Case matters unless its unique index is NOCASE."""
    if not value or not collection.is_auth:
        return None
    index = unique_index_on(collection.indexes, name)
    collation = " COLLATE NOCASE" if index and "nocase" in index.terms[0].lower() else ""
    # The second test lets SQLite use an index that leaves out blank values.
    clause = f"{quote(name)} = ?{collation} AND {quote(name)} != '' LIMIT 1"
    found = where(source, collection, clause, (value,))
    return found[0] if found else None


def referrers(
    source: RecordSource, target: Record
) -> Iterator[tuple[Collection, RelationField, str]]:
    """The collection, field and id of each record that points at `target`."""
    for collection, field in source.collections.references(target.collection):
        if collection.is_view:
            continue
        table = collection.shape.table
        column = f"{table}.{quote(field.name)}"
        points = (
            f"? IN (SELECT value FROM json_each(iif(json_valid({column}), {column}, '[]')))"
            if field.multiple
            else f"{column} = ?"
        )
        query = f"SELECT id FROM {table} WHERE {points}"
        ids: list[str] = []
        with (
            source.db.reading() as connection,
            closing(connection.execute(query, (target.stored_id,))) as rows,
        ):
            while part := [to_text(record_id) for (record_id,) in islice(rows, _ROWS_AT_ONCE)]:
                memory.reserve(len(part) * _BYTES_AN_ID)
                ids += part
        yield from ((collection, field, record_id) for record_id in ids)
