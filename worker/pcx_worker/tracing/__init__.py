"""Request tracing. `span` and `annotate` do nothing on a thread that has no trace."""

from pcx_worker.tracing.recorder import annotate, span
from pcx_worker.tracing.redaction import redact_sql

__all__ = ["annotate", "redact_sql", "span"]
