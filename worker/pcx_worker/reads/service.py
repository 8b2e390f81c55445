"""The schema, query and search operations of one app, for both HTTP and MCP."""

import time
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

import apsw

from pcx_worker.config import ConfigError, ContextConfig
from pcx_worker.errors import BadRequestError, ForbiddenError, NotFoundError, UnauthorizedError
from pcx_worker.log import log
from pcx_worker.reads import errors
from pcx_worker.reads.describe import describe_settings
from pcx_worker.reads.exposure import Exposure, ExposureCache
from pcx_worker.reads.queries import FilteredQueries, SharedQueries
from pcx_worker.reads.requests import Answer, BadBody, QueryRequest, SearchRequest, read_body
from pcx_worker.reads.search.upkeep import IndexUpkeep
from pcx_worker.reads.sql.messages import Rejected
from pcx_worker.reads.sql.policy import FUNCTIONS, TABLE_FUNCTIONS
from pcx_worker.reads.sql.pool import RunnerPool
from pcx_worker.records.catalog import Catalog
from pcx_worker.records.record import Record
from pcx_worker.sqltext import redact
from pcx_worker.store import outside
from pcx_worker.store.database import Database
from pcx_worker.store.errors import ReadOnlyError
from pcx_worker.tracing import annotate

if TYPE_CHECKING:
    from pcx_worker.reads.search.private import PrivateSearch
    from pcx_worker.reads.search.shared import SharedSearch

ATTEMPTS = 3
LOGGED_SQL_LENGTH = 2000
T = TypeVar("T")


class ReadService:
    """Answers reads. A failed request raises ApiError; a bad config raises StartupError."""

    def __init__(self, db: Database, catalog: Catalog, config: ContextConfig) -> None:
        self._config = config
        if config.snapshot:
            _ask_for_notes(db)
        self._exposures = ExposureCache(db, catalog, config)
        words = (apsw.keywords, FUNCTIONS, TABLE_FUNCTIONS, config.tables, *config.tables.values())
        self._vocabulary = frozenset(word.lower() for word in chain(*words))
        self._runners = RunnerPool(config.timeout_ms / 1000)
        self._snapshots = None
        self._queries: SharedQueries | FilteredQueries
        self._searches: SharedSearch | PrivateSearch | None = None
        shared_indexes = {} if config.snapshot else self._exposures.current().indexes
        try:
            upkeep = IndexUpkeep(db, shared_indexes)
        except ConfigError as error:
            raise error.in_file(config.source) from None
        # Each part is imported only by an app that configures it.
        if config.snapshot:
            from pcx_worker.reads.snapshots.manager import SnapshotManager

            self._snapshots = SnapshotManager(db, config, config.snapshot)
            self._queries = FilteredQueries(self._snapshots, config, self._runners)
            if config.search:
                from pcx_worker.reads.search import private

                self._searches = private.PrivateSearch(self._snapshots, config)
        else:
            self._queries = SharedQueries(db, config, self._runners)
            if config.search:
                from pcx_worker.reads.search import shared

                slots = self._queries.slots
                self._searches = shared.SharedSearch(db, config, upkeep, slots)

    @property
    def exposure(self) -> Exposure:
        return self._exposures.current()

    @property
    def has_search(self) -> bool:
        return self._searches is not None

    @property
    def has_snapshot_status(self) -> bool:
        return bool(self._config.snapshot and self._config.snapshot.background)

    def schema(self, auth: Record | None) -> dict[str, Any]:
        self._account(auth)
        exposure = self._exposures.current()
        return {"tables": exposure.description} | describe_settings(self._config, exposure.indexes)

    def query(self, auth: Record | None, body: bytes) -> Answer:
        account = self._account(auth)
        started = time.perf_counter()
        request = QueryRequest()
        try:
            request = read_body(body, QueryRequest)
            annotate(sql=request.sql)
            answer = self._on_exposure(
                lambda exposure: self._queries.run(exposure, account, request)
            )
        except Exception as error:
            messages = errors.FILTERED_QUERY if self._snapshots else errors.SHARED_QUERY
            failure = (
                BadRequestError(f"SQL query rejected: {error}")
                if isinstance(error, BadBody | Rejected)
                else messages.answer_for(error)
            )
            # The cause of a rejection can quote the statement, literals included.
            cause = "rejected" if failure.status == 400 else failure.message
            facts = self._audit(account, started, request, self._vocabulary)
            log.warning("context sql", **facts, error=cause)
            raise failure from None
        annotate(rows=answer.rows, truncated=answer.truncated)
        facts = self._audit(account, started, request)
        log.info("context sql", **facts, rows=answer.rows, truncated=answer.truncated)
        return answer

    def search(self, auth: Record | None, body: bytes) -> Answer:
        if (searches := self._searches) is None:
            raise NotFoundError
        account = self._account(auth)
        started = time.perf_counter()
        try:
            request = read_body(body, SearchRequest)
            answer = self._on_exposure(lambda exposure: searches.run(exposure, account, request))
        except BadBody as error:
            raise errors.search_rejected(str(error)) from None
        except Exception as error:
            raise errors.SEARCH.answer_for(error) from None
        annotate(rows=answer.rows, truncated=answer.truncated)
        facts = self._caller(account, started)
        log.info("context search", **facts, index=request.index, rows=answer.rows)
        return answer

    def snapshot_status(self, auth: Record | None) -> tuple[dict[str, Any], dict[str, str]]:
        """The body and the headers that report on the account's background snapshot."""
        account = self._account(auth)
        assert self._snapshots
        info = self._snapshots.status(self._exposures.current(), account)
        return info.meta or {}, info.headers()

    def snapshot_metrics(self) -> dict[str, int]:
        assert self._snapshots
        return self._snapshots.metrics()

    def release_database(self) -> None:
        """Return once nothing here has the database file open. The next request reopens it."""
        self._runners.retire_all()
        if self._snapshots:
            self._snapshots.disconnect()

    def discard_snapshots(self) -> None:
        """Return once no snapshot made earlier exists, in memory or on disk."""
        if self._snapshots:
            self._snapshots.discard()
        self._runners.retire_all()

    def announce_leaving(self) -> None:
        """Make the next worker wait for `leave_snapshots`, rather than build its own."""
        if self._snapshots:
            self._snapshots.announce_leaving()

    def leave_snapshots(self) -> None:
        """Leave the snapshots on disk for the next worker."""
        if self._snapshots:
            self._snapshots.leave()

    def close(self) -> None:
        self._runners.retire_all()
        if self._snapshots:
            self._snapshots.close()

    def _account(self, auth: Record | None) -> str:
        if auth is None:
            raise UnauthorizedError("The request requires valid record authorization token.")
        if auth.collection.id != self._exposures.current().auth_collection_id:
            raise ForbiddenError("The authorized record is not allowed to perform this action.")
        return auth.id

    def _on_exposure(self, action: Callable[[Exposure], T]) -> T:
        for _ in range(ATTEMPTS):
            try:
                return action(self._exposures.current())
            except errors.SchemaChanged:
                self._exposures.reload()
        raise errors.DatabaseBusy

    def _caller(self, account: str, started: float) -> dict[str, Any]:
        return {
            "auth": account,
            "collection": self._config.auth_collection,
            "durationMs": round((time.perf_counter() - started) * 1000, 2),
        }

    def _audit(
        self,
        account: str,
        started: float,
        request: QueryRequest,
        only_words: frozenset[str] | None = None,
    ) -> dict[str, Any]:
        return self._caller(account, started) | {
            "format": request.format or "json",
            "sqlBytes": len(request.sql.encode()),
            "sql": redact(request.sql[:LOGGED_SQL_LENGTH], only_words),
        }


def _ask_for_notes(db: Database) -> None:
    with db.reading() as connection:
        if connection.table_exists("main", outside.NOTES):
            return
    # Under the maintenance lock, or on a full disk, this waits for the next start.
    with suppress(ReadOnlyError, apsw.FullError), db.transaction() as transaction:
        outside.ask_for_notes(transaction.connection)
