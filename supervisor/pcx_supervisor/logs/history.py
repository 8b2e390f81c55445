"""An app's notable events (crashes, upgrades, backups, locks), one JSON object a line."""

import contextlib
import json
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pcx_supervisor.errors import explain
from pcx_supervisor.logs.files import RotatingFile, read_lines
from pcx_supervisor.logs.logger import log

_FORMAT_VERSION = 1
_KEYS = {"time", "event", "failed", "message"}
_MAX_BYTES = 1024 * 1024
_REMEMBERED_LINES = 2000


def timestamp(moment: datetime | None = None) -> str:
    return (moment or datetime.now(UTC)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class History:
    def __init__(self, app: str, file: Path) -> None:
        self._app = app
        self._path = file
        self._file = RotatingFile(file)
        self._failures: dict[str, str] | None = None

    def failure(self, event: str) -> str | None:
        """Returns the message of the latest entry of this kind, if that entry is a failure."""
        return self._latest_failures().get(event) or None

    def latest_entries(self) -> Iterator[dict[str, Any]]:
        """Reads the end of the file, oldest entry first, and passes over damaged lines."""
        with contextlib.suppress(OSError):
            for line in read_lines(self._path, _REMEMBERED_LINES):
                with contextlib.suppress(ValueError):
                    if isinstance(entry := json.loads(line), dict) and entry.keys() >= _KEYS:
                        yield entry

    def add(self, event: str, message: str, *, failed: bool = False, **details: object) -> None:
        """Records an event, and logs it. A full disk loses the entry but fails no operation."""
        (log.warning if failed else log.info)(message, app=self._app, kind=event, **details)
        entry = {
            "version": _FORMAT_VERSION,
            "time": timestamp(),
            "app": self._app,
            "event": event,
            "failed": failed,
            "message": message,
        }
        self._latest_failures()[event] = message if failed else ""
        line = json.dumps(entry | details, default=str).encode() + b"\n"
        try:
            self._file.append(line, max_size=_MAX_BYTES, keep=1)
        except OSError as error:
            log.error("cannot write the history", app=self._app, error=explain(error))

    def _latest_failures(self) -> dict[str, str]:
        if self._failures is None:
            self._failures = {}
            for entry in self.latest_entries():
                self._failures[entry["event"]] = entry["message"] if entry["failed"] else ""
        return self._failures
