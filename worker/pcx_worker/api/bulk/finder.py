"""Finds records by the values of their fields, among those that the caller can read."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

from pcx_worker.api.history.visibility import Visibility
from pcx_worker.app import App
from pcx_worker.records.actor import ACCOUNTS, DIRECTORY
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import EmailField, Field, RelationField, TextField, URLField
from pcx_worker.records.record import Record
from pcx_worker.records.schema.indexes import Index, parse_index, unique_index_on
from pcx_worker.store.sql import quote
from pcx_worker.values.wire import encode_stored

Found = dict[str, list[str]]
"""The ids of the records that have each name."""


class Finder:
    """The lookups of one bulk call. Use it inside the call's transaction."""

    def __init__(self, app: App, visibility: Visibility) -> None:
        self._app = app
        self._visibility = visibility

    def readable(self, collection: Collection) -> dict[str, Field]:
        return {field.name: field for field in self._visibility.fields(collection)}

    def by_id(self, collection: Collection, record_id: str) -> Record | None:
        is_visible = self._visibility.rows(collection, [record_id])
        return self._app.get_record(collection, record_id) if is_visible else None

    def by_keys(
        self, collection: Collection, fields: Sequence[Field], keys: Sequence[Sequence[Any]]
    ) -> list[list[str]]:
        """For each key, the ids of the records whose `fields` hold it. It is one scan for all."""
        columns = ", ".join(_comparable(collection, field) for field in fields)
        parts = ", ".join(f"value ->> {position}" for position in range(len(fields)))
        names = ", ".join(quote(field.name) for field in fields)
        with self._app.db.reading() as connection:
            found = connection.execute(
                f"SELECT id, {names} FROM {collection.shape.table} "
                f"WHERE ({columns}) IN (SELECT {parts} FROM json_each(?))",
                (encode_stored(keys),),
            ).fetchall()
        visible = self._visibility.rows(collection, [str(row[0]) for row in found])
        ids: dict[tuple[Any, ...], list[str]] = {}
        for record_id, *key in found:
            if record_id in visible:
                ids.setdefault(folded(collection, fields, key), []).append(str(record_id))
        return [ids.get(folded(collection, fields, key), []) for key in keys]

    def by_names(self, collection: Collection, field: Field, names: set[str]) -> Found:
        """The records whose `field` holds one of `names`."""
        matches = self.by_keys(collection, [field], [[name] for name in names])
        return {name: ids for name, ids in zip(names, matches, strict=True) if ids}

    def in_any_case(
        self, collection: Collection, field: Field, names: set[str], after: int = 0
    ) -> Found:
        """The records whose `field` holds one of `names` in any letter case. Ids must be exact.

        With `after`, from `last_row`, it looks only among the records that were created since.
        """
        if field.name == "id":
            return {}
        wanted = {name.casefold() for name in names}
        since = f"WHERE rowid > {after:d}" if after else ""
        with self._app.db.reading() as connection:
            # Compared here, as NOCASE knows only the letters of ASCII.
            found = {
                str(record_id): name
                for record_id, value in connection.execute(
                    f"SELECT id, {quote(field.name)} FROM {collection.shape.table} {since}"
                )
                if (name := str(value).casefold()) in wanted
            }
        ids: Found = {}
        for record_id in self._visibility.rows(collection, list(found)):
            ids.setdefault(found[record_id], []).append(record_id)
        return {name: ids[name.casefold()] for name in names if name.casefold() in ids}

    def last_row(self, collection: Collection) -> int:
        """The rowid of the newest record, or 0."""
        with self._app.db.reading() as connection:
            [(last,)] = connection.execute(f"SELECT max(rowid) FROM {collection.shape.table}")
        return int(last or 0)

    def naming_fields(self, relation: RelationField) -> tuple[Collection, list[Field]]:
        """The table to look in for a relation's records, and the fields that name one.

        Those are its id, then its unique fields, then the fields that present it.
        """
        target = self._app.collections.require(relation.collection_id)
        if target.name == ACCOUNTS and not self.readable(target):
            target = self._app.collections.get(DIRECTORY) or target
        readable = self.readable(target).values()
        texts = [each for each in readable if isinstance(each, TextField | EmailField | URLField)]
        unique = [f for f in texts if f.name == "id" or unique_index_on(target.indexes, f.name)]
        return target, [*unique, *(f for f in texts if f.presentable and f not in unique)]

    def fingerprints(self, record: Record, given: set[str]) -> Iterator[tuple[str, str]]:
        """The fields and a digest of each unique value that the `given` fields set on `record`."""
        collection = record.collection
        for index in _unique_indexes(collection):
            if given.issuperset(index.columns):
                with self._app.db.reading() as connection:
                    is_indexed = connection.execute(
                        f"SELECT 1 FROM {collection.shape.table} "
                        f"WHERE id = ? AND ({index.where or 'TRUE'})",
                        (record.id,),
                    ).fetchall()
                if is_indexed:
                    values = [
                        _fold(record.columns[name]) if _is_nocase(term) else record.columns[name]
                        for name, term in zip(index.columns, index.terms, strict=True)
                    ]
                    digest = hashlib.sha256(encode_stored([index.name, values]).encode())
                    yield ", ".join(index.columns), digest.hexdigest()[:24]


def folded(collection: Collection, fields: Sequence[Field], key: Sequence[Any]) -> tuple[Any, ...]:
    """The key in a form that is equal for any two keys that find the same records."""
    return tuple(
        _fold(value) if _ignores_case(collection, field) else value
        for field, value in zip(fields, key, strict=True)
    )


def _fold(value: Any) -> Any:
    """Lower the case of ASCII letters alone, as NOCASE does."""
    return value.encode().lower().decode() if isinstance(value, str) else value


def _comparable(collection: Collection, field: Field) -> str:
    return quote(field.name) + (" COLLATE NOCASE" if _ignores_case(collection, field) else "")


def _ignores_case(collection: Collection, field: Field) -> bool:
    return isinstance(field, EmailField) or any(
        name == field.name and _is_nocase(term)
        for index in _unique_indexes(collection)
        for name, term in zip(index.columns, index.terms, strict=True)
    )


def _is_nocase(term: str) -> bool:
    return "nocase" in term.lower().split()


def _unique_indexes(collection: Collection) -> list[Index]:
    return [index for each in collection.indexes if (index := parse_index(each)) and index.unique]
