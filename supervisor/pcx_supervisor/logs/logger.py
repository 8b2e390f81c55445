"""The supervisor's own log: readable on a terminal, one JSON object a line otherwise."""

import contextlib
import queue
import sys
import threading
from collections.abc import Iterator
from typing import Any, TextIO


@contextlib.contextmanager
def _absent(module: str) -> Iterator[None]:
    modules: dict[str, Any] = sys.modules
    modules.setdefault(module, None)
    try:
        yield
    finally:
        if modules.get(module) is None:
            modules.pop(module, None)


# structlog loads rich if it can, for tracebacks that we do not use.
with _absent("rich"):
    import structlog

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()

_MAX_QUEUED_LINES = 10_000
_FLUSH_SECONDS = 2


class _BackgroundWriter:
    """Writes on a thread, so that a stalled terminal or pipe never stalls supervision."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._lines: queue.Queue[str | None] = queue.Queue(_MAX_QUEUED_LINES)
        self._thread = threading.Thread(target=self._write_lines, name="log", daemon=True)
        self._thread.start()

    def _enqueue(self, line: str | None) -> None:
        with contextlib.suppress(queue.Full):
            self._lines.put_nowait(line)

    debug = info = warning = error = critical = _enqueue

    def close(self) -> None:
        self._enqueue(None)
        self._thread.join(_FLUSH_SECONDS)

    def _write_lines(self) -> None:
        # Unbuffered: a buffered stream's lock, held by a stalled thread, would abort the exit.
        with open(self._stream.fileno(), "wb", buffering=0, closefd=False) as raw:
            while (line := self._lines.get()) is not None:
                with contextlib.suppress(OSError):
                    raw.write(line.encode(errors="replace") + b"\n")


@contextlib.contextmanager
def logging_to_stderr(level: str) -> Iterator[None]:
    processors: list[structlog.typing.Processor] = [structlog.processors.add_log_level]
    if sys.stderr.isatty():
        processors += [
            structlog.processors.TimeStamper(fmt="%H:%M:%S", utc=False),
            structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback),
        ]
    else:
        processors += [
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(),
        ]
    writer = _BackgroundWriter(sys.stderr)
    structlog.configure(
        processors=processors,
        logger_factory=lambda *_: writer,
        wrapper_class=structlog.make_filtering_bound_logger(level),
    )
    try:
        yield
    finally:
        writer.close()
