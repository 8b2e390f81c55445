"""A completed request, and the JSON line that describes it."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec

from pcx_worker.tracing.recorder import Recording
from pcx_worker.tracing.redaction import redact_sql

FORMAT_VERSION = 1
MAX_SQL_BYTES = 16384

_encode = msgspec.json.Encoder().encode


@dataclass(slots=True)
class Trace:
    """Holds raw readings only: formatting waits for `encode`, which runs off the request path."""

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

    @property
    def approximate_bytes(self) -> int:
        sql_bytes = len(self.sql.encode()) if self.sql else 0
        return 512 + 80 * len(self.recording.spans) + sql_bytes

    def encode(self) -> bytes:
        recording = self.recording
        started_at = datetime.fromtimestamp(self.started_at, UTC)
        line: dict[str, Any] = {
            "version": FORMAT_VERSION,
            "request_id": self.request_id,
            "started_at": started_at.isoformat(timespec="microseconds").replace("+00:00", "Z"),
            "service": self.service,
            "method": self.method,
            "route": self.route,
            "duration_ms": _milliseconds(self.duration),
            "status": self.status,
            "user_id": self.user_id,
            "rows": recording.rows,
            "truncated": recording.truncated,
            "spans": [
                {
                    "name": name,
                    "offset_ms": _milliseconds(start - recording.started),
                    "duration_ms": _milliseconds(end - start),
                }
                for name, start, end in recording.spans
            ],
        }
        if self.correlation_id:
            line["correlation_id"] = self.correlation_id
        if self.sql:
            line["sql"] = cap_sql(redact_sql(self.sql)) if self.redact else self.sql
        return _encode(line)


def cap_sql(sql: str) -> str:
    """Cut SQL to the size a trace may hold, between characters."""
    return sql.encode(errors="replace")[:MAX_SQL_BYTES].decode(errors="ignore")


def _milliseconds(seconds: float) -> float:
    # Rounding down keeps every span within its request.
    return int(seconds * 1e6) / 1e3
