"""Checks and runs one job's statement, and encodes the answer."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from time import perf_counter

import apsw
from msgspec.structs import replace

from pcx_worker.reads.sql import results, text
from pcx_worker.reads.sql.messages import (
    OUT_OF_MEMORY,
    Job,
    Location,
    Params,
    Rejected,
    Reply,
    Rules,
    Unparsed,
)
from pcx_worker.reads.sql.mirror import Mirror, Statement
from pcx_worker.reads.sql.paging import AnswerChanged, Page
from pcx_worker.reads.sql.results import Result, Row, TooLarge
from pcx_worker.reads.sql.targets import SharedDatabase, SnapshotDatabase, StaleRules

CACHED_STATEMENTS = 128
STEPS_BETWEEN_CLOCK_CHECKS = 2000
MAX_CAUSE_LENGTH = 1000
_NO_ROOM = (apsw.SQLITE_FULL, apsw.SQLITE_IOERR_WRITE)
_NO_FUNCTION = re.compile(r"no such function: (\w+)")
_ADDRESS = re.compile(r"^vtab:[0-9A-Fa-f]+$")

Spans = list[tuple[str, float, float]]


class Engine:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._mirror = Mirror(rules.tables, rules.max_bytes)
        self._vetted: dict[str, Statement] = {}
        self._location: Location | None = None
        self._target: SnapshotDatabase | SharedDatabase | None = None
        self._deadline = math.inf

    def move_to(self, location: Location) -> None:
        self.close_target()
        self._location = location

    def close_target(self) -> None:
        if self._target:
            self._target.connection.close(force=True)
        self._target = None

    def answer(self, job: Job, clock_starts: Callable[[], object]) -> Reply:
        spans: Spans = []
        try:
            if not (job.vet_only or job.translate) and self._target is None:
                started = perf_counter()
                if isinstance(self._open_target(), SnapshotDatabase):
                    spans.append(("snapshot.reader_init", started, perf_counter()))
            clock_starts()
            self._deadline = perf_counter() + job.seconds
            reply = self._translate(job) if job.translate else self._run(job, spans)
        except Exception as error:
            reply = self._failure(error)
        self._deadline = math.inf
        reply.spans = tuple(spans)
        return reply

    def _open_target(self) -> SnapshotDatabase | SharedDatabase:
        if self._target is None:
            assert self._location, "a job that reads needs a location"
            kind = SharedDatabase if self._location.shared else SnapshotDatabase
            try:
                self._target = kind(self._location, self._rules)
            except apsw.SQLError as error:
                raise OSError(str(error)) from error
            self._target.connection.set_progress_handler(
                lambda: perf_counter() > self._deadline, STEPS_BETWEEN_CLOCK_CHECKS
            )
        return self._target

    def _run(self, job: Job, spans: Spans) -> Reply:
        started = perf_counter()
        try:
            statement = self._vet(job.sql, job.params)
        finally:
            spans.append(("sql.prepare", started, perf_counter()))
        if job.vet_only:
            return Reply("ok", tables=frozenset(() if statement.explains else statement.indexes))
        result = Result(statement, self._rules, job)
        page = None if job.cursor is None else Page(job.cursor)

        def read(rows: Iterable[Row]) -> None:
            result.read(page.rows(rows) if page else rows)

        if statement.explains:
            with closing(self._mirror.connection.execute(statement.sql, job.params)) as plan:
                read(_without_addresses(plan))
        else:
            try:
                self._read(statement, job.params, read, spans)
            except UnicodeDecodeError:
                result = Result(statement, self._rules, job)
                tagged = self._vet(results.as_bytes(statement), job.params)
                self._read(tagged, job.params, lambda rows: read(results.from_bytes(rows)), spans)
        started = perf_counter()
        body = result.encoded()
        spans.append(("response.encode", started, perf_counter()))
        cursor = page.cursor_after(result.rows) if page and result.truncated else ""
        return Reply("ok", body=body, rows=result.rows, truncated=result.truncated, cursor=cursor)

    def _translate(self, job: Job) -> Reply:
        """Refuses the statement again, with its SQLite form if the mirror accepts that."""
        from pcx_worker.reads.sql import postgres

        cause = self._objection(job.sql, job.params)
        form = postgres.to_sqlite(job.sql)
        remaining = self._objection(form, job.params) if form else cause
        message = str(cause)
        unknown = _NO_FUNCTION.match(message)
        if unknown and (not remaining or postgres.is_function(unknown[1])):
            message = unknown[0]  # It is no misspelling, so "did you mean" would mislead.
        elif unknown:
            return Reply("rejected", message[:MAX_CAUSE_LENGTH])
        message = f"{message[:MAX_CAUSE_LENGTH].rstrip('.?')}. The dialect is SQLite"
        if form and not isinstance(remaining, Unparsed):
            message += f", where this is written `{form}`"
            if remaining:
                message += f". That has another fault: {str(remaining)[:MAX_CAUSE_LENGTH]}"
        return Reply("rejected", message)

    def _objection(self, sql: str, params: Params) -> Exception | None:
        try:
            self._mirror.vet(sql, params)
        except Rejected as error:
            return error
        except (KeyError, apsw.BindingsError) as error:
            return Rejected(self._cause(error))
        return None

    def _vet(self, sql: str, params: Params) -> Statement:
        if (statement := self._vetted.pop(sql, None)) is None:
            statement = self._without_series_hints(self._mirror.vet(sql, params), params)
        self._vetted[sql] = statement
        if len(self._vetted) > CACHED_STATEMENTS:
            del self._vetted[next(iter(self._vetted))]
        return statement

    def _without_series_hints(self, statement: Statement, params: Params) -> Statement:
        """Drops `INDEXED BY` for a table with a series, whose view has no index to name."""
        viewed = {each.table for each in self._rules.series} & statement.indexes.keys()
        if not viewed:
            return statement
        tables = (table for table in self._rules.tables if table.name in viewed)
        indexes = {index.name.lower() for table in tables for index in table.indexes}
        sql = text.without_index_hints(statement.sql, indexes)
        if sql == statement.sql:
            return statement
        # Only text that the mirror has passed may run.
        return replace(self._mirror.vet(sql, params), columns=statement.columns)

    def _read(
        self,
        statement: Statement,
        params: Params,
        consume: Callable[[Iterable[Row]], None],
        spans: Spans,
    ) -> None:
        target = self._open_target()
        started = perf_counter()
        with target.ready_for(statement, params):
            cursor = target.connection.cursor()
            try:
                cursor.execute(statement.sql, params)
                first_row = perf_counter()
                spans.append(("sql.execute", started, first_row))
                consume(cursor)
                spans.append(("sql.scan", first_row, perf_counter()))
            finally:
                self._deadline = math.inf
                cursor.close(force=True)

    def _failure(self, error: Exception) -> Reply:
        match error:
            case apsw.InterruptError():
                return Reply("timeout")
            case AnswerChanged():
                return Reply("changed")
            case TooLarge():
                return Reply("too_large")
            case StaleRules():
                self.close_target()
                return Reply("stale")
            case apsw.BusyError() | apsw.LockedError():
                return Reply("busy")
            case MemoryError() | apsw.NoMemError():
                return Reply("rejected", OUT_OF_MEMORY, retiring=True)
        if cause := self._cause(error):
            return Reply("rejected", cause[:MAX_CAUSE_LENGTH], foreign=isinstance(error, Unparsed))
        return Reply("failed", f"{type(error).__name__}: {error}", retiring=True)

    def _cause(self, error: Exception) -> str:
        """The text that tells the client what it did wrong, or "" if the fault is not its own."""
        match error:
            case KeyError():
                return f"params has no value for :{error.args[0]}"
            case apsw.BindingsError():
                return f"params does not match the statement's placeholders ({error})"
            case apsw.TooBigError():
                return f"a value or row is larger than {self._rules.max_bytes} bytes"
            case apsw.Error() if getattr(error, "extendedresult", 0) in _NO_ROOM:
                return "the statement needs more temporary disk space than there is"
            case UnicodeDecodeError():
                return "the statement failed on text that is not valid UTF-8"
            case Rejected() | apsw.SQLError() | apsw.AuthError() | apsw.MismatchError():
                return str(error)
        return ""


def _without_addresses(plan: Iterable[Row]) -> Iterator[Row]:
    for row in plan:
        yield [_ADDRESS.sub("vtab", value) if type(value) is str else value for value in row]
