"""Collects the steps and facts of the request that the current thread is serving."""

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from time import perf_counter

MAX_SPANS = 128

Span = tuple[str, float, float]
"""A name, a start and an end, in `time.perf_counter` seconds."""


class Recording:
    """What one request has done so far. Entering it makes it the thread's current one."""

    __slots__ = ("_outer", "rows", "spans", "sql", "started", "truncated")

    def __init__(self) -> None:
        self.started = perf_counter()
        self.spans: list[Span] = []
        self.sql: str | None = None
        self.rows = 0
        self.truncated = False

    def __enter__(self) -> "Recording":
        self._outer = _thread.recording
        _thread.recording = self
        return self

    def __exit__(self, *_: object) -> None:
        _thread.recording = self._outer


class _ThreadState(threading.local):
    recording: Recording | None = None


class _Span:
    __slots__ = ("_name", "_spans", "_start")

    def __init__(self, spans: list[Span], name: str) -> None:
        self._spans = spans
        self._name = name

    def __enter__(self) -> None:
        self._start = perf_counter()

    def __exit__(self, *_: object) -> None:
        if len(self._spans) < MAX_SPANS:
            self._spans.append((self._name, self._start, perf_counter()))


_thread = _ThreadState()
_NO_SPAN = nullcontext()


def span(name: str) -> AbstractContextManager[None]:
    """Time a named step of the current request."""
    recording = _thread.recording
    return _NO_SPAN if recording is None else _Span(recording.spans, name)


def record_spans(spans: Sequence[Span]) -> None:
    """Add steps that were timed elsewhere."""
    if recording := _thread.recording:
        recording.spans += spans[: MAX_SPANS - len(recording.spans)]


def annotate(
    *, sql: str | None = None, rows: int | None = None, truncated: bool | None = None
) -> None:
    """Attach facts to the current request. The tracing settings decide whether SQL is kept."""
    recording = _thread.recording
    if recording is None:
        return
    if sql is not None:
        recording.sql = sql
    if rows is not None:
        recording.rows = rows
    if truncated is not None:
        recording.truncated = truncated
