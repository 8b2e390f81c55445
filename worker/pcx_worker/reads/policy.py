"""Builds a filtered app's `Policy` from its checked filters, and narrows that of the audit log."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from pcx_worker.config import ContextConfig
from pcx_worker.config.sets import Sets
from pcx_worker.history.recorder import AUDIT_LOG
from pcx_worker.reads.snapshots.filters import Filter, Follows
from pcx_worker.reads.sql import text
from pcx_worker.reads.sql.messages import TableShape
from pcx_worker.reads.tables import StoredSchema
from pcx_worker.records.collection import Collection
from pcx_worker.records.filters.joins import TRUE, all_of
from pcx_worker.records.filters.policy import Policy, TablePolicy
from pcx_worker.sqltext import tokenize
from pcx_worker.store.sql import quote

_ALWAYS = re.compile(r"[\s(]*(true|1)[\s)]*", re.IGNORECASE)
_AUDIT_VALUES = ("old_values", "new_values")


def shows_every_row(predicate: str) -> bool:
    return bool(_ALWAYS.fullmatch(predicate))


def deciding_sql(config: ContextConfig) -> list[str]:
    """SQL that names every table and column on which a filter depends, whatever the schema."""
    assert config.snapshot
    sets, filters = Sets(config.snapshot.sets), config.snapshot.filters
    conditions = list(filters.values())
    if config.snapshot.enforce and AUDIT_LOG in map(str.lower, filters):
        # The audit log's filter reads each of these.
        conditions = [f"SELECT id FROM {quote(name)} WHERE {sql}" for name, sql in filters.items()]
    for index in config.search.indexes.values() if config.search else ():
        conditions += index.where, index.unscoped_where
    return [sets.expand(sql, "snapshot.filters").sql for sql in conditions]


def build_policy(
    schema: StoredSchema,
    config: ContextConfig,
    auth_collection_id: str,
    filters: dict[str, Filter],
    readable: list[TableShape],
) -> Policy:
    """The policy. With `enforce`, this also narrows the audit log's entry in `filters`.

    A table that has no entry there no longer fits the schema, and shows no rows.
    `readable` is what filters and sets may read.
    """
    assert config.snapshot
    snapshot, sets = config.snapshot, Sets(config.snapshot.sets)
    tables: dict[str, TablePolicy] = {}
    collections: dict[str, Collection] = {}
    for name, listed in config.tables.items():
        if (collection := schema.find(name)) is None:
            continue
        collections[collection.name] = collection
        columns = frozenset({"id", *map(str.lower, listed)})
        if collection.name not in filters:
            tables[collection.id] = TablePolicy(columns)
        elif shows_every_row(predicate := filters[collection.name].predicate):
            tables[collection.id] = TablePolicy(columns, TRUE, TRUE)
        else:
            for_one_row = f"(\n{sets.for_one_row(snapshot.filters[name])}\n)"
            scope = _scope(predicate, readable)
            tables[collection.id] = TablePolicy(columns, predicate, for_one_row, scope)
    log = collections.pop(AUDIT_LOG, None)
    if snapshot.enforce and log and log.name in filters and is_audit_log(log):
        written = next(sql for name, sql in snapshot.filters.items() if name.lower() == AUDIT_LOG)
        own, subjects = tables[log.id], [(each, tables[each.id]) for each in collections.values()]
        shows_values = any(map(own.lists, _AUDIT_VALUES))
        follows = _record_is_visible(log, subjects, written, shows_values=shows_values)
        read = [
            filters[each.name]
            for each, table in subjects
            if each.name in filters and table.predicate != TRUE
        ]
        narrowed = filters[log.name].narrowed(
            Filter(
                filters[log.name].table,
                follows,
                frozenset(table for each in read for table in (each.table, *each.reads)),
                any(each.uses_clock for each in read),
            )
        )
        superseding = "action = 'create'" if read and log.field("action") else ""
        parts = Follows(filters[log.name], "record", tuple(read), superseding)
        filters[log.name] = replace(narrowed, follows=parts)
        whole, for_one_row = all_of(own.predicate, follows), all_of(own.for_one_row, follows)
        tables[log.id] = TablePolicy(own.columns, whole, for_one_row, _scope(whole, readable))
    queries = {}
    for name in snapshot.sets:
        query = sets.query(name).sql
        queries[name] = f"{_scope(query, readable)}SELECT * FROM (\n{query}\n)"
    return Policy(auth_collection_id, bool(snapshot.enforce), tables, queries)


def is_audit_log(collection: Collection) -> bool:
    return collection.name == AUDIT_LOG and all(
        map(collection.field, ("collection", "record", *_AUDIT_VALUES))
    )


def _scope(sql: str, readable: Iterable[TableShape]) -> str:
    """A WITH clause that narrows the tables in `sql` to their listed columns, as a snapshot does.

    Without it, an unlisted column of a subquery's table would capture a name meant for the row.
    """
    words = {token[0].strip("'\"`[]").lower() for token in tokenize(sql)}
    views = [
        f"{quote(table.name)} AS NOT MATERIALIZED "
        f"(SELECT {table.column_list()} FROM main.{quote(table.name)})"
        for table in readable
        if table.name.lower() in words
    ]
    return f"WITH {', '.join(views)} " if views else ""


def _record_is_visible(
    audit_log: Collection,
    subjects: list[tuple[Collection, TablePolicy]],
    written: str,
    *,
    shows_values: bool,
) -> str:
    """The condition that the account sees what an audit entry is about.

    It looks up each entry's record. A set of all visible records could be far larger than the
    entries that the log's own filter lets through.
    """
    log, cases = quote(AUDIT_LOG), []
    # A client can give a new record the id of a deleted one, whose entries must stay hidden.
    # The log is not among the tables that this reads: `Follows.superseding` accounts for it.
    is_latest = (
        f"NOT EXISTS (SELECT 1 FROM main.{log} later WHERE later.record = {log}.record "
        f"AND +later.collection = {log}.collection AND +later.action = 'create' "
        f"AND +later._rowid_ > {log}._rowid_)"
        if audit_log.field("action")
        else TRUE
    )
    for collection, table in subjects:
        visible = table.predicate
        if visible != TRUE:
            visible = all_of(
                f"EXISTS (SELECT 1 FROM main.{quote(collection.name)} "
                f"WHERE id = {log}.record AND {visible})",
                is_latest,
            )
        # New entries leave these out. Older ones may hold them.
        withheld = (
            f"json_type({log}.{column}, {_literal(f'$.{name}')}) IS NULL"
            for name in (table.unlisted(collection) if shows_values else ())
            for column in _AUDIT_VALUES
        )
        cases.append(f"WHEN {_literal(collection.name)} THEN {all_of(visible, *withheld)}")
    # A collection outside `tables` has no filter, so only the log's own can open it, by its name.
    named = ", ".join(token[0] for token in text.tokens(written) if token[0].startswith("'"))
    others = f"{log}.collection IN ({named})"
    return f"(CASE {log}.collection {' '.join(cases)} ELSE {others} END)" if cases else others


def _literal(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"
