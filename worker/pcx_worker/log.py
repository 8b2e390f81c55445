"""The worker's log: readable on a terminal, JSON lines otherwise, always on standard error."""

import json
import sys
import threading
import traceback
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from typing import Any

_writing = threading.Lock()


@cache
def _renderer() -> Callable[[dict[str, Any]], str]:
    if not sys.stderr.isatty():
        return json.JSONEncoder(default=repr).encode
    # Not at the top: it would be a tenth of a worker's start.
    from structlog.dev import ConsoleRenderer

    render = ConsoleRenderer()
    return lambda line: render(None, "", line)


def _exception(exc_info: object) -> str:
    """The traceback for `exc_info`, which is given as for the standard library's logging."""
    if isinstance(exc_info, tuple) and len(exc_info) == 3:
        exc_info = exc_info[1]
    if not isinstance(exc_info, BaseException):
        exc_info = sys.exception() if exc_info else None
    return "" if exc_info is None else "".join(traceback.format_exception(exc_info)).rstrip()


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
        if error := _exception(facts.pop("exc_info", None)):
            facts["exception"] = error
        timestamp = datetime.now(UTC).isoformat().replace("+00:00", "Z")
        try:
            text = _renderer()(facts | {"event": event, "level": level, "timestamp": timestamp})
            with _writing:
                sys.stderr.write(text + "\n")
                sys.stderr.flush()
        except (OSError, TypeError, ValueError):
            return


log = Log()
