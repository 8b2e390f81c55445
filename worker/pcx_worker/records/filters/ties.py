"""An order for the rows that a client's sort leaves tied.

Left to SQLite, they come in the order of its plan, which may follow a hidden field or a withheld
record: an index on `(status, secret)` lists the rows of one status by their secrets.
"""

import re
from typing import NamedTuple

from pcx_worker.records.collection import Collection
from pcx_worker.records.filters.paths import Lookup
from pcx_worker.records.query.outline import Outline, outline, split_ordered
from pcx_worker.records.schema.indexes import parse_index
from pcx_worker.store.sql import quote

_PLACE = quote("pcx place")
# SQLite merges a view with none of these into the query on it, where a join or a sort ends its
# order. Numbering the rows of such a view would cost that query its indexes.
_RUN_APART = frozenset({"group", "distinct", "limit", "over", "union"})


class Ties(NamedTuple):
    table: str
    """What to read the collection's rows from."""
    keys: tuple[str, ...]
    """The last keys of ORDER BY."""


def break_ties(
    lookup: Lookup, collection: Collection, alias: str, *, joined: bool, resorted: bool
) -> Ties:
    """Chooses the table and the last sort keys that order tied rows without revealing a secret.

    `joined` means that another table may decide the order; `resorted`, a sort or any join.
    """
    table = quote(collection.name)
    if not collection.is_view:
        at_stake = joined or any(field.hidden for field in collection.fields)
        return Ties(table, (f"{alias}._rowid_",) if at_stake else ())
    exposed = _may_follow_a_secret(lookup, collection)
    if not (exposed or joined):
        return Ties(table, ())
    # Numbers, which `row_number()` gives for ids, are text by now.
    by_id = f"length({alias}.id)", f"{alias}.id"
    try:
        parts = outline(collection.view_query)
    except ValueError:
        return Ties(table, by_id)
    owner = _owner_of_ids(lookup, parts)
    if (ordered := split_ordered(parts.sql)) and "id" in parts.columns:
        query, limit = ordered
        if exposed:
            columns = ", ".join(
                "CAST(id AS TEXT) AS id" if name == "id" and not owner else quote(name)
                for name in collection.shape.names
            )
            position = list(parts.columns).index("id") + 1
            table = f"(SELECT {columns} FROM ({query}, {position} {limit}))"
        if not resorted:
            return Ties(table, ())
        if _words(parts.sql) & _RUN_APART:
            numbered = f"(SELECT *, row_number() OVER () AS {_PLACE} FROM {table})"
            return Ties(numbered, (f"{alias}.{_PLACE}",))
    if owner is None:
        return Ties(table, by_id)
    return Ties(table, (f"(SELECT _rowid_ FROM {quote(owner.name)} WHERE id = {alias}.id)",))


def _may_follow_a_secret(lookup: Lookup, view: Collection) -> bool:
    """Whether the view names a withheld field, or reads a table that has one in an index."""
    words: set[str] = set()
    tables: list[Collection] = []
    unread = [view]
    while unread:
        fresh = _words(unread.pop().view_query) - words
        words |= fresh
        for named in filter(None, map(lookup, fresh)):
            (unread if named.is_view else tables).append(named)
    shown = view.field("email")
    for table in tables:
        withheld = {field.name.lower() for field in table.fields if field.hidden}
        if table.is_auth and (shown is None or shown.hidden):
            withheld.add("email")
        if withheld & (words | _indexed_words(table)):
            return True
    return False


def _indexed_words(table: Collection) -> set[str]:
    """The words in a table's indexes, except the two that every auth collection has."""
    built_in = {("tokenKey",), ("email",)} if table.is_auth else set()
    indexes = filter(None, map(parse_index, table.indexes))
    return _words(" ".join(each.sql() for each in indexes if each.columns not in built_in))


def _words(sql: str) -> set[str]:
    return set(re.findall(r"\w+", sql.lower()))


def _owner_of_ids(lookup: Lookup, parts: Outline) -> Collection | None:
    """The table whose record ids the view takes for its own."""
    table, column = parts.origin("id")
    found = lookup(table) if column == "id" else None
    return found if found and not found.is_view else None
