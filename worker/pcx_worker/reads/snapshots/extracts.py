"""Makes extracts: private databases with just the account's rows that one statement can need.

An extract has a snapshot's tables, indexes and rowids, so the statement gives the same answer in
the same order. The whole filter decides each row, so a fault in the lookups cannot show one.

A client can tell an extract from a snapshot, as by an error on a row that only the snapshot has.
So hidden rows may decide how an extract is filled, but never whether there is one.
"""

import secrets
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from typing import NamedTuple

import apsw

from pcx_worker.reads.slots import Deadline
from pcx_worker.reads.snapshots.journal import Journal
from pcx_worker.reads.snapshots.lookups import Lookup, lookups_in, named
from pcx_worker.reads.snapshots.selection import Selection
from pcx_worker.reads.snapshots.snapshot import Wanted, unchanged_since
from pcx_worker.reads.snapshots.sources import Sources, one_moment
from pcx_worker.reads.snapshots.storage import PAGE_BYTES, SPILL_BYTES
from pcx_worker.reads.sql.messages import Location, Params
from pcx_worker.store.database import Database
from pcx_worker.store.sql import quote

MAX_ROWS = 2000
MAX_PAGES = 2 * 1024 * 1024 // PAGE_BYTES
# With more candidates than this, the filter's own index may be the shorter way.
WIDE_ROWS = 50_000
_PLANS = 256
_KEPT = 16


class _Step(NamedTuple):
    """The statements for one table."""

    is_wide: str
    """Finds a row if the lookups alone leave many, hidden ones included."""
    fill_narrow: str
    fill_wide: str


class Plan(NamedTuple):
    empty: bytes
    """The database before any row is added."""
    steps: list[_Step]


class _Kept(NamedTuple):
    """A recent extract, for a client that repeats its query."""

    plan: Plan
    values: str
    """The statement's values, and the account."""
    sequence: int
    location: Location


class Extracts:
    def __init__(
        self, db: Database, journal: Journal, sources: Sources, lookups: Mapping[str, list[str]]
    ) -> None:
        self._db = db
        self._journal = journal
        self._sources = sources
        self._kept: deque[_Kept] = deque(maxlen=_KEPT)
        self._listed = {name.lower(): {*map(str.lower, each)} for name, each in lookups.items()}
        self._plans = lru_cache(_PLANS)(self._plan)
        self._empty = lru_cache(_PLANS // 16)(_empty)
        self._readers: set[threading.Event] = set()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Hold this from before an extract is made until its statement has run."""
        self._readers.add(done := threading.Event())
        try:
            yield
        finally:
            self._readers.remove(done)
            done.set()

    def discard(self) -> None:
        """Returns once no extract made earlier is in use or kept."""
        for done in self._readers.copy():
            done.wait()
        self._kept.clear()

    def plan(self, sql: str, wanted: Wanted) -> Plan | None:
        """How to fill an extract for the statement, if it starts from a lookup."""
        return self._plans(sql, tuple(wanted.selections)) if self._listed else None

    def get(
        self, plan: Plan, params: Params, wanted: Wanted, deadline: Deadline
    ) -> Location | None:
        """A fresh extract, or None if it would not be small."""
        self._db.poll()
        values, sequence = repr((params, wanted.bindings)), self._journal.finished
        for kept in self._kept.copy():
            if (kept.plan is plan and kept.values == values) and all(
                unchanged_since(self._journal, each, kept.sequence) for each in wanted.selections
            ):
                return kept.location
        location = self._make(plan, params, wanted, deadline)
        if location and len(location.image) <= SPILL_BYTES:
            self._kept.append(_Kept(plan, values, sequence, location))
        return location

    def _make(
        self, plan: Plan, params: Params, wanted: Wanted, deadline: Deadline
    ) -> Location | None:
        bindings = {**named(params), **wanted.bindings}
        try:
            with self._sources.borrowed(wanted.selections, deadline) as connection:
                connection.deserialize("copy", plan.empty)
                connection.execute(f"PRAGMA copy.max_page_count = {MAX_PAGES}").fetchall()
                with one_moment(connection, wanted.rules):
                    for step in plan.steps:
                        wide = connection.execute(step.is_wide, bindings).fetchall()
                        connection.execute(step.fill_wide if wide else step.fill_narrow, bindings)
                        if connection.changes() > MAX_ROWS:
                            return None
                return Location(secrets.token_hex(), image=connection.serialize("copy"))
        except (apsw.FullError, apsw.SQLError, apsw.InterruptError, KeyError):
            # The snapshot's path meets any real fault too, and reports it.
            return None

    def _plan(self, sql: str, selections: tuple[Selection, ...]) -> Plan | None:
        columns = {
            each.name: {
                column.name
                for column in each.shape.columns
                if column.name.lower() in {"id", *self._listed.get(each.own_table, ())}
            }
            for each in selections
        }
        lookups = lookups_in(sql, [each.shape for each in selections], columns)
        if all(lookup.after for lookup in lookups):
            return None
        return Plan(self._empty(selections), [*_steps(selections, lookups)])


def _empty(selections: tuple[Selection, ...]) -> bytes:
    with closing(apsw.Connection(":memory:")) as scratch:
        for each in selections:
            scratch.execute(each.shape.create("main"))
            for index in each.shape.indexes:
                scratch.execute(index.create("main"))
        return scratch.serialize("main")


def _steps(selections: Sequence[Selection], lookups: list[Lookup]) -> Iterator[_Step]:
    """Takes first the tables that have a lookup by a value, or by a table that is filled."""
    left, filled = list(selections), {""}

    def conditions(selection: Selection) -> list[str]:
        return [
            each.sql for each in lookups if each.table == selection.name and each.after in filled
        ]

    while left:
        selection = next(filter(conditions, left), left[0])
        found, visible = " AND ".join(conditions(selection)) or "1", selection.source.predicate
        yield _Step(
            f"SELECT 1 FROM main.{quote(selection.name)} WHERE {found} LIMIT 1 OFFSET {WIDE_ROWS}",
            # In a CASE, the filter cannot lead the planner to an index that covers far more rows.
            _fill(selection, f"{found} AND CASE WHEN {visible} THEN 1 END"),
            _fill(selection, f"{found} AND {visible}"),
        )
        left.remove(selection)
        filled.add(selection.name)


def _fill(selection: Selection, condition: str) -> str:
    """Copies in the order of the rowids, so that the size does not depend on the plan."""
    name, columns = quote(selection.name), selection.shape.column_list()
    rowids = f"SELECT _rowid_ FROM main.{name} WHERE {condition} LIMIT {MAX_ROWS + 1}"
    return (
        f"INSERT INTO copy.{name} (_rowid_, {columns}) "
        f"SELECT _rowid_, {columns} FROM main.{name} WHERE _rowid_ IN ({rowids})"
    )
