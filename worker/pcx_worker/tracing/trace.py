"""A traced request, the JSON line that describes it, and the count of dropped traces."""

import threading
import time
from datetime import UTC, datetime

import apsw
import msgspec

from pcx_worker.log import log
from pcx_worker.sqltext import redact
from pcx_worker.tracing.recorder import Recording

FORMAT_VERSION = 1
MAX_SQL_BYTES = 16384

_encode = msgspec.json.Encoder().encode
_KEYWORDS = frozenset(word.lower() for word in apsw.keywords)
REPORT_INTERVAL_SECONDS = 60


class _Step(msgspec.Struct, gc=False):
    name: str
    offset_ms: float
    duration_ms: float


class _Line(msgspec.Struct, gc=False, omit_defaults=True):
    version: int
    request_id: str
    started_at: datetime
    service: str
    method: str
    route: str
    duration_ms: float
    status: int
    user_id: str
    rows: int
    truncated: bool
    spans: list[_Step]
    correlation_id: str | None = None
    sql: str | None = None
    grant_id: str | None = None


class Trace(msgspec.Struct, gc=False):
    """The raw readings of one request. `encode` formats them later, off the request path."""

    request_id: str
    correlation_id: str | None
    service: str
    method: str
    route: str
    started_at: float  # seconds since the epoch
    duration: float  # seconds
    status: int
    user_id: str
    sql: str | None
    redact: bool
    recording: Recording
    grant_id: str = ""

    @property
    def approximate_bytes(self) -> int:
        sql_bytes = len(self.sql.encode()) if self.sql else 0
        return 512 + 80 * len(self.recording.spans) + sql_bytes

    def encode(self) -> bytes:
        recording = self.recording
        # Whole microseconds, rounded down, so that every step stays within its request.
        origin, length = recording.started, int(self.duration * 1e6)
        steps = []
        for name, started, ended in recording.spans:
            start, end = int((started - origin) * 1e6), int((ended - origin) * 1e6)
            if not 0 <= start <= end <= length:
                start = min(max(start, 0), length)
                end = min(max(end, start), length)
            steps.append(_Step(name, start / 1e3, (end - start) / 1e3))
        return _encode(
            _Line(
                version=FORMAT_VERSION,
                request_id=self.request_id,
                started_at=datetime.fromtimestamp(self.started_at, UTC),
                service=self.service,
                method=self.method,
                route=self.route,
                duration_ms=length / 1e3,
                status=self.status,
                user_id=self.user_id,
                rows=recording.rows,
                truncated=recording.truncated,
                spans=steps,
                correlation_id=self.correlation_id or None,
                sql=self._kept_sql(),
                grant_id=self.grant_id or None,
            )
        )

    def _kept_sql(self) -> str | None:
        if not (self.sql and self.redact):
            return self.sql
        prepared = any(name == "sql.prepare" for name, _, _ in self.recording.spans)
        only_words = None if prepared and self.status != 400 else _KEYWORDS
        return cap_sql(redact(self.sql, only_words, keep_double_quoted=True))


def cap_sql(sql: str) -> str:
    """Cut SQL to the size a trace may hold, between characters."""
    return sql.encode(errors="replace")[:MAX_SQL_BYTES].decode(errors="ignore")


class DropCounter:
    """Counts the traces that were dropped, and reports them without flooding the log."""

    def __init__(self) -> None:
        self.total = 0
        self._lock = threading.Lock()
        self._reported = 0
        self._next_report = 0.0
        self._cause = ""

    def add(self, count: int, cause: str) -> None:
        with self._lock:
            self.total += count
            self._cause = cause

    def report(self, *, now: bool = False) -> None:
        """Log new drops, at most once a minute unless `now`."""
        if self.total > self._reported and (now or time.monotonic() >= self._next_report):
            self._reported = self.total
            self._next_report = time.monotonic() + REPORT_INTERVAL_SECONDS
            log.warning("traces dropped", total=self._reported, cause=self._cause)
