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
        self._write("error", event, facts | {"exception": traceback.format_exc().rstrip()})

    def _write(self, level: str, event: str, facts: dict[str, Any]) -> None:
        if "event" in facts:
            facts["event_"] = facts.pop("event")
        timestamp = datetime.now(UTC).isoformat().replace("+00:00", "Z")
        try:
            text = _renderer()(facts | {"event": event, "level": level, "timestamp": timestamp})
            with _writing:
                sys.stderr.write(text + "\n")
                sys.stderr.flush()
        except (OSError, ValueError):
            return


log = Log()
