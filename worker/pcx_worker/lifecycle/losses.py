"""Counts what migrations have lost or made invalid, by comparing a database before and after."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import apsw

from pcx_worker.backups.contents import Table, tables
from pcx_worker.backups.copies import connect
from pcx_worker.errors import FieldError
from pcx_worker.records.catalog import Catalog
from pcx_worker.records.collection import Collection
from pcx_worker.store.sql import quote

Definition = dict[str, Any]
# The options of a field that have no say in whether a stored value is valid.
_HARMLESS = {"id", "name", "help", "hidden", "presentable", "system", "thumbs", "protected"}
_BLANKS = """('', '[]', 'null', '{"lon":0,"lat":0}')"""


def find_losses(before: Path, after: Path, collections: Catalog) -> list[str]:
    """Describe each loss in a line. `collections` are those of `after`."""
    lines: list[str] = []
    with connect(after) as connection:
        connection.execute("ATTACH ? AS earlier", (str(before),))
        now = tables(connection)
        by_name = {table.name: table for table in now.values()}
        for key, old in tables(connection, "earlier").items():
            # PocketBase's other own tables hold only codes and the books of logins.
            if old.name in ("_otps", "_mfas", "_authOrigins"):
                continue
            new = now.get(key) or by_name.get(old.name)
            lines += _lost(connection, old, new)
            if new:
                lines += _invalid(connection, old, new, collections.require(new.name))
    return lines


def _lost(connection: apsw.Connection, old: Table, new: Table | None) -> Iterator[str]:
    source = f"earlier.{quote(old.name)} a"
    if new is None:
        if count := connection.execute(f"SELECT count(*) FROM {source}").get:
            yield f"{old.name}: {_many(count, 'record')} deleted with the collection"
        return
    tests = ["b.id IS NULL", *(_is_lost(field, old, new) for field in old.fields)]
    sums = ", ".join(f"count(*) FILTER (WHERE {test})" for test in tests)
    query = f"SELECT {sums} FROM {source} LEFT JOIN main.{quote(new.name)} b ON a.id = b.id"
    deleted, *counts = connection.execute(query).get
    if deleted:
        yield f"{old.name}: {_many(deleted, 'record')} deleted"
    for field, count in zip(old.fields, counts, strict=True):
        if count:
            yield f"{old.name}.{field['name']}: {_many(count, 'value')} lost"


def _is_lost(field: Definition, old: Table, new: Table) -> str:
    """SQL that tells whether row `a` had a value that row `b` has in no field any more."""
    value, heir = f"a.{quote(field['name'])}", _same_field(field, new)
    added = [each for each in new.fields if _same_field(each, old) is None]
    kept = [f"b.{quote(each['name'])} IS {value}" for each in filter(None, [heir, *added])]
    if heir:
        changed = f"NOT {_is_blank('b', heir)}"
        if _is_list(field) and heir["type"] == field["type"] and not _is_list(heir):
            changed += f" AND iif(json_valid({value}), json_array_length({value}), 0) < 2"
        kept.append(f"({changed})")
    return f"b.id IS NOT NULL AND NOT {_is_blank('a', field)} AND NOT ({' OR '.join(kept) or 0})"


def _invalid(
    connection: apsw.Connection, old: Table, new: Table, collection: Collection
) -> Iterator[str]:
    """Check the stored values of each field that is new, or has other options."""
    for definition in new.fields:
        earlier, name = _same_field(definition, old), definition["name"]
        if definition["type"] == "password" or _options(earlier or {}) == _options(definition):
            continue
        field, count, example = collection.shape.fields[name], 0, ""
        query = f"SELECT {quote(name)}, count(*) FROM main.{quote(new.name)} GROUP BY 1"
        for value, records in connection.execute(query):
            try:
                field.validate(value)
            except FieldError as error:
                count, example = count + records, error.message.rstrip(".")
        if count:
            yield f"{new.name}.{name}: {_many(count, 'value')} made invalid ({example[:80]!r})"


def _same_field(field: Definition, table: Table) -> Definition | None:
    """The table's field with the same id, or else with the same name."""
    matches = (each for key in ("id", "name") for each in table.fields if each[key] == field[key])
    return next(matches, None)


def _is_blank(row: str, field: Definition) -> str:
    blanks = "(0, '')" if field["type"] in ("number", "bool") else _BLANKS
    return f"(coalesce({row}.{quote(field['name'])}, '') IN {blanks})"


def _is_list(field: Definition) -> bool:
    return (field.get("maxSelect") or 0) > 1


def _options(field: Definition) -> Definition:
    # PocketBase and pcx differ in whether they write an option that is off as null.
    return {key: value for key, value in field.items() if value and key not in _HARMLESS} | {
        key: 0 for key in ("min", "max") if field.get("type") == "number" and field.get(key) == 0
    }


def _many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
