"""Request tracing. `span` and `annotate` do nothing on a thread that has no trace."""

from pcx_worker.tracing.recorder import annotate, record_spans, span

__all__ = ["annotate", "record_spans", "span"]
