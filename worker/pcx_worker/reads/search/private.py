"""Search in a filtered app.

An index lies in a snapshot, and holds the rows that the account sees and nothing else. So no hit,
score, excerpt or suggestion depends on any other row.
"""

import time
from contextlib import suppress
from dataclasses import dataclass

import apsw

from pcx_worker.config import ContextConfig
from pcx_worker.errors import ApiError
from pcx_worker.reads import errors
from pcx_worker.reads.exposure import Exposure
from pcx_worker.reads.requests import Answer, SearchRequest
from pcx_worker.reads.search.companion import PrivateIndex
from pcx_worker.reads.search.definition import SearchIndex
from pcx_worker.reads.search.ranking import Search, checked
from pcx_worker.reads.search.scopes import Members, Scopes
from pcx_worker.reads.slots import Deadline
from pcx_worker.reads.snapshots.cache import Key
from pcx_worker.reads.snapshots.filters import REQUESTER, Filter
from pcx_worker.reads.snapshots.info import SnapshotInfo
from pcx_worker.reads.snapshots.manager import UNLIMITED, SnapshotManager
from pcx_worker.reads.snapshots.selection import Selection
from pcx_worker.reads.snapshots.snapshot import Limit, Wanted
from pcx_worker.reads.sql.messages import TableShape
from pcx_worker.tracing import span

_MAX_NAMED_GROUPS = 10
# The ids of the members that the account sees. No collection can have such a name.
_VISIBLE = "$visible"
_IS_MEMBER = "id IN (SELECT value FROM json_each(:members))"


@dataclass(frozen=True, slots=True)
class _Plan:
    """What a snapshot must hold for the searches of one index, with a scope or without."""

    index: PrivateIndex
    selections: list[Selection]
    scopes: Scopes | None


class _MemberMissing(Exception):
    pass


class PrivateSearch:
    def __init__(self, snapshots: SnapshotManager, config: ContextConfig) -> None:
        assert config.search
        assert config.snapshot
        self._snapshots = snapshots
        self._config = config
        self._limit, self._max_index_bytes = UNLIMITED, UNLIMITED.bytes
        if not snapshots.background:
            self._limit = Limit(UNLIMITED.rows, config.snapshot.max_bytes)
            self._max_index_bytes = config.search.max_index_bytes
        self._step = "search.snapshot" if snapshots.background else "search.private"
        self._plans: tuple[Exposure | None, dict[tuple[str, bool], _Plan]] = None, {}

    def run(self, exposure: Exposure, account: str, request: SearchRequest) -> Answer:
        search = checked(request, exposure.indexes, self._config)
        snapshots, whole = self._snapshots, None
        with snapshots.slot(account, request) as deadline:
            if snapshots.background:
                with snapshots.reading(exposure, account, (), deadline) as whole:
                    whole.check(request.at_least, request.snapshot_generation)
            # A write may come between the reading of a scope and that of its members.
            with suppress(_MemberMissing):
                return self._search(exposure, account, search, deadline, whole)
            try:
                return self._search(exposure, account, search, deadline, whole)
            except _MemberMissing as error:
                raise errors.index_unavailable(request.index, error) from None

    def _search(
        self,
        exposure: Exposure,
        account: str,
        search: Search,
        deadline: Deadline,
        whole: SnapshotInfo | None,
    ) -> Answer:
        plan = self._plan(exposure, search.index, scoped=bool(search.request.scope))
        key, bindings, members = Key(account, search.index.alias), {REQUESTER: account}, None
        if plan.scopes:
            members = self._members(exposure, account, search.request, plan.scopes, deadline)
            key, bindings["members"] = key._replace(scope=members.family), members.ids
        wanted, step = Wanted(exposure.rules, plan.selections, bindings, self._limit), self._step
        with self._snapshots.holding(key, wanted, deadline, f"{step}_build") as (snapshot, info):
            visible = snapshot.held.get(_VISIBLE)
            if members and visible and visible.amount.rows != members.size:
                raise _MemberMissing(
                    'a member of the scope is missing or not visible, and members is "all"'
                )
            snapshot.storage.deadline = time.monotonic() + self._config.timeout_ms / 1000
            with span(f"{step}_query"):
                return self._answer(snapshot.storage.connect(), search, plan.index, whole or info)

    def _members(
        self,
        exposure: Exposure,
        account: str,
        request: SearchRequest,
        scopes: Scopes,
        deadline: Deadline,
    ) -> Members:
        key, step = Key(account, request.index, "scopes"), f"{self._step}_build"
        bindings = {REQUESTER: account, "scope": request.scope}
        wanted = Wanted(exposure.rules, [scopes.selection], bindings, self._limit)
        with self._snapshots.holding(key, wanted, deadline, step) as (snapshot, _):
            members: Members | None = snapshot.derived
            if not members or members.scope != request.scope:
                try:
                    members = scopes.members(snapshot.storage.connect(), request.scope)
                except ValueError as error:
                    raise errors.index_unavailable(request.index, error) from None
                snapshot.derived = members
        if not members:
            raise errors.plain(404, "Search scope not found")
        return members

    def _answer(
        self, connection: apsw.Connection, search: Search, index: PrivateIndex, info: SnapshotInfo
    ) -> Answer:
        digest, left_out = index.contents(connection)
        group = search.index.group
        if left_out and not (group and index.has_rows(connection)):
            raise self._over_limit()
        generation = search.index.generation(search.request.scope, digest)
        search.check_generation(generation)
        results = search.run(connection, index.fulltext)
        if left_out and group:
            names = ", ".join(name[:100] for name in left_out[:_MAX_NAMED_GROUPS])
            more = " and more" if left_out[_MAX_NAMED_GROUPS:] else ""
            results.notices.append(
                f"Not searched: the records whose {group.name} is {names}{more}. With them the "
                f"text would pass {self._max_index_bytes} bytes (search.maxIndexBytes)."
            )
        return search.answer(results, generation, info.headers(), info.meta)

    def _over_limit(self) -> ApiError:
        return errors.plain(
            413,
            f"Authorized search content exceeds configured limits: {self._max_index_bytes} bytes "
            "of text in one index. Raise search.maxIndexBytes in pocketcontext.json",
        )

    def _plan(self, exposure: Exposure, index: SearchIndex, *, scoped: bool) -> _Plan:
        known_exposure, plans = self._plans
        if known_exposure is not exposure:
            plans = {}
            self._plans = exposure, plans
        if (key := (index.alias, scoped)) not in plans:
            plans[key] = self._new_plan(index, exposure.filters, scoped)
        return plans[key]

    def _new_plan(self, index: SearchIndex, filters: dict[str, Filter], scoped: bool) -> _Plan:
        rows, selections = filters[index.table.name], []
        if scoped:
            rows = Filter(rows.table, _IS_MEMBER, frozenset(), False).narrowed(rows)
            if index.config.members != "visible":
                selections.append(Selection(rows, TableShape(_VISIBLE, index.table.columns[:1])))
        for condition in (index.where, None if scoped else index.unscoped_where):
            rows = rows.narrowed(condition) if condition else rows
        # `id` comes first, and may be indexed as well.
        columns = dict.fromkeys(filter(None, (*index.table.columns, index.group)))
        shape = TableShape(f"$search {index.alias}", tuple(columns))
        companion = PrivateIndex(index, shape.name, self._max_index_bytes)
        selections.append(Selection(rows, shape, companion=companion))
        return _Plan(companion, selections, Scopes(index, filters) if scoped else None)
