"""View collections: the fields that a SELECT implies, and the SQL view behind them."""

import copy
import re
import zlib

import apsw

from pcx_worker.records import lookup
from pcx_worker.records.catalog import RecordSource
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import (
    BoolField,
    Field,
    JSONField,
    NumberField,
    RelationField,
    TextField,
)
from pcx_worker.records.query.deadline import within
from pcx_worker.records.query.outline import Outline, outline
from pcx_worker.records.record import Record
from pcx_worker.store.sql import quote
from pcx_worker.values.patterns import ID_PATTERN

SAMPLE_SIZE = 10
SAMPLE_SECONDS = 30
_MAX_NESTED_VIEWS = 5


def view_fields(source: RecordSource, query: str) -> list[Field]:
    """One field for each column of `query`. Raises ValueError.

    A column of a collection keeps its field's type and options. `count`, `total` and `CAST` give
    a type; any other expression is JSON.
    """
    parts = outline(query)
    with source.db.reading() as connection:
        names = list(_column_types(connection, parts))
    for position, name in enumerate(names):
        if not re.fullmatch(r"\w+", name, re.ASCII):
            raise ValueError(
                f'invalid field "{name}" ({position}): name: must be in a valid format'
            )
    if "id" not in names:
        raise ValueError(
            "missing required id column "
            "(you can use `(ROW_NUMBER() OVER()) as id` if you don't have one)"
        )
    view = Collection(type="view")
    view.add_fields(*(_field(source, parts, name) for name in names))
    return view.fields


def view_select(connection: apsw.Connection, query: str) -> str:
    """`query` as a statement whose `id` is text, as record ids are. Raises ValueError."""
    parts = outline(query)
    types = _column_types(connection, parts)
    if types.get("id", "").upper() == "TEXT":
        return f"SELECT * FROM ({parts.sql})"
    columns = ("CAST(id AS TEXT) AS id" if name == "id" else quote(name) for name in types)
    return f"SELECT {', '.join(columns)} FROM ({parts.sql})"


def sample(source: RecordSource, view: Collection) -> list[Record]:
    """Read a view's first records, to catch most bad ids. Raises ValueError.

    The view need not be saved.
    """
    try:
        with source.db.reading() as connection, within(SAMPLE_SECONDS, connection):
            select = f"{view_select(connection, view.view_query)} LIMIT {SAMPLE_SIZE}"
            records = lookup.read(connection, view, select)
    except (apsw.SQLError, apsw.TooBigError) as error:
        raise ValueError(f"failed to retrieve query records: {error}") from None
    ids = {record.id for record in records}
    if "" in ids:
        raise ValueError("the query could return records with empty or invalid ids")
    if len(ids) < len(records):
        raise ValueError("the query could return records with non-unique ids")
    return records


def create_view(connection: apsw.Connection, collection: Collection) -> None:
    """Create the SQL view, replacing one of the same name. Raises ValueError."""
    name = quote(collection.name)
    connection.execute(f"DROP VIEW IF EXISTS {name}")
    connection.execute(f"CREATE VIEW {name} AS {view_select(connection, collection.view_query)}")


def source_field(
    source: RecordSource, view: Collection, name: str
) -> tuple[Collection, Field] | None:
    """The table's field that a view's field shows, which is where its files are stored."""
    collection = view
    for _ in range(_MAX_NESTED_VIEWS):
        origin = _origin(source, outline(collection.view_query), name)
        if origin is None or not origin[0].is_view:
            return origin
        collection, name = origin[0], origin[1].name
    return None


def _column_types(connection: apsw.Connection, parts: Outline) -> dict[str, str]:
    """The declared type of each column, by name. The query is prepared and not run."""
    from apsw.ext import query_info

    try:
        details = query_info(connection, f"SELECT * FROM ({parts.sql})")
    except apsw.SQLError as error:
        raise ValueError(str(error)) from None
    if details.bindings_count:
        raise ValueError("parameters are not allowed in views")
    return {name: declared or "" for name, declared in details.description}


def _field(source: RecordSource, parts: Outline, name: str) -> Field:
    if name == "id":
        return TextField(name, system=True, required=True, primary_key=True, pattern=ID_PATTERN)
    column = parts.columns.get(name)
    cast = column.cast if column else ""
    function = column.function if column else ""
    if function == "count" or cast in ("int", "integer"):
        return NumberField(name, only_int=True)
    if function == "total" or cast in ("real", "decimal", "numeric"):
        return NumberField(name)
    if cast == "text":
        return TextField(name)
    if cast in ("bool", "boolean"):
        return BoolField(name)
    origin = _origin(source, parts, name)
    if origin is None:
        return JSONField(name, max_size=1)
    collection, original = origin
    if original.name == "id":
        return RelationField(name, collection_id=collection.id, max_select=1)
    field = copy.deepcopy(original)
    field.name, field.id = name, f"_clone_{zlib.crc32(name.encode()):08x}"
    return field


def _origin(source: RecordSource, parts: Outline, name: str) -> tuple[Collection, Field] | None:
    table, wanted = parts.origin(name)
    if collection := source.collections.get(table):
        for field in collection.fields:
            if field.name.lower() == wanted:
                return collection, field
    return None
