"""An app's notable events (crashes, upgrades, backups, locks), one JSON object a line."""

import json
from datetime import UTC, datetime
from pathlib import Path

from pcx_supervisor.errors import explain
from pcx_supervisor.logs.files import RotatingFile
from pcx_supervisor.logs.logger import log

_FORMAT_VERSION = 1
_MAX_BYTES = 1024 * 1024


def timestamp(moment: datetime | None = None) -> str:
    return (moment or datetime.now(UTC)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class History:
    def __init__(self, app: str, file: Path) -> None:
        self._app = app
        self._file = RotatingFile(file)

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
        line = json.dumps(entry | details, default=str).encode() + b"\n"
        try:
            self._file.append(line, max_size=_MAX_BYTES, keep=1)
        except OSError as error:
            log.error("cannot write the history", app=self._app, error=explain(error))
