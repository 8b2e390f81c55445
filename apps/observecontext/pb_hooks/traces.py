"""A trace arrives whole, and its spans become rows in the same transaction."""

from typing import Any

from pcx_worker.sdk import App
from pcx_worker.sdk import conventions as c

MOST_SPANS = 128
LONGEST_NAME = 100
# Offsets and durations are rounded one by one, so their sum can overshoot a little.
SLACK_MS = 0.01


def setup(app: App) -> None:
    c.accounts(app)
    c.strict(app, "operations", "traces", "trace_authority")
    c.by_address(app, "trace_authority")
    c.append_only(app, "operations", "traces", "spans")
    c.owned(app, "operations", "owner")
    c.owned(app, "traces", "created_by")
    c.accept(app, "traces", "spans")

    @c.after_save(app, "traces")
    def store_spans(write: c.Write) -> None:
        trace = write.record
        spans = [] if trace.get("_spans") is None else trace.get("_spans")
        c.require(
            isinstance(spans, list) and len(spans) <= MOST_SPANS,
            "spans",
            f"Give spans as a list of at most {MOST_SPANS}",
        )
        for ordinal, span in enumerate(spans):
            check_span(ordinal, span, trace["duration_ms"])
            place = {"trace": trace.id, "ordinal": ordinal, "owner": trace["created_by"]}
            app.create("spans", span | place)


def check_span(ordinal: int, span: Any, request_ms: float) -> None:
    c.require(
        isinstance(span, dict)
        and span.keys() == {"name", "offset_ms", "duration_ms"}
        and isinstance(span["name"], str)
        and 0 < len(span["name"]) <= LONGEST_NAME
        and all(type(span[key]) in (int, float) for key in ("offset_ms", "duration_ms")),
        "spans",
        f"Span {ordinal} must have just a name of up to {LONGEST_NAME} characters, "
        "and the numbers offset_ms and duration_ms",
    )
    start, length, end = span["offset_ms"], span["duration_ms"], request_ms + SLACK_MS
    inside = 0 <= start <= end and 0 <= length <= end - start
    c.require(inside, "spans", f"Span {ordinal} does not fit within the request's duration_ms")
