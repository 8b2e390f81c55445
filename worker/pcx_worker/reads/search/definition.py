"""Search indexes as the config defines them, their scopes, and the limits of a search."""

import hashlib
import json
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from pcx_worker.config import ConfigError, IndexConfig
from pcx_worker.reads.search import fulltext, words
from pcx_worker.reads.snapshots.filters import Filter, FilterCompiler
from pcx_worker.reads.sql.messages import ColumnShape, TableShape
from pcx_worker.reads.tables import StoredSchema, readable_field

MAX_QUERY_BYTES = 4096
MAX_TERMS = 16
MAX_WORDS_IN_TERM = 32
MAX_BEST_WORDS = 32
MAX_OFFSET = 10_000
DEFAULT_LIMIT = 20
MAX_LIMIT = 100
MAX_SCOPE_MEMBERS = 10_000
MAX_SCOPE_BYTES = 4 * 1024 * 1024
MAX_ID_BYTES = 128


class SearchIndex(Struct, frozen=True):
    alias: str
    config: IndexConfig
    table: TableShape
    """`id`, then the indexed columns."""
    field_ids: tuple[str, ...]
    scope: TableShape | None
    """`id`, then the field that lists the members, then the two that define its series."""
    where: Filter | None
    unscoped_where: Filter | None
    group: ColumnShape | None
    fingerprint: bytes

    @property
    def key(self) -> str:
        return f"search.indexes.{self.alias}"

    def generation(self, *facts: object) -> str:
        return hashlib.sha256(self.fingerprint + repr(facts).encode()).hexdigest()


def define_index(
    alias: str,
    config: IndexConfig,
    schema: StoredSchema,
    exposed: Sequence[TableShape],
    filters: dict[str, Filter],
    compiler: FilterCompiler | None,
) -> SearchIndex:
    key = f"search.indexes.{alias}"
    if config.language not in (known := words.languages()):
        raise ConfigError(f"{key}.language", f"it has no stemmer. Use one of: {', '.join(known)}.")
    table = _exposed_part(exposed, config.collection, config.columns, key)
    scope = where = unscoped = group = None
    if config.scope:
        series = config.scope.series
        fields = [config.scope.field, *((series.within, series.order) if series else ())]
        scope = _exposed_part(exposed, config.scope.collection, fields, f"{key}.scope")
    if config.group_by:
        _, group = _exposed_part(exposed, table.name, [config.group_by], f"{key}.groupBy").columns
    if config.generation:
        collection = schema.collection(config.generation.collection, "base", f"{key}.generation")
        readable_field(collection, config.generation.field, f"{key}.generation")
    if compiler and config.where:
        where = compiler.compile(filters[table.name].table, config.where, f"{key}.where")
    if compiler and config.unscoped_where:
        unscoped = compiler.compile(
            filters[table.name].table, config.unscoped_where, f"{key}.unscopedWhere"
        )
    if compiler and scope and config.snapshot_scope_where:
        scopes = filters[scope.name].table
        compiler.compile(scopes, config.snapshot_scope_where, f"{key}.snapshotScopeWhere")
    collection = schema.collection(table.name, "base", key)
    ids = {field.name.lower(): field.id for field in collection.fields}
    field_ids = (collection.id, *(ids[name.lower()] for name in config.columns))
    facts = alias, config, fulltext.version(config.language)
    fingerprint = hashlib.sha256(msgspec.json.encode(facts)).digest()
    return SearchIndex(alias, config, table, field_ids, scope, where, unscoped, group, fingerprint)


def _exposed_part(
    exposed: Sequence[TableShape], name: str, columns: list[str], key: str
) -> TableShape:
    table = next((each for each in exposed if each.name.lower() == name.lower()), None)
    if table is None:
        raise ConfigError(key, f'"{name}" is not in tables. Search covers only what SQL can read.')
    readable = {column.name.lower(): column for column in table.columns}
    for column in ("id", *columns):
        if column.lower() not in readable:
            raise ConfigError(key, f'SQL cannot read "{column}". Add it to tables.{name}.')
    return TableShape(table.name, tuple(readable[each.lower()] for each in ("id", *columns)))


class _Pairs(list[tuple[str, object]]):
    """The members of a JSON object, with any repeated keys."""


def members_of(stored: object) -> frozenset[str]:
    """The record ids that a scope's JSON object has as its values. Raises ValueError."""
    if not isinstance(stored, bytes) or len(stored) > MAX_SCOPE_BYTES:
        raise ValueError(f"the scope is empty or larger than {MAX_SCOPE_BYTES} bytes")
    try:
        pairs = json.loads(stored.decode(), object_pairs_hook=_Pairs)
    except RecursionError:
        pairs = None
    if not isinstance(pairs, _Pairs) or len(pairs) > MAX_SCOPE_MEMBERS:
        raise ValueError(f"the scope is not an object of at most {MAX_SCOPE_MEMBERS} members")
    if len({key for key, _ in pairs}) < len(pairs):
        raise ValueError("the scope repeats a key")
    return frozenset(_identifier(value) for key, value in pairs if _identifier(key))


def _identifier(value: object) -> str:
    if not isinstance(value, str) or not 0 < len(value.encode()) <= MAX_ID_BYTES:
        raise ValueError(f"the scope's keys and values must be text of 1 to {MAX_ID_BYTES} bytes")
    return value
