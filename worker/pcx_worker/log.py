"""The worker's log: readable on a terminal, JSON lines otherwise, always on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


@contextmanager
def _absent(module: str) -> Iterator[None]:
    """structlog loads rich if it can, for tracebacks that we do not use: megabytes a worker."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault(module, None)
    try:
        yield
    finally:
        if modules.get(module) is None:
            modules.pop(module, None)


@cache
def _logger() -> Any:
    # structlog is slow to import, so it waits for the first line.
    with _absent("rich"):
        import structlog

    renderers: list[Any] = (
        [structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)]
        if sys.stderr.isatty()
        else [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    )
    return structlog.wrap_logger(
        structlog.WriteLogger(sys.stderr),
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            *renderers,
        ],
    ).bind()


class Log:
    """A line that cannot be written is dropped: the log never fails a request."""

    def __init__(self) -> None:
        self.verbose = False

    def debug(self, event: str, /, **facts: Any) -> None:
        if self.verbose:
            self._write("debug", event, facts)

    def info(self, event: str, /, **facts: Any) -> None:
        self._write("info", event, facts)

    def warning(self, event: str, /, **facts: Any) -> None:
        self._write("warning", event, facts)

    def error(self, event: str, /, **facts: Any) -> None:
        self._write("error", event, facts)

    def exception(self, event: str, /, **facts: Any) -> None:
        """Log at error level with the traceback of the exception being handled."""
        self._write("error", event, {"exc_info": True, **facts})

    def _write(self, level: str, event: str, facts: dict[str, Any]) -> None:
        if "event" in facts:
            facts["event_"] = facts.pop("event")
        try:
            getattr(_logger(), level)(event, **facts)
        except (OSError, ValueError):
            return


log = Log()
