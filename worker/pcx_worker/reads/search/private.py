"""Search in a filtered app.

An account has an index of its own for each scope, built from the rows that it sees there and from
nothing else, so that no score or excerpt depends on any other row.
"""

import time

import apsw
from msgspec.structs import replace

from pcx_worker.config import ContextConfig
from pcx_worker.reads import errors
from pcx_worker.reads.exposure import Exposure
from pcx_worker.reads.requests import Answer, SearchRequest
from pcx_worker.reads.search.definition import SearchIndex, members_of
from pcx_worker.reads.search.ranking import Search, checked
from pcx_worker.reads.snapshots.cache import Key
from pcx_worker.reads.snapshots.filters import REQUESTER, Filter
from pcx_worker.reads.snapshots.info import SnapshotInfo, timestamp
from pcx_worker.reads.snapshots.manager import UNLIMITED, SnapshotManager
from pcx_worker.reads.snapshots.selection import Amount, Selection
from pcx_worker.reads.snapshots.snapshot import Snapshot, Wanted
from pcx_worker.reads.sql.messages import TableShape
from pcx_worker.store.sql import quote
from pcx_worker.tracing import span

# The tables of an index's snapshot. No collection can have such a name.
_SCOPE, _VISIBLE, _TEXT, _FTS, _DIGEST = "$scope", "$visible", "$text", "$fts", "$digest"


class PrivateSearch:
    def __init__(self, snapshots: SnapshotManager, config: ContextConfig) -> None:
        self._snapshots = snapshots
        self._config = config
        self._limit = UNLIMITED
        if config.search and not snapshots.background:
            self._limit = Amount(UNLIMITED.rows, config.search.max_index_bytes)
        self._step = "search.snapshot" if snapshots.background else "search.private"
        self._selections: tuple[Exposure | None, dict[str, list[Selection]]] = None, {}

    def run(self, exposure: Exposure, account: str, request: SearchRequest) -> Answer:
        search = checked(request, exposure.indexes, self._config)
        snapshots, info = self._snapshots, None
        bindings = {REQUESTER: account, "scope": request.scope}
        wanted = Wanted(exposure.rules, self._parts(exposure, search.index), bindings, self._limit)
        with snapshots.slot(account, request) as deadline:
            if snapshots.background:
                with snapshots.reading(exposure, account, (), deadline) as info:
                    info.check(request.at_least, request.snapshot_generation)
            key = Key(account, request.index, request.scope)
            with snapshots.cache.using(key) as snapshot, snapshot.locked(deadline):
                try:
                    snapshots.freshen(snapshot, wanted, f"{self._step}_build")
                except errors.OverLimit:
                    if snapshots.background:
                        raise errors.snapshot_resource_limit() from None
                    raise
                snapshot.storage.deadline = time.monotonic() + self._config.timeout_ms / 1000
                with span(f"{self._step}_query"):
                    generation = snapshot.derived = snapshot.derived or _generation(
                        snapshot, search
                    )
                    search.check_generation(generation)
                    hits = search.hits(snapshot.storage.connect(), "copy", _FTS)
                info = info or SnapshotInfo(timestamp(snapshot.held[_TEXT].changed_at))
        return search.answer(hits, generation, info.headers(), info.meta)

    def _parts(self, exposure: Exposure, index: SearchIndex) -> list[Selection]:
        known_exposure, parts = self._selections
        if known_exposure is not exposure:
            parts = {
                alias: _selections(each, exposure.filters)
                for alias, each in exposure.indexes.items()
            }
            self._selections = exposure, parts
        return parts[index.alias]


def _generation(snapshot: Snapshot, search: Search) -> str:
    """Checks the scope and computes the generation. It runs once after each change."""
    connection, index = snapshot.storage.connect(), search.index
    if index.scope:
        if not snapshot.held[_SCOPE].amount.rows:
            snapshot.clear()
            raise errors.plain(404, "Search scope not found")
        try:
            _check_members(connection, snapshot, index.scope)
        except ValueError as error:
            raise errors.index_unavailable(index.alias, error) from None
    digest = connection.execute(f"SELECT value FROM copy.{quote(_DIGEST)}").get
    return index.generation(search.request.scope, digest)


def _check_members(connection: apsw.Connection, snapshot: Snapshot, scope: TableShape) -> None:
    field = quote(scope.columns[-1].name)
    stored = connection.execute(f"SELECT CAST({field} AS BLOB) FROM copy.{quote(_SCOPE)}").get
    members = members_of(stored)
    if _VISIBLE in snapshot.held and snapshot.held[_VISIBLE].amount.rows != len(members):
        raise ValueError('a member of the scope is missing or not visible, and members is "all"')


def _selections(index: SearchIndex, filters: dict[str, Filter]) -> list[Selection]:
    parts, visible = [], filters[index.table.name]
    if index.scope:
        record = _also(filters[index.scope.name], "id = :scope")
        parts.append(Selection(record, _named(_SCOPE, index.scope), counted=False))
        field = quote(index.scope.columns[-1].name)
        listed = f"SELECT iif(json_valid({field}), {field}, NULL) FROM copy.{quote(_SCOPE)}"
        visible = _also(visible, f"id IN (SELECT value FROM json_each(({listed})))")
        if index.config.members != "visible":
            ids = TableShape(_VISIBLE, index.table.columns[:1])
            parts.append(Selection(visible, ids, follows=_SCOPE, counted=False))
    included = visible.narrowed(index.where) if index.where else visible
    text = _named(_TEXT, index.table)
    return [*parts, Selection(included, text, setup=_index_statements(index), follows=_SCOPE)]


def _also(source: Filter, condition: str) -> Filter:
    return replace(source, predicate=f"{condition} AND {source.predicate}")


def _named(name: str, table: TableShape) -> TableShape:
    # `id` comes first, and may be indexed as well.
    return TableShape(name, tuple(dict.fromkeys(table.columns)))


def _index_statements(index: SearchIndex) -> list[str]:
    """Triggers keep the index, and a digest of its text, in step with the copied rows."""
    fts, text, digest = quote(_FTS), quote(_TEXT), quote(_DIGEST)

    def toggle(row: str) -> str:
        values = (f"CAST({row}.{quote(column.name)} AS BLOB)" for column in index.table.columns)
        return f"UPDATE {digest} SET value = toggle_digest(value, {', '.join(values)})"

    return [
        f"CREATE VIRTUAL TABLE copy.{fts} USING {index.fts_module()}",
        f"CREATE TABLE copy.{digest} AS SELECT zeroblob(32) AS value",
        f"CREATE TRIGGER copy.added AFTER INSERT ON {text} BEGIN {toggle('new')}; "
        f"INSERT INTO {fts} (rowid, {index.fts_columns()}) "
        f"VALUES (new._rowid_, {index.text_of('new')}); END",
        f"CREATE TRIGGER copy.removed AFTER DELETE ON {text} BEGIN {toggle('old')}; "
        f"DELETE FROM {fts} WHERE rowid = old._rowid_; END",
    ]
