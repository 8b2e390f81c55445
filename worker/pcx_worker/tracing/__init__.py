"""Request tracing. `span` and `annotate` do nothing on a thread that has no trace."""

from pcx_worker.tracing.recorder import annotate, record_span, span
from pcx_worker.tracing.redaction import redact_sql

__all__ = ["annotate", "record_span", "redact_sql", "span"]
