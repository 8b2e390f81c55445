"""Runs a query, on the app's database or on the account's snapshot."""

import os
import time
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from pcx_worker.config import ContextConfig
from pcx_worker.errors import ConflictError
from pcx_worker.reads import errors
from pcx_worker.reads.exposure import Exposure
from pcx_worker.reads.notices import notice_for
from pcx_worker.reads.requests import Answer, BadBody, QueryRequest
from pcx_worker.reads.slots import Deadline, FairSlots
from pcx_worker.reads.sql.messages import Job, Location, Rejected, Reply, Rules
from pcx_worker.reads.sql.pool import RunnerPool
from pcx_worker.store.database import Database
from pcx_worker.tracing import record_spans

if TYPE_CHECKING:
    from pcx_worker.reads.snapshots.manager import SnapshotManager

CURSOR_HEADER = "x-context-cursor"
SHARED_SLOTS = 4
REMEMBERED_STATEMENTS = 512
LONGEST_REMEMBERED = 4096


class SharedQueries:
    def __init__(self, db: Database, config: ContextConfig, runners: RunnerPool) -> None:
        self.slots = FairSlots("queries", SHARED_SLOTS)
        self._db = db
        self._seconds = config.timeout_ms / 1000
        self._runners = runners

    def run(self, exposure: Exposure, account: str, request: QueryRequest) -> Answer:
        if request.consistency or request.at_least or request.expected_generation:
            raise BadBody("consistency and generations apply only to filtered snapshots")
        deadline = time.monotonic() + self._seconds
        self.slots.enter(account, deadline)
        try:
            generation = self._db.file_generation
            location = _shared_location(generation, self._db.path)
            job = _job(exposure, request, max(deadline - time.monotonic(), 0))
            reply = self._runners.run(job, exposure.rules, location)
        finally:
            self.slots.leave(account)
        if generation != self._db.file_generation:
            self._runners.retire_all()
            raise errors.SchemaChanged
        return _answer(reply, job, exposure.rules, {})


class FilteredQueries:
    def __init__(
        self, snapshots: "SnapshotManager", config: ContextConfig, runners: RunnerPool
    ) -> None:
        self._snapshots = snapshots
        self._seconds = config.timeout_ms / 1000
        self._runners = runners
        self._known: tuple[Rules | None, dict[str, frozenset[str]]] = None, {}

    def run(self, exposure: Exposure, account: str, request: QueryRequest) -> Answer:
        if request.expected_generation and not self._snapshots.background:
            raise BadBody("expectedGeneration applies only to background snapshots")
        job = _job(exposure, request, self._seconds)
        with self._snapshots.slot(account, request) as deadline:
            tables = self._tables_of(job, exposure.rules, account, deadline)
            with self._snapshots.reading_for(job, exposure, account, tables, deadline) as info:
                info.check(request.at_least, request.expected_generation)
                job.suffix = info.json_suffix()
                with self._snapshots.running(account, deadline):
                    reply = self._runners.run(job, exposure.rules, info.location)
        return _answer(reply, job, exposure.rules, info.headers())

    def _tables_of(
        self, job: Job, rules: Rules, account: str, deadline: Deadline
    ) -> frozenset[str]:
        known_rules, known = self._known
        if known_rules is not rules or len(known) > REMEMBERED_STATEMENTS:
            _, known = self._known = rules, {}
        if (tables := known.get(job.sql)) is None:
            with self._snapshots.running(account, deadline):
                reply = self._runners.run(
                    Job(job.sql, job.params, job.seconds, vet_only=True), rules
                )
            if reply.outcome != "ok":
                _check(reply, rules)
            tables = reply.tables
            if len(job.sql) <= LONGEST_REMEMBERED:
                known[job.sql] = tables
        return tables


@lru_cache(maxsize=1)
def _shared_location(generation: int, path: Path) -> Location:
    return Location(str(generation), os.fsencode(path), shared=True)


def _job(exposure: Exposure, request: QueryRequest, seconds: float) -> Job:
    csv, params = request.format == "csv", request.bindings()
    notice = notice_for(request.sql, params, exposure.description)
    return Job(
        request.sql, params, seconds, csv=csv, raw=request.raw, notice=notice, cursor=request.cursor
    )


def _answer(reply: Reply, job: Job, rules: Rules, headers: dict[str, str]) -> Answer:
    _check(reply, rules)
    if job.csv and job.notice:
        headers = headers | {"x-context-notice": job.notice}
    if reply.cursor:
        headers = headers | {CURSOR_HEADER: reply.cursor}
    content_type = "text/csv; charset=utf-8" if job.csv else "application/json"
    return Answer(reply.body, headers, content_type, reply.rows, reply.truncated)


def _check(reply: Reply, rules: Rules) -> None:
    record_spans(reply.spans)
    match reply.outcome:
        case "rejected":
            raise Rejected(reply.message)
        case "too_large":
            raise errors.result_too_large(rules.max_bytes)
        case "timeout":
            raise errors.DeadlinePassed
        case "stale":
            raise errors.SchemaChanged
        case "changed":
            raise ConflictError(
                "The rows of the earlier pages have changed, so the answer would not be as of one "
                "moment. Start again. A statement that uses the time or random() cannot be paged"
            )
        case "busy":
            raise errors.DatabaseBusy
        case "failed":
            raise ChildProcessError(reply.message)
