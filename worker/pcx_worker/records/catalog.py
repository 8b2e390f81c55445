"""The catalog: a cache of the collections that the database defines."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

import apsw
from msgspec import Struct

from pcx_worker.errors import MissingError, StartupError
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import RelationField
from pcx_worker.records.query.policy import AppPolicy
from pcx_worker.store.cached import Cached
from pcx_worker.store.database import Database
from pcx_worker.values.wire import decode_json, encode_stored

_COLUMNS = (
    *("id", "system", "type", "name", "fields", "indexes"),
    *("listRule", "viewRule", "createRule", "updateRule", "deleteRule", "created", "updated"),
)
_SELECT = f"SELECT {', '.join(_COLUMNS)}, options FROM _collections ORDER BY rowid"


class Schema(Struct, frozen=True, eq=False, dict=True):
    """Every collection at one moment. Shared between threads: never change them."""

    collections: tuple[Collection, ...]
    by_key: dict[str, Collection]

    @cached_property
    def references(self) -> dict[str, list[tuple[Collection, RelationField]]]:
        """The relation fields, by the id of the collection that they point at."""
        found: dict[str, list[tuple[Collection, RelationField]]] = {}
        for collection in sorted(self.collections, key=lambda each: each.name):
            for field in collection.fields:
                if isinstance(field, RelationField):
                    found.setdefault(field.collection_id, []).append((collection, field))
        return found


class Catalog:
    """Looks up and stores collections, and caches their definitions."""

    def __init__(self, db: Database) -> None:
        self._cache = Cached(db, self._load)
        self._parsed: dict[tuple[Any, ...], Collection] = {}
        self._latest = Schema((), {})

    def schema(self) -> Schema:
        """The current schema. It is the same object until a collection changes."""
        return self._cache.get()

    def all(self) -> tuple[Collection, ...]:
        return self._cache.get().collections

    def get(self, name_or_id: str) -> Collection | None:
        by_key = self._cache.get().by_key
        return by_key.get(name_or_id) or by_key.get(name_or_id.lower())

    def require(self, collection: Collection | str) -> Collection:
        key = collection if isinstance(collection, str) else collection.id
        if (found := self.get(key)) is None:
            raise MissingError(f"there is no collection {key!r}")
        return found

    def references(self, target: Collection) -> Sequence[tuple[Collection, RelationField]]:
        """The relation fields that point at `target`."""
        return self._cache.get().references.get(target.id, ())

    def invalidate(self) -> None:
        self._cache.invalidate()

    def store(self, connection: apsw.Connection, collection: Collection) -> None:
        options = collection.export_with_secrets()
        row = {column: options.pop(column) for column in _COLUMNS}
        row |= {key: encode_stored(row[key]) for key in ("fields", "indexes")}
        row["options"] = encode_stored(options)
        connection.execute(
            f"INSERT INTO _collections ({', '.join(row)}) "
            f"VALUES ({', '.join(f':{column}' for column in row)}) ON CONFLICT (id) "
            f"DO UPDATE SET {', '.join(f'{column} = :{column}' for column in row)}",
            row,
        )
        self.invalidate()

    def _load(self, connection: apsw.Connection) -> Schema:
        rows = connection.execute(_SELECT).fetchall()
        known, latest = self._parsed, self._latest
        self._parsed = parsed = {row: known.get(row) or _parse(row) for row in rows}
        collections = tuple(parsed.values())
        if collections != latest.collections:
            by_name = {each.name.lower(): each for each in collections}
            by_id = {each.id: each for each in collections}
            self._latest = latest = Schema(collections, by_name | by_id)
        return latest


class RecordSource(Protocol):
    """What reading records needs of an app: its database, its collections and its policy."""

    @property
    def policy(self) -> AppPolicy: ...

    @property
    def db(self) -> Database: ...

    @property
    def collections(self) -> Catalog: ...


def _parse(row: tuple[Any, ...]) -> Collection:
    data = dict(zip(_COLUMNS, row, strict=False))
    try:
        data |= {key: decode_json(data[key]) for key in ("fields", "indexes")}
        data["system"] = bool(data["system"])
        collection = Collection.from_json(decode_json(row[-1]) | data)
    except ValueError as error:
        raise StartupError(f"the collection {data['name']} cannot be read: {error}") from None
    collection.stored_id = collection.id
    return collection
