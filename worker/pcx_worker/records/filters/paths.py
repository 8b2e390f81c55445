"""Resolves a dotted path against the schema: the joins it takes and the column it ends at."""

import re
from collections.abc import Callable, Hashable, Sequence

from msgspec import Struct

from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import Field, ListField, RelationField
from pcx_worker.records.filters.joins import TRUE, Hop, count_of, items_of
from pcx_worker.records.filters.operands import Kind, Operand
from pcx_worker.records.filters.policy import Policy, is_shown
from pcx_worker.records.filters.syntax import FilterError
from pcx_worker.records.schema.indexes import unique_index_on
from pcx_worker.store.sql import quote

MAX_RELATION_DEPTH = 6

_MODIFIERS = frozenset({"isset", "changed", "length", "each", "lower"})
_BACK_RELATION = re.compile(r"(\w+)_via_(\w+)", re.ASCII)

Lookup = Callable[[str], Collection | None]


class UnknownFieldError(FilterError):
    """A path names a field that is missing or hidden. The error does not tell which."""


class Path(Struct, frozen=True):
    hops: tuple[Hop, ...]
    operand: Callable[[str], Operand]
    """Builds the operand from the last hop's alias, or the record's when there is no hop."""


def split_modifier(part: str) -> tuple[str, str]:
    name, colon, modifier = part.partition(":")
    if colon and modifier not in _MODIFIERS:
        raise FilterError(f'unknown modifier in "{part}"')
    return name, modifier


def back_relation(
    lookup: Lookup, target: Collection, name: str
) -> tuple[Collection, RelationField] | None:
    """The collection and field that `comments_via_post` names, if that field points at `target`."""
    match = _BACK_RELATION.fullmatch(name)
    source = lookup(match[1]) if match else None
    field = source.field(match[2]) if match and source else None
    if source and isinstance(field, RelationField) and field.collection_id == target.id:
        return source, field
    return None


def hop_to(collection: Collection, key: Hashable, on: str = TRUE, **traits: bool) -> Hop:
    return Hop(key, quote(collection.name), on, collection, **traits)


class PathResolver:
    def __init__(self, lookup: Lookup, policy: Policy | None, *, trusted: bool) -> None:
        self._policy = policy
        self._lookup = lookup
        self._trusted = trusted

    def resolve(self, collection: Collection, parts: Sequence[str], *first: Hop) -> Path:
        hops = list(first)
        for depth, part in enumerate(parts[:-1]):
            rest = parts[depth + 1 :]
            field = self._field(collection, part)
            if field and field.type in ("json", "geoPoint"):
                return _json_path(hops, field, rest)
            if depth == MAX_RELATION_DEPTH:
                raise FilterError(f'more than {MAX_RELATION_DEPTH} nested relations at "{part}"')
            if field is None:
                collection = self._step_back(collection, part, hops)
            elif not isinstance(field, RelationField):
                raise FilterError(f'field "{part}" is not a valid relation')
            elif not field.multiple and list(rest) == ["id"]:
                return self._column(collection, part, hops)
            else:
                collection = self._step_forward(field, hops)
        return self._column(collection, parts[-1], hops)

    def _field(self, collection: Collection, name: str) -> Field | None:
        field = collection.field(name)
        return (
            field
            if field and (self._trusted or is_shown(self._policy, collection, field))
            else None
        )

    def _step_forward(self, field: RelationField, hops: list[Hop]) -> Collection:
        target = self._lookup(field.collection_id)
        if target is None:
            raise FilterError(f'the collection of field "{field.name}" is missing')
        reference = quote(field.name)
        if field.multiple:
            hops.append(_each(field))
            reference = "value"
        on = f"{{this}}.id = {{parent}}.{reference}"
        hops.append(hop_to(target, field.name, on, repeats=target.is_view))
        return target

    def _step_back(self, collection: Collection, name: str, hops: list[Hop]) -> Collection:
        found = back_relation(self._lookup, collection, name)
        if found is None or not (self._trusted or is_shown(self._policy, *found)):
            raise UnknownFieldError(f'unknown field "{name}"')
        source, field = found
        column = f"{{this}}.{quote(field.name)}"
        if field.multiple:
            on = f"{{parent}}.id IN (SELECT value FROM {items_of(column)})"
        else:
            on = f"{column} = {{parent}}.id"
        many = field.multiple or not unique_index_on(source.indexes, field.name)
        hops.append(hop_to(source, name, on, many=many, backward=True))
        return source

    def _column(self, collection: Collection, part: str, hops: list[Hop]) -> Path:
        name, modifier = split_modifier(part)
        field = self._field(collection, name)
        if field is None:
            raise UnknownFieldError(f'unknown field "{name}"')
        column = quote(name)
        if isinstance(field, ListField) and modifier == "length":
            return Path(tuple(hops), lambda alias: Operand(count_of(f"{alias}.{column}")))
        if isinstance(field, ListField) and modifier == "each":
            return Path((*hops, _each(field)), lambda alias: Operand(f"{alias}.value"))

        is_json = field.type == "json"
        private = not self._trusted and name == "email" and collection.is_auth

        def operand(alias: str) -> Operand:
            sql = _extract(f"{alias}.{column}", "") if is_json else f"{alias}.{column}"
            return Operand(
                f"lower({sql})" if modifier == "lower" else sql,
                Kind.JSON if is_json else Kind.UNKNOWN,
                guard=f"{alias}.emailVisibility = 1" if private else TRUE,
            )

        return Path(tuple(hops), operand)


def _each(field: Field) -> Hop:
    return Hop(
        (field.name, "each"), items_of(f"{{parent}}.{quote(field.name)}"), many=field.multiple
    )


def _json_path(hops: list[Hop], field: Field, parts: Sequence[str]) -> Path:
    # PocketBase has no modifiers inside JSON: it drops the colon and reads `a:lower` as `alower`.
    keys = [part.replace(":", "") for part in parts]
    # SQLite would refuse an empty key only on rows that have the keys before it: a probe.
    if not all(keys):
        raise FilterError(f'empty key in the JSON path of "{field.name}"')
    path = "".join(f"[{key}]" if key.isdigit() else f".{key}" for key in keys)
    column = quote(field.name)
    return Path(tuple(hops), lambda alias: Operand(_extract(f"{alias}.{column}", path), Kind.JSON))


def _extract(column: str, path: str) -> str:
    """SQL for the value at a JSON path. Plain text, which a view may give, is its own value."""
    plain = "NULL" if path else column
    return f"iif(json_valid({column}), json_extract({column}, '${path}'), {plain})"
